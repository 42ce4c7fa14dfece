"""What the harnesses for a project's own commands share: time limits, an arm's shell, and the proof of its launches."""

import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Generic, TypeVar

from kernelgate.config.archs import ARCHS, Vendor
from kernelgate.config.section import expand
from kernelgate.config.stages import ArmSection, CommandStage, TestCommand
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Case, Launches, by_kernel
from kernelgate.evidence.outcome import Outcome
from kernelgate.executors import visibility
from kernelgate.files import locked_folder, stamp
from kernelgate.gates.cases import NO_ASSERTIONS, forbidden_output
from kernelgate.gates.conduct import Conduct
from kernelgate.gates.routes import NO_SOURCE, prove_launches, routes_of, wrong_route
from kernelgate.harnesses.base import Job
from kernelgate.harnesses.observer import Observer, isolated
from kernelgate.harnesses.shell import Shell
from kernelgate.harnesses.tracing import Watch
from kernelgate.processes import Progress

_TRANSLATING_SECONDS = 120
S = TypeVar("S", bound=CommandStage)


class CommandHarness(Generic[S]):
    def __init__(self, section: S, folder: Path, job: Job) -> None:
        self._section, self._folder, self._job = section, folder, job
        self._outcome = Outcome()
        self._deadline = 0.0

    def claimed(self, on_wait: Progress) -> AbstractContextManager[None]:
        return locked_folder(self._folder, on_wait)

    def _start(self) -> None:
        self._deadline = time.monotonic() + self._section.stage_seconds

    def _chosen(self, names: Sequence[str]) -> Sequence[str]:
        """The cases of this run's filter and shard."""
        selected = [name for name in names if (self._job.selection or "") in name]
        own = self._job.shard.share(selected) if self._job.shard else selected
        return [name for name in own if name not in self._job.reused]

    @property
    def _stage_seconds(self) -> float:
        return max(0, self._deadline - time.monotonic())

    @property
    def _case_seconds(self) -> float:
        """The simulator ends a slow case itself, and must also have time to translate its kernels."""
        translating = _TRANSLATING_SECONDS + self._section.case_seconds if self._job.inbox else 0
        return min(self._section.case_seconds + translating, self._stage_seconds)

    @contextmanager
    def _shell(self, name: str, arm: ArmSection, *, is_watched: bool) -> Iterator[Shell]:
        """Launches and reads are observed only where it `is_watched`, so that nothing slows a timed run."""
        job, vendor = self._job, ARCHS[self._job.arch].vendor
        env = {**job.env, "KERNELGATE_SEED": str(job.seed), "KERNELGATE_SHARD": str(job.shard or "1/1")}
        if job.gpus:  # only those that are locked
            env |= visibility.showing_only(vendor, job.gpus)
        shell = Shell(arm.named(name), self._folder, isolated(env | arm.env, job.tops), sanitizer=job.sanitizer)
        shell.inbox = job.inbox
        if self._section.forbid_output:
            shell.judge_output = partial(forbidden_output, section=self._section)
        with ExitStack() as held:
            if is_watched:
                if self._section.trace and vendor is Vendor.AMD and arm.service:
                    raise GateError("unsupported", "rocprofv3 writes only at exit, so a service must use counters.")
                scratch = Path(held.enter_context(tempfile.TemporaryDirectory()))
                is_traced = self._section.trace and not job.sanitizer  # CUPTI serves one tool at a time
                shell.watch, observer = (
                    Watch(
                        scratch, vendor if is_traced else None, job.build_folder, job.build.compiler, bool(job.inbox)
                    ),
                    Observer(scratch / "reads"),
                )
                shell.env = observer.added_to(job.witness | shell.env | shell.watch.variables)
                if job.notes_kernels and job.inbox and not is_traced:
                    (folder := scratch / "trace").mkdir()
                    shell.trace, shell.env["KERNELGATE_TRACE"] = Watch(folder, None, job.build_folder), str(folder)
                shell.take_reads = partial(self._take_reads, observer, scratch.stat().st_ctime_ns)
                held.callback(shell.take_reads)
            if arm.service:
                held.enter_context(shell.serving(arm.service))
            yield shell

    def _take_reads(self, observer: Observer, started: int) -> set[Path]:
        """The files that its Python processes have read, and those that the commands name by an absolute path.

        The outcome also gets the others that they name, but none that they wrote.
        """
        seen, outcome = observer.take(), self._outcome
        read = {*seen.read, *map(Path, re.findall(r"(?<![\w}).])/[\w./-]+", " ".join(self._section.command_texts)))}
        files = {*read, *self._named_files} - outcome.read
        outcome.read.update(file for file in files if (now := stamp(file)) and now[1] < started)
        if seen.lacks_assertions and isinstance(self._section, TestCommand) and NO_ASSERTIONS not in outcome.problems:
            outcome.problems.append(NO_ASSERTIONS)
        return read

    @cached_property
    def _named_files(self) -> list[Path]:
        return expand(self._folder, self._section.named_paths)

    def _traced(self, shell: Shell, launches: Sequence[Launches]) -> set[str] | None:
        """All the kernels that ran since the last call, if a trace has seen them."""
        if not (self._section.trace or shell.trace):
            return None
        return {seen.kernel for seen in (shell.trace.take() if shell.trace else launches)}

    def _require_route(self, shell: Shell, launches: Sequence[Launches]) -> None:
        if (
            shell.arm.route
            and not self._job.sanitizer
            and (message := wrong_route({shell.arm.route: None}, by_kernel(launches), self._job.routes))
        ):
            raise GateError("wrong-route", f"{shell.subject}: {message}{'' if launches else NO_SOURCE}")

    def _with_launches(self, case: Case, launches: Sequence[Launches]) -> Case:
        if not launches:
            return case
        counts = by_kernel(launches)
        taken = dict.fromkeys(route for kernel in counts for route in routes_of(kernel, self._job.routes))
        return case.with_properties(Conduct(counts, taken).properties)

    def _prove_launches(self, outcome: Outcome, name: str, arm: ArmSection) -> None:
        job = self._job
        if not job.sanitizer:
            prove_launches(outcome, arm.launches, name, job.routes, is_whole=not (job.selection or job.shard))
