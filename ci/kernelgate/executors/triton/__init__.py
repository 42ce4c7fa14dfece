"""Triton kernels: which ones a process launches, and how they run with no GPU. docs/pytest.md describes both.

Only this file and `sources.py` can be imported without PyTorch and Triton, which are the project's own dependencies.

    launches.py     notes each launch and each compiled specialization, on a GPU too
    driver.py       takes the place of Triton's GPU driver, and so gets every launch
    evaluator.py    runs a kernel's statements, on the values of builder.py and libdevice.py
    replay.py       spares a statement the front end after its first run
    memory.py       checks each access against the tensor that its pointer came from
    torch_cuda.py   answers the calls of torch.cuda; tensors.py keeps "cuda" tensors in host memory
"""

from dataclasses import dataclass, field
from typing import NoReturn

import pytest

from kernelgate.config.stages import InterpreterLimits
from kernelgate.errors import GateError, MachineFault

SUPPORTED = ("3.6", "3.7", "3.8", "3.9")  # we use private names of Triton's, so each version is tested


def require_supported(version: str) -> None:
    if ".".join(version.split(".")[:2]) not in SUPPORTED:
        raise MachineFault(
            f"Triton {version} is installed, and kernelgate works with {SUPPORTED[0]} to {SUPPORTED[-1]}. "
            'Install one of those. Or take Triton out of "packages": then the tests need a GPU.'
        )


class NotMeasured(pytest.skip.Exception):  # type: ignore[name-defined,misc]
    """The case cannot run to its end with no GPU. A test's `except Exception` does not catch this."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"not measured: {reason}", allow_module_level=True)
        self.reason = reason


@dataclass
class CaseRun:
    """One run of one case in the interpreter. It keeps what it raised, since the test may catch that."""

    limits: InterpreterLimits | None = None  # None: no case is being interpreted
    configuration: int = 0  # which of an autotuner's configurations to use
    configurations: int = 1  # the most that an autotuner has offered
    only_compiles: bool = False  # a launch then runs nothing
    steps: int = 0
    finding: GateError | None = None
    unmeasured: str | None = None
    tuned: dict[int, dict[object, object]] = field(default_factory=dict)  # each autotuner's choices, for this run only
    notes: list[str] = field(default_factory=list)  # what else was not measured

    def fail(self, code: str, message: str) -> NoReturn:
        self.finding = self.finding or GateError(code, message)
        raise GateError(code, message) from None

    def give_up(self, reason: str) -> NoReturn:
        self.unmeasured = self.unmeasured or reason
        raise NotMeasured(reason) from None


_current = [CaseRun()]


def current() -> CaseRun:
    return _current[0]


def begin(run: CaseRun) -> None:
    _current[0] = run
