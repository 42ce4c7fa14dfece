"""The statements that a suite's cases make, each with what they measured."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kernelgate.evidence.cases import Case, Property, Result
from kernelgate.evidence.stage import Evidence
from kernelgate.report.figures import ERRORS, measured, plural
from kernelgate.report.page import Badge, Block, Paragraph, Table


def section(evidence: Sequence[Evidence]) -> Iterator[Block]:
    suites: dict[tuple[str, str], dict[str, list[Case]]] = {}
    for each in evidence:
        where = f"level {each.manifest.cell.level}" + (f", on {each.device}" if each.device else "")
        for case in each.cases:
            for claim in dict.fromkeys(case.values(Property.CLAIM)):
                suites.setdefault((each.prefix, where), {}).setdefault(claim, []).append(case)
    for (suite, where), claims in suites.items():
        yield Paragraph(f"{where}.", lead=suite)
        yield Table(
            ["claim", "result", "measured"],
            [[claim, [_badge(cases)], "; ".join(_figures(cases))] for claim, cases in claims.items()],
        )


def _badge(cases: Sequence[Case]) -> Badge:
    of_all = f"of {plural(len(cases), 'case')}"
    if red := sum(case.is_red for case in cases):
        return Badge("failed", "bad", f"{red} {of_all}")
    if skipped := sum(case.result is Result.SKIPPED for case in cases):
        return Badge("skipped", "warning", f"{skipped} {of_all}")
    return Badge("holds", "good", plural(len(cases), "case"))


def _figures(cases: Sequence[Case]) -> Iterator[str]:
    for metric in ERRORS:
        if values := measured(cases, metric):
            yield f"{metric} ≤ {max(value for value, _ in values):.3g}"
    for metric, unit in ((Property.IDENTICAL_BYTES, "bytes identical"), (Property.EXACT_TOKENS, "tokens exact")):
        if values := measured(cases, metric):
            yield f"{sum(value for value, _ in values):,.0f} {unit}"
    launches: Counter[str] = Counter()
    for counted in (value for case in cases for value in case.values(Property.ROUTE_LAUNCHES)):
        route, _, count = counted.rpartition("=")
        if count.isdecimal():
            launches[route] += int(count)
    if launches:
        yield "launches: " + ", ".join(f"{route} {count}" for route, count in launches.items())
