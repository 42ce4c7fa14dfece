"""Runs shell commands under one arm: in its environment, beside its service, and watched or timed."""

import socket
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate import bash, processes
from kernelgate.config.stages import Service, TableHint
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Launches
from kernelgate.evidence.cell import Arm, Problem
from kernelgate.evidence.doubts import Doubt
from kernelgate.evidence.rows import Benchmark, Turn
from kernelgate.files import stamp
from kernelgate.formats.results import read_printed, read_results, unknown_format
from kernelgate.formats.tables import Search
from kernelgate.formats.text import read_limited
from kernelgate.gates.conduct import doubts_of
from kernelgate.harnesses.sanitizer import Sanitizer
from kernelgate.harnesses.simulated import Inbox
from kernelgate.harnesses.tracing import Watch
from kernelgate.processes import Changes, Finished, Progress

WALL_TIME = "wall time"
_POLL_SECONDS = 0.05
_LOG_TAIL = 3000


@dataclass
class Shell:
    arm: Arm
    folder: Path | None = None
    env: dict[str, str | None] = field(default_factory=dict)  # includes the arm's own
    watch: Watch | None = None
    trace: Watch | None = None  # for --reuse, where the simulator traces a stage that has not asked for it
    sanitizer: Sanitizer | None = None
    inbox: Inbox | None = None
    judge_output: Callable[[str], Problem | None] | None = None
    doubts: list[Doubt] = field(default_factory=list)
    take_reads: Callable[[], set[Path]] = set  # of its Python processes, since the last call
    _reset_command: str | None = None
    _require_service: Callable[[], None] = lambda: None

    @property
    def subject(self) -> str:
        """What messages call it."""
        return f"the {self.arm.name} arm" if self.arm.name else "the command"

    def run(self, command: str, seconds: float, more: Changes, progress: Progress | None = None) -> Finished:
        self._require_service()
        if self._reset_command:
            self._plain(self._reset_command, seconds).require_success(f"the reset command of {self.subject}")
        self.launches()  # what a service launches as it starts or resets proves no route
        tool = self.sanitizer or self.watch
        env = {**self.env, **more, **(self.sanitizer.variables if self.sanitizer else {})}
        finished = bash.run(
            command,
            seconds=seconds,
            cwd=self.folder,
            env=env,
            progress=progress,
            prefix=tool.prefix if tool else (),
            finds_survivors=not self.sanitizer,
        )
        self._require_service()
        self.doubts += doubts_of(finished)
        return finished

    def require(self, finished: Finished) -> Finished:
        """The command must have succeeded, with nothing against it in its output, the sanitizer or the simulator."""
        for problem in self.simulated_problems():
            raise problem.as_error()
        self.require_clean(finished)
        return finished.require_success(self.subject)

    def require_clean(self, finished: Finished) -> None:
        problem = self.sanitizer.findings()[0] if self.sanitizer else None
        if problem := problem or (self.judge_output(finished.output) if self.judge_output else None):
            raise problem.as_error()

    def simulated_problems(self) -> list[Problem]:
        """What the simulator has found since the last call."""
        return self.inbox.take() if self.inbox else []

    def take_doubts(self) -> list[Doubt]:
        """The doubts since the last call."""
        doubts, self.doubts = self.doubts, []
        return doubts

    def launches(self, case: str | None = None) -> list[Launches]:
        """The launches since the last call. If `case` is given, they all belong to it."""
        taken = self.watch.take() if self.watch else []
        return [seen.model_copy(update={"arm": self.arm.name, "case": case or seen.case}) for seen in taken]

    def time(
        self, command: str, seconds: float, more: Changes, *, file: Path | None, wall: bool, table: TableHint
    ) -> tuple[dict[str, Turn], bytes]:
        """Run a benchmark once. Return its rows, and the output that they come from.

        The rows are those that it writes to `file` or prints. If there are none, or with `wall`, its time is the row.
        """
        before = stamp(file) if file else None
        finished = self.require(self.run(command, seconds, more))
        if file and not wall and stamp(file) in (None, before):
            raise GateError("stale-result", f"{self.subject} did not write {file}.")
        output = read_limited(file) if file and not wall else finished.stdout
        if wall or not (benchmarks := self._benchmarks(output, finished.stderr, file, table)):
            return {WALL_TIME: Turn(seconds=(finished.seconds,), arm=self.arm.name)}, output
        samples, known = defaultdict(list), {}
        for benchmark in benchmarks:
            if benchmark.seconds is None:
                raise GateError("benchmark-errored", f"{self.subject}: {benchmark.name}: {benchmark.error}")
            samples[benchmark.name].append(benchmark.seconds)
            known[benchmark.name] = benchmark
        turns = {
            name: Turn(seconds=tuple(samples[name]), arm=self.arm.name, work=last.work, measured_in=last.measured_in)
            for name, last in known.items()
        }
        return turns, output

    def _benchmarks(self, output: bytes, log: bytes, file: Path | None, table: TableHint) -> list[Benchmark]:
        name = str(file or f"what {self.subject} printed")
        try:
            results = read_results(name, output, Search(table)) if file else read_printed(name, output, log, table)
        except GateError as error:
            advice = "" if file else ' To time the command itself, ask for "wall" (--wall, or `wall: true`).'
            raise GateError(error.code, f"{error}{advice}") from None
        if results is None:
            if file:
                raise unknown_format(str(file))
            return []
        for problem in (*results.problems, *(case.as_problem() for case in results.cases if case.is_red)):
            raise problem.led_by(f"{self.subject}: ").as_error()
        if not results.benchmarks and (file or not results.cases):
            raise GateError("no-rows", f"{self.subject} gave a benchmark file with no rows.")
        return results.benchmarks

    @contextmanager
    def serving(self, service: Service) -> Iterator[None]:
        """Keep the arm's server running during the block. However the block ends, the server is stopped."""

        def failure(code: str, how: str) -> GateError:
            output = processes.tail(log, _LOG_TAIL)
            return GateError(code, f"the service of {self.subject} {how}.\n{output}".strip())

        def require_running() -> None:
            # A `start` that returns, such as `docker run -d`, has left its service to `stop`.
            if (status := server.status()) is not None and (status != 0 or not service.stop):
                raise failure("service-died", f"{processes.describe_status(status)} while it was needed")

        with socket.create_server(("127.0.0.1", 0)) as free:
            self.env["KERNELGATE_PORT"] = str(free.getsockname()[1])
        self._reset_command, self._require_service = service.reset, require_running
        deadline = time.monotonic() + service.ready_seconds
        with (
            tempfile.NamedTemporaryFile() as log,
            processes.started(bash.words(service.start), log, log, cwd=self.folder, env=self.env) as server,
        ):
            try:
                while self._plain(service.ready, max(_POLL_SECONDS, deadline - time.monotonic())).status != 0:
                    require_running()
                    if time.monotonic() >= deadline:
                        raise failure("service-not-ready", f"was not ready within {service.ready_seconds:g} s")
                    time.sleep(_POLL_SECONDS)
                yield
                require_running()
            finally:
                stopped = self._plain(service.stop, service.stop_seconds) if service.stop else None
                server.ask_to_end(service.stop_seconds)
        if stopped:
            stopped.require_success(f"the stop command of {self.subject}")

    def _plain(self, command: str, seconds: float) -> Finished:
        return bash.run(command, seconds=seconds, cwd=self.folder, env=self.env)
