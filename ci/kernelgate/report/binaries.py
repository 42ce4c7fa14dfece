"""Tables of kernels and binaries: the report's sections on builds, and the output of `kernelgate inventory`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from kernelgate.binaries.inventory import RESOURCES, Difference, Inventory, Total, arch_order
from kernelgate.binaries.names import short_names
from kernelgate.collect import Collection
from kernelgate.config.section import matches
from kernelgate.evidence.cell import Stage
from kernelgate.evidence.manifest import Build, Kernel, SizeBase
from kernelgate.report.page import Block, Items, Paragraph, Table, plural, without_empty_columns

_KERNELS_SHOWN = 40  # of a build; its manifest has them all
HEADINGS = ("registers", "shared", "stack", "spills", "code")  # of RESOURCES


def section(collection: Collection) -> Iterator[Block]:
    builds: dict[tuple[str, Build], SizeBase | None] = {}
    within = {stage.prefix: stage.manifest.within for stage in collection.evidence}
    for stage in collection.evidence:
        if (build := stage.manifest.build) and (
            stage.manifest.cell.stage is Stage.BUILD or (stage.prefix, build) not in builds
        ):
            builds[stage.prefix, build] = stage.manifest.size_base
        if stage.manifest.compiled:
            builds[stage.prefix, stage.manifest.compiled] = stage.manifest.size_base
    if builds:
        sizes = [_size_row(name, build, base) for (name, build), base in builds.items()]
        yield without_empty_columns(["build", "built with", "kernels", "bytes", "against its base"], sizes)
        files = [[name, b.file, f"{b.size_bytes:,}", b.sha256] for name, build in builds for b in build.shipped]
        files = files[:_KERNELS_SHOWN]
        yield from [Table(["build", "binary", "bytes", "SHA-256"], files)] if files else []
    for name, build in (key for key in builds if key[1].kernels):
        kernels = [kernel for kernel in build.kernels if matches(kernel.name, within[name])]
        largest = sorted(kernels, key=lambda kernel: -kernel.code_bytes)[:_KERNELS_SHOWN]
        which = f"The {len(largest)} largest of " if len(largest) < len(kernels) else ""
        among = f" within {', '.join(within[name])}" if len(kernels) < len(build.kernels) else ""
        yield Paragraph(f"{which}{plural(len(kernels), 'kernel')}{among}. Sizes are in bytes.", lead=name)
        largest.sort(key=lambda kernel: kernel.title)
        short = short_names(kernel.title for kernel in largest)
        yield kernel_table([kernel.model_copy(update={"name": short[kernel.title]}) for kernel in largest])


def unlaunched(collection: Collection) -> Iterator[Block]:
    for idle in collection.unlaunched:
        more = len(idle.kernels) - _KERNELS_SHOWN
        yield Paragraph(f"{plural(len(idle.kernels), 'kernel')} at level {idle.level}:", lead=idle.where)
        yield Items(
            [*short_names(idle.kernels[:_KERNELS_SHOWN]).values(), *([f"and {more:,} more"] if more > 0 else [])]
        )


def kernel_table(kernels: Sequence[Kernel]) -> Table:
    rows = [[kernel.name, kernel.arch, *(figure(getattr(kernel, field)) for field in RESOURCES)] for kernel in kernels]
    return Table(["kernel", "arch", *HEADINGS], rows)


def figure(value: int | None) -> str:
    return "-" if value is None else f"{value:,}"


def change(before: int, after: int) -> str:
    return f"{after - before:+,}" + (f" ({after / before - 1:+.1%})" if before else "")


def _size_row(name: str, build: Build, base: SizeBase | None) -> list[str]:
    against = f"{change(base.size_bytes, build.size_bytes)} over {base.name}" if base else ""
    built_with = str(build.compiler or ", ".join(build.packages))
    return [name, built_with, f"{len(build.kernels):,}", f"{build.size_bytes:,}", against]


Titled = Iterator[tuple[str, Table | None]]

_KEYS = ("name", "symbol", "arch", *RESOURCES, "code_sha256")


def overview(found: Inventory, top: int | None) -> Titled:
    """`top` is how many lines a list has at most."""
    yield f"{plural(len(found.kernels), 'kernel')}. Sizes are in bytes.", _totals("arch", found.by_arch)
    for form in ("PTX", "bitcode"):
        if archs := found.only_as(form):
            yield f"Only as {form}, with no machine code: {', '.join(archs)}.", None
    templates, largest = found.by_template, sorted(found.kernels, key=lambda kernel: (-kernel.code_bytes, kernel.name))
    yield _title("Templates by size", templates, top), _totals("template", templates[:top])
    yield _title("Kernels by size", largest, top), kernel_table(largest[:top])
    if spilling := found.spilling:
        what = "spill" if all(kernel.spill_bytes for kernel in spilling) else "spill or have a stack"
        yield _title(f"Kernels that {what}", spilling, top), kernel_table(spilling[:top])
    else:
        yield "No kernel spills.", None


def changes(old: Inventory, new: Inventory, found: Difference, top: int | None) -> Titled:
    counts = f"{len(found.added):,} added, {len(found.removed):,} removed, {len(found.changed):,} changed"
    before, after = ({total.name: total for total in inventory.by_arch} for inventory in (old, new))
    rows = []
    for arch in sorted(before.keys() | after.keys(), key=arch_order):
        earlier, now = (totals.get(arch, Total(arch, 0, 0)) for totals in (before, after))
        sizes = _moved(earlier.code_bytes, now.code_bytes), change(earlier.code_bytes, now.code_bytes)
        rows.append([arch, _moved(earlier.kernels, now.kernels), *sizes])
    yield f"Kernels: {counts}, {found.unchanged:,} unchanged.", Table(["arch", "kernels", "code", "change"], rows)
    for name, kernels in (("Added", found.added), ("Removed", found.removed)):
        if kernels:
            yield _title(name, kernels, top), kernel_table(sorted(kernels, key=lambda kernel: -kernel.code_bytes)[:top])
    if changed := sorted(found.changed, key=lambda pair: -abs(pair[1].code_bytes - pair[0].code_bytes)):
        rows = [
            [now.name, now.arch, *(_moved(getattr(earlier, name), getattr(now, name)) for name in RESOURCES)]
            for earlier, now in changed[:top]
        ]
        yield _title("Changed", changed, top), Table(["kernel", "arch", *HEADINGS], rows)


def document(found: Inventory, against: Difference | None) -> dict[str, Any]:
    content: dict[str, Any] = {
        "kernels": [_entry(kernel) | {"file": str(path)} for path, code in found.code for kernel in code.kernels],
        "archs": list(map(asdict, found.by_arch)),
        "ptx_only": found.only_as("PTX"),
        "bitcode_only": found.only_as("bitcode"),
        "problems": [problem.model_dump() for problem in found.problems],
    }
    if against:
        content["added"], content["removed"] = list(map(_entry, against.added)), list(map(_entry, against.removed))
        content["changed"] = [_entry(now) | {"old": _entry(earlier)} for earlier, now in against.changed]
    return content


def _entry(kernel: Kernel) -> dict[str, Any]:
    return {key: getattr(kernel, key) for key in _KEYS}


def _totals(what: str, totals: Sequence[Total]) -> Table:
    rows = [[total.name, figure(total.kernels), figure(total.code_bytes)] for total in totals]
    return Table([what, "kernels", "code"], rows)


def _title(text: str, items: Sequence[object], top: int | None) -> str:
    return f"{text}, the first {top} of {len(items):,}:" if top and len(items) > top else f"{text}:"


def _moved(before: int | None, after: int | None) -> str:
    return figure(after) if before == after else f"{figure(before)} → {figure(after)}"
