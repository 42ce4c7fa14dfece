"""Back ends that run kernels. Each GPU vendor is a module with `survey` and `Backend`, and one line in the table."""

from types import ModuleType

from kernelgate.config.archs import Arch, Vendor
from kernelgate.devices import cuda, hip, simulator
from kernelgate.devices.base import BaseBackend
from kernelgate.evidence.manifest import Gpu

VENDORS: dict[Vendor, ModuleType] = {Vendor.AMD: hip, Vendor.NVIDIA: cuda}


def open_backend(arch: Arch, gpu: Gpu | None) -> BaseBackend:
    """The back end for `gpu`, or the simulator where there is none."""
    backend: BaseBackend = VENDORS[arch.vendor].Backend(arch, gpu) if gpu else simulator.Backend(arch)
    return backend
