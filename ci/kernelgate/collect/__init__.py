"""From all the evidence of a change to one verdict, and to summary.json."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kernelgate.collect.changes import Changes, find_changes
from kernelgate.collect.gaps import Gap, Unlaunched, find_gaps, latest, shard_gaps, staleness, unlaunched
from kernelgate.collect.gather import MERGED, Gathered, gather_inputs
from kernelgate.errors import MACHINE_FAULT, GateError, MachineFault
from kernelgate.evidence.cases import Case, CaseGroup, Property, Results, Totals, count
from kernelgate.evidence.cell import Level, Problem, Status
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.manifest import Evidence, Plan
from kernelgate.evidence.mutants import Mutation
from kernelgate.evidence.rows import Benchmark
from kernelgate.formats import first_mistake
from kernelgate.formats.benchmarks import as_benchmarks
from kernelgate.formats.text import decode, read_limited

PROOF = "route_proof"  # a property of a group whose routes were proven for all its cases together
MAX_PLAN_BYTES = 64 << 20
_NAMED_FAILURES = 200  # the JUnit file has them all


@dataclass(frozen=True)
class Collection:
    evidence: Sequence[Evidence]
    loose: Results = field(default_factory=Results)
    gaps: Sequence[Gap] = ()
    may_be_empty: bool = True  # where a plan or a run says what should be there, a build alone can be all
    mutations: Sequence[Mutation] = ()

    @cached_property
    def groups(self) -> list[CaseGroup]:
        own = [
            CaseGroup(
                f"{stage.title} / {stage.manifest.cell.level}",
                stage.cases,
                tuple((PROOF, said) for said in stage.manifest.proofs),
            )
            for stage in self.evidence
            if stage.cases
        ]
        return [*own, *self.loose.groups]

    @cached_property
    def totals(self) -> Totals:
        return count(case for group in self.groups for case in group.cases if not case.is_gate)

    @cached_property
    def benchmarks(self) -> list[Benchmark]:
        own = [found for stage in self.evidence for found in as_benchmarks(stage.prefix, stage.device, stage.rows)]
        return [*own, *self.loose.benchmarks]

    @cached_property
    def red_cases(self) -> list[tuple[CaseGroup, Case]]:
        return [(group, case) for group in self.groups for case in group.cases if case.is_red]

    @cached_property
    def unlaunched(self) -> list[Unlaunched]:
        return list(unlaunched(self.evidence))

    @cached_property
    def doubts(self) -> list[tuple[str, Doubt]]:
        """Each with the stage or the group of cases that it belongs to."""
        own = [(stage.title, doubt) for stage in self.evidence for doubt in stage.doubts]
        flaky = Doubt(code=Kind.FLAKY, message="it failed, and then passed.")
        cases = ((group, case) for group in self.loose.groups for case in group.cases if case.properties)
        return own + [
            (group.name, flaky.of_case(case.full_name)) for group, case in cases if case.values(Property.FLAKY)
        ]

    @cached_property
    def changes(self) -> Changes:
        return find_changes(self.evidence)

    @property
    def junit_groups(self) -> list[CaseGroup]:
        """With a case for each problem that no case shows, so that the JUnit file is red whenever the verdict is."""
        shown = {problem for stage in self.evidence if any(c.is_red for c in stage.cases) for problem in stage.problems}
        shown.update(self._loose_failures())
        gates = [Case.of_gate(problem) for problem in self.problems if problem not in shown]
        return [*self.groups, *[CaseGroup("kernelgate", gates)] * bool(gates)]

    @cached_property
    def problems(self) -> list[Problem]:
        found = [*(gap.problem for gap in self.gaps), *self.loose.problems]
        found += [problem for stage in self.evidence for problem in stage.problems]
        found += [problem for idle in self.unlaunched for problem in idle.problems]
        found += [problem for mutation in self.mutations for problem in mutation.problems]
        found += self._loose_failures()
        errored = (benchmark for benchmark in self.loose.benchmarks if benchmark.error)
        found += [Problem(code="benchmark-errored", message=f"{b.name}: {b.error}") for b in errored]
        is_empty = not self.totals.passed and not any(benchmark.seconds for benchmark in self.benchmarks)
        if is_empty and not (self.may_be_empty or found or self.mutations):
            found.append(Problem(code="nothing-ran", message="the inputs hold no passed test and no benchmark."))
        return found

    @property
    def exit_code(self) -> int:
        if any(problem.code != MACHINE_FAULT for problem in self.problems):
            return GateError.exit_code
        return MachineFault.exit_code if self.problems else 0

    def _loose_failures(self) -> Iterator[Problem]:
        red = [(group, case) for group in self.loose.groups for case in group.cases if case.is_red]
        for group, case in islice(red, _NAMED_FAILURES):
            where = case.classname or group.name
            yield case.as_problem(f"{where}: " if where not in ("", case.name) else "")
        if len(red) > _NAMED_FAILURES:
            yield Problem(code="case-failed", message=f"{len(red) - _NAMED_FAILURES:,} more cases failed.")


def collect(paths: Sequence[Path], contributed: Sequence[Path] = (), plan_file: Path | None = None) -> Collection:
    seen: set[Path] = set()
    from_others = gather_inputs(contributed, seen)  # first, because it may lie inside one of the other paths
    found = gather_inputs(paths, seen)
    _add_contributed(found, from_others)
    try:
        plan = read_plan(plan_file) if plan_file else None
    except GateError as error:
        found.loose.problems.insert(0, Problem.of(error))
        plan = None
    if plan is None:
        counted = latest(found.evidence)
        return Collection(
            counted, found.loose, list(shard_gaps(counted)), may_be_empty=False, mutations=found.mutations
        )

    evidence = [
        replace(stage, contributed=True) if plan.run not in (None, stage.manifest.origin.run) else stage
        for stage in found.evidence
    ]
    changes = list(zip(evidence, map(staleness(plan), (stage.manifest for stage in evidence)), strict=True))
    stale = [(stage, change) for stage, change in changes if change]
    counted = latest([stage for stage, change in changes if not change])
    left_out = sorted({f"{stage.title}, from evidence that was stale and is left out" for stage, _ in stale})
    found.loose.not_measured += [*plan.not_measured, *left_out]
    mutations = [mutation for mutation in found.mutations if mutation.is_current(plan)]
    found.loose.not_measured += [f"{m.title}, whose mutants are stale" for m in found.mutations if m not in mutations]
    gaps = [*find_gaps(plan, counted, stale), *shard_gaps(counted)]
    return Collection(counted, found.loose, gaps, mutations=mutations)


def _add_contributed(found: Gathered, from_others: Gathered) -> None:
    found.evidence += [replace(stage, contributed=True) for stage in from_others.evidence]
    from_others.loose.groups = [
        replace(group, name=f"{group.name} (contributed)") for group in from_others.loose.groups
    ]
    from_others.loose.benchmarks = [
        replace(benchmark, name=f"contributed/{benchmark.name}") for benchmark in from_others.loose.benchmarks
    ]
    found.loose.extend(from_others.loose)


def read_plan(file: Path) -> Plan:
    try:
        return Plan.model_validate_json(decode(read_limited(file, MAX_PLAN_BYTES)))
    except OSError as error:
        cause = str(error.strerror)
    except ValidationError as error:
        cause = first_mistake(error)
    raise GateError("unreadable-plan", f"the plan {file} cannot be read: {cause}. `kernelgate plan` writes one.")


def summarize(collection: Collection) -> dict[str, Any]:
    return {
        "format": 1,
        "generator": MERGED,
        "passed": not collection.problems,
        "problems": [problem.model_dump() for problem in collection.problems],
        "doubts": [{"stage": where, **doubt.model_dump()} for where, doubt in collection.doubts],
        "changes": collection.changes.as_json(),
        "tests": collection.totals.model_dump(),
        "benchmarks": list(map(_benchmark, collection.benchmarks)),
        "stages": list(_stages(collection)),
    }


def _benchmark(found: Benchmark) -> dict[str, Any]:
    if found.is_memory and found.seconds:
        return {"name": found.name, "seconds": None, "bytes": round(found.seconds)}
    return {"name": found.name, "seconds": found.seconds} | ({"rate": found.rate} if found.rate else {})


def _stages(collection: Collection) -> Iterator[dict[str, Any]]:
    for stage in collection.evidence:
        marks = {"flaky": stage.flaky, "contributed": stage.contributed, "attempt": stage.manifest.origin.attempt}
        reused = {"reused": dict(stage.reused_from)} if stage.manifest.reused else {}
        yield {**stage.manifest.cell.model_dump(), "status": stage.manifest.status, **marks, **reused}
    shown = {str(stage.manifest.cell) for stage in collection.evidence if not stage.contributed}
    for gap in collection.gaps:
        if str(gap.cell) not in shown:
            absent = {"level": Level.BUILT, "status": Status.NOT_RUN, "flaky": False, "contributed": False}
            yield gap.cell.model_dump() | absent
