"""Answers the stand-in library's requests: it unpacks and translates PTX, and puts findings into words."""

import hashlib
import re
import socketserver
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from kernelgate.binaries import fatbin
from kernelgate.binaries.code import serves
from kernelgate.binaries.names import kernel_name, short_name
from kernelgate.config.archs import Arch
from kernelgate.errors import TOO_SLOW, GateError, KernelgateError, MachineFault, UsageError
from kernelgate.executors.simulator import abi, findings, ptx
from kernelgate.executors.simulator.cudart import device
from kernelgate.executors.simulator.findings import Region
from kernelgate.executors.simulator.ptx import description
from kernelgate.executors.simulator.ptx.description import Description
from kernelgate.executors.simulator.ptx.module import Module

VARIABLE = "KERNELGATE_SIMULATOR"  # the path of the socket
_ALIGNMENT = 16
_BUFFER = struct.Struct("QQ40x")  # the address and the size of a Buffer in cudart.h


class Service:
    """A request is answered by the method of its name. An error that one raises ends the process that asked."""

    def __init__(
        self,
        arch: Arch,
        compile_source: Callable[[str], Path],
        on_error: Callable[[KernelgateError], str],
        seconds: float | None = None,
    ) -> None:
        """`on_error` returns what the program shall print. `seconds` is how long the kernels of one process may run."""
        self._arch, self._compile, self._on_error, self._seconds = arch, compile_source, on_error, seconds
        self._modules: dict[bytes, tuple[Module, int]] = {}  # each with the number of its arch
        self._translations: dict[tuple[bytes, bytes], tuple[str, Description]] = {}
        self.launching_processes = 0

    def answer(self, request: bytes) -> bytes:
        verb, *fields = _fields(request)
        try:
            if verb == b"finding":  # the program goes on, and gets an error from its next call
                return _message([b"go on", self._on_error(self._explain(*fields)).encode()])
            return _message([b"go on", b"", *getattr(self, f"_{verb.decode()}")(*fields)])
        except KernelgateError as error:
            return _message([b"", self._on_error(error).encode()])
        except Exception as error:  # in another thread it would be lost, and the program might yet pass
            return _message([b"", self._on_error(MachineFault(f"the simulator failed: {error!r}")).encode()])

    def _device(self) -> list[bytes]:
        return [device.attributes(self._arch), struct.pack("Q", device.MEMORY_BYTES), *device.properties(self._arch)]

    def _module(self, *fat_binaries: bytes) -> list[bytes]:
        name = hashlib.sha256(b"".join(fat_binaries)).hexdigest().encode()
        if name not in self._modules:
            self._modules[name] = _read_module(fat_binaries, self._arch)
        variables = self._modules[name][0].variables
        sizes = struct.pack(f"{len(variables)}Q", *(variable.size for variable in variables))
        return [name, sizes, bytes(own.is_managed for own in variables), *(own.name.encode() for own in variables)]

    def _contents(self, module: bytes, addresses: bytes) -> Iterator[bytes]:
        return self._modules[module][0].contents(memoryview(addresses).cast("Q").tolist())

    def _translation(self, module: bytes, symbol: bytes) -> tuple[str, Description]:
        if (module, symbol) not in self._translations:
            self._translations[module, symbol] = ptx.translate(self._modules[module][0], [symbol.decode()])
        return self._translations[module, symbol]

    def _kernel(self, module: bytes, symbol: bytes) -> list[bytes]:
        [kernel] = self._translation(module, symbol)[1].kernels.values()
        sizes = kernel.shared_bytes, kernel.local_bytes, self._modules[module][1]
        facts = struct.pack("7I", kernel.max_threads, *(kernel.required_block or (0, 0, 0)), *sizes)
        parameters = b"".join(struct.pack("I", size) for size in kernel.parameter_bytes)
        return [
            facts,
            parameters,
            b"".join(struct.pack("QQ", own.start, own.size) for own in kernel.shared_regions(0, 0)),
        ]

    def _code(self, module: bytes, symbol: bytes) -> list[bytes]:
        library = self._compile(self._translation(module, symbol)[0])
        return [bytes(library), abi.ENTRY_PREFIX.encode() + symbol, description.VARIABLES.encode()]

    def _first_launch(self) -> list[bytes]:
        self.launching_processes += 1
        return [struct.pack("d", self._seconds) if self._seconds else b""]

    def _explain(
        self, module: bytes, symbol: bytes, record: bytes, assertion: bytes, *memory: bytes
    ) -> KernelgateError:
        places, buffers, freed, variables, *arguments = memory
        window, dynamic_bytes, device_start, device_bytes = struct.unpack("4Q", places)
        described, finding = self._translation(module, symbol)[1], abi.CFinding.from_buffer_copy(record)
        addresses = zip(memoryview(variables).cast("Q"), self._modules[module][0].variables, strict=True)
        names = {start: f"variable {findings.short_name(variable.name)}" for start, variable in addresses}
        names |= {start: "a buffer that was freed" for start, _ in _BUFFER.iter_unpack(freed)}
        regions = described.kernels[symbol.decode()].shared_regions(window, dynamic_bytes)
        for start, size in _BUFFER.iter_unpack(buffers + freed):
            backing = start + device_bytes if device_start <= start < device_start + device_bytes else start
            name = names.get(start) or findings.buffer_name(start, size, arguments)
            regions.append(Region(name, backing, size, shared=False))
        quoted = described.unknown.get(finding.first.site) or assertion.decode(errors="replace")
        lanes = self._arch.wave_size
        return findings.explain(
            finding, _name(symbol), regions, described.line_of, lanes, is_program=True, quoted=quoted
        )

    def _too_slow(self, module: bytes, symbol: bytes) -> NoReturn:
        raise GateError(TOO_SLOW, f"its kernels had run for {self._seconds:g} s, and {_name(symbol)} had not ended")

    def _unimplemented(self, what: bytes) -> NoReturn:
        if re.fullmatch(rb"cu(Init|GetProcAddress|GetExportTable|DriverGetVersion).*", what):
            raise UsageError(
                "the program goes to NVIDIA's driver, which the simulator does not replace. If it is linked with the "
                'static CUDA runtime, which is nvcc\'s default, build it with "-cudart shared" (in CMake, '
                "-DCMAKE_CUDA_RUNTIME_LIBRARY=Shared). The driver API, and libraries such as cuDNN, need a GPU."
            )
        raise GateError("unsupported", f"the program uses {what.decode()}, which the simulator does not implement.")

    def _cublas_out_of_bounds(self) -> NoReturn:
        raise GateError("out-of-bounds", "a matrix that was given to cuBLAS is out of bounds of every buffer.")

    def _no_address_space(self) -> NoReturn:
        raise MachineFault("the simulator cannot reserve its address space. Is `ulimit -v` set?")

    def _not_loaded(self, cause: bytes) -> NoReturn:
        raise MachineFault(f"a translated kernel cannot be loaded: {cause.decode(errors='replace')}.")


