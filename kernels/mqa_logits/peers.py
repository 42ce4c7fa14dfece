"""The same logits from torch.compile, on BF16 inputs. Nothing else here needs PyTorch."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from kernelgate.testing import Peer, assert_calc_diff


def _logits(*inputs: torch.Tensor) -> torch.Tensor:
    q, k, scale, weights, start, end = inputs
    logits = (torch.relu(scale * (q @ k.T)) * weights[..., None]).sum(1)
    keys = torch.arange(len(k), device=k.device)
    return logits.where((start[:, None] <= keys) & (keys < end[:, None]), -torch.inf)


def compiled(inputs: Sequence[NDArray[Any]], queries: NDArray[Any], expected: NDArray[Any]) -> Peer:
    """`expected` is the output for `queries`."""
    wide = [torch.from_numpy(each.astype(np.float32)).cuda().bfloat16() for each in inputs[:2]]
    others = [torch.from_numpy(each).cuda() for each in inputs[2:]]
    torch.compiler.reset()  # or the ninth shape would run eagerly
    work = partial(torch.compile(_logits, dynamic=False), *wide, *others)
    return Peer("torch.compile", work, lambda out: assert_calc_diff(out[queries].cpu().numpy(), expected, 1e-4))
