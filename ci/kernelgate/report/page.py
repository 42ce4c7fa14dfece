"""What a report is made of before it is Markdown or HTML: blocks of plain text, and figures as text."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from kernelgate.evidence import digits
from kernelgate.evidence.cases import Case, Property, count
from kernelgate.evidence.cell import Stage, Status
from kernelgate.evidence.manifest import Evidence
from kernelgate.evidence.rows import Row, geomean, time_rows

Tone = Literal["good", "bad", "fault", "quiet", "warning"]


@dataclass(frozen=True)
class Badge:
    text: str
    tone: Tone
    note: str = ""


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""  # in bold before it


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Sequence[Badge]]]


@dataclass(frozen=True)
class Items:
    texts: Sequence[str]


@dataclass(frozen=True)
class Code:
    lines: Sequence[str]


@dataclass(frozen=True)
class Failure:
    where: str
    name: str
    log: str


@dataclass(frozen=True)
class Failures:
    first: Sequence[Failure]
    total: int


@dataclass(frozen=True)
class Plots:
    """Only HTML shows them."""

    rows: Sequence[Row]


Block = Paragraph | Table | Items | Code | Failures | Plots


@dataclass(frozen=True)
class Page:
    verdict: Badge
    facts: Sequence[str]
    sections: Mapping[str, Sequence[Block]]


def without_empty_columns(header: Sequence[str], rows: Sequence[Sequence[str | Sequence[Badge]]]) -> Table:
    kept = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return Table([header[index] for index in kept], [[row[index] for index in kept] for row in rows])


ERRORS = (Property.RELATIVE_L2, Property.CALC_DIFF, Property.ABSOLUTE_ERROR)


def measured(cases: Iterable[Case], metric: Property) -> list[tuple[float, Case]]:
    found = []
    for case in cases:
        for value in case.values(metric):
            try:
                found.append((float(value), case))
            except ValueError:  # another program's property of the same name
                continue
    return found


def by_comparison(rows: Sequence[Row]) -> dict[tuple[str | None, str], list[Row]]:
    """A geomean means something only over rows that compare the same two arms."""
    tables: dict[tuple[str | None, str], list[Row]] = {}
    for row in rows:
        arms = " against ".join(arm.arm for arm in (row.candidate, row.baseline) if arm and arm.arm)
        tables.setdefault((row.against, "" if row.against else arms), []).append(row)
    return tables


def ratios(rows: Sequence[Row]) -> str:
    """The geomean of the time ratios, and the least and the greatest, all with the decimals of the middle row."""
    timed = sorted(time_rows(rows), key=lambda row: row.ratio or 1)
    decimals = sorted(row.decimals for row in timed)[(len(timed) - 1) // 2]
    figures = geomean(timed), timed[0].ratio, timed[-1].ratio
    centre, least, greatest = (digits.ratio_text(figure or 1, decimals) for figure in figures)
    return centre + (f" (geomean; {least} to {greatest})" if len(timed) > 1 else "")


def duration(seconds: float) -> str:
    unit, scale = next((step for step in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= step[1]), ("ns", 1e-9))
    return f"{seconds / scale:.4g} {unit}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith(("s", "ch")) else "s")


def key_figure(evidence: Evidence) -> str:
    manifest = evidence.manifest
    if manifest.status is Status.MACHINE_FAULT:
        return re.split(r"[:.] ", manifest.problems[-1].message)[0]
    if manifest.problems:
        return ", ".join(dict.fromkeys(problem.code for problem in manifest.problems))
    if manifest.status is Status.NOT_RUN:
        return ", ".join(gap.partition("because ")[2] for gap in manifest.not_measured[:1])
    if manifest.cell.stage is Stage.BUILD and (build := manifest.build):
        contents = plural(len(build.kernels), "kernel") if build.kernels else plural(len(build.binaries), "file")
        parts = [contents * bool(build.binaries), str(build.compiler or ""), *build.packages]
        return ", ".join(filter(None, parts)) or "its sources"
    if gated := [row for row in evidence.rows if not row.is_outside]:
        verdicts = ", ".join(f"{n} {verdict}" for verdict, n in Counter(row.verdict for row in gated).items())
        compared = by_comparison([row for row in time_rows(gated) if not row.against])
        own = next(iter(compared.values()), [])
        return verdicts + (f", time ratio {ratios(own)}" if own else "")
    figures = [plural(count(evidence.cases).passed, "case") + (" of a selection" if manifest.selection else "")]
    figures[0] += f" ({reused:,} reused)" if (reused := evidence.reused_from.total()) else ""
    for metric in ERRORS:
        if values := measured(evidence.cases, metric):
            figures.append(f"{metric} ≤ {max(value for value, _ in values):.1e}")
    if tokens := measured(evidence.cases, Property.EXACT_TOKENS):
        figures.append(f"{sum(value for value, _ in tokens):.0f} tokens exact")
    return ", ".join(figures[:2])
