"""Whether GPUs are fit for a job: `python -m kernelgate.runner.health ARCH IDENTITY...`

A runner starts this in a container like the job's, because a management tool can answer while compute does not work.
"""

import struct
import sys
import tempfile
from array import array
from collections.abc import Collection, Iterable
from pathlib import Path

from kernelgate.binaries.containers import read_kernels
from kernelgate.builders import toolchains
from kernelgate.builders.base import describe_binary
from kernelgate.builders.toolchains.base import ROLES, Unit
from kernelgate.config.archs import ARCHS, Arch
from kernelgate.errors import KernelgateError, MachineFault
from kernelgate.evidence.manifest import Build, Role
from kernelgate.executors import VENDORS, open_backend
from kernelgate.executors.base import BaseBackend, Card, Launch, card_of

_MIB = 1 << 20
_IDLE_BYTES = 1024 * _MIB  # room for a desktop
_BLOCKS, _THREADS = 1024, 256  # enough to reach every compute unit
_FACTOR = 3.0


def check(arch: Arch, identities: Collection[str]) -> None:
    # Check the memory first, since starting the runtime takes memory too.
    cards = VENDORS[arch.vendor].cards()
    require_idle(card for card in cards if card.identity in identities)
    survey = VENDORS[arch.vendor].survey(arch)
    if (seen := {card_of(gpu.identity) for gpu in survey.gpus}) != set(identities):
        visible = ", ".join(sorted(seen)) or f"none ({survey.absence})"
        raise MachineFault(f"the container should see {', '.join(identities)}, and sees {visible}.")
    with tempfile.TemporaryDirectory() as scratch:
        build = _build(arch, Path(scratch))
        for gpu in survey.gpus:
            backend = open_backend(arch, gpu)
            backend.load(Path(scratch), build)
            if wrong := _wrong_values(backend):
                raise MachineFault(f"{gpu.identity} computed {wrong:,} of {_BLOCKS * _THREADS:,} values wrongly.")


def require_idle(cards: Iterable[Card]) -> None:
    for card in cards:
        if card.processes or card.used_bytes > _IDLE_BYTES:
            held = f"{card.used_bytes // _MIB:,} MiB and {card.processes} process(es)"
            raise MachineFault(f"{card.identity} should be idle, and holds {held}. End what is using it.")


def _build(arch: Arch, folder: Path) -> Build:
    toolchain = toolchains.choose(arch)
    toolchain.compile(Unit(Path(__file__).with_suffix(".cu"), arch), folder)
    [file] = [file for file in folder.iterdir() if ROLES.get(file.suffix) is Role.MACHINE_CODE]
    binary = describe_binary(folder, file, Role.MACHINE_CODE, read_kernels(file))
    return Build(compiler=toolchain.compiler, binaries=(binary,))


def _wrong_values(backend: BaseBackend) -> int:
    count = _BLOCKS * _THREADS
    values = array("f", range(count))
    host, size = values.buffer_info()[0], count * values.itemsize
    source, target = backend.allocate(size), backend.allocate(size)
    backend.write(source, host, size)
    backend.fill(target, 0xFF, size)  # the last check left the right answers in this memory
    arguments = [struct.pack(kind, value) for kind, value in zip("PPfi", (target, source, _FACTOR, count), strict=True)]
    backend.launch(Launch(backend.kernel("health"), (_BLOCKS, 1, 1), (_THREADS, 1, 1), 0, arguments))
    backend.read(target, host, size)
    return sum(value != _FACTOR * index for index, value in enumerate(values))


if __name__ == "__main__":
    try:
        check(ARCHS[sys.argv[1]], sys.argv[2:])
    except KernelgateError as error:
        sys.exit(" ".join(str(error).split()))
