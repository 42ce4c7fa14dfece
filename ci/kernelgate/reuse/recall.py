"""Decides whether a stored pass is current, and puts the reused passes into the outcome."""

import os
from collections.abc import Iterator

from kernelgate.evidence.cases import Property
from kernelgate.evidence.cell import Stage
from kernelgate.evidence.manifest import WHOLE_STAGE, Reused
from kernelgate.evidence.outcome import Outcome
from kernelgate.evidence.passes import EVERY_KERNEL, Batch, Files, Shown
from kernelgate.plan import Request, Task
from kernelgate.reuse.dependencies import Dependencies, Kernels
from kernelgate.reuse.stored import Stored


class Recall:
    def __init__(self, task: Task, request: Request, stored: Stored, now: Dependencies) -> None:
        self._task, self._request, self._stored, self._now = task, request, stored, now
        self.batch_of = {name: batch for batch in stored.passes.batches for name in batch.passes}
        self.causes: dict[str, str] = {}  # why a pass is not current, by its name
        self._checked: dict[int, tuple[str | None, Kernels]] = {}  # by each batch's id
        self._outside: dict[str, str | None] = {}  # what has changed, by the key of the files

    def shown(self, name: str) -> Shown | None:
        if not (batch := self.batch_of.get(name)):
            return None
        if cause := self._why_not(batch, name):
            self.causes[name] = cause
            return None
        marks = (Property.REUSED.value, batch.commit), (Property.SEED.value, str(batch.seed))
        return batch.passes[name].shown.with_properties(marks)

    def look_again(self) -> None:
        """A case that has run may have written a file that another reads."""
        self._checked.clear()
        self._outside.clear()

    def _why_not(self, batch: Batch, name: str) -> str | None:
        own, base = batch.passes[name], self._task.base
        is_pinned = base and any(case.values(Property.PINNED) for case in own.shown.cases)  # it follows from the seed
        if (self._request.is_seed_given or is_pinned) and batch.seed != self._request.seed:
            return "the seed differs"
        if base and name == WHOLE_STAGE and self._task.stage is Stage.EQUIVALENCE:
            return "--against needs the outputs"
        if id(batch) not in self._checked:
            kernels = self._now.kernels(batch.files)
            change = next(self._changes(batch), None) or _changed_kernel(batch.kernels, kernels)
            self._checked[id(batch)] = change, kernels
        change, kernels = self._checked[id(batch)]
        return change or _changed_kernel(own.kernels, kernels)

    def _changes(self, batch: Batch) -> Iterator[str]:
        now = self._now
        yield from (f"${name} changed" for name, _ in sorted(now.variable_marks.items() ^ batch.variables.items()))
        yield from (f"{name} changed" for name, value in now.settings.items() if batch.settings.get(name) != value)
        if batch.outside not in self._outside:
            files = self._stored.passes.outside.get(batch.outside)
            self._outside[batch.outside] = "the record is damaged" if files is None else self._changed_file(files)
        yield from filter(None, [self._changed_file(batch.files), self._outside[batch.outside]])
        for folder, names in batch.listings.items():
            for added in sorted(now.listing(now.path_of(folder)).difference(names)):
                yield f"{os.path.normpath(f'{folder}/{added}')} is new"
        yield from ("a stored kernel is missing" for binary in batch.compiled if not self._stored.has(binary))

    def _changed_file(self, files: Files) -> str | None:
        now = self._now
        return next((f"{name} changed" for name, was in files.items() if now.digest(now.path_of(name)) != was), None)

    def complete(self, outcome: Outcome) -> None:
        """Add the reused cases' keys, the files that they read, and the kernels that Triton compiled for them."""
        symbols = {kernel.symbol for binary in outcome.compiled for kernel in binary.kernels}
        for key in {self.batch_of[name].outside for name in outcome.reused_names}:
            outcome.read.update(map(self._now.path_of, self._stored.passes.outside[key]))
        for batch in self._stored.passes.batches:
            if not (passes := {name: own for name, own in batch.passes.items() if name in outcome.reused_names}):
                continue
            outcome.read.update(map(self._now.path_of, batch.files))
            outcome.listed.update(map(self._now.path_of, batch.listings))
            launched = set(batch.kernels)
            for name, own in passes.items():
                if own.shown.cases:
                    outcome.reused_cases[own.shown.title(name)] = Reused(kernels=own.named_kernels, key=own.key)
                outcome.has_reused_work |= own.may_have_launched
                launched.update(own.kernels, (launches.kernel for launches in own.shown.launches))
            for binary in batch.compiled:
                if any(kernel.name in launched and kernel.symbol not in symbols for kernel in binary.kernels):
                    outcome.compiled[binary] = self._stored.content(binary)
                    symbols.update(kernel.symbol for kernel in binary.kernels)


def _changed_kernel(digests: dict[str, str], now: Kernels) -> str | None:
    for name, was in digests.items():
        if now.digest(name) != was:
            return f"kernel {name} changed" if name.strip(EVERY_KERNEL) else "a kernel changed"
    return None
