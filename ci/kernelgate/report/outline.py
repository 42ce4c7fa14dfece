"""What the reports say: differences first, and then failures."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kernelgate.collect import Collection
from kernelgate.evidence.cases import Result
from kernelgate.evidence.cell import Level, Problem, Stage, Status
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.report import binaries, changes, mutants, speed
from kernelgate.report.cases import agreements, case_counts, claims, failures, launch_tables
from kernelgate.report.page import Badge, Block, Code, Items, Page, Paragraph, Table, Tone, plural

TONES: dict[Status, Tone] = {
    Status.PASSED: "good",
    Status.FAILED: "bad",
    Status.NOT_RUN: "quiet",
    Status.MACHINE_FAULT: "fault",
}
_LINE_CHARACTERS, _COMMIT_DIGITS, _FEW_PROBLEMS = 240, 12, 10
_VERDICTS = {0: Badge("passed", "good"), 1: Badge("failed", "bad"), 3: Badge("machine fault", "fault")}


def outline(collection: Collection) -> Page:
    evidence = collection.evidence
    sections = {
        "Changes": changes.section(collection.changes),
        "Problems": _problems(collection.problems),
        "Mutants": mutants.section(collection.mutations),
        "Doubts": [Items(doubts)] if (doubts := doubt_lines(collection.doubts)) else [],
        "Stages": _matrix(collection),
        "Failures": failures(collection),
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
    return Page(_VERDICTS[collection.exit_code], list(_facts(collection)), _filled(sections))


def one_screen(collection: Collection) -> Page:
    """changes.md: what an author pastes into the pull request."""
    in_tables = {"slower", "missing-row", "inconclusive", "survived", *Kind}
    problems = [problem.message.partition("\n")[0] for problem in collection.problems if problem.code not in in_tables]
    gaps = [gap for stage in collection.evidence for gap in stage.manifest.not_measured]
    gaps = [*(f"{gap.cell}, at level {gap.cell.level}" for gap in collection.gaps), *dict.fromkeys(reversed(gaps))]
    lists = {"Problems": problems, "Doubts": doubt_lines(collection.doubts), "Not measured": gaps}
    sections: dict[str, Iterable[Block]] = {"Changes": changes.section(collection.changes)}
    sections["Mutants"] = mutants.section(collection.mutations)
    sections |= {title: [Items([_cut(text) for text in texts])] for title, texts in lists.items() if texts}
    levels = {stage.manifest.cell.level for stage in collection.evidence if stage.cases} - {Level.BUILT}
    facts = [*_facts(collection), *[f"Level: {', '.join(sorted(levels))}."] * bool(levels)]
    return Page(_VERDICTS[collection.exit_code], facts, _filled(sections))


def doubt_lines(doubts: Iterable[tuple[str, Doubt]]) -> list[str]:
    """Those that are not accepted come first. Doubts of one kind with one reason share a line."""
    lines, accepted = [], Counter[tuple[str, str, str]]()
    for where, doubt in doubts:
        if doubt.accepted:
            accepted[where, doubt.code, doubt.accepted] += 1
        else:
            lines.append(f"{where}: {doubt} [{doubt.code}]")
    return lines + [f"{where}: {code} × {n}, accepted: {reason}" for (where, code, reason), n in accepted.items()]


def _problems(problems: Sequence[Problem]) -> Iterator[Block]:
    """Among many, the rarest kind comes first, so that hundreds of one kind hide no other."""
    if len(problems) > _FEW_PROBLEMS:
        kinds = Counter(problem.code for problem in problems)
        problems = sorted(problems, key=lambda problem: (kinds[problem.code], problem.code))
        yield Paragraph(", ".join(f"{n:,} × {code}" for code, n in reversed(kinds.most_common())) + ".")
    if problems:
        yield Code([f"[{problem.code}] {problem.message}" for problem in problems])


def _filled(sections: Mapping[str, Iterable[Block]]) -> dict[str, list[Block]]:
    return {title: listed for title, blocks in sections.items() if (listed := list(blocks))}


def _cut(text: str) -> str:
    return text if len(text) <= _LINE_CHARACTERS else f"{text[:_LINE_CHARACTERS]}…"


def _facts(collection: Collection) -> Iterator[str]:
    totals, manifests = collection.totals, [stage.manifest for stage in collection.evidence]
    failed = totals.failed + totals.errors
    if (
        totals.total
        or not (manifests or collection.mutations)
        or any(manifest.cell.stage is not Stage.BUILD for manifest in manifests)
    ):
        results = f"{totals.passed:,} passed, {failed:,} failed, {totals.skipped:,} skipped"
        yield f"{plural(totals.total, 'case')}: {results}."
    for commit, dirty in sorted(
        {(manifest.origin.commit, bool(manifest.origin.dirty)) for manifest in manifests if manifest.origin.commit}
    ):
        yield f"Commit {commit[:_COMMIT_DIGITS]}{', with uncommitted changes' if dirty else ''}."
    for ref, commit in sorted({(against.ref, against.commit) for _, against in collection.changes.bases}):
        yield f"Against {ref}, commit {commit[:_COMMIT_DIGITS]}, with {_configuration(collection)}."
    yield from dict.fromkeys(
        f"{'Contributed from' if stage.contributed else 'Run on'} {gpu.name} ({gpu.arch}), driver {gpu.driver}."
        for stage in collection.evidence
        if (gpu := stage.manifest.device)
    )


def _configuration(collection: Collection) -> str:
    """Which configuration the base commit ran with."""
    compared = [(stage.manifest.cell, against) for stage, against in collection.changes.bases if against.build]
    borrowed = [cell for cell, against in compared if against.has_todays_configuration]
    if len(borrowed) == len(compared) > 0:
        return "today's configuration, since it has none of its own"
    names = ", ".join(dict.fromkeys(f"{cell.subject} / {cell.stage}" for cell in borrowed))
    return "its own configuration" + (f", and today's for {names}" if names else "")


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
