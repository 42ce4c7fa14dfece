"""quant_attention's reference reads ggml's blocks as the gguf package does."""

import numpy as np
import pytest

from tests.projects import REPOSITORY


@pytest.mark.parametrize("name", ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0"])
def test_the_layout(name, monkeypatch):
    import gguf

    monkeypatch.syspath_prepend(REPOSITORY / "kernels")
    from quant_attention.blocks import dequantise, random_cache

    cache = random_cache(np.random.default_rng(0), name, (40, 3, 64))
    assert np.array_equal(dequantise(cache, name), gguf.dequantize(cache, gguf.GGMLQuantizationType[name.upper()]))
