"""The harness for named commands under one arm or two: their outputs in equivalence, and their rows in throughput."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import cast

from kernelgate import processes
from kernelgate.config.archs import ARCHS
from kernelgate.config.stages import ArmsCommands, ComparedCommands, TimedCommands
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Case, Result, by_kernel
from kernelgate.evidence.cell import Problem, Side
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.manifest import Outputs
from kernelgate.evidence.outcome import Outcome
from kernelgate.evidence.rows import Mode, Row, Turn
from kernelgate.executors import read_conditions
from kernelgate.files import files_under
from kernelgate.formats.text import read_limited
from kernelgate.gates.cases import with_known_failures
from kernelgate.gates.outputs import agreement, doubts_of, require_fields
from kernelgate.harnesses.base import Job, Memory, PeerTerms, Timer
from kernelgate.harnesses.commands import CommandHarness
from kernelgate.harnesses.shell import WALL_TIME, Shell
from kernelgate.harnesses.simulated import ended_by
from kernelgate.processes import Progress

_CLASS = "arms"  # of the cases that named commands give


class ArmsHarness(CommandHarness[ArmsCommands]):
    def __init__(self, section: ArmsCommands, folder: Path, job: Job) -> None:
        super().__init__(section, folder, job)
        self._cases = {name: Case(name, _CLASS, Result.PASSED) for name in self._chosen(list(section.commands))}
        self._row_owners: dict[str, str] = {}  # each row's case
        resolved = [(processes.environment(job.env | arm.env), arm.service) for arm in section.arms.values()]
        if len(resolved) == 2 and resolved[0] == resolved[1]:
            message = "the two arms have the same environment and service. Is one's variable already set here?"
            self._outcome.doubts.append(Doubt(code=Kind.SAME_ARMS, message=message))

    # Equivalence: each named command under one arm and then under the other, since two servers may not fit a GPU.

    def run(self, progress: Progress, memory: Memory | None = None) -> Outcome:
        self._start()
        section, of_baseline = cast(ComparedCommands, self._section), dict[str, Outputs]()
        for side, arm in section.arms.items():
            progress(f"starting the {side} arm")
            with self._shell(side, arm, is_watched=True) as shell:
                for name in self._passing():
                    progress(f"{name}, {side}")
                    with self._blaming(name, shell):
                        outputs = self._outputs(shell, name, section)
                        self._prove_route(shell, name)
                        if side == "baseline":
                            of_baseline[name] = outputs
                            continue
                        # With one arm, comparing it with itself shows that its outputs can be read and are there.
                        agreed = agreement(of_baseline.pop(name, outputs), outputs, section)
                        self._note(name, [agreed] if section.baseline else [])
                        shell.doubts += doubts_of(outputs, section)
                        self._outcome.outputs |= {name: outputs} if self._job.tops else {}
        return self.outcome

    def _outputs(self, shell: Shell, name: str, section: ComparedCommands) -> Outputs:
        with tempfile.TemporaryDirectory() as fresh:
            more = {"KERNELGATE_RESULTS": fresh, "KERNELGATE_CASE": name}
            finished = shell.require(shell.run(section.commands[name], self._case_seconds, more))
            self._note(name, require_fields(finished.stdout, section.fields, shell.subject))
            if section.output == "stdout":
                return {"the output": finished.stdout}
            return {str(file.relative_to(fresh)): read_limited(file) for file in sorted(files_under(Path(fresh)))}

    # Throughput: an untimed run of each command shows what it launches and reads. Each turn then has fresh processes.

    has_peers = False

    @property
    def has_baseline(self) -> bool:
        return self._section.baseline is not None

    def timer(self) -> Timer:
        self._start()
        section = cast(TimedCommands, self._section)
        for side, arm in section.arms.items():
            is_warm_up = section.mode is not Mode.COLD and not arm.service  # which it needs anyway
            if arm.route or arm.launches or is_warm_up:
                with self._shell(side, arm, is_watched=True) as shell:
                    for name in self._passing():
                        with self._blaming(name, shell):
                            self._run_untimed(shell, name)
                            self._prove_route(shell, name)
        return self

    def take(self, side: Side) -> Mapping[str, Turn]:
        section, turns = cast(TimedCommands, self._section), {}
        if side not in section.arms:
            return {}
        file = self._folder / section.file if section.file else None
        # Asked while nothing of ours runs, so that any process on a GPU is a stranger.
        states = [read_conditions(ARCHS[self._job.arch], gpu, own_processes=0) for gpu in self._job.gpus]
        with self._shell(side, arm := section.arms[side], is_watched=False) as shell:
            for name in self._passing():
                kernels = by_kernel(seen for seen in self._outcome.launches if (seen.arm, seen.case) == (side, name))
                known = {"conditions": next(iter(states), None), "route": arm.route, "kernels": tuple(sorted(kernels))}
                with self._blaming(name, shell):
                    if section.mode is not Mode.COLD and arm.service:  # which is new in every turn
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
        shell.require(shell.run(self._section.commands[name], self._case_seconds, {"KERNELGATE_CASE": name}))

    # What the two stages share.

    @property
    def outcome(self) -> Outcome:
        own, cases = self._outcome, with_known_failures(list(self._cases.values()), self._section, self._job.arch)
        outcome = replace(own, cases=cases, problems=list(own.problems), proofs=[], not_measured=[])
        for side, arm in self._section.arms.items():
            self._prove_launches(outcome, side, arm)
        return outcome

    def _passing(self) -> list[str]:
        return [name for name, case in self._cases.items() if case.result is Result.PASSED]

    def _note(self, name: str, properties: Iterable[tuple[str, str]]) -> None:
        self._cases[name] = self._cases[name].with_properties(properties)

    @contextmanager
    def _blaming(self, name: str, shell: Shell) -> Iterator[None]:
        """A failure in the block costs this case, and no other."""
        try:
            yield
        except GateError as error:
            self._cases[name] = ended_by(Case(name, _CLASS, Result.FAILED), Problem.of(error))
        doubts = shell.take_doubts()
        self._outcome.doubts += [doubt.of_case(name) for doubt in doubts if self._cases[name].result is Result.PASSED]

    def _prove_route(self, shell: Shell, name: str) -> None:
        """Check what the arm has just launched for this case."""
        self._outcome.launches += (launches := shell.launches(name))
        self._require_route(shell, launches)
        self._cases[name] = self._with_launches(self._cases[name], launches)
