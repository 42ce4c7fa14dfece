"""Other libraries' attention on dense, unpaged, unquantised inputs, in the ways that serve sm_90."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention as sdpa

from kernelgate.testing import Peer, assert_relative_l2

from .reference import Array

Attend = Callable[[], torch.Tensor]  # gives [token, query head, head size], perhaps with the heads in groups

_FLEX_AT_512 = {"BLOCK_M": 64, "BLOCK_N": 32, "num_warps": 8, "num_stages": 2}  # its own choice does not fit
_MOST_MASK_ELEMENTS = 2**30


def on_gpu(array: Array) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(array).view(np.int16)).cuda().view(getattr(torch, array.dtype.name))


@dataclass(frozen=True)
class Dense:
    q: torch.Tensor  # [token, query head, head size]; the queries are the last of the keys
    k: torch.Tensor  # [key, KV head, head size]
    v: torch.Tensor
    window: int | None = None

    def peers(self, tokens: Array, expected: Array, first: Callable[[], object] | None = None) -> Iterator[Peer]:
        """`expected` is the output for `tokens`, in the first heads or in all. `first` counts in each peer's time."""

        def check(out: torch.Tensor) -> None:
            assert_relative_l2(out[tokens].flatten(1, -2)[:, : expected.shape[1]].float().cpu().numpy(), expected, 1e-2)

        def work(attend: Attend) -> torch.Tensor:
            if first:
                first()
            return attend()

        for name, attend in self._ways():
            yield Peer(f"cast + {name}" if first else name, partial(work, attend), check)

    def _ways(self) -> Iterator[tuple[str, Attend]]:
        """SDPA has no window, and its flash and cuDNN kernels refuse head size 512."""
        is_wide = self.q.shape[-1] > 256
        if self.window and not is_wide:
            yield "FlashAttention-3", partial(self._flash_attention_3, self.window)
        if self.window or is_wide:
            yield "flex_attention", self._flex(_FLEX_AT_512 if is_wide else {})
        if self.window:
            return
        queries, keys = len(self.q), len(self.k)
        if is_wide:
            yield "SDPA efficient", self._efficient
            return
        yield "SDPA flash", partial(self._sdpa, SDPBackend.FLASH_ATTENTION, attn_mask=causal_lower_right(queries, keys))
        if queries == keys:
            yield "SDPA cuDNN", partial(self._sdpa, SDPBackend.CUDNN_ATTENTION, is_causal=True)
        elif queries * keys <= _MOST_MASK_ELEMENTS:  # it needs this mask spelled out
            mask = self.q.new_full((1, 1, queries, keys), -torch.inf).triu_(keys - queries + 1)
            yield "SDPA cuDNN", partial(self._sdpa, SDPBackend.CUDNN_ATTENTION, attn_mask=mask)

    @property
    def _heads_first(self) -> list[torch.Tensor]:
        return [each.transpose(0, 1)[None] for each in (self.q, self.k, self.v)]

    def _flash_attention_3(self, window: int) -> torch.Tensor:
        from flash_attn_interface import flash_attn_func

        return flash_attn_func(self.q[None], self.k[None], self.v[None], causal=True, window_size=(window - 1, 0))[0]

    def _sdpa(self, backend: SDPBackend, **mask: object) -> torch.Tensor:
        with sdpa_kernel(backend):
            return sdpa(*self._heads_first, enable_gqa=True, **mask)[0].transpose(0, 1)

    def _efficient(self) -> torch.Tensor:
        """It has no grouped heads, so each KV head is a batch whose heads all lie at one address."""
        q = self.q.unflatten(1, (self.k.shape[1], -1)).permute(1, 2, 0, 3)
        k, v = (each.transpose(0, 1)[:, None].expand(-1, q.shape[1], -1, -1) for each in (self.k, self.v))
        with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
            return sdpa(q, k, v, attn_mask=causal_lower_right(len(self.q), len(self.k))).permute(2, 0, 1, 3)

    def _flex(self, options: dict[str, int]) -> Attend:
        prefix, window = len(self.k) - len(self.q), self.window

        def sees(_batch: torch.Tensor, _head: torch.Tensor, query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
            distance = query + prefix - key
            return (distance >= 0) & (distance < window) if window else distance >= 0

        torch.compiler.reset()  # or the ninth shape would run eagerly
        blocks = create_block_mask(sees, None, None, len(self.q), len(self.k), device=self.q.device)
        compiled = torch.compile(flex_attention, dynamic=False)
        run = partial(compiled, *self._heads_first, block_mask=blocks, enable_gqa=True, kernel_options=options)
        return lambda: run()[0].transpose(0, 1)
