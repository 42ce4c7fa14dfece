"""The pytest plugin's options and fixtures. Every pytest run loads this, so it imports the rest only when used."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pytest

if TYPE_CHECKING:
    import numpy as np

    from kernelgate.testing.base_device import BaseDevice
    from kernelgate.testing.session import Session

_SESSION = "kernelgate-session"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernelgate")
    group.addoption("--kernelgate-arch", metavar="ARCH", help="build the suite for ARCH and run it, with no evidence")
    group.addoption("--kernelgate-variant", default="default", metavar="NAME", help="the variant to build")
    group.addoption("--kernelgate-seed", type=int, default=0, metavar="N", help="the seed of the rng fixture")
    group.addoption("--kernelgate-assignment", type=Path, help="how `kernelgate run` hands over a stage")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, parser: pytest.Parser) -> None:
    """A conftest file may already ask which GPU there is."""
    if file := getattr(early_config.known_args_namespace, "kernelgate_assignment", None):
        from kernelgate.testing.session import Session

        if early_config.pluginmanager.is_blocked("cacheprovider"):
            parser.addini("cache_dir", "kernelgate sets it, also where there is no cache")
        early_config.pluginmanager.register(Session(file), _SESSION)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "full: a full-size case, which runs on a GPU and not in the simulator")
    config.addinivalue_line("markers", "empty: a case that means to have an empty batch, and may launch nothing")
    if config.getoption("kernelgate_arch") and not config.pluginmanager.has_plugin(_SESSION):
        from kernelgate.testing.session import Session

        config.pluginmanager.register(Session(None), _SESSION)


@pytest.hookimpl(trylast=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Our fixtures would hide those of another plugin. One in a conftest file or a test file hides ours."""
    for name, holder in (("device", _DeviceFixture), ("rng", _RngFixture)):
        if not session._fixturemanager.getfixturedefs(name, session):
            session.config.pluginmanager.register(holder(), f"kernelgate-{name}")


def _session(request: pytest.FixtureRequest) -> "Session":
    if not (session := request.config.pluginmanager.get_plugin(_SESSION)):
        pytest.fail("Run this suite with `kernelgate run ARCH`, or `pytest --kernelgate-arch ARCH`.", pytrace=False)
    return cast("Session", session)


class _DeviceFixture:
    @pytest.fixture
    def device(self, request: pytest.FixtureRequest) -> Iterator["BaseDevice"]:
        """The best device that this machine has for the arch under test."""
        yield from _session(request).device()


class _RngFixture:
    @pytest.fixture
    def rng(self, request: pytest.FixtureRequest) -> "np.random.Generator":
        """Random numbers that depend on the run's seed and the case's name, and not on which other cases run."""
        return _session(request).rng(f"{request.path.name}::{request.node.nodeid.partition('::')[2]}")
