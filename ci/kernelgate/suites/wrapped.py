"""A suite whose stages are the user's own commands."""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from pathlib import Path

from kernelgate import processes
from kernelgate.config.archs import Arch, Vendor
from kernelgate.config.schema import ArmEntry, ArmsCommand, TestCommand, TimedCommand, WrappedEntry
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Case, Property, Result
from kernelgate.evidence.cell import Level, Problem
from kernelgate.evidence.digests import describe_binary, digest, files_digest, files_under
from kernelgate.evidence.manifest import Build, Gpu, Role
from kernelgate.evidence.rows import Row, Samples
from kernelgate.formats import junit
from kernelgate.suites.protocol import Job, Outcome, Progress
from kernelgate.timing.interleave import interleave

_BLOCKS = 6
_LOG_TAIL = 4000


@dataclass(frozen=True)
class WrappedSuite:
    entry: WrappedEntry
    folder: Path
    arch: Arch
    declared_kernels: Sequence[str] = ()

    @property
    def test_inputs(self) -> Sequence[Path]:
        return [self.folder / name for name in self.entry.inputs]

    def build_inputs(self, without: Sequence[Path]) -> str:
        files = (file for name in self.entry.build.sources for file in files_under(self.folder / name, without=without))
        return digest(files_digest(self.folder, files), self.entry.build.model_dump())

    def check_buildable(self) -> None:
        """Only its command can tell."""

    def build(self, into: Path, progress: Progress) -> Build:
        declared, made = self.entry.build, into / "bin"
        made.mkdir()
        progress(declared.command)
        _succeeded(self._shell(into).run(declared.command, declared.stage_seconds), "the build command")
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
        shell = self._shell(job.build_folder).with_variables({"KERNELGATE_SEED": str(job.seed)})
        declared = self.entry.declared(job.stage)
        if isinstance(declared, TestCommand):
            progress(declared.command)
            return _run_tests(shell, declared, job.selection or "")
        assert isinstance(declared, ArmsCommand)
        return _Arms(shell, declared, time.monotonic() + declared.stage_seconds).run(job.selection or "", progress)

    def _shell(self, build_folder: Path) -> "_Shell":
        return _Shell(self.folder, {"KERNELGATE_ARCH": self.arch.name, "KERNELGATE_BUILD": str(build_folder / "bin")})


@dataclass(frozen=True)
class _Shell:
    folder: Path
    variables: Mapping[str, str | None]

    def with_variables(self, more: Mapping[str, str | None]) -> "_Shell":
        return _Shell(self.folder, {**self.variables, **more})

    def run(self, command: str, seconds: float) -> processes.Finished:
        env = processes.environment(self.variables)
        return processes.run(["/bin/sh", "-ec", command], seconds=seconds, cwd=self.folder, env=env)


def _succeeded(finished: processes.Finished, what: str) -> processes.Finished:
    if finished.status != 0:
        code = "hang" if finished.status is None else "command-failed"
        raise GateError(code, f"{what} {finished.ending}.\n{finished.output[-_LOG_TAIL:]}".strip())
    return finished


def _run_tests(shell: _Shell, declared: TestCommand, selection: str) -> Outcome:
    # A fresh folder, so that a file from an earlier run cannot be taken for a result.
    with tempfile.TemporaryDirectory() as results:
        finished = shell.with_variables({"KERNELGATE_RESULTS": results}).run(declared.command, declared.stage_seconds)
        outcome = Outcome(log=finished.output)
        for file in sorted(Path(results).rglob("*.xml")):
            try:
                outcome.cases += [case for case in junit.read(file) if selection in case.name]
            except GateError as error:
                outcome.problems.append(Problem.of(error))
    try:
        if finished.status is None or not any(case.is_red for case in outcome.cases):
            _succeeded(finished, "the command")
    except GateError as error:
        outcome.problems.append(Problem.of(error))
    return outcome


@dataclass(frozen=True)
class _Arms:
    """Each named command is one case, which runs under both arms."""

    shell: _Shell
    declared: ArmsCommand
    deadline: float
    outcome: Outcome = field(default_factory=Outcome)

    def run(self, selection: str, progress: Progress) -> Outcome:
        step = self._time if isinstance(self.declared, TimedCommand) else self._compare
        for name, command in self.declared.commands.items():
            if selection in name:
                progress(name)
                self.outcome.cases.append(_case(name, partial(step, name, command)))
        return self.outcome

    def _once(self, arm: ArmEntry, command: str) -> processes.Finished:
        seconds = max(0, min(self.declared.case_seconds, self.deadline - time.monotonic()))
        name = "baseline" if arm is self.declared.baseline else "candidate"
        return _succeeded(self.shell.with_variables(arm.env).run(command, seconds), f"the {name} arm")

    def _compare(self, name: str, command: str) -> dict[str, str]:
        baseline, candidate = (
            self._once(arm, command).stdout for arm in (self.declared.baseline, self.declared.candidate)
        )
        if baseline != candidate:
            at = next(index for index, (a, b) in enumerate(zip_longest(baseline, candidate)) if a != b)
            shown = f"baseline {baseline[at : at + 40]!r}, candidate {candidate[at : at + 40]!r}"
            raise GateError("not-identical", f"the arms' outputs differ from byte {at}: {shown}.")
        if not baseline:
            raise GateError("no-output", "neither arm printed anything, so nothing was compared.")
        return {Property.IDENTICAL_BYTES: str(len(baseline))}

    def _time(self, name: str, command: str) -> dict[str, str]:
        baseline, candidate = interleave(
            lambda: self._once(self.declared.baseline, command).seconds,
            lambda: self._once(self.declared.candidate, command).seconds,
            blocks=_BLOCKS,
            warm_ups=1,
        )
        self.outcome.rows.append(
            Row(
                name=name,
                baseline=Samples(arm="baseline", route=None, seconds=tuple(baseline)),
                candidate=Samples(arm="candidate", route=None, seconds=tuple(candidate)),
            )
        )
        return {}


def _case(name: str, step: Callable[[], dict[str, str]]) -> Case:
    started = time.monotonic()
    try:
        result, message, properties = Result.PASSED, "", step()
    except GateError as error:
        result, message, properties = Result.FAILED, str(error), {Property.CAUSE: error.code}
    return Case(name, "arms", result, time.monotonic() - started, message, properties=tuple(properties.items()))
