"""The harness for a stage, and the runs of its cases under compute-sanitizer."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelgate.config.archs import ARCHS, Vendor
from kernelgate.config.stages import ArmsCommands, CaseStage, OwnPytest, TestCommand, Tests
from kernelgate.evidence.cases import Property
from kernelgate.evidence.manifest import WHOLE_STAGE
from kernelgate.evidence.outcome import Outcome
from kernelgate.harnesses.base import Harness, Job
from kernelgate.harnesses.command_arms import ArmsHarness
from kernelgate.harnesses.command_tests import TestsHarness
from kernelgate.harnesses.pytest_files import PytestHarness
from kernelgate.harnesses.sanitizer import FINDING, Sanitizer
from kernelgate.processes import Progress

_SANITIZER_SLOWDOWN = 10
_HARNESSES: dict[type, Callable[[Any, Path, Job], Harness]] = {
    Tests: PytestHarness,
    OwnPytest: PytestHarness,
    TestCommand: TestsHarness,
    ArmsCommands: ArmsHarness,
}


def harness_for(section: CaseStage, folder: Path, job: Job) -> Harness:
    [harness] = [harness for kind, harness in _HARNESSES.items() if isinstance(section, kind)]
    return harness(section, folder, job)


def sanitize(section: CaseStage, folder: Path, job: Job, outcome: Outcome, progress: Progress) -> None:
    """Run the cases again under each of compute-sanitizer's tools. A case with a finding becomes red."""
    if not job.gpu or ARCHS[job.arch].vendor is not Vendor.NVIDIA:
        outcome.add([f"{' and '.join(section.sanitize)}, because compute-sanitizer needs an NVIDIA GPU"])
        return
    if WHOLE_STAGE in outcome.reused_names:
        return
    job = job.model_copy(update={"reused": frozenset(outcome.reused_names)})
    slower = section.model_copy(update={"case_seconds": _SANITIZER_SLOWDOWN * section.case_seconds, "retries": 0})
    for tool in section.sanitize:
        progress(tool)
        with tempfile.TemporaryDirectory() as scratch:
            sanitized = job.model_copy(update={"sanitizer": Sanitizer(tool=tool, log=Path(scratch, "log"))})
            found = harness_for(slower, folder, sanitized).run(progress)
        # A case that is red anyway gives way only to a finding, which says more than a wrong value does.
        failed = {case.full_name for case in outcome.cases if case.is_red}
        red = {
            case.full_name: case
            for case in found.cases
            if case.is_red and (case.full_name not in failed or FINDING in case.values(Property.CAUSE))
        }
        outcome.cases = [red.get(case.full_name, case) for case in outcome.cases]
        outcome.problems += [p if p.code == FINDING else p.led_by(f"under {tool}, ") for p in found.problems]
        outcome.add([f"{tool} on the full-size cases"] * found.lacks_full_size)
