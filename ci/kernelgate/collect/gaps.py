"""What no single stage can tell: which attempt counts, and which planned cells, shards or launches are missing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from kernelgate.config.section import matches
from kernelgate.evidence.cases import Property
from kernelgate.evidence.cell import Cell, Level, Problem, Stage, Status
from kernelgate.evidence.manifest import (
    WHOLE_STAGE,
    Coverage,
    Evidence,
    Manifest,
    Plan,
    ReuseKeys,
    Snapshot,
    evidence_digest,
)
from kernelgate.gates.cases import judge_counts


def latest(evidence: Sequence[Evidence]) -> list[Evidence]:
    """Each cell once: the newest attempt of its newest run. In the order of the report."""
    by_stage: dict[tuple[str, str | None], list[Evidence]] = defaultdict(list)
    for attempt in evidence:
        by_stage[attempt.title, attempt.manifest.selection].append(attempt)
    return sorted((counted for attempts in by_stage.values() for counted in _counted(attempts)), key=_place)


def _counted(attempts: Sequence[Evidence]) -> Iterator[Evidence]:
    """The attempts of one stage that count. There can be one for each level and contributor."""
    by_cell: dict[object, list[Evidence]] = defaultdict(list)
    for attempt in attempts:
        manifest = attempt.manifest
        contributor = (manifest.origin.run, attempt.device) if attempt.contributed else None
        by_cell[manifest.cell, None if manifest.has_result else manifest.required, contributor].append(attempt)
    newest = [_newest(of_cell) for of_cell in by_cell.values()]
    for attempt in newest:
        if not any(_supersedes(other.manifest, attempt.manifest) for other in newest):
            yield replace(attempt, flaky=_is_flaky(attempt.manifest, [other.manifest for other in attempts]))


def _age(manifest: Manifest) -> tuple[int, datetime, bool, str]:
    # The last two break a tie the same way in any order of input, and in favour of the failure.
    return manifest.origin.attempt, manifest.finished, manifest.status is not Status.PASSED, manifest.model_dump_json()


def _newest(attempts: Sequence[Evidence]) -> Evidence:
    _, run = max((attempt.manifest.finished, attempt.manifest.origin.run) for attempt in attempts)
    of_run = [attempt for attempt in attempts if attempt.manifest.origin.run == run]
    return max(of_run, key=lambda attempt: _age(attempt.manifest))


def _is_later(a: Manifest, b: Manifest) -> bool:
    return a.origin.attempt > b.origin.attempt if a.origin.run == b.origin.run else a.finished > b.finished


def _supersedes(result: Manifest, placeholder: Manifest) -> bool:
    """A stage that gave no result has no level, so it yields to a result of any level that it would have accepted."""
    if placeholder.has_result or not result.has_result:
        return False
    is_enough = result.cell.stage is Stage.BUILD or result.cell.level.reaches(placeholder.required)
    return placeholder.status is Status.NOT_RUN or (is_enough and _is_later(result, placeholder))


def _is_flaky(final: Manifest, attempts: Sequence[Manifest]) -> bool:
    return final.status is Status.PASSED and any(
        earlier.status is Status.FAILED
        and earlier.cell.level in (final.cell.level, Level.BUILT)
        and earlier.origin.run == final.origin.run
        and _is_later(final, earlier)
        for earlier in attempts
    )


def _place(evidence: Evidence) -> tuple[object, ...]:
    cell = evidence.manifest.cell
    stage, level = list(Stage).index(cell.stage), list(Level).index(cell.level)
    shard = (cell.shard.of, cell.shard.number) if cell.shard else ()
    return evidence.contributed, cell.arch, cell.subject, stage, level, shard, _age(evidence.manifest)


@dataclass(frozen=True)
class Gap:
    cell: Cell
    problem: Problem


def staleness(plan: Plan) -> Callable[[Manifest], str | None]:
    """A function that says what has changed since some evidence was made. It returns None if nothing has."""
    files, planned = Snapshot(plan.files), defaultdict(set)
    for entry in plan.cells:
        planned[entry.cell.place].add(entry.inputs)

    def change(manifest: Manifest) -> str | None:
        if manifest.cell.place not in planned:
            return None
        is_sound = manifest.digest == evidence_digest(manifest.inputs, manifest.build, manifest.selection)
        if file := manifest.reads.first_change(files):
            return f"its evidence was made before {file} changed"
        if not is_sound or manifest.inputs not in planned[manifest.cell.place]:
            return "its evidence was made from other sources, tests or configuration"
        return None

    return change


def find_gaps(plan: Plan, counted: Sequence[Evidence], stale: Sequence[tuple[Evidence, str]]) -> Iterator[Gap]:
    """Every planned cell needs current, complete evidence of its level. `stale` holds the rest, with the reason."""
    by_suite: dict[tuple[str, str], list[Evidence]] = defaultdict(list)
    for evidence in counted:
        by_suite[evidence.manifest.cell.arch, evidence.manifest.cell.subject].append(evidence)
    changes = {evidence.manifest.cell.place: change for evidence, change in stale if not evidence.contributed}
    for cell in dict.fromkeys(planned.cell for planned in plan.cells):
        if cause := _cause(cell, by_suite[cell.arch, cell.subject], changes.get(cell.place)):
            yield Gap(cell, Problem(code=cause[0], message=f"{cell}: {cause[1]}"))


def _cause(cell: Cell, of_suite: Sequence[Evidence], change: str | None) -> tuple[str, str] | None:
    suite = [evidence.manifest for evidence in of_suite if not evidence.contributed]
    own = [manifest for manifest in suite if manifest.cell.stage is cell.stage]
    complete = [manifest for manifest in own if manifest.selection is None]
    passed = [manifest for manifest in complete if manifest.status is Status.PASSED]
    if enough := [manifest for manifest in passed if manifest.cell.level.reaches(cell.level)]:
        parts = (evidence for evidence in of_suite if any(evidence.manifest is manifest for manifest in enough))
        return _other_binaries(enough[-1], suite) or next(filter(None, map(_wrong_reuse, parts)), None)
    if any(manifest.problems and manifest.required.reaches(cell.level) for manifest in own):
        return None  # it is red already, in its own words
    if any(manifest.status is Status.NOT_RUN for manifest in complete):
        may_rest = cell.stage is Stage.THROUGHPUT and cell.level is not Level.HARDWARE
        is_explained = any(manifest.problems for manifest in suite)
        return None if may_rest or is_explained else ("not-run", f"it did not run, and level {cell.level} is planned.")
    if complete:
        return "level-too-low", f"level {cell.level} is planned, and the best evidence is {complete[-1].cell.level}."
    if own:
        return "partial-evidence", f'only the cases of "-k {own[0].selection}" ran.'
    if change:
        return "stale-evidence", f"{change}. Run it again."
    is_contributed = any(evidence.manifest.cell.stage is cell.stage for evidence in of_suite)
    aside = " Contributed evidence satisfies no plan." * is_contributed
    return "missing-evidence", f"no evidence was found. Did its job run, and upload its artifact?{aside}"


def _wrong_reuse(evidence: Evidence) -> tuple[str, str] | None:
    """A reused case's key comes from the run that it passed in, and must fit the kernels and the device of this run."""
    manifest = evidence.manifest
    reused = [case for case in evidence.cases if case.properties and case.values(Property.REUSED)]
    if not (reused and manifest.build):
        return None
    keys = ReuseKeys(manifest.cell, manifest.device, manifest.build)
    current = {name for name, own in manifest.reused.items() if own.key == keys.of(name, own.kernels)}
    for case in reused:
        if manifest.cell.stage is Stage.THROUGHPUT or case.values(Property.FLAKY):
            return "wrong-reuse", f"{case.name} was reused, which a time or a flaky case may never be."
        if current.isdisjoint([WHOLE_STAGE, case.full_name]):
            found = f"{case.name} was reused from {case.values(Property.REUSED)[0]}"
            return "wrong-reuse", f"{found}, where it ran on other kernels or another device. Run it without --reuse."
    return None


