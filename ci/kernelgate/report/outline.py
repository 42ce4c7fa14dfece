"""What the report says, failures first."""

from collections.abc import Iterator

from kernelgate.collect import Collection
from kernelgate.evidence.cases import Result
from kernelgate.evidence.cell import Level, Stage, Status
from kernelgate.report import binaries, speed
from kernelgate.report.cases import agreements, case_counts, claims, failures, flaky_cases, launch_tables
from kernelgate.report.page import Badge, Block, Code, Items, Page, Table, Tone, plural

TONES: dict[Status, Tone] = {
    Status.PASSED: "good",
    Status.FAILED: "bad",
    Status.NOT_RUN: "quiet",
    Status.MACHINE_FAULT: "fault",
}
_VERDICTS = {0: Badge("passed", "good"), 1: Badge("failed", "bad"), 3: Badge("machine fault", "fault")}


def outline(collection: Collection) -> Page:
    evidence = collection.evidence
    sections = {
        "Problems": [Code([f"[{problem.code}] {problem.message}" for problem in collection.problems])]
        if collection.problems
        else [],
        "Stages": _matrix(collection),
        "Failures": failures(collection),
        "Flaky": flaky_cases(collection),
        "Claims": claims(evidence),
        "Speed": speed.section(evidence, collection.loose.benchmarks),
        "Cases": case_counts(collection),
        "Agreement": agreements(evidence),
        "Launches": launch_tables(evidence),
        "Binaries": binaries.section(collection),
        "Never launched": binaries.unlaunched(collection),
        "Not measured": _not_measured(collection),
        "Reproduce": [Code(list(dict.fromkeys(stage.manifest.reproduce for stage in evidence)))] if evidence else [],
    }
    filled = {title: listed for title, blocks in sections.items() if (listed := list[Block](blocks))}
    return Page(_VERDICTS[collection.exit_code], list(_facts(collection)), filled)


def _facts(collection: Collection) -> Iterator[str]:
    totals, manifests = collection.totals, [stage.manifest for stage in collection.evidence]
    failed = totals.failed + totals.errors
    if totals.total or not manifests or any(manifest.cell.stage is not Stage.BUILD for manifest in manifests):
        results = f"{totals.passed:,} passed, {failed:,} failed, {totals.skipped:,} skipped"
        yield f"{plural(totals.total, 'case')}: {results}."
    for commit, dirty in sorted(
        {(manifest.origin.commit, bool(manifest.origin.dirty)) for manifest in manifests if manifest.origin.commit}
    ):
        yield f"Commit {commit}{', with uncommitted changes' if dirty else ''}."
    for ref, commit in sorted(
        {(manifest.against.ref, manifest.against.commit) for manifest in manifests if manifest.against}
    ):
        yield f"Against {ref}, commit {commit}."
    yield from dict.fromkeys(
        f"{'Contributed from' if stage.contributed else 'Run on'} {gpu.name} ({gpu.arch}), driver {gpu.driver}."
        for stage in collection.evidence
        if (gpu := stage.manifest.device)
    )


def _matrix(collection: Collection) -> Iterator[Block]:
    lines: dict[tuple[str, str], dict[Stage, list[Badge]]] = {}
    for stage in collection.evidence:
        cell, status = stage.manifest.cell, stage.manifest.status
        notes = [cell.level.value] * (stage.manifest.has_result and cell.level is not Level.BUILT)
        notes += [f"on {stage.device}"] * (cell.level is Level.STAND_IN)
        notes += ["some cases"] * bool(stage.manifest.selection)
        notes += [f"shard {cell.shard}"] * bool(cell.shard)
        badge = Badge("flaky" if stage.flaky else status, "warning" if stage.flaky else TONES[status], ", ".join(notes))
        arch = f"{cell.arch} (contributed)" if stage.contributed else cell.arch
        lines.setdefault((arch, cell.subject), {}).setdefault(cell.stage, []).append(badge)
    for gap in collection.gaps:
        badge = Badge(gap.problem.code.removesuffix("-evidence"), "bad", f"needs {gap.cell.level}")
        lines.setdefault((gap.cell.arch, gap.cell.subject), {}).setdefault(gap.cell.stage, []).append(badge)
    if lines:
        rows = [[*names, *(stages.get(stage, "") for stage in Stage)] for names, stages in sorted(lines.items())]
        yield Table(["arch", "suite", *Stage], rows)


def _not_measured(collection: Collection) -> Iterator[Block]:
    gaps = [f"{stage.title}: {gap}" for stage in collection.evidence for gap in stage.manifest.not_measured]
    gaps += [f"{gap.cell}, at level {gap.cell.level}" for gap in collection.gaps]
    gaps += collection.loose.not_measured
    if skipped := sum(case.result is Result.SKIPPED for group in collection.loose.groups for case in group.cases):
        gaps.append(f"{plural(skipped, 'case')} that loose result files report as skipped")
    if collection.loose.groups or collection.loose.benchmarks:
        gaps.append("the commit, device and route behind loose result files, which have no manifest")
    if not collection.may_be_empty:
        gaps.append("whether all that should have run did, because no plan was given")
    sentences = [f"{gap[:1].upper()}{gap[1:]}." if " / " not in gap else f"{gap}." for gap in gaps]
    yield Items(sentences or ["Nothing that was declared."])
