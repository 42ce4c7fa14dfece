"""The GPU and stream that this process is already using, for timing work that we did not launch."""

import sys
from collections.abc import Callable
from functools import cache

from kernelgate.config.archs import ARCHS, Arch, Vendor
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Gpu
from kernelgate.executors import VENDORS, open_backend
from kernelgate.executors.base import BaseBackend


def torch_is_in_use() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].cuda.is_available())


def find() -> Gpu | None:
    found = _search(*_whereabouts()[:2])
    return None if isinstance(found, str) else found[1]


def device() -> tuple[BaseBackend, Gpu]:
    vendors, index, stream = _whereabouts()
    if isinstance(found := _search(vendors, index), str):
        raise MachineFault(f'there is no GPU to time on: {found}. For work on the host, pass on="host".')
    backend = open_backend(*found)
    backend.stream = stream
    return backend, found[1]


def peak_bytes(work: Callable[[], object]) -> int | None:
    """Run it once, and give the most that PyTorch allocated for it on the GPU."""
    cuda = sys.modules["torch"].cuda if torch_is_in_use() else None
    if cuda:
        cuda.reset_peak_memory_stats()
    held = cuda.memory_allocated() if cuda else 0
    work()
    return cuda.max_memory_allocated() - held if cuda else None


def _whereabouts() -> tuple[tuple[Vendor, ...], int, int]:
    """The vendors to ask, the device's index, and the stream."""
    if not torch_is_in_use():
        return tuple(VENDORS), 0, 0
    torch = sys.modules["torch"]
    vendor = Vendor.AMD if torch.version.hip else Vendor.NVIDIA
    return (vendor,), torch.cuda.current_device(), torch.cuda.current_stream().cuda_stream


@cache
def _search(vendors: tuple[Vendor, ...], index: int) -> tuple[Arch, Gpu] | str:
    """The GPU, or why there is none."""
    absences = []
    for vendor in vendors:
        unknown = Arch("any", vendor, 0, 0)  # timing needs no arch's limits, so every GPU will do
        survey = VENDORS[vendor].survey(unknown)
        if index < len(survey.gpus):
            return ARCHS.get(survey.gpus[index].arch, unknown), survey.gpus[index]
        absences.append(survey.absence)
    return "; ".join(absences)