def _other_binaries(passed: Manifest, suite: Sequence[Manifest]) -> tuple[str, str] | None:
    """A test must have run on a build that is in the evidence, and a timing on binaries that were proven."""
    needed = {Stage.BUILD: (), Stage.THROUGHPUT: (Stage.BUILD, Stage.CORRECTNESS, Stage.EQUIVALENCE)}
    for stage in needed.get(passed.cell.stage, (Stage.BUILD,)):
        builds = [other.build for other in suite if other.cell.stage is stage and other.status is Status.PASSED]
        if builds and passed.build not in builds:
            return "other-binaries", f"it ran on other binaries than those of the {stage} stage. Run it again."
    return None


def by_whole(evidence: Sequence[Evidence]) -> dict[tuple[Cell, int], list[Evidence]]:
    """Our own results of full runs, by their cell and the number of its shards."""
    wholes = defaultdict(list)
    for stage in evidence:
        cell = stage.manifest.cell
        if stage.manifest.has_result and stage.manifest.selection is None and not stage.contributed:
            wholes[cell.model_copy(update={"shard": None}), cell.shard.of if cell.shard else 1].append(stage)
    return wholes


def shard_gaps(evidence: Sequence[Evidence]) -> Iterator[Gap]:
    for (cell, number), shards in by_whole(evidence).items():
        for problem in _problems(shards, number) if number > 1 else ():
            yield Gap(cell, problem.led_by(f"{cell}: "))


