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
from kernelgate.evidence.manifest import WHOLE_STAGE, Origin, ReuseKeys
from kernelgate.evidence.outcome import Outcome
from kernelgate.evidence.passes import COLLECTION, EVERY_KERNEL, Batch, Files, Pass, Passes, Shown, named_kernels
from kernelgate.files import PRIVATE, digest
from kernelgate.harnesses.base import Harness, Job, Trial
from kernelgate.inputs import CHANGED, Inputs
from kernelgate.plan import Request, Task
from kernelgate.processes import Progress
from kernelgate.reuse.dependencies import Dependencies
from kernelgate.reuse.opened import Watcher
from kernelgate.reuse.recall import Recall
from kernelgate.reuse.stored import Stored

_OF_ANY_CASE = Kind.NO_LAUNCH, Kind.STILL_RUNNING  # a stage's doubts that would vanish if its cases were reused


@dataclass(frozen=True)
class _Tried:
    """A trial, with the state of what it read."""

    trial: Trial
    files: Files
    listings: dict[str, list[str]]


class Memory:
    """The passes of one task. Without --reuse, it only forgets those of the cases that fail."""

    def __init__(self, task: Task, request: Request, inputs: Inputs, origin: Origin) -> None:
        self._task, self._request, self._inputs, self._stored = task, request, inputs, Stored(task)
        self._commit = f"{origin.commit}{'-dirty' * bool(origin.dirty)}" if origin.commit else "no commit"
        self._has_passes = task.is_gated and task.stage in (Stage.CORRECTNESS, Stage.EQUIVALENCE)
        self.is_on = request.reuses and self._has_passes
        self._tried: list[_Tried] = []
        self._outside: Files = {}  # what any trial read outside the project and its build
        self._all_shown: dict[str, Shown] = {}  # by the cases that ran
        self._causes: dict[str, str] = {}  # why each of them did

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
        self._all_shown |= trial.shown
        if opened.blindness:
            self._causes |= dict.fromkeys(trial.shown, f"no pass can be stored: {opened.blindness}")
        elif trial.shown:
            files = self._now.files(opened, trial.read, started)
            for name in [name for name in files if name.startswith("/")]:
                now = files.pop(name)
                self._outside[name] = now if self._outside.get(name, now) == now else CHANGED
            self._tried.append(_Tried(trial, files, self._now.listings(opened.folders)))

    # Storing.

    def save(self, outcome: Outcome) -> None:
        """Call this before the gates, which judge a reused case anew each time."""
        if not self._has_passes or not (self.is_on or self._stored.exists):
            return
        earlier, tried, is_sound = self._stored.passes, set(self._all_shown), self._is_sound(outcome)
        failures, distrusted = self._failures(outcome)
        has_seen_all = self.is_on and is_sound and outcome.cases and not (outcome.is_cut_short or self._task.selection)
        current = outcome.reused_names if has_seen_all else {n for b in earlier.batches for n in b.passes} - tried
        batches = [_only(batch, current, distrusted) for batch in earlier.batches]
        batches += [_only(self._batch(own, outcome), tried, distrusted) for own in self._tried if is_sound]
        batches = [batch for batch in batches if batch.passes]
        known = earlier.outside | {self._outside_key: self._outside}
        outside = {batch.outside: known[batch.outside] for batch in batches if batch.outside in known}
        self._stored.write(Passes(batches=batches, outside=outside, failures=failures), outcome.compiled)
        causes = Counter[str]()
        for name, shown in self._all_shown.items():
            causes.update({self._causes[name]: len(shown.cases)} if name in self._causes else {})
        outcome.rerun_causes = dict((+causes).most_common())

    def _is_sound(self, outcome: Outcome) -> bool:
        """Whether a case that is green has passed all that it must."""
        has_doubt = any(doubt.code in _OF_ANY_CASE and not doubt.case for doubt in outcome.doubts)
        return not (outcome.problems or has_doubt or (outcome.is_cut_short and self._task.section.sanitize))

    def _failures(self, outcome: Outcome) -> tuple[dict[str, str], set[str]]:
        """The failures to store, and the full names of the cases whose passes cannot be trusted."""
        inputs = self._inputs.declared(self._task)
        ran = [case for case in outcome.cases if not (outcome.reused_names and case.values(Property.REUSED))]
        failures = {name: was for name, was in self._stored.passes.failures.items() if was == inputs}
        failures |= {case.full_name: inputs for case in ran if _has_failed(case)}
        if any(problem.code != MACHINE_FAULT for problem in outcome.problems):  # any case may be its cause
            return failures | {WHOLE_STAGE: inputs}, {WHOLE_STAGE, COLLECTION, *failures, *(c.full_name for c in ran)}
        return failures, set(failures)

    def _batch(self, tried: _Tried, outcome: Outcome) -> Batch:
        trial, kernels, passes = tried.trial, self._now.kernels(tried.files), {}
        for name, shown in trial.shown.items():
            if shown.collected or any(case.result is Result.PASSED for case in shown.cases):
                # A case that is seen to launch nothing may check what another case has computed.
                digests = kernels.with_callees(trial.kernels.get(name) or [EVERY_KERNEL])
                passes[name] = Pass(
                    shown=shown.model_copy(update={"not_measured": [*shown.not_measured, *outcome.unproven_work]}),
                    kernels=digests,
                    may_have_launched=bool(trial.kernels.get(name) or (shown.cases and not trial.sees_every_launch)),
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
            outside=self._outside_key,
            listings=tried.listings,
            kernels=kernels.with_callees(shared),
            compiled=trial.compiled,
            passes=passes,
        )

    @cached_property
    def _outside_key(self) -> str:
        return digest(self._outside)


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
