"""The same logits from other libraries. Each function imports its own, and returns a call that is ready to be timed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Inputs = Sequence[NDArray[Any]]  # q, k, scale, weights, start and end


def compiled(inputs: Inputs) -> Callable[[], Any]:
    """torch.compile, on BF16 inputs."""
    import torch

    def logits(*tensors: torch.Tensor) -> torch.Tensor:
        q, k, scale, weights, start, end = tensors
        sums = (torch.relu(scale * (q @ k.T)) * weights[..., None]).sum(1)
        keys = torch.arange(len(k), device=k.device)
        return sums.where((start[:, None] <= keys) & (keys < end[:, None]), -torch.inf)

    wide = [torch.from_numpy(array.astype(np.float32)).cuda().bfloat16() for array in inputs[:2]]
    others = [torch.from_numpy(array).cuda() for array in inputs[2:]]
    torch.compiler.reset()  # or the ninth shape would run eagerly
    return partial(torch.compile(logits, dynamic=False), *wide, *others)


def deep_gemm(inputs: Inputs) -> Callable[[], Any]:
    """DeepGEMM takes no negative scale, so its keys are given their scales' signs before the timing."""
    import torch
    from deep_gemm import fp8_mqa_logits

    q, k, scale, *others = inputs
    fp8 = q, np.where(scale[:, None] < 0, -k, k)
    queries, keys = (torch.from_numpy(array.view(np.uint8)).cuda().view(torch.float8_e4m3fn) for array in fp8)
    scales, weights, start, end = (torch.from_numpy(array).cuda() for array in (np.abs(scale), *others))
    return partial(fp8_mqa_logits, queries, (keys, scales), weights, start, end, clean_logits=True)
