"""Which files of a suite are mutated, and which of their lines."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from kernelgate.config.archs import Vendor
from kernelgate.config.project import Variant
from kernelgate.errors import GateError, UsageError
from kernelgate.git import ask, resolve_ref, top_of
from kernelgate.inputs import TEST_FILE, ProjectFiles
from kernelgate.mutate import cuda_source, triton_source
from kernelgate.mutate.mutant import Parsed

MOST_BYTES = 1 << 20  # of one source. Larger ones are generated
_ALL_LINES = range(1 << 31)
_HUNK = re.compile(r"(?m)^@@ -[\d,]+ \+(\d+)(?:,(\d+))? @@")


def files_of(variant: Variant, files: ProjectFiles, compiled: Collection[Path] | None) -> list[Path]:
    """`compiled` holds the sources and headers that our toolchains read, where they build the suite."""
    entry = variant.entry
    if entry.mutate.files:
        own = files.named(variant.folder, map(variant.filled, entry.mutate.files))
    elif compiled is None:
        own = {file for file in files.named(variant.folder, variant.source_patterns) if not _is_test(file)}
    else:  # the headers of a library that lies elsewhere are not the suite's to test
        own = files.named(variant.folder, [".", *variant.source_patterns, *entry.inputs])
    suffixes = [".py"] if variant.triton_limits else [".py", *cuda_source.SUFFIXES]
    own = {file for file in own if file.suffix in suffixes}
    return sorted(own if compiled is None else own.intersection(compiled))


def _is_test(file: Path) -> bool:
    return bool(TEST_FILE.fullmatch(file.name))


def parse(file: Path, variant: Variant) -> Parsed:
    if file.stat().st_size > MOST_BYTES:
        advice = 'Name the files to mutate under "mutate.files".'
        raise GateError("too-large", f"{file} is over the limit of {MOST_BYTES >> 20} MiB for a source. {advice}")
    if file.suffix == ".py":
        return triton_source.parse(file)
    return cuda_source.parse(file, is_all_device_code=variant.arch.vendor is Vendor.CPU)


class Lines:
    """The lines that --since and --only leave."""

    def __init__(self, root: Path, since: str | None, only: str | None) -> None:
        self.since, self.only = since, only
        self._base = None if since is None else _base(root, since)
        self._touched = _touched(*self._base) if self._base else set()
        self._file, self._line = _place(root, only)

    @property
    def are_all(self) -> bool:
        return self.since is None and self.only is None

    def of(self, file: Path) -> Collection[int]:
        if self._file and self._file != file.resolve():
            return ()
        if self._base and self._touched.isdisjoint((file, *file.parents)):
            return ()
        lines = _changed(*self._base, file) if self._base else _ALL_LINES
        return [self._line] * (self._line in lines) if self._line else lines

    def require_among(self, files: Iterable[Path]) -> None:
        if self._file and self._file not in {file.resolve() for file in files}:
            raise UsageError(f'--only names "{self.only}", and no chosen suite mutates that file.')


def _base(root: Path, ref: str) -> tuple[Path, str]:
    """Where the branch left `ref`, so that lines which only `ref` has changed since do not count."""
    top, commit = resolve_ref(root, ref, "--since")
    return top, ask(top, "merge-base", commit, "HEAD") or commit  # a shallow clone has none


def _place(root: Path, typed: str | None) -> tuple[Path | None, int | None]:
    if typed is None:
        return None, None
    name, line = found.groups() if (found := re.fullmatch(r"(.+):([1-9]\d{0,8})", typed)) else (typed, None)
    for file in (Path(name), root / name):
        if file.is_file():
            return file.resolve(), int(line) if line else None
    raise UsageError(f'--only takes FILE or FILE:LINE, and "{name}" is no file.')


def _touched(top: Path, commit: str) -> set[Path]:
    """The files and submodules that differ from the commit, in one question for a project of any size."""
    changed = ask(top, "diff", "--name-only", "-z", "--no-relative", "--ignore-submodules=none", commit, "--")
    new = ask(top, "ls-files", "-z", "--others", "--exclude-standard")
    if changed is None or new is None:
        raise GateError("ref-failed", f"git cannot compare the working tree with commit {commit[:12]}.")
    return {top / name for name in f"{changed}\0{new}".split("\0") if name}


def _changed(top: Path, commit: str, file: Path) -> Collection[int]:
    own_top = top_of(file.parent) or top
    if own_top != top:  # a submodule, which the commit pins
        pinned = ask(top, "rev-parse", "--verify", f"{commit}:{os.path.relpath(own_top, top)}")
        return _changed(own_top, pinned, file) if pinned else _ALL_LINES
    name = os.path.relpath(file, top)
    if ask(top, "cat-file", "-e", f"{commit}:{name}") is None:
        return _ALL_LINES
    plain = "--unified=0", "--inter-hunk-context=0", "--no-color", "--no-ext-diff", "--no-textconv", "--text"
    if (diff := ask(top, "diff", *plain, "--ignore-space-change", commit, "--", f":(literal){name}")) is None:
        raise GateError("ref-failed", f"git cannot compare {name} with commit {commit[:12]}.")
    return {line for first, count in _HUNK.findall(diff) for line in range(int(first), int(first) + int(count or 1))}
