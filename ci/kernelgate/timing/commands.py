"""A shell command as an arm: its wall time, or the benchmark rows that it prints or writes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate import processes
from kernelgate.errors import GateError
from kernelgate.evidence.files import Stamp, stamp
from kernelgate.evidence.results import Results
from kernelgate.evidence.rows import Turn, Work
from kernelgate.formats import read_results, unknown_format

WALL_TIME = "wall time"


@dataclass
class CommandArm:
    name: str
    command: str
    cwd: Path | None = None
    env: Mapping[str, str | None] = field(default_factory=dict)
    file: Path | None = None  # where it writes its rows
    wall: bool = False  # time it, whatever it prints
    is_warm: bool = False
    check: Callable[[bytes], object] = lambda _: None  # is given what it printed or wrote

    def take(self, seconds: float) -> dict[str, Turn]:
        """Run it in a fresh process. The first time, an untimed run comes before, unless it starts warm."""
        if not self.is_warm:
            self.is_warm = True
            self.take(seconds)
        before = stamp(self.file) if self.file else None
        finished = processes.shell(self.command, seconds=seconds, cwd=self.cwd, changes=self.env)
        finished.require_success(f"the {self.name} arm")
        results = None if self.wall else self._results(finished.stdout, before)
        self.check(self.file.read_bytes() if self.file and results else finished.stdout)
        if results is None:
            return {WALL_TIME: Turn(seconds=(finished.seconds,), arm=self.name)}
        samples: dict[str, list[float]] = {}
        for each in results.benchmarks:
            if each.seconds is None:
                raise GateError("benchmark-errored", f"the {self.name} arm: {each.name}: {each.error}")
            samples.setdefault(each.name, []).append(each.seconds)
        # A rate of tokens was read as the time of one.
        work = {each.name: Work(tokens=1) for each in results.benchmarks if each.rate.endswith("tokens/s")}
        return {
            name: Turn(seconds=tuple(times), arm=self.name, work=work.get(name, Work()))
            for name, times in samples.items()
        }

    def _results(self, stdout: bytes, before: Stamp) -> Results | None:
        if self.file is None:
            try:
                results = read_results(f"what the {self.name} arm printed", stdout)
            except GateError as error:
                raise GateError(error.code, f'{error} To time the command itself, ask for "wall".') from None
        elif stamp(self.file) in (None, before):
            raise GateError("stale-result", f"the {self.name} arm did not write {self.file}.")
        elif (results := read_results(str(self.file), self.file.read_bytes())) is None:
            raise unknown_format(str(self.file))
        if results is None:
            return None
        for problem in (*results.problems, *(case.as_problem() for case in results.cases if case.is_red)):
            raise GateError(problem.code, f"the {self.name} arm: {problem.message}")
        if not results.benchmarks and (self.file or not results.cases):
            raise GateError("no-rows", f"the {self.name} arm gave a benchmark file with no rows.")
        return results if results.benchmarks else None
