"""How a GPU's times scatter from one process to the next. benchmarks/history.py draws its series from the result.

Needs a GPU and PyTorch, and takes 40 s:  python benchmarks/noise.py > benchmarks/noise.json
"""

import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

STARTED, SECONDS = time.monotonic(), 36


def one_process() -> tuple[str, dict[str, tuple[float, float]]]:
    """For each workload, its time in microseconds and its ratio against itself."""
    import torch

    from kernelgate.timing import ab

    def values(*shape: int) -> Any:
        return torch.randn(shape, device="cuda", dtype=torch.bfloat16)

    small, large, wide = values(1024, 1024), values(4096, 4096), values(8192, 8192)
    workloads = {
        "matmul 1024": partial(torch.mm, small, small),
        "matmul 4096": partial(torch.mm, large, large),
        "softmax 4096": partial(torch.softmax, large, 1),
        "add 8192": partial(torch.add, wide, wide),
    }
    figures = {}
    for name, work in workloads.items():
        work()
        row = ab(work, work, samples=24)
        assert row.baseline and row.ratio  # noqa: PT018
        figures[name] = round(row.baseline.median * 1e6, 3), round(row.ratio, 5)
    return torch.cuda.get_device_name(), figures


def main() -> None:
    # Imported once, before any fork. Only the children open the GPU.
    import scipy.special  # noqa: F401
    import torch  # noqa: F401

    import kernelgate.timing  # noqa: F401

    runs: list[dict[str, tuple[float, float]]] = []
    while not runs or time.monotonic() - STARTED < SECONDS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            device, figures = pool.submit(one_process).result()
        runs.append(figures)
    times, ratios = ({name: [run[name][column] for run in runs] for name in runs[0]} for column in (0, 1))
    print(json.dumps({"device": device, "microseconds": times, "ratios": ratios}, separators=(",", ":")))


if __name__ == "__main__":
    main()
