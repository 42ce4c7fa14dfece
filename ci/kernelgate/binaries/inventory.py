"""The kernels in some binaries: their totals, and how they differ from those of another build."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from kernelgate.binaries.code import Code, serves
from kernelgate.binaries.containers import read_code
from kernelgate.binaries.names import kernel_name, signature
from kernelgate.config.section import matches
from kernelgate.errors import GateError
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.manifest import Kernel

ARCH_GAP = "arch-gap"
_NAMED_OBJECTS, _NAMED_KERNELS = 10, 3  # in one arch's gaps, and in each of them


@dataclass(frozen=True)
class Total:
    name: str
    kernels: int
    code_bytes: int


@dataclass
class Inventory:
    code: list[tuple[Path, Code]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @cached_property
    def kernels(self) -> list[Kernel]:
        return [kernel for _, code in self.code for kernel in code.kernels]

    @property
    def by_arch(self) -> list[Total]:
        return sorted(_totals(self.kernels, lambda kernel: kernel.arch), key=lambda total: arch_order(total.name))

    @property
    def by_template(self) -> list[Total]:
        totals = _totals(self.kernels, lambda kernel: kernel.name.partition("<")[0])
        return sorted(totals, key=lambda total: (-total.code_bytes, total.name))

    @property
    def spilling(self) -> list[Kernel]:
        """Where a format records no spills, those with a stack, which is where spills go."""

        def spilled(kernel: Kernel) -> int:
            return (kernel.stack_bytes if kernel.spill_bytes is None else kernel.spill_bytes) or 0

        return sorted(filter(spilled, self.kernels), key=lambda kernel: (-spilled(kernel), kernel.name))

    def only_as(self, form: str) -> list[str]:
        """The archs that have PTX or bitcode, and no machine code."""
        compiled = {code.arch for _, code in self.code if code.form == "machine code"}
        return sorted({code.arch for _, code in self.code if code.form == form} - compiled, key=arch_order)


def take_inventory(
    paths: Sequence[Path], archs: Sequence[str], patterns: Sequence[str], *, may_lack: bool = False
) -> Inventory:
    """Of these archs and of kernels like these, or of all. A file that cannot be read hides no other."""
    found = Inventory()
    for path in dict.fromkeys(paths):
        try:
            own = Inventory([(path, code) for code in read_code(path)])
        except GateError as error:
            found.problems.append(Problem.of(error))
            continue
        found.code += own.code
        if not own.kernels:
            found.problems.append(Problem(code="no-kernels", message=f"{path.name} holds no kernel: {contents(own)}."))
    for arch in () if found.problems or may_lack else archs:
        if not any(serves(code.arch, arch) for _, code in found.code if code.kernels):
            message = f"there is no machine code for {arch}: {contents(found)}."
            found.problems.append(Problem(code="absent-arch", message=message))
        else:
            found.problems += arch_gaps(found, arch, patterns)
    chosen = Inventory(
        [
            (path, replace(code, kernels=[k for k in code.kernels if matches(k.name, patterns)]) if patterns else code)
            for path, code in found.code
            if not archs or any(serves(code.arch, arch) for arch in archs)
        ],
        found.problems,
    )
    if not chosen.kernels and not chosen.problems and not may_lack:
        chosen.problems.append(Problem(code="no-kernels", message=f"no kernel is named like {' or '.join(patterns)}."))
    return chosen


def arch_gaps(inventory: Inventory, arch: str, patterns: Sequence[str] = ()) -> list[Problem]:
    """A problem for each object that was not compiled for `arch`, so that its kernels cannot be launched there.

    `inventory` must hold the code of all archs. With `patterns`, only kernels like them count. A kernel that another
    object holds for the arch is not missing, and a lone cubin or code object never has more than one arch.
    """
    objects: dict[tuple[Path, str, int], list[Code]] = defaultdict(list)
    for path, code in inventory.code:
        if code.container is not None and code.arch.startswith("sm_") == arch.startswith("sm_"):
            objects[path, code.member, code.container].append(code)
    served = [kernel for kernel in inventory.kernels if serves(kernel.arch, arch)]
    present, symbols = {(k.name, k.parameter_bytes) for k in served}, {kernel.symbol for kernel in served}
    gaps = []
    for (path, member, _), codes in objects.items():
        if any(code.form == "machine code" and serves(code.arch, arch) for code in codes):
            continue
        own = Inventory([(path, code) for code in codes])
        absent = {kernel.name for kernel in own.kernels if (kernel.name, kernel.parameter_bytes) not in present}
        absent |= {kernel_name(symbol) for code in codes for symbol in code.ptx_entries if symbol not in symbols}
        if names := sorted(name for name in absent if not patterns or matches(name, patterns)):
            where = f"{member} in {path.name}" if member else f"an object in {path.name}"
            more = f" and {len(names) - _NAMED_KERNELS:,} more" if len(names) > _NAMED_KERNELS else ""
            listed = ", ".join(names[:_NAMED_KERNELS]) + more
            gaps.append(f"{where} has no machine code for {arch}: {contents(own)}. Missing on {arch}: {listed}.")
    if len(gaps) > _NAMED_OBJECTS:
        gaps[_NAMED_OBJECTS:] = [f"more objects have no machine code for {arch}: {len(gaps):,} in all."]
    return [Problem(code=ARCH_GAP, message=message) for message in gaps]


def contents(inventory: Inventory) -> str:
    parts = {"kernels": [total.name for total in inventory.by_arch]}
    parts |= {f"only {form}": inventory.only_as(form) for form in ("PTX", "bitcode")}
    if said := [f"{what} for {', '.join(archs)}" for what, archs in parts.items() if archs]:
        return f"found {', and '.join(said)}"
    return "its GPU code has no entry point" if inventory.code else "found no CUDA or HIP code"


def arch_order(arch: str) -> tuple[str, int, str]:
    """sm_90 before sm_100, and gfx90a before gfx1030."""
    chip = arch.partition(":")[0]
    return arch[:2], len(chip.rstrip("af") if arch.startswith("sm_") else chip), arch


def _totals(kernels: Iterable[Kernel], name_of: Callable[[Kernel], str]) -> list[Total]:
    sizes = defaultdict(list)
    for kernel in kernels:
        sizes[name_of(kernel)].append(kernel.code_bytes)
    return [Total(name, len(code_sizes), sum(code_sizes)) for name, code_sizes in sizes.items()]


RESOURCES = ("registers", "shared_bytes", "stack_bytes", "spill_bytes", "code_bytes")


@dataclass
class Difference:
    added: list[Kernel] = field(default_factory=list)
    removed: list[Kernel] = field(default_factory=list)
    changed: list[tuple[Kernel, Kernel]] = field(default_factory=list)  # old and new
    unchanged: int = 0


def difference(old: Sequence[Kernel], new: Sequence[Kernel]) -> Difference:
    """Paired by arch and name. Of overloads and copies, equal ones pair first, earlier those of one signature."""
    named: dict[tuple[str, str], tuple[list[Kernel], list[Kernel]]] = defaultdict(lambda: ([], []))
    for side, kernels in enumerate((old, new)):
        for kernel in kernels:
            named[kernel.name, kernel.arch][side].append(kernel)
    found = Difference()
    for _, (before, after) in sorted(named.items()):
        for likeness in (_substance, lambda kernel: signature(kernel.symbol), lambda _: None):
            for earlier in list(before):
                if now := next((kernel for kernel in after if likeness(kernel) == likeness(earlier)), None):
                    before.remove(earlier)
                    after.remove(now)
                    if likeness is _substance:
                        found.unchanged += 1
                    else:
                        found.changed.append((earlier, now))
        found.removed += before
        found.added += after
    return found


def _substance(kernel: Kernel) -> object:
    return kernel.code_sha256, kernel.parameter_bytes, [getattr(kernel, name) for name in RESOURCES]
