"""The API of a suite's tests, beside the fixtures `device` and `rng`. docs/writing-a-suite.md describes it.

The names are imported on first use. Every pytest run on the machine loads our plugin, and must not pay for them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelgate.evidence.cell import Arm
    from kernelgate.testing.buffers import Buffer, random_normal, sample_rows
    from kernelgate.testing.compare import (
        assert_calc_diff,
        assert_close,
        assert_identical,
        assert_relative_l2,
        assert_same_tokens,
    )
    from kernelgate.testing.device import Device
    from kernelgate.testing.peers import Peer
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


def __getattr__(name: str) -> Any:
    for module in ("buffers", "compare", "tuning", "peers", "device") if name in __all__ else ():
        if hasattr(found := import_module(f"{__name__}.{module}"), name):
            return getattr(found, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
