"""A dry run of one workflow under one trigger: which jobs start, with which matrix rows, and on whose runners."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from operator import attrgetter
from pathlib import PurePosixPath
from typing import Any

from kernelgate.config.github import is_hosted
from kernelgate.config.section import matches
from kernelgate.github.audit.expressions import (
    Context,
    Contexts,
    Either,
    Opaque,
    Possible,
    alternatives,
    as_text,
    can_be,
    condition,
    either,
    equal,
    evaluate,
    interpolate,
    map_options,
    member,
    merged,
)
from kernelgate.github.audit.syntax import Workflow, WorkflowJob, as_mapping, template
from kernelgate.github.audit.triggers import Trigger

_LIKE_A_LARGER_RUNNER = re.compile(r"(ubuntu|windows|macos)[-_].*\d+-?cores?\b.*", re.IGNORECASE)
_MOST_COMBINATIONS = 4096  # GitHub runs 256, but that is after the exclusions
_MOST_NESTING = 10  # of reusable workflows, as on GitHub
_POSSIBLE = attrgetter("possible")  # orders job starts
_UNSET_INPUTS = {"boolean": False, "number": 0.0}


@dataclass(frozen=True)
class RunnerTarget:
    self_hosted: Possible
    description: str


UNRESOLVED = RunnerTarget(Possible.UNKNOWN, "a runner that is only chosen at run time")
NO_RUNNER = RunnerTarget(Possible.NO, "")  # with these inputs, `runs-on` is empty


def is_named(name: str, patterns: Sequence[str]) -> bool:
    return matches(name.lower(), [pattern.lower() for pattern in patterns])


def runners(runs_on: Any, hosted: Sequence[str]) -> Iterator[RunnerTarget]:
    """A runner needs all the labels, so one label that GitHub's machines lack means self-hosted. No labels, no job."""
    for option in alternatives(runs_on):
        keys = _lowered(option) if isinstance(option, dict) else {"labels": option}
        groups, labels = list(_texts(keys.get("group"))), list(_texts(keys.get("labels")))
        names = list(dict.fromkeys(name for name in (*groups, *labels) if isinstance(name, str)))
        shown = ", ".join(f"group {name}" if name in groups else name for name in names)
        if groups and all(isinstance(name, str) and is_named(name, hosted) for name in groups):
            not_hosted = []
        else:
            not_hosted = [name for name in names if name in groups or not (is_hosted(name) or is_named(name, hosted))]
        if not all(_LIKE_A_LARGER_RUNNER.fullmatch(name) for name in not_hosted):
            yield RunnerTarget(Possible.YES, f"a self-hosted runner ({shown})")
        elif not_hosted:
            yield RunnerTarget(
                Possible.UNKNOWN, f"a runner that may or may not be one of GitHub's larger ones ({shown})"
            )
        elif any(isinstance(name, Opaque) for name in (*groups, *labels)):
            yield UNRESOLVED
        elif names:
            yield RunnerTarget(Possible.NO, shown)


def _texts(value: Any) -> Iterator[str | Opaque]:
    if isinstance(value, list | Either):
        for item in value if isinstance(value, list) else alternatives(value):
            yield from _texts(item)
    elif isinstance(value, dict):
        yield Opaque.UNKNOWN
    elif text := as_text(value):
        yield text


Combination = dict[str, Any] | Opaque


def matrix_rows(matrix: Any) -> list[Combination]:
    """Every row that the matrix may have. A row that only may exist is included."""
    return [row for option in alternatives(matrix) for row in _rows(option)]


def _rows(matrix: Any) -> list[Combination]:
    if not isinstance(matrix, dict):
        return [{} if matrix is None else Opaque.UNKNOWN]
    matrix = _lowered(matrix)
    axes = {key: _entries(value) for key, value in matrix.items() if key not in ("include", "exclude")}
    if math.prod(map(len, axes.values())) > _MOST_COMBINATIONS:
        return [Opaque.UNKNOWN]
    rows = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())] if axes else []
    excluded = matrix["exclude"] if isinstance(matrix.get("exclude"), list) else []
    rows = [row for row in rows if not any(all(_matches(row, pattern)) for pattern in excluded)]
    added: list[Combination] = []
    for entry in (option for given in _entries(matrix.get("include", [])) for option in alternatives(given)):
        if not isinstance(entry, dict):
            added.append(Opaque.UNKNOWN)
            continue
        entry = _lowered(entry)
        shared = {key: value for key, value in entry.items() if key in axes}
        fits = [_matches(row, shared) for row in rows]
        # An entry extends each row whose own values it would not change, and is a new row if there is none.
        rows = [
            row | entry | {key: row[key] for key in axes} if sure else row
            for row, (_, sure) in zip(rows, fits, strict=True)
        ]
        rows += [row | entry for row, (may, sure) in zip(rows, fits, strict=True) if may and not sure]
        added += [] if any(sure for _, sure in fits) else [entry]
        if len(rows) > _MOST_COMBINATIONS:
            return [Opaque.UNKNOWN]
    return [*rows, *added]


