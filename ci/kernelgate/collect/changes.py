"""What differs from the base commit, across all stages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from kernelgate.evidence.manifest import Against, CaseChange, Evidence, KernelChange
from kernelgate.evidence.rows import Row, Verdict


@dataclass
class Changes:
    """Each change comes with its arch and suite."""

    bases: list[tuple[Evidence, Against]] = field(default_factory=list)  # the stages that were compared
    kernels: list[tuple[str, KernelChange]] = field(default_factory=list)
    cases: list[tuple[str, CaseChange]] = field(default_factory=list)
    rows: list[tuple[str, Row]] = field(default_factory=list)
    unchanged_kernels: int = 0
    unchanged_outputs: int = 0
    unchanged_rows: int = 0

    def as_json(self) -> list[dict[str, Any]]:
        entries: list[dict[str, Any]] = []
        for suite, change in self.kernels:
            before, after = (kernel and kernel.model_dump(exclude={"name"}) for kernel in (change.before, change.after))
            named = {"kind": "kernel", "suite": suite, "name": change.kernel.title, "change": change.verb}
            entries.append(named | {"before": before, "after": after})
        for suite, case in self.cases:
            named = {"kind": "case", "suite": suite, "name": case.case, "change": case.verb}
            entries.append(named | {"before": case.before, "after": case.after})
        for suite, row in self.rows:
            named = {"kind": "row", "suite": suite, "name": row.name, "change": row.verdict}
            entries.append(named | {"ratio": row.ratio, "interval": row.interval})
        return entries


def find_changes(evidence: Sequence[Evidence]) -> Changes:
    found = Changes([(stage, stage.manifest.against) for stage in evidence if stage.manifest.against])
    # Every stage has the changes of a build's kernels. Those of Triton's are in the stage that compiled them.
    by_build = {s.prefix: against for s, against in found.bases if against.kernels or against.unchanged_kernels}
    for suite, against in by_build.items():
        found.kernels += [(suite, change) for change in against.kernels]
        found.unchanged_kernels += against.unchanged_kernels
    for stage, against in found.bases:
        found.cases += [(stage.prefix, change) for change in against.cases]
        found.unchanged_outputs += against.unchanged_cases
        rows = [row for row in stage.rows if row.against]
        found.rows += [(stage.prefix, row) for row in rows if row.verdict is not Verdict.SAME]
        found.unchanged_rows += sum(row.verdict is Verdict.SAME for row in rows)
    found.cases = list(dict.fromkeys(found.cases))  # a stage may have run at two levels
    return found
