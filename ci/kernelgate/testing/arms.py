"""The ways to run the same work."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import pytest

from kernelgate import processes


@dataclass(frozen=True)
class Arm:
    """One way to run the same work, and the route that it must lead to.

    `env` holds environment variables, where None unsets one. `without` names modules that then cannot be imported.
    """

    name: str
    route: str
    env: Mapping[str, str | None] = field(default_factory=dict)
    without: tuple[str, ...] = ()

    @contextmanager
    def _applied(self) -> Iterator[None]:
        environment = mock.patch.dict(os.environ, processes.environment(self.env), clear=True)
        with environment, pytest.MonkeyPatch.context() as patch:
            for name in self.without:
                # One that was imported already is also found through its package, and its own modules by their names.
                package, _, member = name.rpartition(".")
                if package in sys.modules:
                    patch.delattr(sys.modules[package], member, raising=False)
                for module in {name, *(each for each in sys.modules if each.startswith(f"{name}."))}:
                    patch.setitem(sys.modules, module, None)
            yield


@dataclass(frozen=True)
class Peer:
    """A further way to do a row's work, which is timed in one process with the candidate.

    `check` is given what `work` returned, after the timing. With a `route`, it is one of the suite's own: its launches
    are proven, and the candidate must not be slower. Any other is held only against the floors that name it.
    """

    name: str
    work: Callable[[], Any]
    check: Callable[[Any], object]
    route: str | None = None
