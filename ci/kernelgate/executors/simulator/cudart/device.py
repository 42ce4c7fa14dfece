"""The simulated device: its arch's documented limits, as attributes and as the properties of CUDA 12 and 13."""

import struct
from typing import NamedTuple

from kernelgate.config.archs import KIB, Arch

MEMORY_BYTES = 16 << 30
_ATTRIBUTES = 256
_PROPERTIES_BYTES = 1032, 1008


class _Multiprocessor(NamedTuple):
    threads: int
    workgroups: int


_MULTIPROCESSORS = {
    "sm_70": _Multiprocessor(2048, 32),
    "sm_75": _Multiprocessor(1024, 16),
    "sm_80": _Multiprocessor(2048, 32),
    "sm_86": _Multiprocessor(1536, 16),
    "sm_89": _Multiprocessor(1536, 24),
    "sm_90": _Multiprocessor(2048, 32),
    "sm_100": _Multiprocessor(2048, 32),
    "sm_120": _Multiprocessor(1536, 24),
}
_SMALLEST = _MULTIPROCESSORS["sm_75"]


class _Fact(NamedTuple):
    value: int
    attribute: int  # its number in cudaDeviceAttr
    offsets: tuple[int | None, int | None] = (None, None)  # in cudaDeviceProp, of CUDA 12 and of CUDA 13
    layout: str = "i"


def _facts(arch: Arch) -> dict[str, _Fact]:
    """All else is 0, which for a feature means that the device lacks it."""
    major, minor = divmod(int(arch.name.removeprefix("sm_")), 10)
    multiprocessor, reserved = _MULTIPROCESSORS.get(arch.name, _SMALLEST), KIB if major >= 8 else 0
    return {
        "major": _Fact(major, 75, (360, 360)),
        "minor": _Fact(minor, 76, (364, 364)),
        "warpSize": _Fact(32, 10, (308, 308)),
        "maxThreadsPerBlock": _Fact(1024, 1, (320, 320)),
        "maxThreadsDim[0]": _Fact(1024, 2, (324, 324)),
        "maxThreadsDim[1]": _Fact(1024, 3, (328, 328)),
        "maxThreadsDim[2]": _Fact(64, 4, (332, 332)),
        "maxGridSize[0]": _Fact(2**31 - 1, 5, (336, 336)),
        "maxGridSize[1]": _Fact(65535, 6, (340, 340)),
        "maxGridSize[2]": _Fact(65535, 7, (344, 344)),
        "sharedMemPerBlock": _Fact(48 * KIB, 8, (296, 296), "Q"),
        "sharedMemPerBlockOptin": _Fact(arch.shared_bytes, 97, (696, 672), "Q"),
        "sharedMemPerMultiprocessor": _Fact(arch.shared_bytes + reserved, 81, (640, 624), "Q"),
        "reservedSharedMemPerBlock": _Fact(reserved, 111, (720, 696), "Q"),
        "totalConstMem": _Fact(64 * KIB, 9, (352, 352), "Q"),
        "memPitch": _Fact(2**31 - 1, 11, (312, 312), "Q"),
        "textureAlignment": _Fact(512, 14, (368, 368), "Q"),
        "regsPerBlock": _Fact(64 * KIB, 12, (304, 304)),
        "regsPerMultiprocessor": _Fact(64 * KIB, 82, (648, 632)),
        "maxThreadsPerMultiProcessor": _Fact(multiprocessor.threads, 39, (624, 604)),
        "maxBlocksPerMultiProcessor": _Fact(multiprocessor.workgroups, 106, (712, 688)),
        # These differ from card to card. Programs size their work by some of them, so the card is a small one.
        "multiProcessorCount": _Fact(4, 16, (388, 384)),
        "l2CacheSize": _Fact(256 * KIB, 38, (616, 596)),
        "clockRate": _Fact(1_000_000, 13, (348, None)),
        "memoryClockRate": _Fact(1_000_000, 36, (608, None)),
        "memoryBusWidth": _Fact(64, 37, (612, 592)),
        "asyncEngineCount": _Fact(2, 40, (600, 584)),
        "deviceOverlap": _Fact(1, 15, (384, None)),
        "canMapHostMemory": _Fact(1, 19, (400, 392)),
        "concurrentKernels": _Fact(1, 31, (576, 560)),
        "unifiedAddressing": _Fact(1, 41, (604, 588)),
        "streamPrioritiesSupported": _Fact(1, 78, (628, 608)),
        "globalL1CacheSupported": _Fact(1, 79, (632, 612)),
        "localL1CacheSupported": _Fact(1, 80, (636, 616)),
        "managedMemory": _Fact(1, 83, (652, 636)),
        "concurrentManagedAccess": _Fact(1, 89, (676, 656)),
        "canUseHostPointerForRegisteredMem": _Fact(1, 91, (684, 664)),
        "hostRegisterSupported": _Fact(1, 99, (728, 704)),
    }


def attributes(arch: Arch) -> bytes:
    values = {fact.attribute: fact.value for fact in _facts(arch).values()}
    return struct.pack(f"{_ATTRIBUTES}i", *(values.get(number, 0) for number in range(_ATTRIBUTES)))


def properties(arch: Arch) -> list[bytes]:
    """For CUDA 12, and for CUDA 13."""
    laid_out = []
    for version, size in enumerate(_PROPERTIES_BYTES):
        record = bytearray(size)
        struct.pack_into("288sQ", record, 0, f"kernelgate simulator ({arch.name})".encode(), MEMORY_BYTES)
        for fact in _facts(arch).values():
            if offset := fact.offsets[version]:
                struct.pack_into(fact.layout, record, offset, fact.value)
        laid_out.append(bytes(record))
    return laid_out
