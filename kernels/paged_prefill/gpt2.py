"""GPT-2 in NumPy, with its attention recast as a shape that bc64 admits."""

from collections.abc import Sequence

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from .batch import Array
from .decoder import Context
from .dispatch import Layer

_BLOCKS, _HEADS, _HEAD_SIZE, _CONTEXT = 6, 12, 64, 1024
# Zero columns add nothing to a score, a repeated head repeats its output, and this window hides no key.
_LAYER = Layer(256, query_heads=2 * _HEADS, kv_heads=_HEADS, window=_CONTEXT)


class DistilGpt2:
    def __init__(self, name: str = "distilbert/distilgpt2") -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json")).compile()
        weights = load_file(hf_hub_download(name, "model.safetensors"))
        self._weights: dict[str, Array] = {key.removeprefix("transformer."): value for key, value in weights.items()}

    def __call__(self, tokens: Sequence[int], position: int, context: Context) -> Array:
        embedding = self._weights["wte.weight"]
        x = embedding[tokens].astype(np.float64) + self._weights["wpe.weight"][position : position + len(tokens)]
        for block in range(_BLOCKS):
            x = x + self._attend(block, self._normalise(f"h.{block}.ln_1", x), context)
            hidden = self._linear(f"h.{block}.mlp.c_fc", self._normalise(f"h.{block}.ln_2", x))
            gelu = hidden / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (hidden + 0.044715 * hidden**3)))
            x = x + self._linear(f"h.{block}.mlp.c_proj", gelu)
        logits: Array = embedding @ self._normalise("ln_f", x[-1]).astype(np.float32)
        return logits

    def _attend(self, block: int, x: Array, context: Context) -> Array:
        heads = self._linear(f"h.{block}.attn.c_attn", x).reshape(len(x), 3 * _HEADS, _HEAD_SIZE)
        q, k, v = np.split(np.pad(heads, [(0, 0), (0, 0), (0, _LAYER.head_size - _HEAD_SIZE)]), 3, axis=1)
        out = context.attention(block, _LAYER, q.repeat(2, axis=1), k, v, scale=1 / 8)
        # Both copies of each head count, so a fault in either shows.
        merged = (out[:, 0::2, :_HEAD_SIZE] + out[:, 1::2, :_HEAD_SIZE]) / 2
        return self._linear(f"h.{block}.attn.c_proj", merged.reshape(len(x), -1))

    def _linear(self, name: str, x: Array) -> Array:
        return np.add(x.astype(np.float32) @ self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _normalise(self, name: str, x: Array) -> Array:
        standard = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)
        return np.asarray(standard * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"])
