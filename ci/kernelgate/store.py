"""Where a task's evidence is kept, and whether the evidence that is there is still current."""

import os
import shlex
import shutil
import socket
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from kernelgate import __version__, builders
from kernelgate.config.project import FILE_NAME
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cases import Case, Property, summed
from kernelgate.evidence.cell import DEFAULT_VARIANT, Level, Record, Stage, Status
from kernelgate.evidence.manifest import Coverage, Evidence, Manifest, Origin, evidence_digest
from kernelgate.evidence.outcome import Outcome
from kernelgate.executors.machine import Machine
from kernelgate.files import PRIVATE, Stamp, digest, locked_folder, stamp, write_text
from kernelgate.formats import stage_folder
from kernelgate.git import find_origin
from kernelgate.inputs import Inputs
from kernelgate.plan import Request, Task
from kernelgate.processes import Progress


class _LocalInputs(Record):
    """Inputs that mean nothing on another machine. They are checked only in the checkout that recorded them."""

    format: Literal[1] = 1
    checkout: str  # a digest of the host's name and the project's path
    settings: str  # a digest of the build's variables and compilers
    files: dict[str, Stamp]  # ignored files, and files outside the project


class Store:
    """The evidence of one run's tasks. `store[task]` is there once the task is reused or saved."""

    def __init__(self, request: Request, machine: Machine) -> None:
        self._request, self._machine = request, machine
        self._evidence: dict[Task, Evidence] = {}
        self._began = 0.0, 0
        self._inputs_of, self._origin_of = cache(Inputs), cache(find_origin)

    def __getitem__(self, task: Task) -> Evidence:
        return self._evidence[task]

    def __contains__(self, task: Task) -> bool:
        return task in self._evidence

    def inputs(self, task: Task) -> Inputs:
        return self._inputs_of(task.checkout)

    def origin(self, task: Task) -> Origin:
        """As the checkout was before the first task, which may leave files in it."""
        return self._origin_of(task.checkout.project.root, task.checkout.out)

    def folder(self, task: Task, level: Level = Level.BUILT, *, has_result: bool = True) -> Path:
        out = task.checkout.out / PRIVATE / "fat" if task.is_shared else task.checkout.out
        return out / stage_folder.name_of(task.cell(level), has_result=has_result)

    @contextmanager
    def claimed(self, tasks: Sequence[Task], on_wait: Progress) -> Iterator[None]:
        """Keep other runs out of the archs' folders that these tasks use."""
        with ExitStack() as held:
            for task in tasks:
                (task.checkout.out / PRIVATE).mkdir(parents=True, exist_ok=True)
            for folder in sorted({self.folder(task).parents[1] for task in tasks}):  # one order, so no deadlock
                held.enter_context(locked_folder(folder, on_wait))
            yield

    def needed(self, tasks: Sequence[Task]) -> list[Task]:
        """Leave out the builds that only serve a build which is current. This machine may have no compiler."""
        needed = {task for task in tasks if task.is_reported}
        for task in reversed(tasks):
            if task not in needed:
                continue
            needed.update(task.needs)
            needed.update([task.at_base, *task.at_base.needs] if task.at_base else [])
            if (task.fat or task.size_base) and not self.reuse(task):
                needed.update(filter(None, [task.fat, task.size_base]))
        return [task for task in tasks if task in needed]

    def reuse(self, task: Task) -> bool:
        """Take the stored evidence, if it passed in full on today's inputs and binaries."""
        if task not in self._evidence and not task.must_run and (stored := self._stored(task)):
            manifest = stored.manifest
            build = manifest.build if task.stage is Stage.BUILD else self[task.build].manifest.build
            is_current = manifest.digest == evidence_digest(self.inputs(task).declared(task), build, None)
            is_whole = task.is_gated or not (build and builders.changed_binaries(self.folder(task.build), build))
            # A pinned output follows from the seed.
            is_pinned = not task.is_gated and any(case.values(Property.PINNED) for case in stored.cases)
            is_comparable = manifest.seed == self._request.seed or not is_pinned
            if is_current and is_whole and is_comparable and manifest.status is Status.PASSED:
                against = (
                    manifest.against if manifest.against and manifest.against.ref == self._request.against else None
                )
                self._evidence[task] = replace(stored, manifest=manifest.model_copy(update={"against": against}))
        return task in self._evidence

    def current_build(self, task: Task) -> Evidence | None:
        """The stored build, if its binaries were made from today's sources. Its gates may have changed or failed."""
        stored = self._stored(task)
        recipe = self.inputs(task).recipe(task.variant)
        return stored if stored and stored.manifest.build and stored.manifest.recipe == recipe else None

    def _stored(self, task: Task) -> Evidence | None:
        """The task's evidence on disk, unless something that it read has changed."""
        try:
            level = Level.BUILT if task.stage is Stage.BUILD else self._machine.executor(task.variant, task.stage).level
            stored = stage_folder.read_folder(folder := self.folder(task, level))
        except (GateError, MachineFault, OSError):
            return None
        manifest = stored.manifest
        is_enough = task.stage is Stage.BUILD or level.reaches(self._request.require)
        if not is_enough or manifest.cell != task.cell(level) or manifest.reads.first_change(self.inputs(task).files):
            return None
        with suppress(OSError, ValidationError):
            recorded = _LocalInputs.model_validate_json((folder / stage_folder.LOCAL).read_bytes())
            now = _local_inputs(task, map(Path, recorded.files))
            if now.checkout == recorded.checkout and now != recorded:
                return None
        return stored if not manifest.build or builders.are_installed(manifest.build.packages) else None

    def begin(self, task: Task) -> None:
        """Note the time and the digest of the task's inputs, before it can change them."""
        os.utime(private := task.checkout.out / PRIVATE)  # the file system's clock may differ from ours
        self._began = time.monotonic(), private.stat().st_ctime_ns
        self.inputs(task).declared(task)

    def save(self, task: Task, outcome: Outcome) -> None:
        inputs, is_build = self.inputs(task), task.stage is Stage.BUILD
        reads, local_files = inputs.observed(task, outcome, self._began[1])
        earlier = [other for other in (*task.needs[:1], task.size_base) if other and other.checkout is task.checkout]
        for evidence in filter(None, [*map(self._evidence.get, earlier), outcome.reused]):
            reads = evidence.manifest.reads | reads
        manifest = Manifest(
            kernelgate=__version__,
            cell=task.cell(outcome.level),
            status=outcome.status,
            required=self._request.require,
            problems=(*(case.as_problem() for case in outcome.cases if case.is_red), *outcome.problems),
            doubts=tuple(outcome.doubts),
            not_measured=tuple(outcome.not_measured),
            inputs=inputs.declared(task),
            recipe=inputs.recipe(task.variant) if is_build else None,
            reads=reads,
            selection=task.selection,
            digest=evidence_digest(inputs.declared(task), outcome.build, task.selection),
            origin=self.origin(task),
            finished=datetime.now(UTC),
            seconds=round(time.monotonic() - self._began[0], 3),
            device=outcome.gpu,
            simulator=outcome.simulator,
            build=outcome.build,
            compiled=outcome.compiled_build,
            within=tuple(task.variant.entry.build.within),
            size_base=outcome.size_base,
            against=outcome.against,
            counts=outcome.counts if task.shard else None,
            launches=tuple(summed(outcome.launches)),
            proofs=tuple(outcome.proofs),
            coverage=_coverage(task, outcome),
            reused=outcome.reused_cases,
            rerun=outcome.rerun_causes,
            seed=self._request.seed,
            reproduce=_reproduce(task, self._request),
        )
        # A case for each failed gate, so that the JUnit file alone is red whenever the stage is.
        evidence = Evidence(manifest, [*outcome.cases, *map(Case.of_gate, outcome.problems)], outcome.rows)
        folder = self.folder(task, outcome.level, has_result=manifest.has_result)
        if manifest.has_result:
            shutil.rmtree(self.folder(task, has_result=False), ignore_errors=True)
        if not outcome.reused:
            (folder / stage_folder.MANIFEST).unlink(missing_ok=True)
            write_text(folder / stage_folder.LOCAL, _local_inputs(task, local_files).model_dump_json())
        stage_folder.write(folder, evidence, outcome.log, outcome.compiled)
        self._evidence[task] = replace(evidence, outputs=outcome.outputs) if task.checkout.ref else evidence


