"""What no single stage can tell: planned cells with no evidence, missing shards, and kernels that no case launched."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from kernelgate.config.section import matches
from kernelgate.evidence.cell import Cell, Level, Problem, Stage, Status
from kernelgate.evidence.manifest import Coverage, Evidence, Manifest, Plan, Snapshot, evidence_digest
from kernelgate.gates.cases import judge_counts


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
        return _other_binaries(enough[-1], suite)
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


def _other_binaries(passed: Manifest, suite: Sequence[Manifest]) -> tuple[str, str] | None:
    """A test must have run on a build that is in the evidence, and a timing on binaries that were proven."""
    needed = {Stage.BUILD: (), Stage.THROUGHPUT: (Stage.BUILD, Stage.CORRECTNESS, Stage.EQUIVALENCE)}
    for stage in needed.get(passed.cell.stage, (Stage.BUILD,)):
        builds = [each.build for each in suite if each.cell.stage is stage and each.status is Status.PASSED]
        if builds and passed.build not in builds:
            return "other-binaries", f"it ran on other binaries than those of the {stage} stage. Run it again."
    return None


def by_whole(evidence: Sequence[Evidence]) -> dict[tuple[Cell, int], list[Evidence]]:
    """Our own results of full runs, by their cell and the number of its shards."""
    wholes = defaultdict(list)
    for each in evidence:
        cell = each.manifest.cell
        if each.manifest.has_result and each.manifest.selection is None and not each.contributed:
            wholes[cell.model_copy(update={"shard": None}), cell.shard.of if cell.shard else 1].append(each)
    return wholes


def shard_gaps(evidence: Sequence[Evidence]) -> Iterator[Gap]:
    for (cell, number), shards in by_whole(evidence).items():
        for problem in _problems(shards, number) if number > 1 else ():
            yield Gap(cell, Problem(code=problem.code, message=f"{cell}: {problem.message}"))


def _problems(shards: Sequence[Evidence], number: int) -> Iterator[Problem]:
    first, cases = shards[0].manifest, [case for each in shards for case in each.cases]
    present = {shard.number for each in shards if (shard := each.manifest.cell.shard)}
    owners = Counter(name for each in shards for name in {(case.classname, case.name) for case in each.cases})
    if absent := [str(each) for each in range(1, number + 1) if each not in present]:
        message = f"shard {', '.join(absent)} of {number} has no result at level {first.cell.level}. Did its job run?"
        yield Problem(code="missing-shard", message=message)
    elif any(each.manifest.digest != first.digest for each in shards):
        yield Problem(code="other-binaries", message="its shards ran on different sources or binaries. Run them again.")
    elif any(each.manifest.problems for each in shards):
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
        [each.manifest for each in shards]
        for (_, number), shards in by_whole(evidence).items()
        if len(shards) == number and not any(each.manifest.problems for each in shards)
    ]
    groups: dict[tuple[str, str, Level], list[Manifest]] = {}
    for manifest in (each for shards in passed for each in shards if each.coverage):
        groups.setdefault((manifest.cell.arch, manifest.cell.subject, manifest.cell.level), []).append(manifest)
    for (arch, subject, level), manifests in groups.items():
        build, coverages = manifests[0].build, [each.coverage for each in manifests if each.coverage]
        if build and _is_complete(coverages, {each.cell.stage for each in manifests}):
            launched = {name for each in coverages for name in each.launched}
            if idle := sorted({kernel.name for kernel in build.kernels} - launched):
                required = [name for name in idle if matches(name, coverages[0].must_launch)]
                yield Unlaunched(f"{arch} / {subject}", level, idle, required)


def _is_complete(coverages: Sequence[Coverage], stages: set[Stage]) -> bool:
    """Where nothing saw a launch, nothing is known, unless launches were demanded."""
    is_seen = any(each.launched or each.must_launch for each in coverages)
    return is_seen and stages.issuperset(coverages[0].stages)
