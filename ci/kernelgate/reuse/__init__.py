"""`--reuse`: runs only the cases that have no current pass, and stores each new pass with what it depended on."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from kernelgate.errors import MACHINE_FAULT
from kernelgate.evidence.cases import Case, Property, Result
from kernelgate.evidence.cell import Stage
from kernelgate.evidence.doubts import Kind
from kernelgate.evidence.manifest import WHOLE_STAGE, ReuseKeys
from kernelgate.evidence.outcome import Outcome
from kernelgate.evidence.passes import EVERY_KERNEL, Batch, Pass, Passes, Shown, named_kernels
from kernelgate.files import PRIVATE
from kernelgate.git import find_origin
from kernelgate.harnesses.base import Harness, Job, Trial
from kernelgate.inputs import Inputs
from kernelgate.plan import Request, Task
from kernelgate.processes import Progress
from kernelgate.reuse.dependencies import Dependencies
from kernelgate.reuse.opened import Watcher
from kernelgate.reuse.recall import Recall
from kernelgate.reuse.stored import Stored


@dataclass(frozen=True)
class _Tried:
    """A trial, with the state of what it read."""

    trial: Trial
    files: dict[str, str | None]
    listings: dict[str, list[str]]


class Memory:
    """The passes of one task. Without --reuse, it only forgets those of the cases that fail."""

    def __init__(self, task: Task, request: Request, inputs: Inputs) -> None:
        self._task, self._request, self._inputs, self._stored = task, request, inputs, Stored(task)
        self._has_passes = task.is_gated and task.stage in (Stage.CORRECTNESS, Stage.EQUIVALENCE)
        self.is_on = request.reuses and self._has_passes
        self._tried: list[_Tried] = []
        self._causes: dict[str, str] = {}  # why a case ran, by its name

    def run(self, harness: Harness, job: Job, progress: Progress) -> Outcome:
        if not self.is_on:
            return harness.run(progress)
        self._now = Dependencies(self._task, job, self._inputs)
        self._keys = ReuseKeys(self._task.cell(job.level), job.gpu, job.build)
        self._recall = Recall(self._task, self._request, self._stored, self._now)
        self._watcher, self._causes = Watcher(self._now.is_skipped), self._recall.causes
        with self._watcher.watching(self._now.watched_folders):
            can_select = self._task.section.can_select_cases
            outcome = harness.run(progress, self) if can_select else self._as_a_whole(harness, progress)
        self._recall.complete(outcome)
        return outcome

    def _as_a_whole(self, harness: Harness, progress: Progress) -> Outcome:
        if shown := self.recall(WHOLE_STAGE):
            shown.add_to(outcome := Outcome(reused_names={WHOLE_STAGE}))
            return outcome
        with self.trying() as trial:
            outcome = harness.run(progress)
            trial.note(WHOLE_STAGE, Shown.of(outcome), outcome.traced)
            trial.read, trial.sees_every_launch = outcome.read, outcome.traced is not None
        return outcome

    # What a harness asks.

    @property
    def names(self) -> list[str]:
        return list(self._recall.batch_of)

    def recall(self, name: str) -> Shown | None:
        return self._recall.shown(name)

    @contextmanager
    def trying(self) -> Iterator[Trial]:
        os.utime(private := self._task.checkout.out / PRIVATE)  # the file system's clock may differ from ours
        started, trial = private.stat().st_ctime_ns, Trial()
        self._watcher.take()  # what we have opened ourselves
        yield trial
        opened = self._watcher.take()
        self._recall.look_again()
        if opened.blindness:
            self._causes |= dict.fromkeys(trial.shown, f"no pass can be stored: {opened.blindness}")
        elif trial.shown:
            files = self._now.files(opened, trial.read, started)
            self._tried.append(_Tried(trial, files, self._now.listings(opened.folders)))

    # Storing.

    def save(self, outcome: Outcome) -> None:
        """Call this before the gates, which judge a reused case anew each time."""
        if not self._has_passes or not (self.is_on or self._stored.exists):
            return
        inputs, earlier = self._inputs.declared(self._task), self._stored.passes
        ran = [case for case in outcome.cases if not (outcome.reused_names and case.values(Property.REUSED))]
        failures = {name: was for name, was in earlier.failures.items() if was == inputs}
        failures |= {case.full_name: inputs for case in ran if _has_failed(case)}
        suspects = set[str]()
        if any(problem.code != MACHINE_FAULT for problem in outcome.problems):  # any case may be its cause
            failures[WHOLE_STAGE], suspects = inputs, {case.full_name for case in ran}
        distrusted, tried = suspects.union(failures), {name for tried in self._tried for name in tried.trial.shown}
        is_sound = not outcome.problems and not any(d.code == Kind.NO_LAUNCH and not d.case for d in outcome.doubts)
        has_seen_all = self.is_on and is_sound and outcome.cases and not (outcome.is_cut_short or self._task.selection)

        current = outcome.reused_names if has_seen_all else {n for b in earlier.batches for n in b.passes} - tried
        batches = [_only(batch, current, distrusted) for batch in earlier.batches]
        batches += [_only(self._batch(own, outcome), tried, distrusted) for own in self._tried if is_sound]
        self._stored.write(Passes(batches=[b for b in batches if b.passes], failures=failures), outcome.compiled)
        causes = (cause for name, cause in self._causes.items() if name in tried or name not in self._recall.batch_of)
        outcome.rerun_causes = dict(Counter(causes).most_common())

    def _batch(self, tried: _Tried, outcome: Outcome) -> Batch:
        trial, kernels, passes = tried.trial, self._now.kernels(tried.files), {}
        for name, shown in trial.shown.items():
            if any(case.result is Result.PASSED for case in shown.cases):
                # A case that is seen to launch nothing may check what another case has computed.
                digests = kernels.with_callees(trial.kernels.get(name) or [EVERY_KERNEL])
                passes[name] = Pass(
                    shown=shown.model_copy(update={"not_measured": [*shown.not_measured, *outcome.unproven_work]}),
                    kernels=digests,
                    may_have_launched=bool(trial.kernels.get(name)) or not trial.sees_every_launch,
                    key=self._keys.of(shown.title(name), named_kernels(digests)),
                )
        shared = trial.shared_kernels | kernels.beyond_launches
        if not trial.sees_every_launch and any(own.named_kernels for own in passes.values()):
            shared |= kernels.built - {launches.kernel for launches in outcome.launches}  # these may have no counter
        return Batch(
            commit=self._commit,
            seed=self._request.seed,
            settings=self._now.settings,
            variables=self._now.variable_marks,
            files=tried.files,
            listings=tried.listings,
            kernels=kernels.with_callees(shared),
            compiled=trial.compiled,
            passes=passes,
        )

    @cached_property
    def _commit(self) -> str:
        origin = find_origin(self._task.checkout.project.root, self._task.checkout.out)
        return f"{origin.commit}{'-dirty' * bool(origin.dirty)}" if origin.commit else "no commit"


def _only(batch: Batch, names: Collection[str], distrusted: set[str]) -> Batch:
    """The batch with the passes of these names, less any that holds a distrusted case."""
    passes = {
        name: own
        for name, own in batch.passes.items()
        if name in names and distrusted.isdisjoint([own.shown.title(name), *(c.full_name for c in own.shown.cases)])
    }
    return batch.model_copy(update={"passes": passes})


def _has_failed(case: Case) -> bool:
    return case.is_red or bool(case.properties and (case.values(Property.FLAKY) or case.values(Property.KNOWN_FAILURE)))
