"""What differs from the base commit: the start of every report, and most of changes.md."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kernelgate.binaries.names import short_name, short_names
from kernelgate.collect.changes import Changes
from kernelgate.evidence.cases import Result
from kernelgate.evidence.manifest import CaseChange, Kernel, KernelChange
from kernelgate.evidence.rows import Row, Verdict
from kernelgate.report import speed
from kernelgate.report.page import Badge, Block, Paragraph, Table, plural

_INSTANCES_NAMED = 3  # more instances of one template share a line
_WORST_FIRST = [Verdict.SLOWER, Verdict.MISSING, Verdict.INCONCLUSIVE, Verdict.FASTER, Verdict.ADDED]
Cells = list[str | Sequence[Badge]]


def section(changes: Changes) -> Iterator[Block]:
    if not changes.bases:
        return
    rows = sorted(changes.rows, key=lambda pair: (_WORST_FIRST.index(pair[1].verdict), -(pair[1].ratio or 1)))
    cases = sorted(changes.cases, key=lambda pair: (pair[1].before != Result.PASSED, pair[1].after == Result.PASSED))
    tables = [
        (["row", "before", "after", "ratio", "verdict"], [(suite, _row(row)) for suite, row in rows]),
        (["case", "change"], [(suite, _case(case)) for suite, case in cases]),
        (["kernel", "change", "registers", "spills", "code"], list(_kernels(changes.kernels))),
    ]
    has_several_suites = len({stage.prefix for stage, _ in changes.bases}) > 1
    for header, lines in tables:
        if lines and has_several_suites:
            yield Table(["suite", *header], [[suite, *cells] for suite, cells in lines])
        elif lines:
            yield Table(header, [cells for _, cells in lines])
    counts = {"kernel": changes.unchanged_kernels, "output": changes.unchanged_outputs, "row": changes.unchanged_rows}
    same = ", ".join(plural(number, noun) for noun, number in counts.items() if number)
    sentences = ["No changes."] * (not any(lines for _, lines in tables)) + [f"The same: {same}."] * bool(same)
    yield from [Paragraph(" ".join(sentences))] if sentences else []


def _row(row: Row) -> Cells:
    note = ", ".join(filter(None, [row.verdict_note, row.accepted and "accepted"]))
    badge = Badge(row.verdict, "warning" if row.accepted else speed.TONES[row.verdict], note)
    return [row.name, row.value_text(row.baseline), row.value_text(row.candidate), row.ratio_text(), [badge]]


def _case(change: CaseChange) -> Cells:
    return [change.case, change.verb]


def _kernels(changes: Sequence[tuple[str, KernelChange]]) -> Iterator[tuple[str, Cells]]:
    by_template: dict[tuple[str, str, str], list[KernelChange]] = defaultdict(list)
    for suite, change in changes:
        by_template[suite, change.kernel.name.partition("<")[0], change.verb].append(change)
    short = short_names(change.kernel.title for _, change in changes)
    for (suite, template, verb), instances in by_template.items():
        groups = [instances] if len(instances) > _INSTANCES_NAMED else [[instance] for instance in instances]
        for group in groups:
            name = f"{short_name(template)}<…> × {len(group)}" if len(group) > 1 else short[group[0].kernel.title]
            before, after = [c.before for c in group if c.before], [c.after for c in group if c.after]
            figures = zip(*(_figures(kernels) for kernels in (before, after) if kernels), strict=True)
            yield suite, [name, verb, *(" → ".join(dict.fromkeys(sides)) for sides in figures)]


def _figures(kernels: Sequence[Kernel]) -> list[str]:
    """The most registers and spilled bytes of any, and the code of all. NVIDIA records only the stack."""
    registers = max(kernel.registers or 0 for kernel in kernels)
    spills = max((k.stack_bytes if k.spill_bytes is None else k.spill_bytes) or 0 for k in kernels)
    return [str(registers or "-"), f"{spills:,} B", f"{sum(kernel.code_bytes for kernel in kernels):,} B"]