def _problems(shards: Sequence[Evidence], number: int) -> Iterator[Problem]:
    first, cases = shards[0].manifest, [case for part in shards for case in part.cases]
    present = {shard.number for part in shards if (shard := part.manifest.cell.shard)}
    owners = Counter(name for part in shards for name in {(case.classname, case.name) for case in part.cases})
    if absent := [str(index) for index in range(1, number + 1) if index not in present]:
        message = f"shard {', '.join(absent)} of {number} has no result at level {first.cell.level}. Did its job run?"
        yield Problem(code="missing-shard", message=message)
    elif any(part.manifest.digest != first.digest for part in shards):
        yield Problem(code="other-binaries", message="its shards ran on different sources or binaries. Run them again.")
    elif any(part.manifest.problems for part in shards):
        return
    elif twice := [name for (_, name), times in owners.items() if times > 1]:
        message = f"{twice[0]} ran in more than one shard. Does the command read KERNELGATE_SHARD?"
        yield Problem(code="repeated-case", message=message)
    elif first.counts:
        yield from judge_counts(first.counts, cases, first.cell.level)


_NAMED = 10


@dataclass(frozen=True)
class Unlaunched:
    where: str
    level: Level
    kernels: Sequence[str]
    required: Sequence[str]  # those of them that must be launched

    @property
    def problems(self) -> Iterator[Problem]:
        if self.required:
            more = f" and {len(self.required) - _NAMED} more" if len(self.required) > _NAMED else ""
            message = (
                f"{self.where}: no case launched {', '.join(self.required[:_NAMED])}{more} at level {self.level}. "
                'Add a case, remove the kernel, or narrow "must_launch".'
            )
            yield Problem(code="unlaunched-kernel", message=message)


def unlaunched(evidence: Sequence[Evidence]) -> Iterator[Unlaunched]:
    """For each build and level at which all its proving stages passed in full."""
    passed = [
        [part.manifest for part in shards]
        for (_, number), shards in by_whole(evidence).items()
        if len(shards) == number and not any(part.manifest.problems for part in shards)
    ]
    groups: dict[tuple[str, str, Level], list[Manifest]] = {}
    for manifest in (part for shards in passed for part in shards if part.coverage):
        groups.setdefault((manifest.cell.arch, manifest.cell.subject, manifest.cell.level), []).append(manifest)
    for (arch, subject, level), manifests in groups.items():
        build, coverages = manifests[0].build, [member.coverage for member in manifests if member.coverage]
        if build and _is_complete(coverages, {member.cell.stage for member in manifests}):
            launched = {name for coverage in coverages for name in coverage.launched}
            gated = [*manifests[0].within, *coverages[0].must_launch]
            if idle := sorted(name for name in set(build.kernel_names) - launched if matches(name, gated)):
                required = [name for name in idle if matches(name, coverages[0].must_launch)]
                yield Unlaunched(f"{arch} / {subject}", level, idle, required)


def _is_complete(coverages: Sequence[Coverage], stages: set[Stage]) -> bool:
    """Where nothing saw a launch, nothing is known, unless launches were demanded."""
    is_seen = any(coverage.launched or coverage.must_launch for coverage in coverages)
    return is_seen and stages.issuperset(coverages[0].stages)
