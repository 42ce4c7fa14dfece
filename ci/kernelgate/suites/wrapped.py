"""A suite whose stages are the user's own commands."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelgate import processes
from kernelgate.config.archs import Arch, Vendor
from kernelgate.config.schema import ArmsCommand, TestCommand, WrappedEntry
from kernelgate.config.variant import Variant
from kernelgate.errors import GateError
from kernelgate.evidence.cell import Level, Problem
from kernelgate.evidence.digests import describe_binary, digest, files_digest, files_under
from kernelgate.evidence.manifest import Build, Gpu, Role
from kernelgate.formats import read_results, unknown_format
from kernelgate.suites import wrapped_arms
from kernelgate.suites.protocol import Job, Outcome, Progress, Timer


@dataclass(frozen=True)
class WrappedSuite:
    variant: Variant
    entry: WrappedEntry

    @property
    def folder(self) -> Path:
        return self.variant.folder

    @property
    def arch(self) -> Arch:
        return self.variant.arch

    @property
    def test_inputs(self) -> Sequence[Path]:
        return [self.folder / name for name in self.entry.inputs]

    def build_inputs(self, without: Sequence[Path]) -> str:
        files = (file for path in self.variant.sources for file in files_under(path, without=without))
        return digest(files_digest(self.folder, files), self.entry.build.model_dump())

    def check_buildable(self) -> None:
        """Only its command can tell."""

    def build(self, into: Path, progress: Progress) -> Build:
        declared, made = self.entry.build, into / "bin"
        made.mkdir()
        progress(declared.command)
        finished = processes.shell(
            declared.command, seconds=declared.stage_seconds, cwd=self.folder, changes=self._variables(into)
        )
        finished.require_success("the build command")
        for name in declared.binaries:
            if not (made / name).is_file():
                raise GateError("missing-binary", f'the build command did not make "{name}" in $KERNELGATE_BUILD.')
        return Build(
            compiler=None,
            binaries=tuple(describe_binary(into, made / name, Role.PROGRAM) for name in declared.binaries),
        )

    def level(self, gpu: Gpu | None) -> Level:
        return Level.HARDWARE if self.arch.vendor is Vendor.CPU or (gpu and gpu.arch == self.arch.name) else Level.BUILT

    def run(self, job: Job, progress: Progress) -> Outcome:
        declared = self.entry.declared(job.stage)
        if isinstance(declared, TestCommand):
            progress(declared.command)
            return self._run_tests(job, declared)
        assert isinstance(declared, ArmsCommand)
        return wrapped_arms.compare(self._arms(job, declared), progress)

    def timer(self, job: Job) -> Timer:
        assert self.entry.throughput
        return wrapped_arms.WrappedTimer(self._arms(job, self.entry.throughput), self.entry.throughput, self.arch)

    def _arms(self, job: Job, declared: ArmsCommand) -> wrapped_arms.Arms:
        return wrapped_arms.Arms(declared, job, self.folder, self._variables(job.build_folder, job.seed))

    def _variables(self, build_folder: Path, seed: int | None = None) -> dict[str, str]:
        variables = {"KERNELGATE_ARCH": self.arch.name, "KERNELGATE_BUILD": str(build_folder / "bin")}
        return variables if seed is None else variables | {"KERNELGATE_SEED": str(seed)}

    def _run_tests(self, job: Job, declared: TestCommand) -> Outcome:
        # A fresh folder, so that a file from an earlier run cannot be taken for a result.
        with tempfile.TemporaryDirectory() as results:
            variables = self._variables(job.build_folder, job.seed) | {"KERNELGATE_RESULTS": results}
            finished = processes.shell(
                declared.command, seconds=declared.stage_seconds, cwd=self.folder, changes=variables
            )
            outcome = Outcome(log=finished.output)
            for file in sorted(files_under(Path(results))):
                _add_cases(outcome, file, job.selection or "")
        try:
            if finished.status is None or not any(case.is_red for case in outcome.cases):
                finished.require_success("the command")
        except GateError as error:
            outcome.problems.append(Problem.of(error))
        return outcome


def _add_cases(outcome: Outcome, file: Path, selection: str) -> None:
    try:
        if (results := read_results(file.name, file.read_bytes())) is None:
            raise unknown_format(file.name)
    except GateError as error:
        outcome.problems.append(Problem.of(error))
    else:
        outcome.cases += [case for case in results.cases if selection in case.name]
        outcome.problems += results.problems
