"""Sees whether a stage's cases make the GPU work. If they do not, its evidence is not of level `hardware`."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate.builders.tracer import build_witness
from kernelgate.config.archs import Vendor
from kernelgate.errors import MachineFault
from kernelgate.evidence.cases import Property, count
from kernelgate.evidence.cell import Level, Problem, Stage
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.manifest import Build, Gpu
from kernelgate.evidence.outcome import Outcome
from kernelgate.executors import VENDORS
from kernelgate.harnesses.cupti import find_cupti
from kernelgate.plan import Task

_POLL_SECONDS = 0.25


@dataclass
class Witness:
    variables: dict[str, str] = field(default_factory=dict)  # for every process that is not timed
    blindness: str = ""  # why a launch may have gone unseen
    has_seen_launch: bool = False


@contextmanager
def watching(task: Task, build: Build, gpu: Gpu | None) -> Iterator[Witness]:
    """The witness has its answer once the block has ended."""
    witness, section = Witness(), task.section
    if not gpu or section.is_traced or (section.is_in_process and build.is_loadable):
        yield witness  # every launch is counted anyway
        return
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "letters")  # witness.c explains them
        try:
            witness.variables = _variables(task, build, log)
        except MachineFault as fault:
            witness.blindness = str(fault).removesuffix(".")
        # Asking the driver could disturb a timed run.
        with _processes_on(gpu, is_asked=bool(witness.variables) and task.stage is not Stage.THROUGHPUT) as counts:
            yield witness
        letters = log.read_text() if log.exists() else ""
    witness.has_seen_launch = "k" in letters
    if "b" in letters:
        witness.blindness = "CUPTI refused to watch"
    elif any(counts) and "w" not in letters:
        witness.blindness = "the process on the GPU is out of our sight, perhaps in a container"
    elif task.stage is Stage.THROUGHPUT and (section.is_in_process or not letters):
        witness.blindness = witness.blindness or "nothing may watch a timed run"


def _variables(task: Task, build: Build, log: Path) -> dict[str, str]:
    if task.variant.arch.vendor is not Vendor.NVIDIA:
        raise MachineFault('on AMD only "trace: true", counters or a route can tell')
    if os.environ.get("CUDA_INJECTION64_PATH"):
        raise MachineFault("another tool has set CUDA_INJECTION64_PATH")
    cupti, library = find_cupti(build.compiler), build_witness(log.parent)
    return {"CUDA_INJECTION64_PATH": str(library), "KERNELGATE_CUPTI": cupti, "KERNELGATE_WITNESS": str(log)}


@contextmanager
def _processes_on(gpu: Gpu, *, is_asked: bool) -> Iterator[set[int | None]]:
    """Each number of processes that the driver reports during the block."""
    counts, has_ended = set[int | None](), threading.Event()

    def poll() -> None:
        with suppress(MachineFault):
            while is_asked and not has_ended.wait(_POLL_SECONDS):
                counts.add(VENDORS[Vendor.NVIDIA].conditions(gpu).processes)

    (thread := threading.Thread(target=poll, daemon=True)).start()
    try:
        yield counts
    finally:
        has_ended.set()
        thread.join()


def require_work(task: Task, outcome: Outcome, witness: Witness) -> None:
    has_launched = any(launches.count for launches in outcome.launches) or witness.has_seen_launch
    if not outcome.gpu or outcome.is_cut_short or outcome.has_red_case or not count(outcome.cases).passed:
        return
    if has_launched or outcome.has_reused_work or any(case.values(Property.LAUNCHES) for case in outcome.cases):
        return
    message = f"no case launched a kernel on the {outcome.gpu.name}."
    if witness.blindness:
        outcome.add(unproven := [f"whether the GPU did any work: {witness.blindness}"])
        outcome.unproven_work = unproven
    elif not task.is_whole:
        outcome.add([Doubt(code=Kind.NO_LAUNCH, message=message)])
    else:
        advice = 'Did the program fall back to the CPU? Tests that need no GPU belong in a suite for "cpu".'
        outcome.problems.append(Problem(code="no-gpu-work", message=f"{message} {advice}"))
        outcome.level = Level.BUILT
