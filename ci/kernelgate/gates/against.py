"""The gate of `--against`: what passed at the base commit still passes, and gives the same outputs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import cast

from kernelgate.binaries.inventory import difference
from kernelgate.config.section import matches
from kernelgate.config.stages import ComparedCommands
from kernelgate.errors import MACHINE_FAULT, GateError
from kernelgate.evidence.cases import Case, Property, Result
from kernelgate.evidence.cell import Problem, Stage
from kernelgate.evidence.manifest import Against, Build, CaseChange, Evidence, Kernel, KernelChange, SizeBase
from kernelgate.evidence.outcome import Finding, Outcome
from kernelgate.gates.outputs import agreement
from kernelgate.plan import Task

BASE_FAILED = "ref-failed"
_NAMED = 200  # cases that have stopped passing. The manifest has them all
_UNREACHED_NAMED = 3


def at_commit(ref: str | None, problem: Problem, lead: str = "") -> Problem:
    """A problem that the base commit has."""
    code = MACHINE_FAULT if problem.code == MACHINE_FAULT else BASE_FAILED
    return Problem(code=code, message=f"at {ref}, {lead}{problem.message}")


def obstacles(at_base: Evidence) -> list[Problem]:
    """Why a stage of the base commit cannot serve. A test that fails there may be what the change mends."""
    if at_base.manifest.cell.stage is not Stage.CORRECTNESS:
        return list(at_base.manifest.problems)
    return [Problem(code=case.name, message=case.message) for case in at_base.cases if case.is_gate]


def compare_with_base(task: Task, outcome: Outcome, build: Build | None, at_base: Evidence | None) -> None:
    """Add the changes and their findings to the outcome. `build` and `at_base` are those of the base commit."""
    assert task.base, "it is asked only with --against"
    comparison = _Comparison(task, outcome, task.base.ref)
    if not task.at_base:
        comparison.note_absence()
    if build and outcome.build:
        comparison.compare_kernels(build.kernels, outcome.build.kernels)
    if at_base and not outcome.is_cut_short:
        if task.compiles and build and outcome.build and not task.shard:
            comparison.compare_specializations(at_base, build.functions, outcome.build.functions)
        comparison.compare_cases(at_base)
    outcome.add(comparison.findings)
    outcome.against = Against(
        ref=task.base.ref,
        commit=task.base.commit,
        build=build and build.without_kernels(),
        has_todays_configuration=bool(task.at_base and task.stage in task.at_base.variant.borrowed),
        unchanged_cases=comparison.unchanged_cases,
        unchanged_kernels=comparison.unchanged_kernels,
        kernels=tuple(comparison.kernels),
        cases=tuple(comparison.cases),
    )


@dataclass
class _Comparison:
    task: Task
    outcome: Outcome
    ref: str
    findings: list[Finding] = field(default_factory=list)
    kernels: list[KernelChange] = field(default_factory=list)
    cases: list[CaseChange] = field(default_factory=list)
    unchanged_cases: int = 0
    unchanged_kernels: int = 0

    def note_absence(self) -> None:
        if self.task.stage is not Stage.BUILD and self.task.section.needs_base:
            message = f"its only baseline is {self.ref}, which has none of its sources. Run it without --against."
            self.findings.append(Problem(code="no-baseline", message=message))
        else:
            self.findings.append(f"anything against {self.ref}, which has no such stage")

    def compare_kernels(self, before: Sequence[Kernel], after: Sequence[Kernel]) -> None:
        found = difference(self._within(before), self._within(after))
        self.kernels += [KernelChange(before=None, after=kernel) for kernel in found.added]
        self.kernels += [KernelChange(before=kernel, after=None) for kernel in found.removed]
        self.kernels += [KernelChange(before=old, after=new) for old, new in found.changed]
        self.unchanged_kernels += found.unchanged

    def compare_specializations(
        self, at_base: Evidence, functions_before: Sequence[str], functions_now: Sequence[str]
    ) -> None:
        """Triton compiles only what is launched, so a side whose cases stop early may lack kernels that it has."""
        builds = at_base.manifest.compiled, self.outcome.compiled_build
        before, now = (self._within(build.kernels) if build else [] for build in builds)
        if _stops_early(self.outcome.cases, at_base.cases):
            before = self._without_unreached(before, now, {*functions_before} - {*functions_now}, "now")
        if base_stops_early := _stops_early(at_base.cases, self.outcome.cases):
            now = self._without_unreached(now, before, {*functions_now} - {*functions_before}, f"at {self.ref}")
        self.compare_kernels(before, now)
        if builds[0] and not self.outcome.has_red_case:
            name = self.ref + " (where some cases do not pass)" * base_stops_early
            self.outcome.size_base = SizeBase(name=name, size_bytes=builds[0].size_bytes)

    def _without_unreached(
        self, kernels: Sequence[Kernel], reached: Sequence[Kernel], absent_functions: set[str], where: str
    ) -> list[Kernel]:
        """Leave out the kernels that the other side has not reached, and name them as not measured."""
        symbols = {kernel.symbol for kernel in reached}
        unreached = {k.title for k in kernels if k.symbol not in symbols and k.name not in absent_functions}
        if unreached:
            names = ", ".join(sorted(unreached)[:_UNREACHED_NAMED]) + ", …" * (len(unreached) > _UNREACHED_NAMED)
            what = f"{len(unreached):,} of Triton's specializations against {self.ref}"
            self.findings.append(f"{what}: not reached {where}, where some cases do not pass. Left out: {names}")
        return [kernel for kernel in kernels if kernel.title not in unreached]

    def _within(self, kernels: Sequence[Kernel]) -> list[Kernel]:
        return [kernel for kernel in kernels if matches(kernel.name, self.task.variant.entry.build.within)]

    def compare_cases(self, at_base: Evidence) -> None:
        if problems := obstacles(at_base):
            self.findings += [at_commit(self.ref, problem) for problem in problems]
            return
        lost, uncompared = [], 0
        for before, now in _pairs(at_base.cases, self.outcome.cases):
            case = cast(Case, now or before)
            if now is None and self.task.shard:
                continue  # another shard may have it
            has_passed, passes = (bool(side and side.result is Result.PASSED) for side in (before, now))
            other_output = (
                self._other_output(before, now, at_base) if before and now and has_passed and passes else None
            )
            uncompared += passes and not has_passed and self._has_output(case)
            results = before and before.result.value, now and now.result.value
            if other_output or results[0] != results[1]:
                self.cases.append(
                    CaseChange(case=case.name, before=results[0], after=results[1], has_other_output=bool(other_output))
                )
            if not any(waiver.covers(case, self.task.variant.arch.name) for waiver in self.task.section.retired):
                self.findings += [other_output] if other_output else []
                lost += [self._lost(case, now)] if has_passed and not passes and not case.is_red else []
        self.findings += lost[:_NAMED]
        self.findings += self._gaps(uncompared)

    def _gaps(self, uncompared: int) -> Iterator[Finding]:
        has_compared = self.unchanged_cases or any(change.has_other_output for change in self.cases)
        if self.task.shard:
            yield f"whether a case of {self.ref} is gone, which one shard cannot tell"
        if uncompared and self.task.section.needs_base and not has_compared:
            yield Problem(code="no-baseline", message=f"{self.ref} has none of its commands, so nothing was compared.")
        elif uncompared:
            yield f"{uncompared} outputs against {self.ref}, where no such case passed"
        elif self.task.stage is Stage.EQUIVALENCE and not (has_compared or self.outcome.has_red_case):
            yield f"outputs against {self.ref}: no case calls device.assert_unchanged()"

    def _has_output(self, case: Case) -> bool:
        return case.name in self.outcome.outputs or bool(case.values(Property.PINNED))

    def _lost(self, case: Case, now: Case | None) -> Problem:
        fate = f"is now skipped ({now.message or 'no reason'})" if now else "is now gone"
        message = f'{case.name} passed at {self.ref}, and {fate}. If that is meant, declare it under "retired".'
        return Problem(code="missing-case", message=message)

    def _other_output(self, before: Case, now: Case, at_base: Evidence) -> Problem | None:
        if now.name in self.outcome.outputs and now.name in at_base.outputs:
            try:
                section = cast(ComparedCommands, self.task.section)
                agreement(at_base.outputs[now.name], self.outcome.outputs[now.name], section)
            except GateError as error:
                return Problem(code="changed-output", message=f"{now.name}, with {self.ref} as the baseline: {error}")
        elif not (pins := before.values(Property.PINNED)):
            return None
        elif pins != now.values(Property.PINNED):
            return _other_pins(now.name, now.values(Property.PINNED), pins, self.ref)
        self.unchanged_cases += 1
        return None


def _pairs(before: Sequence[Case], now: Sequence[Case]) -> Iterator[tuple[Case | None, Case | None]]:
    """Each case at the base commit and today. Where several have one name, those that passed are paired first."""
    sides: dict[tuple[str, str], tuple[list[Case], list[Case]]] = defaultdict(lambda: ([], []))
    for index, cases in enumerate((before, now)):
        for case in sorted(cases, key=lambda case: case.result is not Result.PASSED):
            sides[case.classname, case.name][index].append(case)
    for earlier, later in sides.values():
        yield from zip_longest(earlier, later)


def _stops_early(cases: Sequence[Case], others: Sequence[Case]) -> bool:
    """Whether a case is red, or is skipped although it passes on the other side."""
    return any(
        case and (case.is_red or (case.result is Result.SKIPPED and other and other.result is Result.PASSED))
        for case, other in _pairs(cases, others)
    )


def _other_pins(name: str, now: Sequence[str], before: Sequence[str], ref: str) -> Problem:
    """A pin is the digest of the inputs, a colon, and the digest of the output."""
    if len(now) != len(before):
        message = f"{name} pins {len(before)} output(s) at {ref}, and {len(now)} now."
        return Problem(code="missing-case", message=message)
    if [pin.partition(":")[0] for pin in now] != [pin.partition(":")[0] for pin in before]:
        return Problem(code="other-inputs", message=f"{name} has other inputs than at {ref}, so it cannot be compared.")
    return Problem(code="changed-output", message=f"{name}: the same inputs give other bytes than at {ref}.")
