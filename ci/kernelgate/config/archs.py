"""What kernelgate knows of each arch. An arch that is not in the table works too, with no known limits."""

import re
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from enum import StrEnum

from kernelgate.errors import did_you_mean

KIB = 1024


class Vendor(StrEnum):
    AMD = "amd"
    NVIDIA = "nvidia"
    CPU = "cpu"


# In order of preference: an installed vendor compiler, then the one that pip can install.
TOOLCHAINS = {Vendor.AMD: ("hipcc", "clang"), Vendor.NVIDIA: ("nvcc", "nvrtc"), Vendor.CPU: ()}


@dataclass(frozen=True)
class Extras:
    """The extras of pyproject.toml that a vendor's archs need, by purpose."""

    to_compile: tuple[str, ...] = ()  # clang also builds the simulator
    to_list_kernels: tuple[str, ...] = ()
    to_drive: tuple[str, ...] = ()


EXTRAS = {
    Vendor.AMD: Extras(to_compile=("clang",), to_drive=("amd",)),
    Vendor.NVIDIA: Extras(to_compile=("clang", "nvrtc"), to_list_kernels=("inventory",), to_drive=("nvidia",)),
    Vendor.CPU: Extras(),
}


@dataclass(frozen=True)
class Arch:
    name: str
    vendor: Vendor
    wave_size: int
    shared_bytes: int  # static plus dynamic, for one workgroup
    suffix: str = ""  # "a" admits instructions that only this very chip has
    is_known: bool = True  # False: `shared_bytes` is only what all of its vendor's archs have

    @property
    def target(self) -> str:
        """The name that compilers know it by."""
        return self.name + self.suffix

    def runs_as_ptx_on(self, gpu_arch: str) -> bool:
        """Whether a GPU of `gpu_arch` can stand in for this arch. PTX for an "a" target runs on no other chip."""
        if self.vendor is not Vendor.NVIDIA or self.suffix or not gpu_arch.startswith("sm_"):
            return False
        return int(gpu_arch.removeprefix("sm_")) > int(self.name.removeprefix("sm_"))


def is_arch(name: str) -> bool:
    """Whether it is spelled like an arch. Only a compiler can tell whether such a chip exists."""
    return bool(re.fullmatch(r"cpu|sm_[1-9]\d{1,2}|gfx[1-9]\d{1,2}[0-9a-f]", name))


class _Archs(dict[str, Arch]):
    def __missing__(self, name: str) -> Arch:
        if not is_arch(name):
            raise KeyError(name)
        if name.startswith("sm_"):
            return Arch(name, Vendor.NVIDIA, 32, 48 * KIB, is_known=False)
        generation = int(name[3:-2])  # HIP compiles for waves of 32 from gfx10 on
        return Arch(name, Vendor.AMD, 32 if generation >= 10 else 64, 64 * KIB, is_known=False)


ARCHS = _Archs(
    (arch.name, arch)
    for arch in (
        Arch("gfx90a", Vendor.AMD, 64, 64 * KIB),
        Arch("gfx942", Vendor.AMD, 64, 64 * KIB),
        Arch("gfx950", Vendor.AMD, 64, 160 * KIB),
        Arch("gfx1030", Vendor.AMD, 32, 64 * KIB),
        Arch("gfx1100", Vendor.AMD, 32, 64 * KIB),
        Arch("gfx1151", Vendor.AMD, 32, 64 * KIB),
        Arch("gfx1200", Vendor.AMD, 32, 64 * KIB),
        Arch("gfx1201", Vendor.AMD, 32, 64 * KIB),
        Arch("sm_70", Vendor.NVIDIA, 32, 96 * KIB),
        Arch("sm_75", Vendor.NVIDIA, 32, 64 * KIB),
        Arch("sm_80", Vendor.NVIDIA, 32, 163 * KIB),
        Arch("sm_86", Vendor.NVIDIA, 32, 99 * KIB),
        Arch("sm_89", Vendor.NVIDIA, 32, 99 * KIB),
        Arch("sm_90", Vendor.NVIDIA, 32, 227 * KIB, suffix="a"),
        Arch("sm_100", Vendor.NVIDIA, 32, 227 * KIB, suffix="a"),
        Arch("sm_120", Vendor.NVIDIA, 32, 99 * KIB),
        Arch("cpu", Vendor.CPU, 1, 0),
    )
)


def all_extras(archs: Iterable[Arch]) -> list[str]:
    return sorted({name for arch in archs for names in astuple(EXTRAS[arch.vendor]) for name in names})


def unknown_arch(name: str) -> str:
    return f'unknown arch "{name}".{did_you_mean(name, ARCHS)} Expected a name like gfx942 or sm_90, or cpu.'