def _name(symbol: bytes) -> str:
    return short_name(kernel_name(symbol.decode()))


def _number(arch: str) -> int:
    return int(re.sub(r"\D", "", arch))


def _runs_on(built_for: str, arch: Arch, *, is_ptx: bool) -> bool:
    """PTX runs on every later arch, and machine code on those of its generation. Code for an "a" target on neither."""
    is_older = built_for[-1].isdigit() and _number(built_for) < _number(arch.name)
    return serves(built_for, arch.name) or (is_older and (is_ptx or built_for[:-1] == arch.name[:-1]))


def _read_module(fat_binaries: Sequence[bytes], arch: Arch) -> tuple[Module, int]:
    """The PTX of the code that a GPU of the arch would choose."""
    texts, numbers, found = [], [], set()
    for data in fat_binaries:
        listed = fatbin.list_entries(data)
        found |= {f"{'PTX' if entry.is_ptx else 'machine code'} for {entry.arch}" for entry in listed}
        usable = [entry for entry in listed if _runs_on(entry.arch, arch, is_ptx=entry.is_ptx)]
        best = max(usable, key=lambda entry: (_number(entry.arch), entry.is_ptx, entry.arch), default=None)
        if best and best.is_ptx:
            texts.append(best.content().decode(errors="replace"))
            numbers.append(_number(best.arch))
    if not texts:
        virtual = arch.target.replace("sm_", "compute_")
        raise UsageError(
            f"the program has no PTX of the code that {arch.name} would run, only {', '.join(sorted(found))}. Build it "
            f'with -arch={arch.target}, or add -gencode=arch={virtual},code={virtual}. In CMake, leave out "-real".'
        )
    return Module(texts), max(numbers)


def _fields(message: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(message):
        [size] = struct.unpack_from("Q", message, at)
        yield message[at + _ALIGNMENT : at + _ALIGNMENT + size]
        at += (size // _ALIGNMENT + 2) * _ALIGNMENT


def _message(fields: Sequence[bytes]) -> bytes:
    return b"".join(struct.pack("Q8x", len(own)) + own + bytes(_ALIGNMENT - len(own) % _ALIGNMENT) for own in fields)


@contextmanager
def listening(service: Service, socket: Path) -> Iterator[None]:
    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with suppress(ConnectionError):  # the program was killed
                self.wfile.write(service.answer(self.rfile.read()))

    class Server(socketserver.ThreadingUnixStreamServer):
        daemon_threads, request_queue_size = True, 1024

    with Server(str(socket), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
