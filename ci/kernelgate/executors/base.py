"""What every back end offers: load, allocate, copy, launch and events. And how a driver describes its GPUs."""

import ctypes
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kernelgate.config.archs import Arch, Vendor
from kernelgate.errors import GateError, unknown_name
from kernelgate.evidence.cell import Record
from kernelgate.evidence.manifest import Build, Gpu, Kernel, Role

Dim3 = tuple[int, int, int]
_MAX_GRID = (2**31 - 1, 65535, 65535)
_MOST_AMD_THREADS = 2**32 - 1  # along x, which AMD's dispatch packet counts in 32 bits
_MOST_SHARED_BYTES = 1 << 18  # the simulator's own limit


class GpuFault(GateError):
    """The runtime refused a call. After that, nothing that this process asks of the GPU can be trusted."""

    def __init__(self, call: str, error: str) -> None:
        super().__init__("gpu-fault", f"{call} failed with {error}.")


class Survey(Record):
    gpus: tuple[Gpu, ...] = ()
    absence: str = ""  # why there are none


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    grid: Dim3
    block: Dim3
    shared_bytes: int  # dynamic
    arguments: Sequence[bytes]

    @cached_property
    def _pointers(self) -> tuple[Any, list[Any]]:
        copies = [ctypes.create_string_buffer(argument, len(argument)) for argument in self.arguments]
        return (ctypes.c_void_p * len(copies))(*map(ctypes.addressof, copies)), copies

    @property
    def argument_table(self) -> int:
        """The address of an array of pointers to the arguments, valid as long as this launch is."""
        return ctypes.addressof(self._pointers[0])


class BaseBackend(ABC):
    """All work goes to one stream, in order. Addresses are plain integers."""

    role = Role.MACHINE_CODE  # of the binaries that it runs
    checks_bounds = False

    def __init__(self, arch: Arch) -> None:
        self.arch = arch
        self.stream = 0  # the default one
        self.launches: Counter[str] = Counter()
        self.is_holding = False
        self.asked_for: set[str] = set()  # the kernels, also those whose launch was refused
        self._loaded: dict[str, tuple[Kernel, Any]] = {}

    def load(self, folder: Path, build: Build) -> None:
        for binary in build.binaries:
            if binary.role is self.role:
                module = self._load_module(folder / binary.file)
                self._loaded |= {kernel.name: (kernel, self._function(module, kernel)) for kernel in binary.kernels}

    def kernel(self, name: str) -> Kernel:
        self.asked_for.add(name)
        if name not in self._loaded:
            raise GateError("bad-launch", unknown_name("kernel", name, self._loaded))
        return self._loaded[name][0]

    def launch(self, launch: Launch) -> None:
        if mistake := _mistake(launch, self.arch):
            raise GateError("bad-launch", f"{launch.kernel.name} cannot be launched: {mistake}.")
        if not self.is_holding:
            self._launch(self._loaded[launch.kernel.name][1], launch)
        self.launches[launch.kernel.name] += 1

    @contextmanager
    def holding_launches(self) -> Iterator[None]:
        """Launches are checked and counted, but do not run. The caller will launch them again."""
        self.is_holding = True
        try:
            yield
        finally:
            self.is_holding = False

    @abstractmethod
    def allocate(self, size: int) -> int: ...

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def write(self, address: int, host: int, size: int) -> None: ...

    @abstractmethod
    def read(self, address: int, host: int, size: int) -> None:
        """Waits for the work before it."""

    @abstractmethod
    def fill(self, address: int, byte: int, size: int) -> None: ...

    def poison(self, address: int, byte: int, size: int) -> None:
        """Fill an output with bytes that are not data. The simulator reports a kernel that uses them."""
        self.fill(address, byte, size)

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def record_event(self) -> Any: ...

    @abstractmethod
    def has_happened(self, event: Any) -> bool: ...

    @abstractmethod
    def seconds_between(self, start: Any, stop: Any) -> float:
        """Waits for `stop`, and releases both events."""

    @abstractmethod
    def _load_module(self, path: Path) -> Any: ...

    @abstractmethod
    def _function(self, module: Any, kernel: Kernel) -> Any: ...

    @abstractmethod
    def _launch(self, function: Any, launch: Launch) -> None: ...


def _mistake(launch: Launch, arch: Arch) -> str | None:
    """Checked here, so that the simulator and a stand-in GPU refuse whatever the arch itself would."""
    kernel, sizes = launch.kernel, tuple(map(len, launch.arguments))
    if sizes != kernel.parameter_bytes:
        return f"it takes arguments of {list(kernel.parameter_bytes)} bytes, and was given {list(sizes)}"
    if not all(0 < size <= most for size, most in zip(launch.grid, _MAX_GRID, strict=True)):
        return f"its grid is {launch.grid}, and must lie between (1, 1, 1) and {_MAX_GRID}"
    if min(launch.block) < 1 or math.prod(launch.block) > kernel.max_threads:
        return f"its workgroup is {launch.block}, and must have 1 to {kernel.max_threads} threads"
    if arch.vendor is Vendor.AMD and (threads := launch.grid[0] * launch.block[0]) > _MOST_AMD_THREADS:
        return f"it has {threads} threads along x, and HIP allows {_MOST_AMD_THREADS}"
    most = arch.shared_bytes if arch.is_known else _MOST_SHARED_BYTES
    if not 0 <= launch.shared_bytes <= most - kernel.shared_bytes:
        limit = f"{arch.name} has {most}" if arch.is_known else f"kernelgate allows {most} where it knows no limit"
        asked = f"{kernel.shared_bytes} static and {launch.shared_bytes} dynamic bytes"
        return f"it asks for {asked} of shared memory, and {limit}"
    return None


def card_of(identity: str) -> str:
    """The identity of the card that holds a GPU. It differs only for a partition."""
    return identity.partition(".")[0]


class Node(Record):
    path: str
    group: int  # by number, because an image may not know the name


class Card(Record):
    vendor: Vendor
    identity: str  # as in `Gpu`
    arch: str = ""
    name: str = ""
    nodes: tuple[Node, ...] = ()  # the device files that a container needs for it
    used_bytes: int = 0
    processes: int = 0
    fault: str = ""  # why the driver would not describe it
