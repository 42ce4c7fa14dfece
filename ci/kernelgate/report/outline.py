"""What the report says, failures first."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kernelgate.collect.collection import PROOF, Collection
from kernelgate.evidence.cases import Case, Property, Result, count, count_routes
from kernelgate.evidence.cell import Level, Stage, Status
from kernelgate.evidence.results import CaseGroup
from kernelgate.evidence.stage import Evidence
from kernelgate.report import binaries, claims, launches, speed
from kernelgate.report.figures import ERRORS, measured, plural
from kernelgate.report.page import Badge, Block, Code, Failure, Failures, Items, Page, Table, Tone

TONES: dict[Status, Tone] = {
    Status.PASSED: "good",
    Status.FAILED: "bad",
    Status.NOT_RUN: "quiet",
    Status.MACHINE_FAULT: "fault",
}
_VERDICTS = {0: Badge("passed", "good"), 1: Badge("failed", "bad"), 3: Badge("machine fault", "fault")}
_FAILURES_SHOWN, _LOG_CHARACTERS = 2000, 4000


def outline(collection: Collection) -> Page:
    evidence = collection.evidence
    sections = {
        "Problems": [Code([f"[{each.code}] {each.message}" for each in collection.problems])]
        if collection.problems
        else [],
        "Stages": _matrix(collection),
        "Failures": _failures(collection),
        "Flaky": _flaky(collection),
        "Claims": claims.section(evidence),
        "Speed": speed.section(evidence, collection.loose.benchmarks),
        "Cases": _cases(collection),
        "Agreement": _agreement(evidence),
        "Launches": launches.section(evidence),
        "Binaries": binaries.section(collection),
        "Never launched": binaries.unlaunched(collection),
        "Not measured": _not_measured(collection),
        "Reproduce": [Code(list(dict.fromkeys(each.manifest.reproduce for each in evidence)))] if evidence else [],
    }
    filled: dict[str, Sequence[Block]] = {title: made for title, blocks in sections.items() if (made := list(blocks))}
    return Page(_VERDICTS[collection.exit_code], list(_facts(collection)), filled)


def _facts(collection: Collection) -> Iterator[str]:
    totals, manifests = collection.totals, [each.manifest for each in collection.evidence]
    failed = totals.failed + totals.errors
    if totals.total or not manifests or any(each.cell.stage is not Stage.BUILD for each in manifests):
        results = f"{totals.passed:,} passed, {failed:,} failed, {totals.skipped:,} skipped"
        yield f"{plural(totals.total, 'case')}: {results}."
    for commit, dirty in sorted(
        {(each.origin.commit, bool(each.origin.dirty)) for each in manifests if each.origin.commit}
    ):
        yield f"Commit {commit}{', with uncommitted changes' if dirty else ''}."
    for ref, commit in sorted({(each.against.ref, each.against.commit) for each in manifests if each.against}):
        yield f"Against {ref}, commit {commit}."
    yield from dict.fromkeys(
        f"{'Contributed from' if each.contributed else 'Run on'} {gpu.name} ({gpu.arch}), driver {gpu.driver}."
        for each in collection.evidence
        if (gpu := each.manifest.device)
    )


def _matrix(collection: Collection) -> Iterator[Block]:
    lines: dict[tuple[str, str], dict[Stage, list[Badge]]] = {}
    for each in collection.evidence:
        cell, status = each.manifest.cell, each.manifest.status
        notes = [cell.level.value] * (each.manifest.has_result and cell.level is not Level.BUILT)
        notes += [f"on {each.device}"] * (cell.level is Level.STAND_IN) + ["some cases"] * bool(each.manifest.selection)
        notes += [f"shard {cell.shard}"] * bool(cell.shard)
        badge = (
            Badge("flaky", "warning", ", ".join(notes))
            if each.flaky
            else Badge(status, TONES[status], ", ".join(notes))
        )
        arch = f"{cell.arch} (contributed)" if each.contributed else cell.arch
        lines.setdefault((arch, cell.subject), {}).setdefault(cell.stage, []).append(badge)
    for gap in collection.gaps:
        badge = Badge(gap.problem.code.removesuffix("-evidence"), "bad", f"needs {gap.cell.level}")
        lines.setdefault((gap.cell.arch, gap.cell.subject), {}).setdefault(gap.cell.stage, []).append(badge)
    if lines:
        rows = [[*names, *(stages.get(stage, "") for stage in Stage)] for names, stages in sorted(lines.items())]
        yield Table(["arch", "suite", *Stage], rows)


def _failures(collection: Collection) -> Iterator[Block]:
    def log(group: CaseGroup, case: Case) -> str:
        # CTest puts a failure's text in the case's output, and Bazel in the suite's.
        output = case.output or ("" if case.details else group.output)
        text = "\n".join(part.strip() for part in (case.message, case.details, output) if part.strip())
        half = _LOG_CHARACTERS // 2
        return text if len(text) <= _LOG_CHARACTERS else f"{text[:half]}\n[...]\n{text[-half:]}"

    if red := collection.red_cases:
        shown = [
            Failure(group.name or case.classname, case.name, log(group, case)) for group, case in red[:_FAILURES_SHOWN]
        ]
        yield Failures(shown, len(red))


def _flaky(collection: Collection) -> Iterator[Block]:
    cells = [
        f"{e.title} failed, and passed in attempt {e.manifest.origin.attempt}." for e in collection.evidence if e.flaky
    ]
    cases = [
        case for group in collection.groups for case in group.cases if case.properties and case.values(Property.FLAKY)
    ]
    if cells or cases:
        yield Items(
            [*cells, *(f"{case.classname} {case.name} failed, and passed when it was run again." for case in cases)]
        )


def _cases(collection: Collection) -> Iterator[Block]:
    by_name: dict[str, list[Case]] = {}
    for group in (group for group in collection.groups if group.cases):
        by_name.setdefault(group.name or "unnamed", []).extend(group.cases)
    rows, proven = [], {group.name for group in collection.groups if PROOF in dict(group.properties)}
    for name, cases in by_name.items():
        totals, routes = count(cases), ", ".join(f"{route} {n}" for route, n in sorted(count_routes(cases).items()))
        figures = (totals.passed, totals.failed + totals.errors, totals.skipped)
        rows.append(
            [
                name,
                *(f"{figure:,}" for figure in figures),
                routes or ("see Launches" if name in proven else "route not proven"),
            ]
        )
    if rows:
        yield Table(["cases of", "passed", "failed", "skipped", "per route"], rows)


def _agreement(evidence: Sequence[Evidence]) -> Iterator[Block]:
    rows = []
    for each in evidence:
        where = f"{each.title} / {each.manifest.cell.level}"
        for metric in ERRORS:
            if values := measured(each.cases, metric):
                worst, case = max(values, key=lambda found: found[0])
                rows.append([where, metric.value, str(len(values)), f"worst {worst:.3g}, in {case.name}"])
        if values := measured(each.cases, Property.IDENTICAL_BYTES):
            rows.append([where, "byte-identical", str(len(values)), f"{sum(n for n, _ in values):,.0f} bytes"])
        if values := measured(each.cases, Property.EXACT_TOKENS):
            margins = [margin for margin, _ in measured(each.cases, Property.LOGIT_MARGIN)]
            figure = f"{sum(n for n, _ in values):.0f} tokens" + (
                f", least logit margin {min(margins):.3g}" if margins else ""
            )
            rows.append([where, "token-exact", str(len(values)), figure])
        for said, times in Counter(said for case in each.cases for said in case.values(Property.FIELD)).items():
            rows.append([where, "in every record", str(times), said])
        if (against := each.manifest.against) and against.unchanged_cases:
            rows.append([where, "byte-identical", str(against.unchanged_cases), f"to the outputs of {against.ref}"])
    if rows:
        yield Table(["stage", "check", "comparisons", "result"], rows)


def _not_measured(collection: Collection) -> Iterator[Block]:
    gaps = [f"{each.title}: {gap}" for each in collection.evidence for gap in each.manifest.not_measured]
    gaps += [f"{gap.cell}, at level {gap.cell.level}" for gap in collection.gaps]
    gaps += collection.loose.not_measured
    if skipped := sum(case.result is Result.SKIPPED for group in collection.loose.groups for case in group.cases):
        gaps.append(f"{plural(skipped, 'case')} that loose result files report as skipped")
    if collection.loose.groups or collection.loose.benchmarks:
        gaps.append("the commit, device and route behind loose result files, which have no manifest")
    if not collection.may_be_empty:
        gaps.append("whether all that should have run did, because no plan was given")
    yield Items(
        [f"{gap[:1].upper()}{gap[1:]}." if " / " not in gap else f"{gap}." for gap in gaps]
        or ["Nothing that was declared."]
    )
