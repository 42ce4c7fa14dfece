"""Which kernels two builds do not have in common."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from kernelgate.binaries.names import signature
from kernelgate.evidence.manifest import Kernel

RESOURCES = ("registers", "shared_bytes", "stack_bytes", "spill_bytes", "code_bytes")


@dataclass
class Difference:
    added: list[Kernel] = field(default_factory=list)
    removed: list[Kernel] = field(default_factory=list)
    changed: list[tuple[Kernel, Kernel]] = field(default_factory=list)  # old and new
    unchanged: int = 0


def difference(old: Sequence[Kernel], new: Sequence[Kernel]) -> Difference:
    """Paired by arch and name. Of overloads and copies, equal ones pair first, then those of one signature."""
    named: dict[tuple[str, str], tuple[list[Kernel], list[Kernel]]] = defaultdict(lambda: ([], []))
    for side, kernels in enumerate((old, new)):
        for kernel in kernels:
            named[kernel.name, kernel.arch][side].append(kernel)
    found = Difference()
    for _, (before, after) in sorted(named.items()):
        for likeness in (_substance, lambda kernel: signature(kernel.symbol), lambda _: None):
            for then in list(before):
                if now := next((each for each in after if likeness(each) == likeness(then)), None):
                    before.remove(then)
                    after.remove(now)
                    if likeness is _substance:
                        found.unchanged += 1
                    else:
                        found.changed.append((then, now))
        found.removed += before
        found.added += after
    return found


def _substance(kernel: Kernel) -> object:
    return kernel.code_sha256, kernel.parameter_bytes, [getattr(kernel, name) for name in RESOURCES]
