"""One workflow under one trigger: which jobs start, and on which runners."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from kernelgate.github.audit import syntax
from kernelgate.github.audit.expressions import Contexts, condition, evaluate, interpolate, member
from kernelgate.github.audit.reader import Workflow, WorkflowJob, as_mapping
from kernelgate.github.audit.runners import Runner, SelfHosted, is_named, matrix_rows, runners
from kernelgate.github.audit.triggers import Trigger
from kernelgate.github.audit.values import (
    Chance,
    Object,
    Opaque,
    alternatives,
    as_text,
    chance_of,
    either,
    merged,
    over,
)

_MOST_NESTING = 10  # of reusable workflows, as on GitHub
_UNSET_INPUTS = {"boolean": False, "number": 0.0}


@dataclass(frozen=True)
class Trust:
    """What the owner vouches for, since the files cannot show it."""

    hosted: Sequence[str] = ()
    approved: Sequence[str] = ()


@dataclass(frozen=True)
class Start:
    chance: Chance
    note: str = ""  # why it is unsure, or why an apparent guard is none


@dataclass(frozen=True)
class Landing:
    workflow: str
    job: str
    trigger: Trigger
    start: Start
    runner: Runner | None  # None: with these inputs it names no runner
    callers: tuple[str, ...]  # the jobs that lead here, each as file:line
    is_passed_on: bool = False  # it is the landing of a job that this one calls


@dataclass(frozen=True)
class _Played:
    start: Start
    may_skip: bool
    outputs: Any
    ancestors: frozenset[str]


@dataclass
class Play:
    workflow: Workflow
    trigger: Trigger
    everyone: Mapping[str, Workflow]
    trust: Trust
    limit: Start  # no job is more likely to start than the workflow
    callers: tuple[str, ...] = ()
    _played: dict[str, _Played] = field(default_factory=dict)

    def landings(self) -> Iterator[Landing]:
        for key, job in self.workflow.jobs.items():
            ancestors = frozenset(job.needs).union(*(self._played[name].ancestors for name in job.needs))
            contexts = self._contexts(job, ancestors)
            holds = evaluate(condition(job.keys.get("if")), contexts)
            found = matrix_rows(over(member, interpolate(job.keys.get("strategy"), contexts), "matrix"))
            rows = [{**contexts, "matrix": row} for row in found or [Opaque.UNKNOWN]]
            start = min(self.limit, self._start(job, holds, ancestors), key=lambda each: (each.chance, not each.note))
            starts = [min(start, self._approval(job, row), key=_chance) for row in rows]
            if "uses" in job.keys:
                yield from self._called(job, rows, start)
                outputs: Any = Opaque.UNKNOWN
            else:
                yield from self._own(job, rows, starts)
                outputs = _outputs(job, rows)
            may_skip = chance_of(holds, False) > Chance.NEVER
            self._played[key] = _Played(max(starts, key=_chance), may_skip, outputs, ancestors)

    def _contexts(self, job: WorkflowJob, ancestors: frozenset[str]) -> Contexts:
        chances = [self._played[name].start.chance for name in ancestors]
        may_fail = Chance.CAN if ancestors else Chance.NEVER
        return {
            "github": self.trigger.github,
            "inputs": self.trigger.inputs,
            "vars": Object(Opaque.SETTING),
            "secrets": Object(Opaque.SETTING),
            "needs": {name: _need(self._played[name]) for name in job.needs},
            "success()": merged([(True, min(chances, default=Chance.CAN)), (False, may_fail)]),
            "failure()": merged([(True, max(chances, default=Chance.NEVER)), (False, Chance.CAN)]),
            "cancelled()": either(True, False),
            "always()": True,
        }

    def _start(self, job: WorkflowJob, holds: Any, ancestors: frozenset[str]) -> Start:
        chance, given = chance_of(holds), job.keys.get("if")
        if chance is Chance.UNSURE:
            inherited = [self._played[name].start for name in sorted(ancestors)]
            own = Start(chance, f'the "if" of "{job.key}" hangs on something that is only known at run time')
            return next((each for each in inherited if each.chance is Chance.UNSURE), own)
        if isinstance(given, str) and getattr(syntax.template(given), "name", "") == "+":
            return Start(chance, 'its "if" has text outside "${{ }}", if only a line break, so it always holds')
        return Start(chance)

    def _approval(self, job: WorkflowJob, contexts: Contexts) -> Start:
        given = interpolate(job.keys.get("environment"), contexts)
        names = over(lambda each: over(as_text, each.get("name") if isinstance(each, dict) else each), given)
        starts = []
        for name in alternatives(names):
            shown = f'the environment "{name}"' if isinstance(name, str) else "its environment"
            if isinstance(name, str) and (not name or is_named(name, self.trust.approved)):
                starts.append(Start(Chance.NEVER if name else Chance.CAN))
            else:
                starts.append(Start(Chance.UNSURE, f"the files do not show whether {shown} requires a review"))
        return max(starts, key=_chance)

    def _own(self, job: WorkflowJob, rows: Sequence[Contexts], starts: Sequence[Start]) -> Iterator[Landing]:
        found: list[tuple[Start, Runner | None]] = []
        for row, start in zip(rows, starts, strict=True):
            named = runners(interpolate(job.keys.get("runs-on"), row), self.trust.hosted)
            found += [(start, runner) for runner in named] or [(start, None)]
        return (self._landing(job, *each) for each in dict.fromkeys(found))

    def _called(self, job: WorkflowJob, rows: Sequence[Contexts], start: Start) -> Iterator[Landing]:
        uses, here = str(job.keys["uses"]), f"{self.workflow.file}:{job.line}"
        called = self.everyone.get(_local_file(uses) or "")
        if called is None or here in self.callers or len(self.callers) >= _MOST_NESTING:
            kind = SelfHosted.NO if is_named(uses, self.trust.hosted) else SelfHosted.UNKNOWN
            yield self._landing(job, start, Runner(kind, f"the runners of {uses}, which cannot be followed"))
            return
        trigger = replace(self.trigger, inputs=_inputs(called, job, rows))
        for landing in Play(called, trigger, self.everyone, self.trust, start, (*self.callers, here)).landings():
            yield landing
            if len(landing.callers) == len(self.callers) + 1:
                yield replace(self._landing(job, landing.start, landing.runner), is_passed_on=True)

    def _landing(self, job: WorkflowJob, start: Start, runner: Runner | None) -> Landing:
        return Landing(self.workflow.file, job.key, self.trigger, start, runner, self.callers)


def _local_file(uses: str) -> str | None:
    path = PurePosixPath(uses.removeprefix("$/"))
    return path.name if path.parent == PurePosixPath(".github/workflows") else None


def _chance(start: Start) -> Chance:
    return start.chance


def _need(played: _Played) -> dict[str, Any]:
    ran, skipped = played.start.chance, Chance.CAN if played.may_skip else Chance.NEVER
    if ran is Chance.NEVER:
        return {"result": "skipped" if skipped else "failure", "outputs": Object("")}  # a refused approval fails
    results = [(either("success", "failure", "cancelled"), ran), ("skipped", skipped)]
    return {"result": merged(results), "outputs": merged([(played.outputs, ran), (Object(""), skipped)])}


def _outputs(job: WorkflowJob, rows: Sequence[Contexts]) -> Object:
    given = as_mapping(job.keys.get("outputs"))
    return Object(
        "", **{key: either(*(over(as_text, interpolate(each, row)) for row in rows)) for key, each in given.items()}
    )


def _inputs(called: Workflow, job: WorkflowJob, rows: Sequence[Contexts]) -> dict[str, Any]:
    declared = as_mapping(called.events.get("workflow_call", {}).get("inputs"))
    defaults = {
        name.lower(): as_mapping(each).get("default", _UNSET_INPUTS.get(str(as_mapping(each).get("type")), ""))
        for name, each in declared.items()
    }
    given = defaults | {name.lower(): value for name, value in as_mapping(job.keys.get("with")).items()}
    return {name: either(*(interpolate(value, row) for row in rows)) for name, value in given.items()}
