"""Compilers. Each is a module with a `locate` function, and one line in the table here."""

from collections.abc import Callable

from kernelgate.builders.toolchains import clang, hipcc, nvcc, nvrtc
from kernelgate.builders.toolchains.base import Toolchain
from kernelgate.config.archs import TOOLCHAINS, Arch
from kernelgate.errors import MachineFault

_LOCATORS: dict[str, Callable[[Arch], Toolchain]] = {
    "hipcc": hipcc.locate,
    "clang": clang.locate,
    "nvcc": nvcc.locate,
    "nvrtc": nvrtc.locate,
}


def choose(arch: Arch, pinned: str | None = None) -> Toolchain:
    """The pinned toolchain, or else the first one that can build for `arch`."""
    reasons = []
    for name in [pinned] if pinned else TOOLCHAINS[arch.vendor]:
        try:
            return _LOCATORS[name](arch)
        except MachineFault as fault:
            reasons.append(f"{name}: {fault}")
    raise MachineFault(f"no {'pinned ' if pinned else ''}compiler for {arch.name}. " + " ".join(reasons))
