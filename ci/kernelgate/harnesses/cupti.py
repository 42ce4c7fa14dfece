"""Finds the CUPTI for a program. One of a newer CUDA may need a newer driver, or no longer know the GPU."""

import os
import re
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Compiler

_FIRST_WITHOUT_SUFFIX = 13  # the pip packages of older versions end in -cu11 or -cu12


def find_cupti(compiler: Compiler | None = None) -> str:
    """That of the CUDA which built the program, or else of PyTorch's CUDA. Any other is the last choice."""
    if chosen := os.environ.get("KERNELGATE_CUPTI"):
        return chosen
    toolkit, wanted = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")), _cuda_version(compiler)
    if not (found := list(_libraries(toolkit))):
        package = "nvidia-cuda-cupti" + (f"-cu{wanted}" if wanted and wanted < _FIRST_WITHOUT_SUFFIX else "")
        raise MachineFault(
            f"tracing needs libcupti, which is not in {toolkit}. Install {package}, or set KERNELGATE_CUPTI."
        )
    return str(next((library for version, library in found if version == wanted), found[0][1]).absolute())


def _cuda_version(compiler: Compiler | None) -> int | None:
    """The major version. A program that holds code of several needs the newest one's driver anyway."""
    if compiler and (versions := re.findall(r"(?<![\d.])(\d+)\.\d", compiler.version)):
        return max(map(int, versions))
    torch = PathFinder.find_spec("torch")
    file = Path(torch.origin).with_name("version.py") if torch and torch.origin else None
    stated = re.search(r"(?m)^cuda\b.*= ['\"](\d+)\.", file.read_text()) if file and file.is_file() else None
    return int(stated[1]) if stated else None


def _libraries(toolkit: Path) -> Iterator[tuple[int, Path]]:
    """With their major versions. A Python package's come first, because PyTorch loads that one anyway."""
    packaged = [folder for entry in sys.path for folder in sorted(Path(entry).glob("nvidia/*/lib"))]
    for folder in (*packaged, toolkit / "lib64", toolkit / "extras/CUPTI/lib64"):
        for library in sorted(folder.glob("libcupti.so.*"), reverse=True):
            if version := re.fullmatch(r"libcupti\.so\.(\d\d)(\.\d+)?", library.name):  # CUDA 11 adds the minor
                yield int(version[1]), library
