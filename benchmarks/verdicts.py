"""How often each timer is right about identical work and about a planted slowdown. docs/timing.md has the figures.

Needs an NVIDIA GPU, PyTorch, Triton and cuda-bench[compare]:  python benchmarks/verdicts.py
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import torch
from matmul import Matmul
from triton.testing import do_bench

from kernelgate.timing import ab

Work = Callable[[], object]
Tally = tuple[Counter[str], list[float]]  # the verdicts, and the seconds that each took

# The matrices' size, the time to aim for, and the slowdown to plant.
KERNELS = ((512, 10e-6, 0.05), (2048, 100e-6, 0.02), (8192, 2e-3, 0.02))
THRESHOLD = 0.01
SLOW_SECONDS = 1  # a comparison that takes longer says so at once
NVBENCH_VERDICTS = {"Unchanged": "same", "Improvement": "faster", "Regression": "slower", "Ambiguous": "inconclusive"}


def long_look(matmul: Matmul, steps: int, more: int, samples: int) -> tuple[float, float]:
    row = ab(matmul.of(steps), matmul.of(steps + more), samples=samples)
    assert row.baseline and row.ratio  # noqa: PT018
    return row.baseline.median, row.ratio


def plant(matmul: Matmul, aim: float, slowdown: float) -> tuple[int, int]:
    """The depth that takes about `aim`, and how many steps more make it `slowdown` slower."""
    seconds, ratio = long_look(matmul, 64, 64, 60)
    each = seconds * (ratio - 1) / 64
    steps, more = max(8, round(64 + (aim - seconds) / each)), max(1, round(aim * slowdown / each))
    nearby = [
        (max(4, round(steps * scale)), extra) for scale in (0.9, 1, 1.1) for extra in {max(1, more - 1), more, more + 1}
    ]
    samples = 60 if aim > 1e-3 else 400
    return min(nearby, key=lambda pair: abs(long_look(matmul, pair[0], pair[1], samples)[1] - 1 - slowdown))


def by_kernelgate(a: Work, b: Work) -> str:
    return str(ab(a, b).verdict)


def by_do_bench(a: Work, b: Work) -> str:
    """Its two medians, read as people read them: a difference of over 1% is real."""
    first, second = (do_bench(work, return_mode="median") for work in (a, b))
    return "slower" if second > first * (1 + THRESHOLD) else "faster" if first > second * (1 + THRESHOLD) else "same"


def tally(compare: Callable[[], str], times: int) -> Tally:
    verdicts, seconds = Counter[str](), []
    for _ in range(times):
        started = time.perf_counter()
        verdicts[verdict := compare()] += 1
        seconds.append(time.perf_counter() - started)
        if seconds[-1] > SLOW_SECONDS:
            print(f"comparison {len(seconds)}: {verdict} after {seconds[-1]:.1f} s", file=sys.stderr)
    return verdicts, seconds


def by_nvbench(size: int, steps: int, more: int, times: int, timeout: float) -> list[Tally]:
    """Each side in its own process, judged by nvbench's robust comparer: identical work, then the slowdown."""
    with tempfile.TemporaryDirectory() as scratch:
        files, seconds = [f"{scratch}/{name}.json" for name in ("reference", "identical", "planted")], []
        for file, depth in zip(files, (steps, steps, steps + more), strict=True):
            side = [sys.executable, str(Path(__file__).with_name("nvbench_side.py")), str(size), str(depth), str(times)]
            started = time.perf_counter()
            subprocess.run([*side, "--quiet", "--timeout", str(timeout), "--jsonbin", file], check=True)
            seconds.append((time.perf_counter() - started) / times)
        with ThreadPoolExecutor() as pool:  # the comparer is slow, and needs no GPU
            counts = pool.map(partial(nvbench_verdicts, files[0], times=times), files[1:])
            return [(each, [seconds[0] + own]) for each, own in zip(counts, seconds[1:], strict=True)]


def nvbench_verdicts(reference: str, file: str, times: int) -> Counter[str]:
    comparer = [sys.executable, "-m", "cuda.bench.scripts.nvbench_compare_robust", reference, file]
    said = subprocess.run(comparer, stdout=subprocess.PIPE, text=True, check=False).stdout
    found = re.findall(rf"- ({'|'.join(NVBENCH_VERDICTS)}) .*: (\d+)", said)
    counts = Counter({NVBENCH_VERDICTS[word]: int(n) for word, n in found})
    assert counts.total() == times, said
    return counts


def show(kernel: str, truth: str, timer: str, result: Tally) -> None:
    counts = " | ".join(str(result[0][verdict]) for verdict in ("same", "slower", "faster", "inconclusive"))
    print(f"| {kernel} | {truth} | {timer} | {counts} | {median(result[1]):.2f} s |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--identical", type=int, default=70, help="comparisons a size")
    parser.add_argument("--planted", type=int, default=40)
    parser.add_argument("--nvbench", type=int, default=20)
    parser.add_argument(
        "--nvbench-timeout", type=float, default=0.75, help="seconds a measurement; its own default is 15"
    )
    parser.add_argument("--size", type=int, action="append", choices=[each[0] for each in KERNELS], help="only this")
    options = parser.parse_args()

    print(f"{torch.cuda.get_device_name()}\n")
    print("| kernel | candidate | timer | same | slower | faster | inconclusive | time a verdict |")
    print("| --- " * 8 + "|")
    ours: list[float] = []
    for size, aim, slowdown in (each for each in KERNELS if not options.size or each[0] in options.size):
        matmul = Matmul(size)
        steps, more = plant(matmul, aim, slowdown)
        seconds, ratio = long_look(matmul, steps, more, 200 if aim > 1e-3 else 2000)
        kernel, truths = f"{seconds * 1e6:.0f} µs", ("identical", f"{ratio - 1:.1%} slower")
        print(f"{kernel}: {steps} steps, and {more} more are {truths[1]}", file=sys.stderr)
        for truth, depth, times in zip(
            truths, (steps, steps + more), (options.identical, options.planted), strict=True
        ):
            for timer, compare in (("kernelgate", by_kernelgate), ("do_bench", by_do_bench)):
                result = tally(partial(compare, matmul.of(steps), matmul.of(depth)), times)
                ours += result[1] if compare is by_kernelgate else []
                show(kernel, truth, timer, result)
        if options.nvbench:
            for truth, result in zip(
                truths, by_nvbench(size, steps, more, options.nvbench, options.nvbench_timeout), strict=True
            ):
                show(kernel, truth, "nvbench", result)
    print(f"\nkernelgate's median time to a verdict, over all {len(ours)} comparisons: {median(ours):.2f} s")


if __name__ == "__main__":
    main()
