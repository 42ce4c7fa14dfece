"""The API of a suite's tests, beside the fixtures `device` and `rng`. docs/writing-a-suite.md describes it."""

from kernelgate.testing.arms import Arm, Peer
from kernelgate.testing.buffers import Buffer
from kernelgate.testing.compare import assert_calc_diff, assert_close, assert_identical, assert_relative_l2
from kernelgate.testing.device import Device
from kernelgate.testing.draws import random_normal, sample_rows
from kernelgate.testing.tokens import assert_same_tokens
from kernelgate.testing.tuning import TuningTable

__all__ = [
    "Arm",
    "Buffer",
    "Device",
    "Peer",
    "TuningTable",
    "assert_calc_diff",
    "assert_close",
    "assert_identical",
    "assert_relative_l2",
    "assert_same_tokens",
    "random_normal",
    "sample_rows",
]
