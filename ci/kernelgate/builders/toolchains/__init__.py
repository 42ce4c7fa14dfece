"""Compilers. A new one is a class, a function that locates it, and one line in the table here."""

import os
from collections.abc import Callable
from functools import cache

from kernelgate.builders.toolchains import amd, nvidia
from kernelgate.builders.toolchains.base import Toolchain
from kernelgate.config.archs import TOOLCHAINS, Arch
from kernelgate.errors import MachineFault

_LOCATORS: dict[str, Callable[[Arch], Toolchain]] = {
    "hipcc": amd.locate_hipcc,
    "clang": amd.locate_clang,
    "nvcc": nvidia.locate_nvcc,
    "nvrtc": nvidia.locate_nvrtc,
}


def choose(arch: Arch, pinned: str | None = None) -> Toolchain:
    """The pinned toolchain, or else the first one that can build for `arch`."""
    return _choose(arch, pinned, frozenset(os.environ.items()))


@cache
def _choose(arch: Arch, pinned: str | None, environment: frozenset[tuple[str, str]]) -> Toolchain:
    """Trying a compiler takes most of a second, so it is done once for all suites."""
    reasons = []
    for name in [pinned] if pinned else TOOLCHAINS[arch.vendor]:
        try:
            return _LOCATORS[name](arch)
        except MachineFault as fault:
            reasons.append(f"{name}: {fault}")
    raise MachineFault(f"no {'pinned ' if pinned else ''}compiler for {arch.name}. " + " ".join(reasons))