def _lowered(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in mapping.items()}


def _entries(axis: Any) -> list[Any]:
    return [item for value in alternatives(axis) for item in (value if isinstance(value, list) else [Opaque.UNKNOWN])]


def _matches(value: Any, pattern: Any) -> tuple[bool, bool]:
    """Whether `value` may have all that `pattern` has, and whether it surely does."""
    if isinstance(value, dict) and isinstance(pattern, dict):
        parts = [_matches(_lowered(value).get(key.lower()), wanted) for key, wanted in pattern.items()]
    elif isinstance(value, list) and isinstance(pattern, list):
        parts = [_matches(*pair) for pair in zip(value, pattern, strict=False)] + [(True, len(value) == len(pattern))]
    else:
        same = map_options(equal, value, pattern)
        return can_be(same, True) > Possible.NO, can_be(same, False) is Possible.NO
    return all(may for may, _ in parts), all(sure for _, sure in parts)


@dataclass(frozen=True)
class Trust:
    """The --hosted and --approved patterns: facts that the workflow files cannot show."""

    hosted: Sequence[str] = ()
    approved: Sequence[str] = ()


@dataclass(frozen=True)
class JobStart:
    possible: Possible
    note: str = ""  # why `possible` is unknown, or why an apparent guard does not work


@dataclass(frozen=True)
class Placement:
    """One way in which a job can end up on a runner."""

    workflow: str
    job: str
    trigger: Trigger
    start: JobStart
    runner: RunnerTarget
    callers: tuple[str, ...]  # the jobs that lead here, each as file:line
    is_from_callee: bool = False  # copied from a job of the reusable workflow that this job calls

    def is_by_fork(self, *, labelled: bool) -> bool:
        return self.trigger.fork is not None and self.trigger.is_labelled is labelled


@dataclass(frozen=True)
class _JobResult:
    start: JobStart
    may_skip: bool
    outputs: Any
    ancestors: frozenset[str]


