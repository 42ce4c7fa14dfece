"""What a suite's run needs of other runs: another variant's, another arch's, or its own at the commit of --against."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kernelgate.config.build import BuildCommand
from kernelgate.config.variant import Variant
from kernelgate.errors import MACHINE_FAULT, GateError, MachineFault
from kernelgate.evidence.cell import Problem, Stage
from kernelgate.evidence.digests import changed_binaries
from kernelgate.evidence.manifest import Against, SizeBase
from kernelgate.stages import store
from kernelgate.stages.against import compare_pins
from kernelgate.stages.inputs import evidence_folders, inputs_digest
from kernelgate.stages.request import NEEDS
from kernelgate.suites import open_suite
from kernelgate.suites.protocol import Outcome

if TYPE_CHECKING:
    from kernelgate.stages.runs import Runs
    from kernelgate.stages.suite_run import SuiteRun


@dataclass
class Relatives:
    runs: "Runs"
    variant: Variant

    def twin(self) -> Path | None:
        """The folder of another arch's current build, if it is the very fat binary that this one would make."""
        request, variant = self.runs.request, self.variant
        if not isinstance(variant.entry.build, BuildCommand) or not variant.entry.build.fat:
            return None
        without = evidence_folders(request.project, request.out)
        recipe = open_suite(variant).build_inputs(without)
        for arch in (arch for arch in variant.entry.archs if arch != variant.arch.name):
            other = request.project.variants(arch, variant.suite).get(variant.name)
            if other and open_suite(other).build_inputs(without) == recipe:
                cell, inputs = other.cell(Stage.BUILD), inputs_digest(request.project, other, Stage.BUILD, request.out)
                stored, folder = store.current(request, cell, inputs, None), request.folder(cell)
                if stored and stored.manifest.build and not changed_binaries(folder, stored.manifest.build):
                    return folder
        return None

    def size_base(self) -> SizeBase | None:
        """The build of the variant that the budget names, or else of the commit."""
        size, variant = self.variant.entry.build.size, self.variant
        if variant.size_base:
            name, base = variant.size_base, self.runs.named(variant.suite, variant.size_base)
        elif self.runs.reference and not (size and size.base):
            name, base = self.runs.reference.ref, self._at_reference
        else:
            return None
        manifest = base.settle(Stage.BUILD).manifest if base else None
        if manifest and not manifest.build and size and size.ratio:
            cause = manifest.problems[0]
            raise cause.model_copy(update={"message": f"{name}, the base of its size: {cause.message}"}).as_error()
        return SizeBase(name=name, size_bytes=manifest.build.size_bytes) if manifest and manifest.build else None

    def prepared_reference(self, stage: Stage) -> "SuiteRun | None":
        """The suite at the commit, built and as proven as `stage` needs. None if it has no such stage."""
        then = self._at_reference if self._is_compared(stage) else None
        if then is None or stage not in then.stages:
            return None
        for manifest in (then.settle(each).manifest for each in NEEDS[stage] if each in then.stages):
            for problem in manifest.problems:
                message = f"at {self.runs.request.against}, {manifest.cell.stage} did not pass: {problem.message}"
                raise MachineFault(message) if problem.code == MACHINE_FAULT else GateError("ref-failed", message)
        return then

    def compare_with_reference(self, stage: Stage, outcome: Outcome, then: "SuiteRun | None") -> Against | None:
        if not (reference := self.runs.reference) or not self._is_compared(stage):
            return None
        ref, unchanged = reference.ref, 0
        if then is None:
            outcome.not_measured.append(f"anything against {ref}, which has no such stage")
        elif stage is Stage.EQUIVALENCE:
            theirs = then.settle(stage)
            for each in theirs.manifest.problems:
                code = MACHINE_FAULT if each.code == MACHINE_FAULT else "ref-failed"
                outcome.problems.append(Problem(code=code, message=f"at {ref}, {each.message}"))
            unchanged = compare_pins(outcome, theirs.cases, ref)
        return Against(ref=ref, commit=reference.commit, build=then.build if then else None, unchanged_cases=unchanged)

    @cached_property
    def _at_reference(self) -> "SuiteRun | None":
        return theirs.named(self.variant.suite, self.variant.name) if (theirs := self.runs.at_reference) else None

    def _is_compared(self, stage: Stage) -> bool:
        return bool(self.runs.reference) and stage in self.runs.request.stages & {Stage.EQUIVALENCE, Stage.THROUGHPUT}
