"""The build's gate: the binaries hold exactly the declared kernels."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kernelgate.errors import did_you_mean
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.manifest import Build


def judge_kernels(build: Build, declared: Sequence[str]) -> Iterator[Problem]:
    found = Counter(kernel.name for kernel in build.kernels)
    unexpected = [name for name in found if name not in declared]
    for name in declared:
        if name not in found:
            message = f"{name} is declared, but is in no binary.{did_you_mean(name, unexpected)}"
            yield Problem(code="missing-kernel", message=message)
    for name in unexpected:
        message = f'{name} is in a binary, but is not declared. Remove it, or add it to "kernels".'
        yield Problem(code="unexpected-kernel", message=message)
    for name, times in found.items():
        if times > 1:
            yield Problem(code="duplicate-kernel", message=f"{name} is in the binaries {times} times. Keep one.")
