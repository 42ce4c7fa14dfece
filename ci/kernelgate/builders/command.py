"""The builder that runs the project's own build command, and reads the kernels in what the command made."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from kernelgate import bash
from kernelgate.binaries.code import serves
from kernelgate.binaries.containers import read_code
from kernelgate.binaries.inventory import Inventory, arch_gaps, contents
from kernelgate.builders import cmake, cuda_runtime, relocation
from kernelgate.builders.base import Builder, BuildJob, describe_binary, empty_folder, installed
from kernelgate.builders.toolchains.base import COMPILER_VARIABLES
from kernelgate.config.archs import Vendor
from kernelgate.config.build import BuildCommand
from kernelgate.config.section import expand
from kernelgate.errors import GateError
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.manifest import Build, Compiler, Kernel, Role
from kernelgate.files import digest, locked_folder, write_text
from kernelgate.gates.build import SERIALISED
from kernelgate.gates.conduct import doubts_of

OUTPUT = "bin"  # the folder that is $KERNELGATE_BUILD
_KEPT_FOR = ".incremental"  # says for which settings the folder was made
_WARNINGS = ".warnings.json"  # what ptxas said of the kernels in a folder that is kept


class CommandBuilder(Builder):
    variables_read = (
        *COMPILER_VARIABLES,
        *("CC", "CXX", "FC", "CUDACXX", "CUDAHOSTCXX", "HIPCXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "FFLAGS"),
        *("CUDAFLAGS", "NVCCFLAGS", "HIPFLAGS", "LDFLAGS", "LDLIBS", "LIBRARY_PATH", "PKG_CONFIG_PATH", "RUSTFLAGS"),
        *("CMAKE_ARGS", "CMAKE_BUILD_TYPE", "CMAKE_GENERATOR", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE"),
    )
    programs_used = ("cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc", "hipcc")

    @property
    def _section(self) -> BuildCommand:
        return cast(BuildCommand, self.variant.entry.build)

    @property
    def _names_cmake_targets(self) -> bool:
        return any(pattern.startswith(f"{cmake.LINKS}/") for pattern in self._section.binaries)

    def settings(self) -> str:
        """Also covers the variables that the command itself names."""
        named = re.findall(r"\$\{?([A-Za-z_]\w*)", self._section.command or "")
        values = {name: os.environ.get(name) for name in named if name not in ("PATH", "PWD")}
        return digest(super().settings(), values) if self._section.command else ""

    def variables(self, folder: Path) -> dict[str, str | None]:
        """Adds the archs, spelled as the usual build tools want them."""
        vendor, names, spellings = self.variant.arch.vendor, [arch.name for arch in self.variant.built_archs], {}
        if vendor is Vendor.NVIDIA:
            numbers = [name.removeprefix("sm_") for name in names]
            spellings = dict.fromkeys(("CMAKE_CUDA_ARCHITECTURES", "CUDAARCHS"), ";".join(numbers))
            spellings["TORCH_CUDA_ARCH_LIST"] = ";".join(f"{number[:-1]}.{number[-1]}" for number in numbers)
        if vendor is Vendor.AMD:
            spellings = dict.fromkeys(("GPU_TARGETS", "CMAKE_HIP_ARCHITECTURES", "PYTORCH_ROCM_ARCH"), ";".join(names))
        variables = {**spellings, **super().variables(folder / OUTPUT)}
        if self.variant.runs_as_ptx:
            variables |= cuda_runtime.build_variables(self.variant.built_archs, folder / OUTPUT, variables)
        return variables

    def check_machine(self) -> None:
        """Only the command can tell whether the compilers are there."""
        installed(self._section.packages)

    def build(self, job: BuildJob) -> Build:
        section, output = self._section, job.folder / OUTPUT
        self._prepare(job)
        if section.command and not job.shared_folder:
            if self.variant.runs_as_ptx:
                cuda_runtime.keep_runtime(output)
            if self._names_cmake_targets:
                cmake.ask_for_targets(output)
            with locked_folder(self.variant.folder, job.progress):  # the command may write beside its sources
                job.progress(section.command.splitlines()[0])
                finished = bash.run(
                    section.command,
                    seconds=section.stage_seconds,
                    cwd=self.variant.folder,
                    env=job.isolate(self.variables(job.folder)),
                    progress=job.progress,
                )
            job.outcome.log = finished.output
            finished.require_success("the build command")
            job.outcome.add(doubts_of(finished))
            if self._names_cmake_targets:
                cmake.link_targets(output)
        if section.command:
            relocation.note_places(job.folder, (job.shared_folder or job.folder) / OUTPUT, self.variant.folder)
        files = _binaries(output, section.binaries)
        own = Inventory() if job.is_shared else self._own_code(files, job)
        if section.incremental and own.kernels:
            note = (job.shared_folder or job.folder) / _WARNINGS
            job.outcome.log += _earlier_warnings(note, job.outcome.log, own.kernels)
        kernels = {file: Inventory([pair for pair in own.code if pair[0] == file]).kernels for file in files}
        binaries = [describe_binary(job.folder, file, Role.PROGRAM, kernels[file]) for file in files]
        compiler = _as_one([code.compiler for _, code in own.code if code.compiler])
        return Build(compiler=compiler, binaries=tuple(binaries), packages=installed(section.packages))

    def adopt(self, folder: Path, build: Build) -> None:
        binaries = {folder / binary.file for binary in build.binaries}
        if relocation.follow_move(folder, folder / OUTPUT, self.variant.folder, binaries):
            (folder / _KEPT_FOR).unlink(missing_ok=True)  # CMake's own files still have the old paths

    def _prepare(self, job: BuildJob) -> None:
        """Start from an empty folder, from a copy of the fat build, or from the last build without its binaries."""
        output, note = job.folder / OUTPUT, job.folder / _KEPT_FOR
        # CMake remembers its flags and its path, so the folder is kept only while they stay the same.
        settings = digest(self._section.command, self.variables(job.folder), self.settings())
        if self._section.incremental and note.is_file() and note.read_text() == settings and output.is_dir():
            for file in expand(output, self._section.binaries):  # the command may no longer make one of them
                if file.is_symlink() or file.is_file():
                    file.unlink()
            if self._names_cmake_targets:
                cmake.remove_targets(output)
            return
        empty_folder(job.folder)
        if job.shared_folder:
            shutil.copytree(job.shared_folder / OUTPUT, output, symlinks=True)
        else:
            output.mkdir()
            write_text(note, settings)

    def _own_code(self, files: Sequence[Path], job: BuildJob) -> Inventory:
        """The code for this variant's arch."""
        arch, everything = self.variant.arch, Inventory([(file, code) for file in files for code in read_code(file)])
        own = Inventory([(file, code) for file, code in everything.code if serves(code.arch, arch.name)])
        if files and not own.kernels and arch.vendor is not Vendor.CPU and self._section.counts.get("*") != 0:
            advice = 'If that is meant, declare counts: {"*": 0}.'
            raise GateError(
                "no-kernels", f"its binaries hold no kernel for {arch.name}: {contents(everything)}. {advice}"
            )
        gaps = arch_gaps(everything, arch.name, self._section.within) if arch.vendor is not Vendor.CPU else []
        job.outcome.add(Doubt(code=Kind.MISSING_ARCH, message=gap.message) for gap in gaps)
        return own