@dataclass
class DryRun:
    workflow: Workflow
    trigger: Trigger
    workflows: Mapping[str, Workflow]
    trust: Trust
    limit: JobStart  # no job is more likely to start than the workflow
    callers: tuple[str, ...] = ()
    _results: dict[str, _JobResult] = field(default_factory=dict)

    def placements(self) -> Iterator[Placement]:
        for key, job in self.workflow.jobs.items():
            ancestors = frozenset(job.needs).union(*(self._results[name].ancestors for name in job.needs))
            contexts = self._contexts(job, ancestors)
            holds = evaluate(condition(job.keys.get("if")), contexts)
            matrix = matrix_rows(map_options(member, interpolate(job.keys.get("strategy"), contexts), "matrix"))
            rows = [{**contexts, "matrix": row} for row in matrix or [Opaque.UNKNOWN]]
            own_start = self._start(job, holds, ancestors)
            start = min(self.limit, own_start, key=lambda limit: (limit.possible, not limit.note))
            starts = [min(start, self._approval(job, row), key=_POSSIBLE) for row in rows]
            if "uses" in job.keys:
                yield from self._called(job, rows, start)
                outputs: Any = Opaque.UNKNOWN
            else:
                yield from self._own(job, rows, starts)
                outputs = _outputs(job, rows)
            may_skip = can_be(holds, False) > Possible.NO
            self._results[key] = _JobResult(max(starts, key=_POSSIBLE), may_skip, outputs, ancestors)

    def _contexts(self, job: WorkflowJob, ancestors: frozenset[str]) -> Contexts:
        possibilities = [self._results[name].start.possible for name in ancestors]
        may_fail = Possible.YES if ancestors else Possible.NO
        return {
            "github": self.trigger.github,
            "inputs": self.trigger.inputs,
            "vars": Context(Opaque.SETTING),
            "secrets": Context(Opaque.SETTING),
            "needs": {name: _need(self._results[name]) for name in job.needs},
            "success()": merged([(True, min(possibilities, default=Possible.YES)), (False, may_fail)]),
            "failure()": merged([(True, max(possibilities, default=Possible.NO)), (False, Possible.YES)]),
            "cancelled()": either(True, False),
            "always()": True,
        }

    def _start(self, job: WorkflowJob, holds: Any, ancestors: frozenset[str]) -> JobStart:
        possible, given = can_be(holds, True), job.keys.get("if")
        if possible is Possible.UNKNOWN:
            inherited = [self._results[name].start for name in sorted(ancestors)]
            own = JobStart(possible, f'the "if" of "{job.key}" hangs on something that is only known at run time')
            return next((start for start in inherited if start.possible is Possible.UNKNOWN), own)
        if isinstance(given, str) and getattr(template(given), "name", "") == "+":
            return JobStart(possible, 'its "if" has text outside "${{ }}", if only a line break, so it always holds')
        return JobStart(possible)

    def _approval(self, job: WorkflowJob, contexts: Contexts) -> JobStart:
        given = interpolate(job.keys.get("environment"), contexts)
        names = map_options(lambda value: value.get("name") if isinstance(value, dict) else value, given)
        starts = []
        for name in alternatives(map_options(as_text, names)):
            shown = f'the environment "{name}"' if isinstance(name, str) else "its environment"
            if isinstance(name, str) and (not name or is_named(name, self.trust.approved)):
                starts.append(JobStart(Possible.NO if name else Possible.YES))
            else:
                starts.append(JobStart(Possible.UNKNOWN, f"the files do not show whether {shown} requires a review"))
        return max(starts, key=_POSSIBLE)

    def _own(self, job: WorkflowJob, rows: Sequence[Contexts], starts: Sequence[JobStart]) -> Iterator[Placement]:
        targets: list[tuple[JobStart, RunnerTarget]] = []
        for row, start in zip(rows, starts, strict=True):
            named = runners(interpolate(job.keys.get("runs-on"), row), self.trust.hosted)
            targets += [(start, runner) for runner in named] or [(start, NO_RUNNER)]
        return (self._placement(job, start, runner) for start, runner in dict.fromkeys(targets))

    def _called(self, job: WorkflowJob, rows: Sequence[Contexts], start: JobStart) -> Iterator[Placement]:
        uses, here = str(job.keys["uses"]), f"{self.workflow.file}:{job.line}"
        called = self.workflows.get(_local_file(uses) or "")
        if called is None or here in self.callers or len(self.callers) >= _MOST_NESTING:
            kind = Possible.NO if is_named(uses, self.trust.hosted) else Possible.UNKNOWN
            yield self._placement(job, start, RunnerTarget(kind, f"the runners of {uses}, which cannot be followed"))
            return
        trigger = replace(self.trigger, inputs=_inputs(called, job, rows))
        for placement in DryRun(called, trigger, self.workflows, self.trust, start, (*self.callers, here)).placements():
            yield placement
            if len(placement.callers) == len(self.callers) + 1:
                yield replace(self._placement(job, placement.start, placement.runner), is_from_callee=True)

    def _placement(self, job: WorkflowJob, start: JobStart, runner: RunnerTarget) -> Placement:
        return Placement(self.workflow.file, job.key, self.trigger, start, runner, self.callers)


def _local_file(uses: str) -> str | None:
    path = PurePosixPath(uses.removeprefix("$/"))
    return path.name if path.parent == PurePosixPath(".github/workflows") else None


def _need(result: _JobResult) -> dict[str, Any]:
    ran, skipped = result.start.possible, Possible.YES if result.may_skip else Possible.NO
    if ran is Possible.NO:
        return {"result": "skipped" if skipped else "failure", "outputs": Context("")}  # a refused approval fails
    results = [(either("success", "failure", "cancelled"), ran), ("skipped", skipped)]
    return {"result": merged(results), "outputs": merged([(result.outputs, ran), (Context(""), skipped)])}


def _outputs(job: WorkflowJob, rows: Sequence[Contexts]) -> Context:
    given = as_mapping(job.keys.get("outputs"))
    texts = {key: either(*(map_options(as_text, interpolate(raw, row)) for row in rows)) for key, raw in given.items()}
    return Context("", **texts)


def _inputs(called: Workflow, job: WorkflowJob, rows: Sequence[Contexts]) -> dict[str, Any]:
    declared = as_mapping(called.events.get("workflow_call", {}).get("inputs"))
    defaults = {
        name.lower(): as_mapping(keys).get("default", _UNSET_INPUTS.get(str(as_mapping(keys).get("type")), ""))
        for name, keys in declared.items()
    }
    given = defaults | _lowered(as_mapping(job.keys.get("with")))
    return {name: either(*(interpolate(value, row) for row in rows)) for name, value in given.items()}
