"""Executors run kernels. A GPU vendor is a module with `survey`, `cards`, `conditions` and `Backend`."""

import time
from types import ModuleType

from kernelgate.config.archs import Arch, Vendor
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Gpu
from kernelgate.evidence.rows import Conditions
from kernelgate.executors import cuda, hip
from kernelgate.executors.base import BaseBackend

VENDORS: dict[Vendor, ModuleType] = {Vendor.AMD: hip, Vendor.NVIDIA: cuda}
_LEAVING_SECONDS, _POLL_SECONDS = 10, 0.1


def open_backend(arch: Arch, gpu: Gpu | None) -> BaseBackend:
    """The back end for `gpu`, or the simulator where there is none."""
    if gpu is None:
        from kernelgate.executors import simulator  # slow to import, and a timed stage starts dozens of processes

        return simulator.Backend(arch)
    backend: BaseBackend = VENDORS[arch.vendor].Backend(arch, gpu)
    return backend


def read_conditions(arch: Arch, gpu: Gpu, *, own_processes: int, is_after_timing: bool = False) -> Conditions:
    """Processes are counted, not named, because a container sees the host's process ids.

    A driver still lists a process for a while after it has ended, as our last turn has. So before a timing we wait.
    """
    deadline = time.monotonic() + (0 if is_after_timing else _LEAVING_SECONDS)
    while True:
        found: Conditions = VENDORS[arch.vendor].conditions(gpu)
        if (others := (found.processes or 0) - own_processes) <= 0:
            return found
        if time.monotonic() >= deadline:
            raise MachineFault(
                f"{gpu.name} is shared with {others} other process(es), so its times would mean nothing."
            )
        time.sleep(_POLL_SECONDS)
