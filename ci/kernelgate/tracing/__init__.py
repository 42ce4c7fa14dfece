"""What a program that we did not build has launched: by its own counters, by CUPTI, or by rocprofv3."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate.binaries.names import kernel_name
from kernelgate.config.archs import Vendor
from kernelgate.errors import MachineFault
from kernelgate.evidence.launches import Launches
from kernelgate.formats.launch_files import read_counters, read_rocprof
from kernelgate.toolchains.base import find_program
from kernelgate.tracing import cupti

_COUNTERS = "counters.jsonl"
_DESCRIPTOR = re.compile(r"\.kd$| \[clone \.kd\]$")  # AMD's runtime knows a kernel by the symbol of its descriptor


@dataclass
class Watch:
    """Commands run with its `variables` and behind its `prefix`. It keeps its files in an empty `folder`."""

    folder: Path
    traced: Vendor | None
    build_folder: Path
    _read: Counter[Path] = field(default_factory=Counter)  # how many bytes of each file

    @property
    def variables(self) -> dict[str, str]:
        injected = cupti.variables(self.build_folder, self.folder) if self.traced is Vendor.NVIDIA else {}
        return {"KERNELGATE_COUNTERS": str(self.folder / _COUNTERS), **injected}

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
        """Those since the last call."""
        cupti.wait_for_flushes(self.folder)
        found = [*self._of_rocprof()]
        for file in sorted(self.folder.glob("*.jsonl")):
            found += read_counters(
                "the file $KERNELGATE_COUNTERS" if file.name == _COUNTERS else "the trace", self._news(file)
            )
        return [each.model_copy(update={"kernel": kernel_name(_DESCRIPTOR.sub("", each.kernel))}) for each in found]

    def _news(self, file: Path) -> bytes:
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