def _local_inputs(task: Task, files: Iterable[Path]) -> _LocalInputs:
    return _LocalInputs(
        checkout=digest(socket.gethostname(), str(task.checkout.project.root)),
        settings=builders.builder_for(task.variant).settings() if task.stage is Stage.BUILD else "",
        files={str(file): stamp(file) for file in files if str(file).isprintable()},
    )


def _coverage(task: Task, outcome: Outcome) -> Coverage | None:
    if task.stage not in task.proving_stages:
        return None
    launched = {value.rpartition("=")[0] for case in outcome.cases for value in case.values(Property.LAUNCHES)}
    launched |= {launches.kernel for launches in outcome.launches}
    must_launch = tuple(task.variant.entry.build.must_launch)
    return Coverage(launched=tuple(sorted(launched)), stages=task.proving_stages, must_launch=must_launch)


def _reproduce(task: Task, request: Request) -> str:
    """The command that runs this task again."""
    cell, project = task.cell(), task.checkout.project
    words = ["--suite", cell.suite, *(["--variant", cell.variant] if cell.variant != DEFAULT_VARIANT else [])]
    words += ["--shard", str(cell.shard)] if cell.shard else []
    if cell.stage is not Stage.BUILD:
        words += ["--seed", str(request.seed), *(["-k", task.selection] if task.selection else [])]
        words += ["--require", request.require] if request.require is not Level.SIMULATED else []
    words += ["--against", task.base.ref] if task.base else []
    words += ["--container"] if request.is_in_container else []
    noxfile = project.root / "noxfile.py"
    if project.file.name == FILE_NAME and noxfile.is_file() and b"kernelgate" in noxfile.read_bytes():
        return shlex.join(["nox", "-s", f"{cell.arch}-{cell.stage}", "--", *words])
    config = os.path.relpath(project.file)
    return shlex.join(["kernelgate", "run", cell.arch, "--config", config, "--stage", cell.stage, *words])