def _binaries(output: Path, patterns: Sequence[str]) -> list[Path]:
    """Each binary once, although libfoo.so and libfoo.so.1 may both lead to it."""
    found: dict[Path, Path] = {}
    for pattern in patterns:
        if not (files := [file for file in expand(output, [pattern]) if file.is_file()]):
            raise GateError("missing-binary", f'the build command did not make "{pattern}" in $KERNELGATE_BUILD.')
        for file in sorted(files, key=Path.is_symlink):
            found.setdefault(file.resolve(), cmake.file_behind(output, file))
    return list(found.values())


def _earlier_warnings(note: Path, log: str, kernels: Sequence[Kernel]) -> str:
    """ptxas warns only when it runs. So note its warnings, and repeat each while the kernel's code stays the same."""
    keys = {f"{kernel.symbol} {kernel.code_sha256}": kernel.symbol for kernel in kernels}
    earlier = json.loads(note.read_bytes()) if note.exists() else {}
    said = {warning[2]: warning[0] for warning in SERIALISED.finditer(log)}
    if new := {key: said[symbol] for key, symbol in keys.items() if symbol in said}:
        write_text(note, json.dumps(earlier | new))
    return "".join(f"\nIn an earlier build: {earlier[key]}" for key in keys if key in earlier and key not in new)


def _as_one(compilers: Sequence[Compiler]) -> Compiler | None:
    """A library may hold code that other versions compiled."""
    versions = sorted({compiler.version for compiler in compilers})
    return Compiler(name=compilers[0].name, version=" and ".join(versions)) if compilers else None
