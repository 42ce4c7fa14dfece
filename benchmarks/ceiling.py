"""The most that this GPU's matrix units give, as PyTorch's product of two large random matrices.

Needs an NVIDIA GPU with FP8, and PyTorch:  python benchmarks/ceiling.py
"""

import time
from functools import partial

import torch

from kernelgate.timing import ab

SIZE, FLOPS = 8192, 2 * 8192**3
REST_SECONDS = 1  # so that a burst starts below the power cap


def main() -> None:
    a, b = torch.randn(2, SIZE, SIZE, device="cuda")
    one, fp8 = torch.ones((), device="cuda"), torch.float8_e4m3fn
    products = {
        "BF16": partial(torch.mm, a.bfloat16(), b.bfloat16().T),
        "FP16": partial(torch.mm, a.half(), b.half().T),
        "FP8": partial(torch._scaled_mm, a.to(fp8), b.to(fp8).T, one, one, out_dtype=torch.bfloat16),
    }
    print(f"{torch.cuda.get_device_name()}\n\n| TFLOP/s | in a burst | sustained |\n| --- | --- | --- |")
    for name, product in products.items():
        rates = []
        for warm_ups, samples in ((1, 4), (300, 100)):
            time.sleep(REST_SECONDS)
            rates.append(ab(product, product, warm_ups=warm_ups, samples=samples).rate(FLOPS) or 0)
        print(f"| {name} | {rates[0] / 1e12:.0f} | {rates[1] / 1e12:.0f} |")


if __name__ == "__main__":
    main()
