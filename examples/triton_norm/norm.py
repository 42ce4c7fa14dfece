"""RMS normalisation: one Triton kernel where FUSED_NORM=1 and the row fits a block, and otherwise plain PyTorch."""

import os

import torch
import triton
import triton.language as tl

EPSILON, WIDEST = 1e-6, 16384


@triton.jit
def fused_rms_norm(
    x: tl.tensor, weight: tl.tensor, out: tl.tensor, width: int, epsilon: float, block: tl.constexpr
) -> None:
    columns = tl.arange(0, block)
    at, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + at, inside, other=0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / width + epsilon)
    tl.store(out + at, row * scale * tl.load(weight + columns, inside), inside)


def rms_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    rows, width = x.shape
    if os.environ.get("FUSED_NORM") == "1" and width <= WIDEST and x.is_contiguous():
        out = torch.empty_like(x)
        fused_rms_norm[(rows,)](x, weight, out, width, EPSILON, triton.next_power_of_2(width))
        return out
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(1, keepdim=True) + EPSILON) * weight).to(x.dtype)
