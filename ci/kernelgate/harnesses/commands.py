"""The harness for a project's own commands: its tests, its outputs under two arms, and its benchmarks."""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import cast

from kernelgate.config.archs import ARCHS, Vendor
from kernelgate.config.section import expand, matches
from kernelgate.config.stages import (
    ArmsCommands,
    ArmSection,
    CommandStage,
    ComparedCommands,
    TestCommand,
    TimedCommands,
)
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Case, Launches, Property, Result, by_kernel
from kernelgate.evidence.cell import SIDES, Problem, Side
from kernelgate.evidence.outcome import Outcome
from kernelgate.evidence.rows import Mode, Row, Turn
from kernelgate.executors import VENDORS, read_conditions
from kernelgate.files import Stamp, files_under, locked_folder, stamp
from kernelgate.formats import read_results, unknown_format
from kernelgate.gates.cases import Conduct
from kernelgate.gates.outputs import Outputs, compared, require_fields
from kernelgate.gates.routes import NO_SOURCE, judge_launches, routes_of, statement, wrong_route
from kernelgate.harnesses.base import Job, PeerTerms, Timer
from kernelgate.harnesses.shell import WALL_TIME, Shell
from kernelgate.harnesses.tracing import Observer, Watch
from kernelgate.processes import Progress

_CLASS = "arms"  # of the cases that named commands give
_MISSES_SHOWN = 5


