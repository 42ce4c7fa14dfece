"""Which test file a case came from. JUnit does not say, so it is told from the names."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from kernelgate.evidence.cases import Case


def files_without_cases(files: Sequence[str], cases: Sequence[Case]) -> Iterator[str]:
    """pytest names a class after its module. In C++, test_gemm.cu is taken to give `gemm` or `GemmTest.Small`."""
    if not files:
        return
    classes = {tuple(case.classname.split(".")) for case in cases}
    subjects = {_subject(word) for case in cases for word in re.split(r"[./: \[]", f"{case.classname} {case.name}")}
    for path in map(PurePosixPath, files):
        if path.suffix == ".py":
            has_case = any(_is_module(path.with_suffix("").parts, parts) for parts in classes)
        else:
            has_case = _subject(path.stem) in subjects
        if not has_case:
            yield str(path)


def _is_module(path: Sequence[str], classname: Sequence[str]) -> bool:
    """Either may begin further up than the other."""
    ends = (at + 1 for at, part in enumerate(classname) if part == path[-1])
    return any(
        all(a == b for a, b in zip(path[::-1], classname[:end][::-1], strict=False) if a != "..") for end in ends
    )


def _subject(name: str) -> str:
    return re.sub(r"^tests?|tests?$", "", re.sub(r"[\W_]", "", name.lower()))
