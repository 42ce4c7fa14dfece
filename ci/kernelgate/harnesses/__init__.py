"""Harnesses run a stage's cases. A new harness is one file, and one line in the table here."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelgate.config.stages import CaseStage, CommandStage, Tests
from kernelgate.harnesses.base import Harness, Job
from kernelgate.harnesses.commands import CommandHarness
from kernelgate.harnesses.pytest_files import PytestHarness

_HARNESSES: dict[type, Callable[[Any, Path, Job], Harness]] = {Tests: PytestHarness, CommandStage: CommandHarness}


def harness_for(section: CaseStage, folder: Path, job: Job) -> Harness:
    [harness] = [harness for kind, harness in _HARNESSES.items() if isinstance(section, kind)]
    return harness(section, folder, job)
