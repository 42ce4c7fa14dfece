"""The build's gate on names: the binaries hold exactly the declared kernels."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kernelgate.binaries.names import signature
from kernelgate.config.build import BuildStage
from kernelgate.config.patterns import matches
from kernelgate.errors import did_you_mean
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.manifest import Kernel


def judge_kernels(kernels: Sequence[Kernel], gates: BuildStage, declared: Sequence[str] | None) -> Iterator[Problem]:
    # One arch can have several code objects, such as gfx90a:xnack+ and gfx90a:xnack-, each with every kernel.
    copies = Counter((kernel.name, signature(kernel.symbol), kernel.arch) for kernel in kernels)
    names = dict.fromkeys(name for name, _, _ in copies)
    for name in (name for name in names if matches(name, gates.forbidden)):
        yield Problem(code="forbidden-kernel", message=f'{name} is in a binary, and "forbidden" rules it out.')
    for pattern, expected in gates.counts.items():
        found = len({whole for name, whole, _ in copies if matches(name, [pattern])})
        if found != expected:
            yield Problem(code="kernel-count", message=f'expected {expected} kernels like "{pattern}", found {found}.')
    if declared is None:
        return
    gated = [name for name in names if matches(name, gates.within) and not matches(name, gates.forbidden)]
    wanted = set(declared)
    unexpected = [name for name in gated if name not in wanted]
    for name in (name for name in declared if name not in names):
        message = f"{name} is declared, but is in no binary.{did_you_mean(name, unexpected)}"
        yield Problem(code="missing-kernel", message=message)
    for name in unexpected:
        message = f'{name} is in a binary, but is not declared. Remove it, or add it to "kernels".'
        yield Problem(code="unexpected-kernel", message=message)
    repeated = {name: times for (name, _, _), times in copies.items() if times > 1 and matches(name, gates.within)}
    for name, times in repeated.items():
        yield Problem(code="duplicate-kernel", message=f"{name} is in the binaries {times} times. Keep one.")
