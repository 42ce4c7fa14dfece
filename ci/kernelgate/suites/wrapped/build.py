"""Runs a wrapped suite's build command, and reads the kernels in what it made."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from kernelgate import processes
from kernelgate.binaries import read_code
from kernelgate.binaries.code import serves
from kernelgate.binaries.inventory import Inventory, contents
from kernelgate.config.archs import ARCHS, Arch, Vendor
from kernelgate.config.patterns import expand
from kernelgate.config.schema import WrappedEntry
from kernelgate.config.variant import Variant
from kernelgate.errors import GateError
from kernelgate.evidence.digests import describe_binary
from kernelgate.evidence.manifest import Build, Compiler, Role
from kernelgate.suites import foreign
from kernelgate.suites.protocol import Progress
from kernelgate.tracing import cupti

MADE = "bin"  # the folder that is $KERNELGATE_BUILD


def archs_of(variant: Variant, entry: WrappedEntry) -> list[Arch]:
    """Those that one build serves."""
    kin = [ARCHS[name] for name in entry.archs if ARCHS[name].vendor is variant.arch.vendor]
    return kin if entry.build.fat else [variant.arch]


def is_traced(entry: WrappedEntry) -> bool:
    return any(stage and stage.trace for stage in (entry.correctness, entry.equivalence, entry.throughput))


def variables(variant: Variant, entry: WrappedEntry, build_folder: Path) -> dict[str, str | None]:
    """What every command of the suite sees."""
    archs, made = archs_of(variant, entry), str(build_folder / MADE)
    forms = {}
    if variant.arch.vendor is Vendor.NVIDIA:
        numbers = [arch.name.removeprefix("sm_") for arch in archs]
        forms = dict.fromkeys(("CMAKE_CUDA_ARCHITECTURES", "CUDAARCHS"), ";".join(numbers))
        forms["TORCH_CUDA_ARCH_LIST"] = ";".join(f"{number[:-1]}.{number[-1]}" for number in numbers)
    if variant.arch.vendor is Vendor.AMD:
        names = ("GPU_TARGETS", "CMAKE_HIP_ARCHITECTURES", "PYTORCH_ROCM_ARCH")
        forms = dict.fromkeys(names, ";".join(arch.name for arch in archs))
    ours = {"KERNELGATE_ARCH": variant.arch.name, "KERNELGATE_VARIANT": variant.name, "KERNELGATE_BUILD": made}
    return {**forms, **entry.env, **ours}


def build(variant: Variant, entry: WrappedEntry, into: Path, progress: Progress, twin: Path | None) -> Build:
    declared, made = entry.build, into / MADE
    if twin:
        shutil.copytree(twin / MADE, made, symlinks=True)
    else:
        made.mkdir()
    if declared.command and not twin:
        progress(declared.command.splitlines()[0])
        changes = variables(variant, entry, into)
        finished = processes.shell(
            declared.command, seconds=declared.stage_seconds, cwd=variant.folder, changes=changes
        )
        finished.require_success("the build command")
    files = _binaries(made, declared.binaries)
    every = Inventory([(file, code) for file in files for code in read_code(file)])
    own = [(file, code) for file, code in every.code if serves(code.arch, variant.arch.name)]
    needs_kernels = files and variant.arch.vendor is not Vendor.CPU and declared.counts.get("*") != 0
    if needs_kernels and not Inventory(own).kernels:
        advice = 'If that is meant, declare counts: {"*": 0}.'
        raise GateError(
            "no-kernels", f"its binaries hold no kernel for {variant.arch.name}: {contents(every)}. {advice}"
        )
    binaries = [
        describe_binary(into, file, Role.PROGRAM, Inventory([each for each in own if each[0] == file]).kernels)
        for file in files
    ]
    if is_traced(entry) and variant.arch.vendor is Vendor.NVIDIA:
        binaries.append(describe_binary(into, cupti.build(into), Role.TRACER))
    compiler = _as_one([code.compiler for _, code in own if code.compiler])
    return Build(compiler=compiler, binaries=tuple(binaries), packages=foreign.installed(declared.packages))


def _binaries(made: Path, patterns: Sequence[str]) -> list[Path]:
    """Each once, although libfoo.so and libfoo.so.1 may both lead to it."""
    found: dict[Path, Path] = {}
    for pattern in patterns:
        if not (files := [file for file in expand(made, [pattern]) if file.is_file()]):
            raise GateError("missing-binary", f'the build command did not make "{pattern}" in $KERNELGATE_BUILD.')
        for file in sorted(files, key=Path.is_symlink):
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _as_one(compilers: Sequence[Compiler]) -> Compiler | None:
    """A library may hold code that others compiled."""
    versions = sorted({each.version for each in compilers})
    return Compiler(name=compilers[0].name, version=" and ".join(versions)) if compilers else None
