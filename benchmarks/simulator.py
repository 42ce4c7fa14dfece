"""How many PTX instructions the simulator runs in a CPU second, with every check on. A launch uses one core.

Run it as `python benchmarks/simulator.py`. It fails below three times the 50 MFLOP/s of an untuned tiled GEMM.
"""

import re
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernelgate.builders import toolchains
from kernelgate.builders.ptx import build_library
from kernelgate.builders.toolchains.base import Unit
from kernelgate.config.archs import ARCHS
from kernelgate.evidence.manifest import Kernel
from kernelgate.executors.base import Launch
from kernelgate.executors.simulator.findings import Region
from kernelgate.executors.simulator.libraries import PtxLibrary

LEAST_MFLOPS, RUNS = 150, 5


class Work(NamedTuple):
    size: int
    workgroups: int
    threads: int
    operations: int = 0  # of a GEMM


WORK = {
    "tiled_gemm": Work(256, (256 // 32) ** 2, 1024, 2 * 256**3),
    "mma_gemm": Work(512, 512**2 // 128, 32, 2 * 512**3),
    "softmax": Work(1024, 1024, 32),
    "add": Work(1024, 1024**2 // 256, 256),
}


def counting(ptx: str) -> str:
    """The same kernels, but each thread counts its instructions, and adds them to a fifth argument as it leaves."""
    ptx = re.sub(r"(?m)^\t(?=[a-z@])", "\tadd.u64 count, count, 1; ", ptx)
    ptx = re.sub(r"(?m)^\)\n\{", ", .param .u64 total)\n{ .reg .b64 count, place;", ptx)
    return ptx.replace("ret;", "ld.param.u64 place, [total]; red.global.add.u64 [place], count; ret;")


def run(library: PtxLibrary, name: str, work: Work) -> tuple[float, int]:
    """CPU seconds, and what the kernel added to its fifth argument."""
    arrays = [*np.random.default_rng(0).random((3, work.size**2), np.float32), total := np.zeros(1, np.uint64)]
    regions = [Region("", array.ctypes.data, array.nbytes, shared=False) for array in arrays]
    *pointers, of_total = (region.start.to_bytes(8, sys.byteorder) for region in regions)
    kernel = Kernel(name=name, symbol=name, shared_bytes=0, max_threads=work.threads, parameter_bytes=())
    arguments, started = [*pointers, work.size.to_bytes(4, sys.byteorder), of_total], time.process_time()
    library.run(Launch(kernel, (work.workgroups, 1, 1), (work.threads, 1, 1), 0, arguments), regions)
    return time.process_time() - started, int(total[0])


def main(folder: Path) -> int:
    unit, libraries = Unit(Path(__file__).with_suffix(".cu"), ARCHS["sm_89"]), []
    toolchains.choose(unit.arch, "nvrtc").compile(unit, folder)
    ptx = unit.output(folder, ".ptx").read_text()
    for name, text in {"plain.so": ptx, "counting.so": counting(ptx)}.items():
        build_library(text, list(WORK), folder / name)
        libraries.append(PtxLibrary(folder / name, unit.arch.wave_size))
    mflops = {}
    print("| kernel | million instructions a second | MFLOP/s |\n| --- | --- | --- |")
    for name, work in WORK.items():
        seconds = min(run(libraries[0], name, work)[0] for _ in range(RUNS))
        mflops[name], instructions = work.operations / seconds / 1e6, run(libraries[1], name, work)[1]
        print(f"| {name} | {instructions / seconds / 1e6:.0f} | {round(mflops[name]) or ''} |")
    return mflops["tiled_gemm"] < LEAST_MFLOPS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
