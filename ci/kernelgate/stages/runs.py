"""The suite runs of one request, each made once, since one may need another's build."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from kernelgate.config.variant import Variant
from kernelgate.stages.against import Reference
from kernelgate.stages.machine import Machine
from kernelgate.stages.relatives import Relatives
from kernelgate.stages.request import Request
from kernelgate.stages.suite_run import Progress, SuiteRun


@dataclass
class Runs:
    request: Request
    machine: Machine
    progress: Progress
    reference: Reference | None = None
    _made: dict[tuple[str, str], SuiteRun] = field(default_factory=dict)

    def of(self, variant: Variant) -> SuiteRun:
        if (key := (variant.suite, variant.name)) not in self._made:
            self._made[key] = SuiteRun(self.request, variant, self.machine, self.progress, Relatives(self, variant))
        return self._made[key]

    def named(self, suite: str, name: str) -> SuiteRun | None:
        project, arch = self.request.project, self.request.arch.name
        variant = project.variants(arch, suite).get(name) if suite in project.suites(arch) else None
        return self.of(variant) if variant else None

    @cached_property
    def at_reference(self) -> "Runs | None":
        """Those of the commit of --against, with the same seed."""
        if not (reference := self.reference) or not reference.project:
            return None
        theirs = replace(self.request, project=reference.project, out=reference.out, against=None)
        return Runs(theirs, self.machine, lambda stage, step: self.progress(f"{stage} at {reference.ref}", step))
