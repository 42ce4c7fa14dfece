"""A wrapped suite's named commands under its two arms. Each name is one case."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from kernelgate import processes
from kernelgate.config.archs import Arch
from kernelgate.config.schema import ArmsCommand, TimedCommand
from kernelgate.devices import read_conditions
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Case, Property, Result
from kernelgate.evidence.digests import digest
from kernelgate.evidence.rows import Mode, Turn
from kernelgate.suites.protocol import SIDES, Job, Outcome, Progress, Side
from kernelgate.timing.commands import WALL_TIME, CommandArm

_CLASS = "arms"


@dataclass
class Arms:
    declared: ArmsCommand
    job: Job
    folder: Path
    variables: Mapping[str, str]
    started: float = field(default_factory=time.monotonic)

    @property
    def commands(self) -> dict[str, str]:
        return {name: command for name, command in self.declared.commands.items() if (self.job.selection or "") in name}

    @property
    def seconds_left(self) -> float:
        return max(0, min(self.declared.case_seconds, self.started + self.declared.stage_seconds - time.monotonic()))

    def env(self, side: Side) -> dict[str, str | None]:
        return {**self.variables, **(self.declared.baseline if side == "baseline" else self.declared.candidate).env}


def compare(arms: Arms, progress: Progress) -> Outcome:
    outcome = Outcome()
    for name, command in arms.commands.items():
        progress(name)
        try:
            outcome.cases.append(Case(name, _CLASS, Result.PASSED, properties=_same_output(arms, command)))
        except GateError as error:
            outcome.cases.append(_failed(name, error))
    return outcome


def _same_output(arms: Arms, command: str) -> tuple[tuple[str, str], ...]:
    baseline, candidate = (
        processes.shell(command, seconds=arms.seconds_left, cwd=arms.folder, changes=arms.env(side))
        .require_success(f"the {side} arm")
        .stdout
        for side in SIDES
    )
    if baseline != candidate:
        at = next(index for index, (a, b) in enumerate(zip_longest(baseline, candidate)) if a != b)
        shown = f"baseline {baseline[at : at + 40]!r}, candidate {candidate[at : at + 40]!r}"
        raise GateError("not-identical", f"the arms' outputs differ from byte {at}: {shown}.")
    if not baseline:
        raise GateError("no-output", "neither arm printed anything, so nothing was compared.")
    pinned = f"{digest(command)}:{hashlib.sha256(baseline).hexdigest()}"
    return (Property.IDENTICAL_BYTES, str(len(baseline))), (Property.PINNED, pinned)


def _failed(name: str, error: GateError) -> Case:
    return Case(name, _CLASS, Result.FAILED, message=str(error), properties=((Property.CAUSE, error.code),))


class WrappedTimer:
    def __init__(self, arms: Arms, declared: TimedCommand, arch: Arch) -> None:
        self._arms, self._arch = arms, arch
        self._cases = {name: Case(name, _CLASS, Result.PASSED) for name in arms.commands}
        self._owners: dict[str, str] = {}
        file, is_cold = arms.folder / declared.file if declared.file else None, arms.job.timing.mode is Mode.COLD
        self._commands = {
            (name, side): CommandArm(side, command, arms.folder, arms.env(side), file, declared.wall, is_warm=is_cold)
            for name, command in arms.commands.items()
            for side in SIDES
        }

    @property
    def outcome(self) -> Outcome:
        return Outcome(cases=list(self._cases.values()))

    @property
    def failed_rows(self) -> set[str]:
        return {row for row, name in self._owners.items() if self._cases[name].is_red}

    def take(self, side: Side) -> Mapping[str, Turn]:
        turns, gpu = {}, self._arms.job.gpu
        for name in (name for name, case in self._cases.items() if not case.is_red):
            conditions = read_conditions(self._arch, gpu, own_processes=0) if gpu else None
            try:
                rows = self._commands[name, side].take(self._arms.seconds_left)
            except GateError as error:
                self._cases[name], rows = _failed(name, error), {}
            for row, turn in rows.items():
                self._owners[title := name if row == WALL_TIME else f"{name}: {row}"] = name
                turns[title] = turn.model_copy(update={"conditions": conditions})
        return turns
