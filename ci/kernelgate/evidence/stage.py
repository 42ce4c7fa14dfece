"""All that one stage of one suite left behind."""

from collections.abc import Sequence
from dataclasses import dataclass

from kernelgate.evidence.cases import Case
from kernelgate.evidence.manifest import Manifest
from kernelgate.evidence.rows import Row


@dataclass(frozen=True)
class Evidence:
    manifest: Manifest
    cases: Sequence[Case] = ()
    rows: Sequence[Row] = ()
