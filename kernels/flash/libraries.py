"""Causal attention by PyTorch's kernels and by FlashAttention-3."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention as sdpa

from .reference import Array

_FLEX_AT_512 = {"BLOCK_M": 64, "BLOCK_N": 32, "num_warps": 8, "num_stages": 2}  # its own choice does not fit


def on_gpu(array: Array) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(array).view(np.int16)).cuda().view(getattr(torch, array.dtype.name))


@dataclass(frozen=True)
class Tensors:
    """Each kernel gives [token, query head, head size], perhaps with the heads in groups."""

    q: torch.Tensor  # [token, query head, head size]; the queries are the last of the keys
    k: torch.Tensor  # [key, KV head, head size]
    v: torch.Tensor
    window: int | None

    def flash_attention_3(self) -> torch.Tensor:
        from flash_attn_interface import flash_attn_func

        reach = (self.window - 1, 0) if self.window else (-1, -1)
        return flash_attn_func(self.q[None], self.k[None], self.v[None], causal=True, window_size=reach)[0]

    def sdpa_flash(self) -> torch.Tensor:
        return self._sdpa(SDPBackend.FLASH_ATTENTION, attn_mask=causal_lower_right(len(self.q), len(self.k)))

    def sdpa_cudnn(self) -> torch.Tensor:
        """For as many queries as keys."""
        return self._sdpa(SDPBackend.CUDNN_ATTENTION, is_causal=True)

    def cudnn_in_two_calls(self) -> torch.Tensor:
        """One on the prefix and one on the chunk. A single call would need a dense mask, which halves its speed."""
        (q, k, v), prefix = self._heads_first, len(self.k) - len(self.q)
        attend = partial(torch.ops.aten._scaled_dot_product_cudnn_attention, attn_bias=None, compute_log_sumexp=True)
        old, old_log_sum, *_ = attend(q, k[:, :, :prefix], v[:, :, :prefix])
        new, new_log_sum, *_ = attend(q, k[:, :, prefix:], v[:, :, prefix:], is_causal=True)
        new_share = torch.sigmoid(new_log_sum - old_log_sum).reshape(*q.shape[:3], 1)
        return old.lerp_(new, new_share.to(q.dtype))[0].transpose(0, 1)

    def sdpa_efficient(self) -> torch.Tensor:
        """It has no grouped heads, so each KV head is a batch whose heads all lie at one address."""
        q = self.q.unflatten(1, (self.k.shape[1], -1)).permute(1, 2, 0, 3)
        k, v = (each.transpose(0, 1)[:, None].expand(-1, q.shape[1], -1, -1) for each in (self.k, self.v))
        with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
            return sdpa(q, k, v, attn_mask=causal_lower_right(len(self.q), len(self.k))).permute(2, 0, 1, 3)

    def flex(self) -> torch.Tensor:
        return self._compiled_flex()[0].transpose(0, 1)

    @property
    def _heads_first(self) -> list[torch.Tensor]:
        return [each.transpose(0, 1)[None] for each in (self.q, self.k, self.v)]

    def _sdpa(self, backend: SDPBackend, **mask: object) -> torch.Tensor:
        with sdpa_kernel(backend):
            return sdpa(*self._heads_first, enable_gqa=True, **mask)[0].transpose(0, 1)

    @cached_property
    def _compiled_flex(self) -> Callable[[], torch.Tensor]:
        prefix, window = len(self.k) - len(self.q), self.window

        def sees(_batch: torch.Tensor, _head: torch.Tensor, query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
            distance = query + prefix - key
            return (distance >= 0) & (distance < window) if window else distance >= 0

        torch.compiler.reset()  # or the ninth shape would run eagerly
        blocks = create_block_mask(sees, None, None, len(self.q), len(self.k), device=self.q.device)
        options = _FLEX_AT_512 if self.q.shape[-1] > 256 else {}
        compiled = torch.compile(flex_attention, dynamic=False)
        return partial(compiled, *self._heads_first, block_mask=blocks, enable_gqa=True, kernel_options=options)
