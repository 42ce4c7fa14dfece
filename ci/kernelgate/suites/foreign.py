"""What wrapped and JIT suites share: we do not compile their kernels, so sources and packages identify them."""

from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from kernelgate.config.archs import Arch, Vendor
from kernelgate.config.variant import Variant
from kernelgate.errors import MachineFault
from kernelgate.evidence.cell import Level
from kernelgate.evidence.digests import digest, files_digest, files_under
from kernelgate.evidence.manifest import Gpu


def sources_digest(variant: Variant, without: Sequence[Path]) -> str:
    files = (file for path in variant.sources for file in files_under(path, without=without))
    return digest(files_digest(variant.folder, files), variant.entry.build.model_dump())


def installed(packages: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(f"{name}=={metadata.version(name)}" for name in packages)
    except metadata.PackageNotFoundError as error:
        advice = "Install it, or add it to the requirements in noxfile.py."
        raise MachineFault(f"the package {error.name} is not installed. {advice}") from None


def is_installed(pinned: Sequence[str]) -> bool:
    try:
        return installed([each.partition("==")[0] for each in pinned]) == tuple(pinned)
    except MachineFault:
        return False


def level(arch: Arch, gpu: Gpu | None) -> Level:
    """Only our own builds can be simulated, or run on a stand-in."""
    return Level.HARDWARE if arch.vendor is Vendor.CPU or (gpu and gpu.arch == arch.name) else Level.BUILT
