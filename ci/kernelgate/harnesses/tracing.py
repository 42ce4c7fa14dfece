"""The kernels that other programs launched, from their own counters, CUPTI, rocprofv3 or the simulator."""

import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from kernelgate.binaries.names import kernel_name
from kernelgate.config.archs import Vendor
from kernelgate.errors import MachineFault
from kernelgate.evidence.cases import Launches
from kernelgate.evidence.manifest import TRACER, Compiler
from kernelgate.formats import first_mistake, unreadable
from kernelgate.formats.document import Document, Malformed
from kernelgate.formats.text import decode
from kernelgate.harnesses.cupti import find_cupti
from kernelgate.processes import find_program

_COUNTERS = "counters.jsonl"
_DESCRIPTOR = re.compile(r"\.kd$| \[clone \.kd\]$")  # AMD's runtime knows a kernel by the symbol of its descriptor


@dataclass
class Watch:
    """Sees the launches of commands that run with its `variables` and after its `prefix`. `folder` starts empty."""

    folder: Path
    traced: Vendor | None
    build_folder: Path
    compiler: Compiler | None = None  # of the programs
    is_simulated: bool = False  # the simulator then writes the trace, in the tracer's format
    _read: Counter[Path] = field(default_factory=Counter)  # how many bytes of each file

    @property
    def variables(self) -> dict[str, str]:
        variables = {"KERNELGATE_COUNTERS": str(self.folder / _COUNTERS)}
        if self.traced is Vendor.NVIDIA:
            variables["KERNELGATE_TRACE"] = str(self.folder)
        if self.traced is Vendor.NVIDIA and not self.is_simulated:
            variables |= {
                "CUDA_INJECTION64_PATH": str(self.build_folder / TRACER),
                "KERNELGATE_CUPTI": find_cupti(self.compiler),
            }
        return variables

    @property
    def prefix(self) -> list[str]:
        if self.traced is not Vendor.AMD:
            return []
        options = ["--kernel-trace", "--mangled-kernels", "--output-format", "csv", "-d", str(self.folder)]
        try:
            return [find_program("rocprofv3", "ROCM_PATH", "/opt/rocm"), *options, "--"]
        except MachineFault as fault:
            raise MachineFault(f"tracing needs rocprofv3, which is {fault}") from None

    def take(self) -> list[Launches]:
        """The launches since the last call."""
        _wait_for_flushes(self.folder)
        found = [*self._of_rocprof()]
        for file in sorted(self.folder.glob("*.jsonl")):
            name = "the file $KERNELGATE_COUNTERS" if file.name == _COUNTERS else "the trace"
            found += read_counters(name, self._new_bytes(file))
        return [seen.model_copy(update={"kernel": kernel_name(_DESCRIPTOR.sub("", seen.kernel))}) for seen in found]

    def _new_bytes(self, file: Path) -> bytes:
        with file.open("rb") as opened:
            opened.seek(self._read[file])
            data = opened.read()
        if file.name != _COUNTERS:  # a tracer may be in the middle of a line
            data = data[: data.rfind(b"\n") + 1]
        self._read[file] += len(data)
        return data

    def _of_rocprof(self) -> Iterator[Launches]:
        """Each process writes one file as it exits. The GPUs that were used are the ranks, in order."""
        counts = Counter[tuple[int, str]]()
        for file in sorted(self.folder.rglob("*kernel_trace.csv")):
            counts += read_rocprof(file.name, file.read_bytes())
            file.unlink()
        agents = sorted({agent for agent, _ in counts})
        return (Launches(kernel=name, count=n, rank=agents.index(agent)) for (agent, name), n in counts.items())


_FLUSH_SECONDS = 30


def _wait_for_flushes(trace: Path) -> None:
    """Wait for two more flushes of each traced process that still runs. The first may have begun already."""
    waiting = {file: file.stat().st_size + 2 for file in trace.glob("*.beats")}
    deadline = time.monotonic() + _FLUSH_SECONDS
    while waiting := {file: size for file, size in waiting.items() if file.stat().st_size < size and _runs(file.stem)}:
        if time.monotonic() > deadline:
            raise MachineFault(f"the tracer in process {next(iter(waiting)).stem} has stopped writing.")
        time.sleep(0.01)
    for fault in trace.glob("*.fault"):
        raise MachineFault(f"process {fault.stem} could not be traced: {fault.read_text(errors='replace').strip()}.")


def _runs(pid: str) -> bool:
    """A process that has gone on to another program no longer has the tracer."""
    with suppress(OSError):
        return TRACER.encode() in Path("/proc", pid, "maps").read_bytes()
    return False


_KEYS = ("kernel", "count", "case", "rank", "labels")


def read_counters(name: str, data: bytes) -> Iterator[Launches]:
    for line in filter(str.strip, decode(data).split("\n")):
        try:
            given = json.loads(line)
            if not isinstance(given, dict) or given.keys() - set(_KEYS):
                raise ValueError(f"a line is an object with any of the keys {', '.join(_KEYS)}")
            if isinstance(labels := given.get("labels"), dict):
                given["labels"] = {
                    key: value if isinstance(value, str) else json.dumps(value) for key, value in labels.items()
                }
            yield Launches.model_validate(given)
        except ValueError as error:
            cause = first_mistake(error) if isinstance(error, ValidationError) else str(error)
            raise unreadable(name, f"{cause}, in {line.strip():.120}") from None


def read_rocprof(name: str, data: bytes) -> Counter[tuple[int, str]]:
    """Launches by agent and kernel. Newer versions write "Agent 4" where older ones write 4."""
    try:
        table = Document(decode(data)).table("agent_id", "kernel_name")
        if table is None:
            raise Malformed("it has no columns Agent_Id and Kernel_Name")
        for number in (*table.strays, *(line.number for line in table.lines if not line.cells["kernel_name"])):
            raise Malformed(f"line {number} is cut off, names no kernel, or has other columns than the header")
        return Counter(
            (int(line.cells["agent_id"].rpartition(" ")[2]), line.cells["kernel_name"]) for line in table.lines
        )
    except (Malformed, ValueError) as error:
        raise unreadable(name, str(error)) from None
