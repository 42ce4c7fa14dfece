"""A suite whose sources we build, and whose pytest files launch them."""

import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from kernelgate import toolchains
from kernelgate.binaries import read_kernels
from kernelgate.config.schema import CompiledEntry
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cell import Level, Problem
from kernelgate.evidence.digests import describe_binary, digest
from kernelgate.evidence.manifest import Binary, Build, Gpu, Role
from kernelgate.simulator import build as simulator
from kernelgate.suites.journal import Assignment
from kernelgate.suites.protocol import Job, Progress
from kernelgate.suites.under_pytest import PytestSuite
from kernelgate.toolchains import cache
from kernelgate.toolchains.base import INCLUDE, ROLES, Toolchain, Unit


@dataclass(frozen=True)
class CompiledSuite(PytestSuite):
    entry: CompiledEntry

    def build_inputs(self, without: Sequence[Path]) -> str:
        names = ["", *self.entry.build.flags]
        sources = [cache.sources_digest(unit) for name in names for unit in self._units(name)]
        return digest(sources, self.entry.build.model_dump(), self.variant.arch_entry.toolchain)

    def check_buildable(self) -> None:
        _ = self._toolchain

    def build(self, into: Path, progress: Progress, twin: Path | None = None) -> Build:
        toolchain = self._toolchain
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            progress(f"compiling with {toolchain.compiler}")
            compiled = list(pool.map(partial(_compile, toolchain, into), self._units(toolchain.compiler.name)))
            binaries = [binary for each in compiled for binary in each]
            progress("compiling for the simulator")
            try:
                binaries += list(pool.map(partial(_compile_simulated, into), self._units("simulator"), compiled))
            except (GateError, MachineFault) as error:
                # A GPU can still run what was built.
                return Build(compiler=toolchain.compiler, binaries=tuple(binaries), no_simulator=Problem.of(error))
        return Build(compiler=toolchain.compiler, binaries=tuple(binaries))

    def level(self, gpu: Gpu | None) -> Level:
        if gpu is None:
            return Level.SIMULATED
        return Level.HARDWARE if gpu.arch == self.variant.arch.name else Level.STAND_IN

    def assignment(self, job: Job) -> Assignment:
        if job.level is Level.SIMULATED and job.build.no_simulator:
            raise job.build.no_simulator.as_error()
        return super().assignment(job)

    @cached_property
    def _toolchain(self) -> Toolchain:
        return toolchains.choose(self.variant.arch, self.variant.arch_entry.toolchain)

    def _units(self, toolchain: str) -> list[Unit]:
        build = self.entry.build
        include = [self.variant.folder / name for name in build.include]
        flags = build.flags.get(toolchain, [])
        return [
            Unit(
                source,
                self.variant.arch,
                include,
                build.defines,
                flags,
                build.stage_seconds,
                self.variant.headers or INCLUDE,
            )
            for source in self.variant.sources
        ]


def _compile(toolchain: Toolchain, into: Path, unit: Unit) -> list[Binary]:
    files = cache.cached(cache.unit_key(unit, toolchain.compiler), partial(toolchain.compile, unit), ROLES)
    [machine_code] = [file for file in files if ROLES[file.suffix] is Role.MACHINE_CODE]
    kernels = read_kernels(machine_code)
    return [describe_binary(into, Path(shutil.copy(file, into)), ROLES[file.suffix], kernels) for file in files]


def _compile_simulated(into: Path, unit: Unit, compiled: list[Binary]) -> Binary:
    kernels = compiled[0].kernels
    return describe_binary(into, Path(shutil.copy(simulator.build(unit, kernels), into)), Role.SIMULATOR, kernels)
