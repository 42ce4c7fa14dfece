"""Writes the arch's table: `pytest --kernelgate-arch ARCH kernels/mqa_logits/tune.py`, on a GPU of that arch."""

from functools import partial

import numpy as np
import pytest

from kernelgate.testing import Device

from .backend import VARIANTS, table_path
from .dispatch import Shape
from .indexer import Indexer
from .shapes import FULL


@pytest.mark.parametrize("shape", FULL, ids=str)
def test_tune(device: Device, rng: np.random.Generator, shape: Shape) -> None:
    indexer = Indexer(device, rng, shape, window=shape.keys)
    choices = {kernel: partial(indexer.launch, kernel) for kernel in VARIANTS[device.arch]}
    device.tune(table_path(device.arch), shape.sizes, choices, check=indexer.check_a_sample)
