"""Puts the simulator in the place of the CUDA runtime, for a command or for a stage's cases."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kernelgate import processes
from kernelgate.builders import cuda_runtime, ptx
from kernelgate.config.archs import Arch
from kernelgate.errors import KernelgateError
from kernelgate.evidence.cases import count
from kernelgate.evidence.cell import Problem, Simulator
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.outcome import Outcome
from kernelgate.executors.simulator.abi import PTX_SUFFIX
from kernelgate.executors.simulator.cudart import service
from kernelgate.harnesses.base import Job
from kernelgate.harnesses.simulated import Inbox, as_stage_problem
from kernelgate.plan import Task

_SHORT_PATH = "/tmp"  # not TMPDIR, since a socket's path may have only 107 bytes


@dataclass(frozen=True)
class Simulation:
    stand_in: Path
    socket: Path
    service: service.Service

    def variables(self, env: Mapping[str, str | None]) -> dict[str, str | None]:
        """`env`, with the stand-in before any other CUDA runtime. A program's RPATH gives way only to LD_PRELOAD."""
        known, first = (
            processes.environment(env),
            {"LD_PRELOAD": self.stand_in, "LD_LIBRARY_PATH": self.stand_in.parent},
        )
        paths = {name: os.pathsep.join(filter(None, [str(path), known.get(name)])) for name, path in first.items()}
        return {**env, **paths, service.VARIABLE: str(self.socket)}


@contextmanager
def simulating(
    arch: Arch, programs: Iterable[Path], on_error: Callable[[KernelgateError], str], seconds: float | None = None
) -> Iterator[Simulation]:
    """`programs` are those that we know of. The other arguments are the service's."""
    with tempfile.TemporaryDirectory(prefix="kernelgate-", dir=_SHORT_PATH, ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        stand_in = ptx.build_stand_in(cuda_runtime.possible_calls(programs), folder)
        for name in ptx.STAND_IN_NAMES:
            (folder / name).symlink_to(stand_in.name)
        answering = service.Service(arch, partial(ptx.build_kernel, folder=folder), on_error, seconds)
        with service.listening(answering, folder / "socket"):
            yield Simulation(stand_in, folder / "socket", answering)


def run_cases(task: Task, job: Job, run: Callable[[Job], Outcome]) -> Outcome:
    """Run a harness, on the simulator if the suite's own programs need that."""
    if job.simulator is not Simulator.PTX:
        outcome = run(job)
        if job.simulator is Simulator.SOURCE and any(own.file.endswith(PTX_SUFFIX) for own in job.build.binaries):
            outcome.simulator = Simulator.PTX  # the build had to translate the PTX of a source
        return outcome
    with tempfile.TemporaryDirectory() as scratch:
        inbox, programs = Inbox(folder=Path(scratch)), [job.build_folder / own.file for own in job.build.binaries]

        def on_error(error: KernelgateError) -> str:
            inbox.put(problem := Problem(code=error.code, message=str(error)))
            return problem.message

        with simulating(task.variant.arch, programs, on_error, task.section.case_seconds) as simulation:
            outcome = run(job.model_copy(update={"env": simulation.variables(job.env), "inbox": inbox}))
        outcome.problems += map(as_stage_problem, inbox.take())
    has_passed = count(outcome.cases).passed and not (outcome.problems or outcome.has_red_case)
    if has_passed and not (simulation.service.launching_processes or outcome.has_reused_work):
        message = "no case launched a kernel on the simulator."
        advice = 'Did the program fall back to the CPU? Tests that need no GPU belong in a suite for "cpu".'
        whole = Problem(code="no-gpu-work", message=f"{message} {advice}")
        outcome.add([whole if task.is_whole else Doubt(code=Kind.NO_LAUNCH, message=message)])
    return outcome