class CommandHarness:
    def __init__(self, section: CommandStage, folder: Path, job: Job) -> None:
        self._section, self._folder, self._job = section, folder, job
        self._outcome = Outcome()
        self._cases: dict[str, Case] = {}  # one for each named command
        self._deadline = 0.0
        self._row_owners: dict[str, str] = {}  # each row's case
        self._warm: set[tuple[str, Side]] = set()

    def claimed(self, on_wait: Progress) -> AbstractContextManager[None]:
        return locked_folder(self._folder, on_wait)

    def run(self, progress: Progress) -> Outcome:
        self._start()
        if isinstance(self._section, TestCommand):
            with self._outcome.catching():
                self._run_tests(self._section, progress)
            return self._outcome
        self._compare_arms(cast(ComparedCommands, self._section), progress)
        return self.outcome

    # Correctness: one command, and the result files that this very run of it wrote.

    def _run_tests(self, section: TestCommand, progress: Progress) -> None:
        outcome, selection = self._outcome, self._job.selection or ""
        before = {pattern: _stamps(self._folder, pattern) for pattern in section.results}
        with self._shell("", section, is_watched=True) as shell, tempfile.TemporaryDirectory() as fresh:
            progress(section.command.splitlines()[0])
            finished = shell.run(section.command, self._stage_seconds, {"KERNELGATE_RESULTS": fresh}, progress)
            outcome.log, files = finished.output, sorted(files_under(Path(fresh)))
            for pattern, stamps in before.items():
                with outcome.catching():
                    files += _written(self._folder, pattern, stamps)
            for file in dict.fromkeys(files):
                with outcome.catching():
                    if (results := read_results(file.name, file.read_bytes())) is None:
                        raise unknown_format(file.name)
                    outcome.cases += [case for case in results.cases if selection in case.name]
                    outcome.problems += results.problems
            outcome.launches = shell.launches()
            if finished.status is not None and outcome.has_red_case:
                return  # the red cases explain the exit status
            finished.require_success("the command")
        by_case = defaultdict(list)
        for launches in outcome.launches:
            by_case[launches.case].append(launches)
        outcome.cases = [self._with_launches(case, by_case.get(case.name, ())) for case in outcome.cases]
        self._require_route(shell, outcome.launches)
        outcome.proofs += [f"route {section.route}, and no other"] if section.route else []
        self._prove_launches(outcome, "", section)

    # Equivalence: each named command under one arm and then under the other, since two servers may not fit a GPU.

    def _compare_arms(self, section: ComparedCommands, progress: Progress) -> None:
        of_baseline: dict[str, Outputs] = {}
        for side in SIDES:
            progress(f"starting the {side} arm")
            with self._shell(side, getattr(section, side), is_watched=True) as shell:
                for name in self._passing():
                    progress(f"{name}, {side}")
                    with self._blaming(name):
                        outputs = self._outputs(shell, name, section)
                        self._prove_route(shell, name)
                        if side == "baseline":
                            of_baseline[name] = outputs
                        else:
                            self._note(name, compared(section.commands[name], of_baseline.pop(name), outputs, section))

    def _outputs(self, shell: Shell, name: str, section: ComparedCommands) -> Outputs:
        with tempfile.TemporaryDirectory() as fresh:
            more = {"KERNELGATE_RESULTS": fresh, "KERNELGATE_CASE": name}
            finished = shell.run(section.commands[name], self._case_seconds, more).require_success(shell.subject)
            self._note(name, require_fields(finished.stdout, section.fields, shell.subject))
            if section.output == "stdout":
                return {"the output": finished.stdout}
            return {str(file.relative_to(fresh)): file.read_bytes() for file in sorted(files_under(Path(fresh)))}

    # Throughput: an untimed run of each command proves its route, and each turn then has fresh processes.

    has_peers = False

    def timer(self) -> Timer:
        self._start()
        section = cast(TimedCommands, self._section)
        for side in SIDES:
            if (arm := getattr(section, side)).route or arm.launches:
                with self._shell(side, arm, is_watched=True) as shell:
                    for name in self._passing():
                        with self._blaming(name):
                            self._run_untimed(shell, name)
                            self._prove_route(shell, name)
        return self

    def take(self, side: Side) -> Mapping[str, Turn]:
        section, turns = cast(TimedCommands, self._section), {}
        file = self._folder / section.file if section.file else None
        # Asked while nothing of ours runs, so that any process on a GPU is a stranger.
        states = [read_conditions(ARCHS[self._job.arch], gpu, own_processes=0) for gpu in self._job.gpus]
        with self._shell(side, arm := getattr(section, side), is_watched=False) as shell:
            for name in self._passing():
                kernels = by_kernel(seen for seen in self._outcome.launches if (seen.arm, seen.case) == (side, name))
                known = {"conditions": next(iter(states), None), "route": arm.route, "kernels": tuple(sorted(kernels))}
                with self._blaming(name):
                    # A service is new in every turn, so it is warmed in every turn.
                    if section.mode is not Mode.COLD and (arm.service or (name, side) not in self._warm):
                        self._warm.add((name, side))
                        self._run_untimed(shell, name)
                    more = {"KERNELGATE_CASE": name}
                    rows, output = shell.time(
                        section.commands[name],
                        self._case_seconds,
                        more,
                        file=file,
                        wall=section.wall,
                        table=section.table,
                    )
                    self._note(name, require_fields(output, section.fields, shell.subject))
                    for row, turn in rows.items():
                        self._row_owners[title := name if row == WALL_TIME else f"{name}: {row}"] = name
                        turns[title] = turn.model_copy(update=known)
        return turns

    def against_peers(self, terms: PeerTerms) -> list[Row]:
        return []

    @property
    def failed_rows(self) -> set[str]:
        return {row for row, name in self._row_owners.items() if self._cases[name].is_red}

    def _run_untimed(self, shell: Shell, name: str) -> None:
        command = cast(ArmsCommands, self._section).commands[name]
        shell.run(command, self._case_seconds, {"KERNELGATE_CASE": name}).require_success(shell.subject)

    # What the stages share.

    @property
    def outcome(self) -> Outcome:
        """Of the named commands."""
        outcome = replace(self._outcome, cases=list(self._cases.values()), problems=[], proofs=[], not_measured=[])
        for side in SIDES:
            self._prove_launches(outcome, side, getattr(self._section, side))
        return outcome

    def _start(self) -> None:
        self._deadline = time.monotonic() + self._section.stage_seconds
        commands = self._section.commands if isinstance(self._section, ArmsCommands) else {}
        names = [name for name in commands if (self._job.selection or "") in name]
        own = self._job.shard.share(names) if self._job.shard else names
        self._cases = {name: Case(name, _CLASS, Result.PASSED) for name in own}

    @property
    def _stage_seconds(self) -> float:
        return max(0, self._deadline - time.monotonic())

    @property
    def _case_seconds(self) -> float:
        return min(self._section.case_seconds, self._stage_seconds)

    @contextmanager
    def _shell(self, name: str, arm: ArmSection, *, is_watched: bool) -> Iterator[Shell]:
        """Launches and reads are observed only where it `is_watched`, so that nothing slows a timed run."""
        job, vendor = self._job, ARCHS[self._job.arch].vendor
        env = {**job.env, "KERNELGATE_SEED": str(job.seed), "KERNELGATE_SHARD": str(job.shard or "1/1")}
        if job.gpus:  # only those that are locked
            hiding = VENDORS[vendor].HIDING_VARIABLE
            visible = [card.strip() for card in os.environ.get(hiding, "").split(",") if card]
            env[hiding] = ",".join(visible[gpu.index] if visible else str(gpu.index) for gpu in job.gpus)
        shell = Shell(arm.named(name), self._folder, env | arm.env)
        with ExitStack() as held:
            if is_watched:
                if self._section.trace and vendor is Vendor.AMD and arm.service:
                    raise GateError("unsupported", "rocprofv3 writes only at exit, so a service must use counters.")
                scratch = Path(held.enter_context(tempfile.TemporaryDirectory()))
                shell.watch = Watch(scratch, vendor if self._section.trace else None, job.build_folder)
                shell.env = (observer := Observer(scratch / "reads")).added_to(shell.env | shell.watch.variables)
                held.callback(self._note_reads, observer, scratch.stat().st_ctime_ns)
            if arm.service:
                held.enter_context(shell.serving(arm.service))
            yield shell

    def _note_reads(self, observer: Observer, started: int) -> None:
        """The files that its Python processes read or that the commands name, less those that the commands wrote."""
        files = [*observer.take()[0], *expand(self._folder, self._section.named_paths)]
        self._outcome.read.update(file for file in files if (now := stamp(file)) and now[1] < started)

    def _passing(self) -> list[str]:
        return [name for name, case in self._cases.items() if not case.is_red]

    def _note(self, name: str, properties: Iterable[tuple[str, str]]) -> None:
        self._cases[name] = self._cases[name].with_properties(properties)

    @contextmanager
    def _blaming(self, name: str) -> Iterator[None]:
        """A failure in the block costs this case, and no other."""
        try:
            yield
        except GateError as error:
            cause = ((Property.CAUSE, error.code),)
            self._cases[name] = Case(name, _CLASS, Result.FAILED, message=str(error), properties=cause)

    def _prove_route(self, shell: Shell, name: str) -> None:
        """Check what the arm has just launched for this case."""
        self._outcome.launches += (launches := shell.launches(name))
        self._require_route(shell, launches)
        self._cases[name] = self._with_launches(self._cases[name], launches)

    def _require_route(self, shell: Shell, launches: Sequence[Launches]) -> None:
        if shell.arm.route and (message := wrong_route({shell.arm.route: None}, by_kernel(launches), self._job.routes)):
            raise GateError("wrong-route", f"{shell.subject}: {message}{'' if launches else NO_SOURCE}")

    def _with_launches(self, case: Case, launches: Sequence[Launches]) -> Case:
        if not launches:
            return case
        counts = by_kernel(launches)
        taken = dict.fromkeys(route for kernel in counts for route in routes_of(kernel, self._job.routes))
        return case.with_properties(Conduct(counts, taken).properties)

    def _prove_launches(self, outcome: Outcome, name: str, arm: ArmSection) -> None:
        """Check the arm's `launches`. A red case has its own problem, and its counts mean nothing."""
        if outcome.has_red_case or outcome.problems:
            return
        own, lead = [seen for seen in outcome.launches if seen.arm == name], f"the {name} arm: " if name else ""
        for expected in arm.launches:
            cases = [case.name for case in outcome.cases if expected.case and matches(case.name, [expected.case])]
            if (self._job.selection or self._job.shard) and not cases:
                outcome.not_measured.append(f"{lead}{statement(expected)}, because only some cases ran")
            elif misses := list(islice(judge_launches(expected, own, cases, self._job.routes), _MISSES_SHOWN)):
                outcome.problems += [Problem(code="launch-count", message=f"{lead}{miss}") for miss in misses]
            else:
                outcome.proofs.append(f"{lead}{statement(expected)}")


def _stamps(folder: Path, pattern: str) -> dict[Path, Stamp]:
    return {file: found for file in expand(folder, [pattern]) if (found := stamp(file))}


def _written(folder: Path, pattern: str, before: Mapping[Path, Stamp]) -> list[Path]:
    if written := [file for file, now in _stamps(folder, pattern).items() if before.get(file) != now]:
        return written
    left = f" {os.path.relpath(next(iter(before)), folder)} is left from an earlier run." if before else ""
    raise GateError("stale-result", f'the command did not write "{pattern}".{left}')
