"""The archs that kernelgate knows. A new one is one line in the table."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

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

    @property
    def target(self) -> str:
        """The name that compilers know it by."""
        return self.name + self.suffix

    def runs_as_ptx_on(self, gpu_arch: str) -> bool:
        """Whether a GPU of `gpu_arch` can stand in for this arch. PTX for an "a" target runs on no other chip."""
        if self.vendor is not Vendor.NVIDIA or self.suffix or not gpu_arch.startswith("sm_"):
            return False
        return int(gpu_arch.removeprefix("sm_")) > int(self.name.removeprefix("sm_"))


ARCHS = {
    arch.name: arch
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
}


def all_extras(archs: Iterable[Arch]) -> list[str]:
    needs = (EXTRAS[arch.vendor] for arch in archs)
    return sorted({name for each in needs for name in (*each.to_compile, *each.to_list_kernels, *each.to_drive)})
