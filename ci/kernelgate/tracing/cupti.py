"""Tracing on NVIDIA: the driver loads our library into each process, which needs no change."""

import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from kernelgate import processes
from kernelgate.errors import MachineFault
from kernelgate.toolchains import clang

LIBRARY = "tracer.so"
_SOURCE = Path(__file__).with_name("tracer.c")
_FLUSH_SECONDS = 30


def build(into: Path) -> Path:
    """With the suite's binaries, since the machine with the GPU may have no compiler."""
    compiler: list[str | Path]
    try:  # against an old C library, so that it loads wherever the build is taken
        compiler = [clang.installed().zig, "cc", "-target", f"{os.uname().machine}-linux-gnu.2.17"]
    except MachineFault:
        compiler = ["cc"]
    if not shutil.which(compiler[0]):
        raise MachineFault('tracing needs a C compiler. Install one, or kernelgate\'s extra "clang".')
    command = [*compiler, "-O2", "-s", "-shared", "-fPIC", _SOURCE, "-ldl", "-lpthread", "-o", into / LIBRARY]
    if (finished := processes.run(command, seconds=600)).status != 0:
        raise MachineFault(f"the tracer does not compile: {finished.output}")
    return into / LIBRARY


def variables(build_folder: Path, trace: Path) -> dict[str, str]:
    return {
        "CUDA_INJECTION64_PATH": str(build_folder / LIBRARY),
        "KERNELGATE_CUPTI": os.environ.get("KERNELGATE_CUPTI") or _find_cupti(),
        "KERNELGATE_TRACE": str(trace),
    }


def _find_cupti() -> str:
    """That of the Python packages comes first, because PyTorch loads it anyway."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    packaged = [folder for entry in sys.path for folder in sorted(Path(entry).glob("nvidia/*/lib"))]
    for folder in (*packaged, toolkit / "lib64", toolkit / "extras/CUPTI/lib64"):
        for library in sorted(folder.glob("libcupti.so.[0-9][0-9]"), reverse=True):
            return str(library.absolute())
    raise MachineFault(
        f"tracing needs libcupti, which is not in {toolkit}. Install nvidia-cuda-cupti, or set KERNELGATE_CUPTI."
    )


def wait_for_flushes(trace: Path) -> None:
    """Until each traced process that still runs has flushed twice more, and so once from start to end."""
    waiting, deadline = (
        {file: file.stat().st_size + 2 for file in trace.glob("*.beats")},
        time.monotonic() + _FLUSH_SECONDS,
    )
    while waiting := {file: size for file, size in waiting.items() if file.stat().st_size < size and _runs(file.stem)}:
        if time.monotonic() > deadline:
            raise MachineFault(f"the tracer in process {next(iter(waiting)).stem} has stopped writing.")
        time.sleep(0.01)
    for fault in trace.glob("*.fault"):
        raise MachineFault(f"process {fault.stem} could not be traced: {fault.read_text(errors='replace').strip()}.")


def _runs(pid: str) -> bool:
    """A process that has gone on to another program no longer has the tracer."""
    with suppress(OSError):
        return LIBRARY.encode() in Path("/proc", pid, "maps").read_bytes()
    return False
