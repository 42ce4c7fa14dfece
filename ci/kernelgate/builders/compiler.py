"""The builder that compiles a suite's sources with our toolchains: for the GPU, and for the simulator."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import cast

from kernelgate.binaries.containers import read_kernels
from kernelgate.builders import cache, ptx, simulator, toolchains
from kernelgate.builders.base import Builder, BuildJob, describe_binary, empty_folder
from kernelgate.builders.toolchains.base import COMPILER_VARIABLES, INCLUDE, ROLES, Toolchain, Unit
from kernelgate.config.archs import TOOLCHAINS
from kernelgate.config.build import Sources
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.manifest import Binary, Build, Role


class CompilerBuilder(Builder):
    variables_read = COMPILER_VARIABLES
    programs_used = ("nvcc", "hipcc")

    def own_digest(self) -> str:
        return cache.own_digest(self.variant.headers or INCLUDE)

    def check_machine(self) -> None:
        _ = self.toolchain

    def build(self, job: BuildJob) -> Build:
        toolchain, logs = self.toolchain, list[str]()
        empty_folder(job.folder)
        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            job.progress(f"compiling with {toolchain.compiler}")
            units = self.units(toolchain.compiler.name, logs)
            compiled = list(pool.map(partial(self._compile_or_advise, job), units))
            binaries, no_simulator = [binary for of_unit in compiled for binary in of_unit], None
            job.progress("compiling for the simulator")
            try:
                simulate = partial(_compile_simulated, toolchain, job)
                binaries += list(pool.map(simulate, self.units("simulator", logs), units, compiled))
            except (GateError, MachineFault) as error:  # a GPU can still run what was built
                no_simulator = Problem.of(error)
        finally:
            pool.shutdown(cancel_futures=True)
            job.outcome.log = "\n".join(filter(None, logs))
        return Build(compiler=toolchain.compiler, binaries=tuple(binaries), no_simulator=no_simulator)

    @cached_property
    def toolchain(self) -> Toolchain:
        return toolchains.choose(self.variant.arch, self.variant.arch_entry.toolchain)

    def _compile_or_advise(self, job: BuildJob, unit: Unit) -> list[Binary]:
        try:
            return _compile(self.toolchain, job, unit)
        except GateError as error:
            if error.code == "compile-error" and (advice := self._advice_on_pip(unit.source)):
                raise GateError(error.code, f"{error}\n{advice}") from None
            raise

    def _advice_on_pip(self, source: Path) -> str | None:
        """Where the compiler from pip builds what the installed one cannot, the source may not be at fault."""
        arch, installed = self.variant.arch, self.toolchain.compiler
        if (name := TOOLCHAINS[arch.vendor][-1]) == installed.name:
            return None
        unit = next(unit for unit in self.units(name, []) if unit.source == source)
        with suppress(GateError, MachineFault), tempfile.TemporaryDirectory() as scratch:
            (from_pip := toolchains.choose(arch, name)).compile(unit, Path(scratch))
            choice = f'To use it, set "toolchain: {name}" under archs.{arch.name} in kernelgate.yml.'
            return f"That was {installed}. The {from_pip.compiler} from pip compiles this file. {choice}"
        return None

    def units(self, toolchain: str, logs: list[str]) -> list[Unit]:
        variant, section = self.variant, cast(Sources, self.variant.entry.build)
        include, flags = [variant.folder / name for name in section.include], section.flags.get(toolchain, [])
        flags = [f"-std={section.standard}", *flags] if section.standard else flags
        shared = include, section.defines, flags, section.stage_seconds, variant.headers or INCLUDE, variant.entry.env
        return [Unit(source, variant.arch, *shared, logs) for source in variant.sources]


def _compile(toolchain: Toolchain, job: BuildJob, unit: Unit) -> list[Binary]:
    read = toolchain.dependencies(unit)
    job.outcome.read.update(read)
    files = cache.compiled(unit, read, [str(toolchain.compiler)], toolchain.compile, job.folder)
    [machine_code] = [file for file in files if ROLES[file.suffix] is Role.MACHINE_CODE]
    kernels = read_kernels(machine_code)
    return [describe_binary(job.folder, file, ROLES[file.suffix], kernels) for file in files]


def _compile_simulated(
    toolchain: Toolchain, job: BuildJob, unit: Unit, for_gpu: Unit, compiled: list[Binary]
) -> Binary:
    """From the source if the simulator can compile that, and otherwise from the PTX."""
    kernels, log = compiled[0].kernels, list[str]()
    try:
        library = simulator.build(replace(unit, log=log), kernels, job.folder, job.outcome.read)
    except GateError as error:
        if error.code != "unsupported" or not any(binary.role is Role.PTX for binary in compiled):
            raise
        log.clear()
        library = ptx.build_for_suite(toolchain, for_gpu, kernels, job.folder)
    finally:
        unit.log.extend(log)
    return describe_binary(job.folder, library, Role.SIMULATOR, kernels)
