"""Greedy decoding of a small seeded transformer, whose attention is whatever the caller gives it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from .batch import Array, Batch, paged
from .dispatch import Layer

Attend = Callable[[Batch], Array]

WIDTH, VOCABULARY = 48, 32
LAYERS = (Layer(256, query_heads=2, kv_heads=1, window=40), Layer(512, query_heads=8, kv_heads=1))


@dataclass
class Context:
    """The keys and values of one sequence. Each call's queries follow them as a cached prefix."""

    attend: Attend
    cached: dict[int, tuple[Array, Array]] = field(default_factory=dict)
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def attention(self, number: int, layer: Layer, q: Array, k: Array, v: Array, scale: float | None = None) -> Array:
        old_k, old_v = self.cached.get(number, (k[:0], v[:0]))
        self.cached[number] = np.concatenate([old_k, k]), np.concatenate([old_v, v])
        return self.attend(paged(self.rng, layer, [(q, *self.cached[number])], scale=scale)).astype(np.float64)


Model = Callable[[Sequence[int], int, Context], Array]  # new tokens and the first one's position, to the last logits


def decode(model: Model, prompt: Sequence[int], steps: int, attend: Attend) -> Array:
    """The logits from which each of `steps` tokens was picked."""
    context = Context(attend)
    logits = [model(prompt, 0, context)]
    for position in range(len(prompt), len(prompt) + steps - 1):
        logits.append(model([int(logits[-1].argmax())], position, context))
    return np.array(logits)


class SeededModel:
    """Attention makes most of its residual stream, so a fault there changes the tokens."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.prompt = rng.integers(VOCABULARY, size=67).tolist()
        self._tokens = rng.standard_normal((VOCABULARY, WIDTH))
        self._positions = rng.standard_normal((128, WIDTH))
        self._head = rng.standard_normal((WIDTH, VOCABULARY))
        self._layers = [
            [rng.standard_normal((WIDTH, heads, layer.head_size)) / WIDTH**0.5 for heads in _projected_heads(layer)]
            for layer in LAYERS
        ]

    def __call__(self, tokens: Sequence[int], position: int, context: Context) -> Array:
        x = self._tokens[tokens] + self._positions[position : position + len(tokens)]
        for number, (layer, (*inward, outward)) in enumerate(zip(LAYERS, self._layers, strict=True)):
            q, k, v = (np.tensordot(_normalise(x), weights, 1) for weights in inward)
            x = x + 2 * _normalise(np.einsum("thd,whd->tw", context.attention(number, layer, 2 * q, k, v), outward))
        logits: Array = _normalise(x[-1]) @ self._head
        return logits


def _projected_heads(layer: Layer) -> tuple[int, ...]:
    return layer.query_heads, layer.kv_heads, layer.kv_heads, layer.query_heads


def _normalise(x: Array) -> Array:
    return np.divide(x, np.sqrt(np.mean(x * x, axis=-1, keepdims=True)))
