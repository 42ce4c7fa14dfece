"""The folder that holds one task's passes: a record, and the kernels that Triton compiled for them."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from pydantic import ValidationError

from kernelgate.evidence.manifest import Binary
from kernelgate.evidence.passes import Passes
from kernelgate.files import PASSES, file_digest, write_text
from kernelgate.plan import Task


class Stored:
    def __init__(self, task: Task) -> None:
        cell = task.cell()
        self._folder = task.checkout.out / PASSES / cell.arch / cell.subject / f"{cell.stage}{cell.shard_suffix}"
        self._record = self._folder / "passes.json"

    @property
    def exists(self) -> bool:
        return self._record.exists()

    @cached_property
    def passes(self) -> Passes:
        """A record that cannot be read holds no pass, so its cases run again."""
        with suppress(OSError, ValidationError):
            return Passes.model_validate_json(self._record.read_bytes())
        return Passes()

    def has(self, binary: Binary) -> bool:
        return (file := self._folder / binary.sha256).is_file() and file_digest(file) == binary.sha256

    def content(self, binary: Binary) -> bytes:
        return (self._folder / binary.sha256).read_bytes()

    def write(self, passes: Passes, compiled: Mapping[Binary, bytes]) -> None:
        write_text(self._record, passes.model_dump_json())
        wanted = {self._folder / binary.sha256 for batch in passes.batches for binary in batch.compiled}
        for binary, content in compiled.items():
            if (file := self._folder / binary.sha256) in wanted:
                file.write_bytes(content)
        for file in set(self._folder.iterdir()) - wanted - {self._record}:
            file.unlink()
