"""`pytest --kernelgate-arch ARCH`: a suite's tests in the caller's own process, where a debugger can reach them."""

import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from kernelgate.config import project as config
from kernelgate.devices.lock import locked
from kernelgate.devices.probe import probe
from kernelgate.errors import MachineFault, UsageError, unknown_name
from kernelgate.evidence.cell import Level, Stage
from kernelgate.suites import open_suite
from kernelgate.suites.compiled import CompiledSuite
from kernelgate.suites.jit import JitSuite
from kernelgate.suites.journal import Assignment
from kernelgate.suites.protocol import Job

_LOCK_SECONDS = 1800


def assignment_for(arch_name: str, variant: str, tests: Sequence[str], seed: int, held: ExitStack) -> Assignment:
    """Build the suite that holds `tests`. `held` keeps the binaries, and the GPU's lock."""
    paths = [Path(test.partition("::")[0]).resolve() for test in tests]
    project = config.load(config.find_file(paths[0]))
    arch = project.arch(arch_name)
    holding = [
        project.variants(arch.name, name)
        for name, entry in project.suites(arch.name).items()
        if entry.kind != "wrapped" and all(path.is_relative_to((project.root / entry.path).resolve()) for path in paths)
    ]
    if len(holding) != 1:
        raise UsageError(f"name tests in the folder of exactly one compiled or JIT suite of {arch.name}.")
    if variant not in holding[0]:
        raise UsageError(unknown_name("variant", variant, holding[0]))
    suite = open_suite(holding[0][variant])
    assert isinstance(suite, CompiledSuite | JitSuite)

    say = partial(print, file=sys.stderr)
    folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
    build, gpu = suite.build(folder, say), probe(arch).gpu
    if suite.level(gpu) is Level.BUILT:
        raise MachineFault(f"a JIT suite cannot be simulated, and there is no {arch.name} GPU.")
    if gpu:
        held.enter_context(locked(gpu, _LOCK_SECONDS, say))
    job = Job(stage=Stage.CORRECTNESS, level=suite.level(gpu), gpu=gpu, build=build, build_folder=folder, seed=seed)
    return suite.assignment(job)
