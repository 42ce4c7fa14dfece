"""An inventory, or the difference between two, as titled tables and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from kernelgate.binaries.inventory import RESOURCES, Difference, Inventory, Total, arch_order
from kernelgate.evidence.manifest import Kernel
from kernelgate.report.binaries import HEADINGS, change, figure, kernel_table
from kernelgate.report.page import Table, plural

Titled = Iterator[tuple[str, Table | None]]

_KEYS = ("name", "symbol", "arch", *RESOURCES, "code_sha256")


def overview(found: Inventory, top: int | None) -> Titled:
    """`top` is how many lines a list has at most."""
    yield f"{plural(len(found.kernels), 'kernel')}. Sizes are in bytes.", _totals("arch", found.by_arch)
    for form in ("PTX", "bitcode"):
        if archs := found.only_as(form):
            yield f"Only as {form}, with no machine code: {', '.join(archs)}.", None
    templates, largest = found.by_template, sorted(found.kernels, key=lambda each: (-each.code_bytes, each.name))
    yield _title("Templates by size", templates, top), _totals("template", templates[:top])
    yield _title("Kernels by size", largest, top), kernel_table(largest[:top])
    if spilling := found.spilling:
        what = "spill" if all(each.spill_bytes for each in spilling) else "spill or have a stack"
        yield _title(f"Kernels that {what}", spilling, top), kernel_table(spilling[:top])
    else:
        yield "No kernel spills.", None


def changes(old: Inventory, new: Inventory, found: Difference, top: int | None) -> Titled:
    counts = f"{len(found.added):,} added, {len(found.removed):,} removed, {len(found.changed):,} changed"
    before, after = ({total.name: total for total in each.by_arch} for each in (old, new))
    rows = []
    for arch in sorted(before.keys() | after.keys(), key=arch_order):
        then, now = (totals.get(arch, Total(arch, 0, 0)) for totals in (before, after))
        sizes = _moved(then.code_bytes, now.code_bytes), change(then.code_bytes, now.code_bytes)
        rows.append([arch, _moved(then.kernels, now.kernels), *sizes])
    yield f"Kernels: {counts}, {found.unchanged:,} unchanged.", Table(["arch", "kernels", "code", "change"], rows)
    for name, kernels in (("Added", found.added), ("Removed", found.removed)):
        if kernels:
            yield _title(name, kernels, top), kernel_table(sorted(kernels, key=lambda each: -each.code_bytes)[:top])
    if changed := sorted(found.changed, key=lambda pair: -abs(pair[1].code_bytes - pair[0].code_bytes)):
        rows = [
            [now.name, now.arch, *(_moved(getattr(then, name), getattr(now, name)) for name in RESOURCES)]
            for then, now in changed[:top]
        ]
        yield _title("Changed", changed, top), Table(["kernel", "arch", *HEADINGS], rows)


def document(found: Inventory, against: Difference | None) -> dict[str, Any]:
    made: dict[str, Any] = {
        "kernels": [_entry(kernel) | {"file": str(path)} for path, code in found.code for kernel in code.kernels],
        "archs": list(map(asdict, found.by_arch)),
        "ptx_only": found.only_as("PTX"),
        "bitcode_only": found.only_as("bitcode"),
        "problems": [problem.model_dump() for problem in found.problems],
    }
    if against:
        made["added"], made["removed"] = list(map(_entry, against.added)), list(map(_entry, against.removed))
        made["changed"] = [_entry(now) | {"old": _entry(then)} for then, now in against.changed]
    return made


def _entry(kernel: Kernel) -> dict[str, Any]:
    return {key: getattr(kernel, key) for key in _KEYS}


def _totals(what: str, totals: Sequence[Total]) -> Table:
    return Table(
        [what, "kernels", "code"], [[each.name, figure(each.kernels), figure(each.code_bytes)] for each in totals]
    )


def _title(text: str, items: Sequence[object], top: int | None) -> str:
    return f"{text}, the first {top} of {len(items):,}:" if top and len(items) > top else f"{text}:"


def _moved(before: int | None, after: int | None) -> str:
    return figure(after) if before == after else f"{figure(before)} → {figure(after)}"
