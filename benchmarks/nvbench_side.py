"""One side of nvbench's comparisons, in a process of its own: SIZE STEPS COUNT, then nvbench's options."""

import sys
from typing import Any

import torch
from cuda import bench
from matmul import Matmul


def main(size: str, steps: str, count: str, *options: str) -> None:
    work = Matmul(int(size)).of(int(steps))
    work()  # compiles, which must not happen behind nvbench's blocking kernel
    torch.cuda.synchronize()

    def launch(given: Any) -> None:
        with torch.cuda.stream(torch.cuda.ExternalStream(given.get_stream().addressof())):
            work()

    def matmul(state: Any) -> None:
        state.exec(launch, batched=False)

    bench.register(matmul).add_int64_axis("comparison", range(int(count)))
    bench.run_all_benchmarks([sys.argv[0], *options])


if __name__ == "__main__":
    main(*sys.argv[1:])
