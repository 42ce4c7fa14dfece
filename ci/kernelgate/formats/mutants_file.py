"""mutants.json, which `kernelgate mutate` leaves beside a suite's stages."""

from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from kernelgate.evidence.mutants import Mutation
from kernelgate.files import write_text
from kernelgate.formats import first_mistake, unreadable
from kernelgate.formats.text import decode

NAME = "mutants.json"
_HEAD_BYTES = 4096


def path_in(out: Path, arch: str, subject: str) -> Path:
    return out / arch / subject / NAME


def write(out: Path, mutation: Mutation) -> None:
    write_text(path_in(out, mutation.cell.arch, mutation.cell.subject), mutation.model_dump_json(indent=2) + "\n")


def is_ours(name: str, head: Callable[[int], bytes]) -> bool:
    """Other tools write a file of this name too."""
    return name == NAME and '"cell"' in decode(head(_HEAD_BYTES))


def read(name: str, data: bytes) -> Mutation:
    try:
        return Mutation.model_validate_json(decode(data))
    except ValidationError as error:
        raise unreadable(name, first_mistake(error)) from None
