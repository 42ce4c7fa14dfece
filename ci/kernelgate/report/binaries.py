"""What was built: sizes by variant, each binary's digest, each kernel's resources, and what never ran."""

from collections.abc import Iterator, Sequence

from kernelgate.binaries.inventory import RESOURCES
from kernelgate.collect import Collection
from kernelgate.evidence.cell import Stage
from kernelgate.evidence.manifest import Build, Kernel, SizeBase
from kernelgate.report.page import Block, Items, Paragraph, Table, plural

_KERNELS_SHOWN = 40  # of a build; its manifest has them all
HEADINGS = ("registers", "shared", "stack", "spills", "code")  # of RESOURCES


def section(collection: Collection) -> Iterator[Block]:
    builds: dict[tuple[str, Build], SizeBase | None] = {}
    for each in collection.evidence:
        if (build := each.manifest.build) and (
            each.manifest.cell.stage is Stage.BUILD or (each.prefix, build) not in builds
        ):
            builds[each.prefix, build] = each.manifest.size_base
    if builds:
        sizes = [_size_row(name, build, base) for (name, build), base in builds.items()]
        yield Table(["build", "built with", "kernels", "bytes", "against its base"], sizes)
        files = [[name, b.file, f"{b.size_bytes:,}", b.sha256] for name, build in builds for b in build.shipped]
        yield from [Table(["build", "binary", "bytes", "SHA-256"], files)] if files else []
    for name, build in (key for key in builds if key[1].kernels):
        largest = sorted(build.kernels, key=lambda kernel: -kernel.code_bytes)[:_KERNELS_SHOWN]
        which = f"The {len(largest)} largest of " if len(largest) < len(build.kernels) else ""
        yield Paragraph(f"{which}{plural(len(build.kernels), 'kernel')}. Sizes are in bytes.", lead=name)
        yield kernel_table(sorted(largest, key=lambda kernel: kernel.name))


def unlaunched(collection: Collection) -> Iterator[Block]:
    for each in collection.unlaunched:
        more = len(each.kernels) - _KERNELS_SHOWN
        yield Paragraph(f"{plural(len(each.kernels), 'kernel')} at level {each.level}:", lead=each.where)
        yield Items([*each.kernels[:_KERNELS_SHOWN], *([f"and {more:,} more"] if more > 0 else [])])


def kernel_table(kernels: Sequence[Kernel]) -> Table:
    rows = [[each.name, each.arch, *(figure(getattr(each, field)) for field in RESOURCES)] for each in kernels]
    return Table(["kernel", "arch", *HEADINGS], rows)


def figure(value: int | None) -> str:
    return "-" if value is None else f"{value:,}"


def change(before: int, after: int) -> str:
    return f"{after - before:+,}" + (f" ({after / before - 1:+.1%})" if before else "")


def _size_row(name: str, build: Build, base: SizeBase | None) -> list[str]:
    against = f"{change(base.size_bytes, build.size_bytes)} over {base.name}" if base else ""
    return [
        name,
        str(build.compiler or ", ".join(build.packages)),
        f"{len(build.kernels):,}",
        f"{build.size_bytes:,}",
        against,
    ]
