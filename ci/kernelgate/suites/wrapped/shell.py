"""Runs the commands of one stage, each under an arm: its environment, its service, and a watch on its launches."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate import processes
from kernelgate.config.archs import Vendor
from kernelgate.config.commands import ArmEntry, ArmsCommands, CommandStage
from kernelgate.config.schema import WrappedEntry
from kernelgate.config.variant import Variant
from kernelgate.devices import VENDORS
from kernelgate.errors import GateError
from kernelgate.evidence.launches import Launches
from kernelgate.suites.protocol import Job
from kernelgate.suites.wrapped import build
from kernelgate.suites.wrapped.service import free_port, serving
from kernelgate.tracing import Watch


@dataclass
class Shell:
    variant: Variant
    entry: WrappedEntry
    job: Job
    started: float = field(default_factory=time.monotonic)

    @property
    def declared(self) -> CommandStage:
        declared = self.entry.declared(self.job.stage)
        assert isinstance(declared, CommandStage)
        return declared

    @property
    def stage_seconds(self) -> float:
        return max(0, self.started + self.declared.stage_seconds - time.monotonic())

    @property
    def case_seconds(self) -> float:
        return min(self.declared.case_seconds, self.stage_seconds)

    def commands(self, declared: ArmsCommands) -> dict[str, str]:
        """Those of this shard and selection."""
        named = [each for each in declared.commands.items() if (self.job.selection or "") in each[0]]
        return dict(self.job.shard.share(named) if self.job.shard else named)

    @contextmanager
    def arm(self, name: str, entry: ArmEntry, *, watched: bool) -> Iterator["Arm"]:
        """Nothing counts or traces launches unless it is `watched`, so nothing slows a timed run."""
        arm = Arm(self, name, entry, self._variables() | entry.env)
        with ExitStack() as held:
            if watched:
                traced = self.variant.arch.vendor if self.declared.trace else None
                if traced is Vendor.AMD and entry.service:
                    raise GateError("unsupported", "rocprofv3 writes only at exit, so a service must use counters.")
                arm.watch = Watch(
                    Path(held.enter_context(tempfile.TemporaryDirectory())), traced, self.job.build_folder
                )
                arm.env |= arm.watch.variables
            if entry.service:
                arm.env["KERNELGATE_PORT"] = str(free_port())
                arm.require_service = held.enter_context(serving(entry.service, arm.what, self.variant.folder, arm.env))
            yield arm

    def _variables(self) -> dict[str, str | None]:
        job = self.job
        variables = build.variables(self.variant, self.entry, job.build_folder)
        variables |= {"KERNELGATE_SEED": str(job.seed), "KERNELGATE_SHARD": str(job.shard or "1/1")}
        if job.gpus:  # only those that are locked
            hiding = VENDORS[self.variant.arch.vendor].HIDING_VARIABLE
            visible = [name.strip() for name in os.environ.get(hiding, "").split(",") if name]
            variables[hiding] = ",".join(visible[gpu.index] if visible else str(gpu.index) for gpu in job.gpus)
        return variables


@dataclass
class Arm:
    shell: Shell
    name: str
    entry: ArmEntry
    env: dict[str, str | None]
    watch: Watch | None = None
    require_service: Callable[[], None] = lambda: None

    @property
    def what(self) -> str:
        return f"the {self.name} arm" if self.name else "the command"

    def reset(self) -> None:
        """What a service launches as it starts or resets belongs to no case, and proves no route."""
        self.require_service()
        if self.entry.service and (command := self.entry.service.reset):
            finished = processes.shell(
                command, seconds=self.shell.case_seconds, cwd=self.shell.variant.folder, changes=self.env
            )
            finished.require_success(f"the reset command of {self.what}")
        self.launches()

    def run(self, command: str, seconds: float, more: Mapping[str, str]) -> processes.Finished:
        self.reset()
        words = [*(self.watch.prefix if self.watch else ()), *processes.SHELL, command]
        env = processes.environment({**self.env, **more})
        finished = processes.run(words, seconds=seconds, cwd=self.shell.variant.folder, env=env)
        self.require_service()
        return finished

    def launches(self, case: str | None = None) -> list[Launches]:
        """Those since the last call. Where `case` is given, they are all its own."""
        taken = self.watch.take() if self.watch else []
        return [each.model_copy(update={"arm": self.name, "case": case or each.case}) for each in taken]
