"""The report's sections on cases: claims, failures, counts, agreement and launches."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from kernelgate.binaries.names import short_names
from kernelgate.collect import PROOF, Collection
from kernelgate.evidence.cases import Case, CaseGroup, Property, Result, count, count_routes
from kernelgate.evidence.manifest import Evidence
from kernelgate.report.page import (
    ERRORS,
    Badge,
    Block,
    Failure,
    Failures,
    Items,
    Paragraph,
    Table,
    measured,
    plural,
    without_empty_columns,
)


def claims(evidence: Sequence[Evidence]) -> Iterator[Block]:
    """The statements that cases make, each with what they measured."""
    suites: dict[tuple[str, str], dict[str, list[Case]]] = {}
    for stage in evidence:
        where = f"level {stage.manifest.cell.level}" + (f", on {stage.device}" if stage.device else "")
        for case in stage.cases:
            for claim in dict.fromkeys(case.values(Property.CLAIM)):
                suites.setdefault((stage.prefix, where), {}).setdefault(claim, []).append(case)
    for (suite, where), statements in suites.items():
        yield Paragraph(f"{where}.", lead=suite)
        rows = [(claim, [_badge(cases)], "; ".join(_figures(cases))) for claim, cases in statements.items()]
        yield Table(["claim", "result", "measured"], rows)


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


_FAILURES_SHOWN, _LOG_CHARACTERS = 2000, 4000


def failures(collection: Collection) -> Iterator[Block]:
    def log(group: CaseGroup, case: Case) -> str:
        # CTest puts a failure's text in the case's output, and Bazel in the suite's.
        output = case.output or ("" if case.details else group.output)
        text = "\n".join(part.strip() for part in (case.message, case.details, output) if part.strip())
        half = _LOG_CHARACTERS // 2
        if len(text) <= _LOG_CHARACTERS:
            return text
        start, end = text[:half].rpartition("\n")[0], text[-half:].partition("\n")[2]  # whole lines, if there are any
        return f"{start or text[:half]}\n[...]\n{end or text[-half:]}"

    if red := collection.red_cases:
        shown = [
            Failure(group.name or case.classname, case.name, log(group, case)) for group, case in red[:_FAILURES_SHOWN]
        ]
        yield Failures(shown, len(red))


def case_counts(collection: Collection) -> Iterator[Block]:
    by_name: dict[str, list[Case]] = {}
    for group in collection.groups:
        if cases := [case for case in group.cases if not case.is_gate]:
            by_name.setdefault(group.name or "unnamed", []).extend(cases)
    rows, proven = [], {group.name for group in collection.groups if PROOF in dict(group.properties)}
    for name, cases in by_name.items():
        totals, routes = count(cases), ", ".join(f"{route} {n}" for route, n in sorted(count_routes(cases).items()))
        figures = (totals.passed, totals.failed + totals.errors, totals.skipped)
        per_route = routes or ("see Launches" if name in proven else "route not proven")
        rows.append([name, *(f"{figure:,}" for figure in figures), per_route])
    if rows:
        yield Table(["cases of", "passed", "failed", "skipped", "per route"], rows)
    reused = [
        f"{stage.title} / {stage.manifest.cell.level}: {plural(number, 'pass')} from {_short(commit)}"
        for stage in collection.evidence
        for commit, number in stage.reused_from.items()
    ]
    if reused:
        yield Paragraph("These cases did not run again, since nothing that they depend on has changed.", lead="Reused")
        yield Items(reused)


def _short(commit: str) -> str:
    return re.sub(r"(?<=^[0-9a-f]{12})[0-9a-f]+", "", commit)


def agreements(evidence: Sequence[Evidence]) -> Iterator[Block]:
    rows = []
    for stage in evidence:
        where = f"{stage.title} / {stage.manifest.cell.level}"
        for metric in ERRORS:
            if values := measured(stage.cases, metric):
                worst, case = max(values, key=lambda found: found[0])
                rows.append([where, metric.value, str(len(values)), f"worst {worst:.3g}, in {case.name}"])
        if values := measured(stage.cases, Property.IDENTICAL_BYTES):
            rows.append([where, "byte-identical", str(len(values)), f"{sum(n for n, _ in values):,.0f} bytes"])
        if values := measured(stage.cases, Property.EXACT_TOKENS):
            margins = [margin for margin, _ in measured(stage.cases, Property.LOGIT_MARGIN)]
            figure = f"{sum(n for n, _ in values):.0f} tokens"
            figure += f", least logit margin {min(margins):.3g}" if margins else ""
            rows.append([where, "token-exact", str(len(values)), figure])
        for said, times in Counter(said for case in stage.cases for said in case.values(Property.FIELD)).items():
            rows.append([where, "in every record", str(times), said])
        if (against := stage.manifest.against) and against.unchanged_cases:
            rows.append([where, "byte-identical", str(against.unchanged_cases), f"to the outputs of {against.ref}"])
    if rows:
        yield Table(["stage", "check", "comparisons", "result"], rows)


_SHOWN = 20  # of a stage; its manifest has them all


def launch_tables(evidence: Sequence[Evidence]) -> Iterator[Block]:
    """What wrapped programs launched, and what was asserted about it."""
    for stage in (stage for stage in evidence if stage.manifest.launches or stage.manifest.proofs):
        launches, proofs = stage.manifest.launches, stage.manifest.proofs
        shown = sorted(launches, key=lambda found: (not found.labels, -found.count))[:_SHOWN]
        said = plural(sum(found.count for found in launches), "launch")
        said += f". These are the {_SHOWN} commonest of {len(launches):,} lines." if len(launches) > _SHOWN else "."
        yield Paragraph(said, lead=stage.title)
        yield from [Items(proofs)] if proofs else []
        short = short_names(found.kernel for found in shown)
        rows = [
            [
                short[found.kernel],
                found.arm,
                str(found.rank),
                f"{found.count:,}",
                ", ".join(map("=".join, found.labels.items())),
            ]
            for found in launches
            if found in shown
        ]
        yield from [without_empty_columns(["kernel", "arm", "rank", "launches", "labels"], rows)] if rows else []
