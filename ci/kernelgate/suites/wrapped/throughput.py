"""A wrapped suite's timed commands. An untimed run of each proves its route; each turn then has fresh processes."""

from collections.abc import Mapping
from functools import partial

from kernelgate.config.commands import ArmEntry, TimedCommands
from kernelgate.devices import read_conditions
from kernelgate.evidence.launches import by_kernel
from kernelgate.evidence.rows import Conditions, Mode, Row, Turn
from kernelgate.suites.protocol import SIDES, Outcome, PeerTerms, Side
from kernelgate.suites.wrapped.cases import Cases
from kernelgate.suites.wrapped.outputs import require_fields
from kernelgate.suites.wrapped.shell import Arm, Shell
from kernelgate.timing.commands import WALL_TIME, CommandArm


class WrappedTimer:
    has_peers = False

    def __init__(self, shell: Shell, declared: TimedCommands) -> None:
        self._shell, self._declared, self._commands = shell, declared, shell.commands(declared)
        self._cases = Cases(self._commands)
        self._owners: dict[str, str] = {}  # each row's case
        self._warm: set[tuple[str, Side]] = set()
        for side in SIDES:
            self._prove(side, getattr(declared, side))

    @property
    def outcome(self) -> Outcome:
        return self._cases.outcome(self._shell, self._declared)

    @property
    def failed_rows(self) -> set[str]:
        return {row for row, name in self._owners.items() if name not in self._cases.passing}

    def against_peers(self, terms: PeerTerms) -> list[Row]:
        return []

    def take(self, side: Side) -> Mapping[str, Turn]:
        turns, conditions = {}, self._conditions()
        with self._shell.arm(side, getattr(self._declared, side), watched=False) as arm:
            for name in self._cases.passing:
                kernels = by_kernel(each for each in self._cases.launches if (each.arm, each.case) == (side, name))
                known = {"conditions": conditions, "route": arm.entry.route, "kernels": tuple(sorted(kernels))}
                with self._cases.blaming(name):
                    for row, turn in self._time(arm, name, side).items():
                        self._owners[title := name if row == WALL_TIME else f"{name}: {row}"] = name
                        turns[title] = turn.model_copy(update=known)
        return turns

    def _prove(self, side: Side, entry: ArmEntry) -> None:
        if not (entry.route or entry.launches):
            return
        with self._shell.arm(side, entry, watched=True) as arm:
            for name in self._cases.passing:
                with self._cases.blaming(name):
                    arm.run(self._commands[name], self._shell.case_seconds, {"KERNELGATE_CASE": name}).require_success(
                        arm.what
                    )
                    self._cases.prove_route(name, arm)

    def _time(self, arm: Arm, name: str, side: Side) -> Mapping[str, Turn]:
        declared, folder, seconds = self._declared, self._shell.variant.folder, self._shell.case_seconds
        # A service is new in every turn, so it is warmed in every turn.
        if declared.mode is not Mode.COLD and (arm.entry.service or (name, side) not in self._warm):
            self._warm.add((name, side))
            arm.run(self._commands[name], seconds, {"KERNELGATE_CASE": name}).require_success(arm.what)
        arm.reset()
        file, check = (
            folder / declared.file if declared.file else None,
            partial(require_fields, fields=declared.fields, what=arm.what),
        )
        env = {**arm.env, "KERNELGATE_CASE": name}
        rows = CommandArm(side, self._commands[name], folder, env, file, declared.wall, is_warm=True, check=check).take(
            seconds
        )
        self._cases.note_fields(name, declared.fields)
        return rows

    def _conditions(self) -> Conditions | None:
        """Asked while nothing of ours runs, so that any process on a GPU is a stranger."""
        every = [read_conditions(self._shell.variant.arch, gpu, own_processes=0) for gpu in self._shell.job.gpus]
        return every[0] if every else None
