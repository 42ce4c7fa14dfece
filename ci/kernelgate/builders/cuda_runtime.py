"""NVIDIA's own libraries: how a build comes to use the shared runtime, and which calls a program may make."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from kernelgate import processes
from kernelgate.config.archs import Arch
from kernelgate.errors import MachineFault

_KEPT = "kernelgate-cudart"  # a folder in the build
_CALL = re.compile(r"(__cuda|cuda|cublas|cu)[A-Z]\w*")
_LIBRARIES = ("libcudart.so.??", "libcublas.so.??", "libcublasLt.so.??", "libcuda.so")
# The static runtime finds these by name.
_DRIVER_ENTRIES = ("cuInit", "cuDriverGetVersion", "cuGetExportTable", "cuGetProcAddress", "cuGetProcAddress_v2")


def build_variables(archs: Sequence[Arch], build: Path, env: Mapping[str, str | None]) -> dict[str, str]:
    """With these, nvcc keeps PTX and line information, and links the shared runtime. CMake follows nvcc in that."""
    known, virtual = processes.environment(env), [arch.name.replace("sm_", "compute_") for arch in archs]
    flags = [
        known.get("NVCC_APPEND_FLAGS"),
        "-lineinfo -cudart=shared",
        *(f"-gencode=arch={own},code={own}" for own in virtual),
    ]
    paths = {name: [known.get(name), str(build / _KEPT)] for name in ("LIBRARY_PATH", "LD_LIBRARY_PATH")}
    joined = {name: os.pathsep.join(filter(None, folders)) for name, folders in paths.items()}
    return {"NVCC_APPEND_FLAGS": " ".join(filter(None, flags)), **joined}


def keep_runtime(build: Path) -> None:
    """The build takes the runtime along, since the machine with the GPU may have no toolkit."""
    (build / _KEPT).mkdir(exist_ok=True)
    for library in _toolkit_files(_LIBRARIES[:1])[:1]:
        shutil.copyfile(library, build / _KEPT / library.name)
        (build / _KEPT / "libcudart.so").write_text(f"INPUT({library.name})\n")  # NVIDIA's wheels lack that name


def possible_calls(programs: Iterable[Path]) -> set[str]:
    """Those that the toolkit's libraries have, or that these programs ask for. The loader may need each to exist."""
    offered = (name for library in _toolkit_files(_LIBRARIES) for name in _calls(library, are_defined=True))
    return {*_DRIVER_ENTRIES, *offered, *(name for program in programs for name in _calls(program, are_defined=False))}


def _calls(file: Path, *, are_defined: bool) -> Iterator[str]:
    with suppress(OSError, ELFError), file.open("rb") as opened:
        table = ELFFile(opened).get_section_by_name(".dynsym")
        for symbol in table.iter_symbols() if isinstance(table, SymbolTableSection) else ():
            is_weak = symbol["st_info"]["bind"] == "STB_WEAK"
            if (symbol["st_shndx"] != "SHN_UNDEF") == are_defined and _CALL.fullmatch(symbol.name) and not is_weak:
                yield symbol.name


def _toolkit_files(patterns: Sequence[str]) -> list[Path]:
    """In the folders that nvcc links from."""
    try:
        nvcc = shutil.which(os.environ.get("CUDACXX", "")) or processes.find_program(
            "nvcc", "CUDA_HOME", "/usr/local/cuda"
        )
    except MachineFault:
        return []
    plan = processes.run([nvcc, "--dryrun", "-x", "cu", os.devnull], seconds=60).output
    named = re.findall(r'-L"?([^"\s]+)', plan)
    folders = dict.fromkeys([*named, *(folder.removesuffix("64") for folder in named)])  # the wheels have no lib64
    files = (file for folder in folders for pattern in patterns for file in sorted(Path(folder).glob(pattern)))
    return list({file.resolve(): file for file in files}.values())
