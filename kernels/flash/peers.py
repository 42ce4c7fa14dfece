"""Which of other libraries' kernels are timed beside ours on sm_90. They read dense, unpaged, unquantised inputs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from kernelgate.testing import Peer, assert_relative_l2

from .reference import Array

if TYPE_CHECKING:
    from torch import Tensor

    from .libraries import Tensors

Fill = Callable[[int, int], object]  # writes K and V at these addresses


@dataclass(frozen=True)
class Dense:
    q: Array  # [token, query head, head size]; the queries are the last of the keys
    k: Array  # [key, KV head, head size]
    v: Array
    window: int | None = None

    def peers(self, tokens: Array, expected: Array, cast: Fill | None = None) -> Iterator[Peer]:
        """`expected` is the output for `tokens`, in the first heads or in all. `cast` counts in each peer's time."""

        def check(out: "Tensor") -> None:
            assert_relative_l2(out[tokens].flatten(1, -2)[:, : expected.shape[1]].float().cpu().numpy(), expected, 1e-2)

        def work(attend: Callable[["Tensors"], "Tensor"]) -> "Tensor":
            if cast:
                cast(self._tensors.k.data_ptr(), self._tensors.v.data_ptr())
            return attend(self._tensors)

        for name, attend in self._ways():
            yield Peer(f"cast + {name}" if cast else name, partial(work, attend), check)

    def _ways(self) -> Iterator[tuple[str, Callable[["Tensors"], "Tensor"]]]:
        """PyTorch's SDPA and cuDNN have no window. Only two kernels serve head size 512."""
        is_wide = self.q.shape[-1] > 256
        if not is_wide:
            yield "FlashAttention-3", lambda tensors: tensors.flash_attention_3()
        if self.window or is_wide:
            yield "flex_attention", lambda tensors: tensors.flex()
        if self.window:
            return
        if is_wide:
            yield "SDPA efficient", lambda tensors: tensors.sdpa_efficient()
            return
        yield "SDPA flash", lambda tensors: tensors.sdpa_flash()
        if len(self.q) == len(self.k):
            yield "SDPA cuDNN", lambda tensors: tensors.sdpa_cudnn()
        else:
            yield "cuDNN in two calls", lambda tensors: tensors.cudnn_in_two_calls()

    @cached_property
    def _tensors(self) -> "Tensors":
        """Imported late, so that the peers have their names where PyTorch is not installed."""
        from .libraries import Tensors, on_gpu

        return Tensors(on_gpu(self.q), on_gpu(self.k), on_gpu(self.v), self.window)
