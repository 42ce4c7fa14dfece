"""This machine's GPUs, and the executor that they give a stage: hardware, a stand-in GPU or the simulator.

A child process asks the driver, because a sick driver hangs or crashes its caller.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kernelgate import processes
from kernelgate.config.archs import ARCHS, Arch, Vendor
from kernelgate.errors import KernelgateError, MachineFault
from kernelgate.evidence.cell import Level, Simulator, Stage
from kernelgate.evidence.manifest import Gpu
from kernelgate.executors import VENDORS, visibility
from kernelgate.executors.base import Card, Survey
from kernelgate.processes import Progress

if TYPE_CHECKING:  # the child process needs none of the configuration, which is slow to import
    from kernelgate.config.project import Variant

LOCK_FOLDER = Path("/tmp/kernelgate-locks")  # not TMPDIR, which differs from job to job
_SECONDS = 120


@dataclass(frozen=True)
class Executor:
    """What runs a stage's kernels. At level `built`, nothing here can."""

    level: Level
    gpus: tuple[Gpu, ...] = ()
    lack: str = ""  # why there is no GPU of the arch
    simulator: Simulator | None = None

    @property
    def gpu(self) -> Gpu | None:
        return self.gpus[0] if self.gpus else None

    def require(self, level: Level) -> None:
        if not self.level.reaches(level):
            advice = " With no GPU, this suite can only be built and inventoried: ask for its build stage."
            found = f"level {level} is required, and only {self.level} can be reached: {self.lack}."
            raise MachineFault(found + advice * (self.level is Level.BUILT))

    @contextmanager
    def locked(self, seconds: float, on_wait: Progress) -> Iterator[None]:
        """One stage at a time uses a GPU, across all users and jobs of a host."""
        with ExitStack() as held:
            for gpu in sorted(self.gpus, key=lambda gpu: gpu.identity):  # one order, so that two runs cannot deadlock
                held.enter_context(_locked(gpu, seconds, on_wait))
            yield


class Machine:
    """Asks the driver once, and only when a stage needs to know."""

    def __init__(self, arch: Arch) -> None:
        self._arch = arch

    def executor(self, variant: "Variant", stage: Stage) -> Executor:
        if isinstance(self._best, MachineFault):
            raise self._best
        best, wanted = self._best, variant.entry.gpus
        if best.level is not Level.HARDWARE:
            simulator = variant.simulator(stage)
            if simulator is Simulator.SOURCE and best.level is Level.STAND_IN:  # only our toolchains build for one
                return best
            return Executor(Level.SIMULATED if simulator else Level.BUILT, lack=best.lack, simulator=simulator)
        if 0 < len(best.gpus) < wanted:
            raise MachineFault(f"the suite needs {wanted} {self._arch.name} GPUs, and there are {len(best.gpus)}.")
        return replace(best, gpus=best.gpus[:wanted])

    @cached_property
    def _best(self) -> Executor | MachineFault:
        try:
            return probe(self._arch)
        except MachineFault as fault:
            return fault


def probe(arch: Arch) -> Executor:
    """The best executor for kernels that we build, with all the GPUs that it could use."""
    if arch.vendor is Vendor.CPU:
        return Executor(Level.HARDWARE)
    hiding = visibility.CHOOSERS[arch.vendor][0]
    if os.environ.get(hiding) == "-1":
        return Executor(Level.SIMULATED, lack=f"{hiding}=-1 hides every GPU")
    return choose_executor(arch, Survey.model_validate_json(_ask_driver(arch.name)))


def choose_executor(arch: Arch, survey: Survey) -> Executor:
    if own := tuple(gpu for gpu in survey.gpus if gpu.arch == arch.name):
        return Executor(Level.HARDWARE, own)
    others = ", ".join(sorted({f"{gpu.name} ({gpu.arch})" for gpu in survey.gpus}))
    lack = f"this machine has only {others}" if others else survey.absence or "there is no GPU"
    stand_ins = tuple(gpu for gpu in survey.gpus if arch.runs_as_ptx_on(gpu.arch))[:1]
    return Executor(Level.STAND_IN if stand_ins else Level.SIMULATED, stand_ins, lack)


def find_cards() -> list[Card]:
    """Every GPU of this machine, whatever the environment hides."""
    return [Card.model_validate(card) for card in json.loads(_ask_driver())]


def lock_folder() -> Path:
    with suppress(FileExistsError):
        LOCK_FOLDER.mkdir()
        LOCK_FOLDER.chmod(0o777)
    return LOCK_FOLDER


@contextmanager
def _locked(gpu: Gpu, seconds: float, on_wait: Progress) -> Iterator[None]:
    from filelock import FileLock, Timeout  # slow to import, and only a GPU is locked

    lock = FileLock(LOCK_FOLDER / f"{gpu.identity}.lock", mode=0o666)
    try:
        lock_folder()
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait(f"waiting for another run to release {gpu.name}")
            lock.acquire(timeout=seconds)
    except Timeout:
        raise MachineFault(f"another run has held {gpu.name} for over {seconds:g} s ({lock.lock_file}).") from None
    except OSError as error:
        raise MachineFault(f"{lock.lock_file} cannot be locked: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def _ask_driver(*arch: str) -> bytes:
    command = [sys.executable, "-P", "-m", __name__, *arch]
    finished = processes.run(command, seconds=_SECONDS, env=processes.package_on_path())
    if finished.status != 0:
        cause = finished.output.rpartition("\n")[2] if finished.status == 1 else f"asking the driver {finished.ending}."
        raise MachineFault(f"the GPU cannot be used: {cause}")
    return finished.stdout.splitlines()[-1]


def _answer(arch: str | None = None) -> str:
    if arch is None:
        return json.dumps([card.model_dump() for vendor in reversed(VENDORS.values()) for card in vendor.cards()])
    survey: Survey = VENDORS[ARCHS[arch].vendor].survey(ARCHS[arch])
    return survey.model_dump_json()


if __name__ == "__main__":
    try:
        print("\n" + _answer(*sys.argv[1:]))
    except KernelgateError as error:
        sys.exit(str(error))
