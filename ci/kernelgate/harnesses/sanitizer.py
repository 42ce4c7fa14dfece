"""Runs cases under NVIDIA's compute-sanitizer, and reads its findings."""

import re
from collections import Counter
from pathlib import Path
from typing import ClassVar

from kernelgate.errors import MachineFault
from kernelgate.evidence.cell import Problem, Record
from kernelgate.processes import find_program

FINDING = "sanitizer"  # the code of its problems
_MARK = "========= "
_REPORT = re.compile(rf"(?m)^{_MARK}(?!COMPUTE-SANITIZER|\w+ SUMMARY)(\S.*(?:\n{_MARK} +\S.*)*)")
_NOT_A_FINDING = re.compile(r"Target application|Error: (Target application|process didn't|No attachable)")
_CANNOT_WORK = re.compile(r"Device not supported|Failed to initialize|Internal Sanitizer Error|Unable to find")
_FINDINGS_SHOWN, _LINES_SHOWN = 3, 3


class Sanitizer(Record):
    tool: str
    log: Path  # each run starts it afresh
    variables: ClassVar = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}  # a pool would hide where each tensor ends

    @property
    def prefix(self) -> list[str]:
        try:
            program = find_program("compute-sanitizer", "CUDA_HOME", "/usr/local/cuda")
        except MachineFault as fault:
            raise MachineFault(f'"sanitize" needs compute-sanitizer, which is {fault}') from None
        options = {"tool": self.tool, "log-file": self.log, "target-processes": "all", "require-cuda-init": "no"}
        options |= {"report-api-errors": "no", "show-backtrace": "no", "print-limit": "10000"}
        return [program, *(f"--{name}={value}" for name, value in options.items())]

    def findings(self, start: int = 0) -> tuple[Problem | None, int]:
        """What the log reports after byte `start`, and where the log now ends."""
        try:
            with self.log.open("rb") as file:
                file.seek(start)
                return read_findings(self.tool, file.read().decode(errors="replace")), file.tell()
        except FileNotFoundError:
            raise MachineFault("compute-sanitizer wrote no log, so it did not run.") from None


def read_findings(tool: str, log: str) -> Problem | None:
    """One problem for all that `log` reports. Findings that differ only in their threads and addresses count as one."""
    counts, examples = Counter[str](), dict[str, str]()
    for finding in _REPORT.findall(log):
        lines = [line.removeprefix(_MARK).strip() for line in finding.splitlines()]
        if _CANNOT_WORK.search(lines[0]):
            raise MachineFault(f"compute-sanitizer cannot work here: {lines[0]}")
        if not _NOT_A_FINDING.match(lines[0]):
            counts[place := " ".join(lines[:2])] += 1
            examples.setdefault(place, " ".join(lines[:_LINES_SHOWN]))
    if not counts:
        return None
    shown = [examples[place] + (f" ({times:,} times)" if times > 1 else "") for place, times in counts.items()]
    return Problem(code=FINDING, message=f"{tool}: " + "\n".join(shown[:_FINDINGS_SHOWN]))
