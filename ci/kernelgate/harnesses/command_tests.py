"""The harness for a project's own tests: one command and the result files that it writes, or one script a case."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from kernelgate.config.section import expand
from kernelgate.config.stages import TestCommand
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Case, Result, Results
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.doubts import Kind
from kernelgate.evidence.outcome import Outcome
from kernelgate.evidence.passes import Shown
from kernelgate.files import Stamp, files_under, stamp
from kernelgate.formats.results import read_results, unknown_format
from kernelgate.formats.text import read_limited
from kernelgate.gates.cases import forbidden_output, is_unexpected, with_known_failures
from kernelgate.harnesses.base import Memory, Timer, Trial
from kernelgate.harnesses.commands import CommandHarness
from kernelgate.harnesses.shell import Shell
from kernelgate.harnesses.simulated import assign, ended_by
from kernelgate.processes import Finished, Progress

_RESULT_SUFFIXES = (".xml", ".json")  # such a file is meant as a result, and any other may be a log
_OUTPUT_TAIL = 20_000


class TestsHarness(CommandHarness[TestCommand]):
    def timer(self) -> Timer:
        raise NotImplementedError("tests are not timed")

    def run(self, progress: Progress, memory: Memory | None = None) -> Outcome:
        self._start()
        section, outcome = self._section, self._outcome
        with outcome.catching():
            with self._shell("", section, is_watched=True) as shell:
                if section.each:
                    self._run_scripts(shell, progress, memory)
                else:
                    self._run_command(shell, progress)
            if not outcome.has_red_case:
                self._prove(shell)
        return outcome

    def _prove(self, shell: Shell) -> None:
        outcome, by_case = self._outcome, defaultdict(list)
        for launches in outcome.launches:
            by_case[launches.case].append(launches)
        outcome.cases = [self._with_launches(case, by_case.get(case.name, ())) for case in outcome.cases]
        self._require_route(shell, outcome.launches)
        outcome.proofs += [f"route {self._section.route}, and no other"] if self._section.route else []
        self._prove_launches(outcome, "", self._section)

    def _is_unexpected(self, case: Case) -> bool:
        return is_unexpected(case, self._section, self._job.arch)

    # One command.

    def _run_command(self, shell: Shell, progress: Progress) -> None:
        section, outcome, cases = self._section, self._outcome, list[Case]()
        for _ in range(1 + section.retries):
            progress(section.command.splitlines()[0])
            finished, results = self._attempt(shell, {}, self._stage_seconds, progress)
            tried, unassigned = assign(shell.simulated_problems(), results.cases)
            outcome.problems += unassigned
            cases = _after_retry(cases, [case for case in tried if (self._job.selection or "") in case.name])
            if finished.status is None or not any(map(self._is_unexpected, cases)):
                break
        outcome.log, outcome.launches = finished.output, shell.launches()
        outcome.traced = None if section.service else self._traced(shell, outcome.launches)
        outcome.cases = with_known_failures([self._checked(case) for case in cases], section, self._job.arch)
        outcome.problems += results.problems
        outcome.not_measured += results.not_measured
        has_failed = any(case.is_red for case in results.cases)  # which explains a status, though never a crash
        outcome.doubts += [
            doubt for doubt in shell.take_doubts() if not (has_failed and doubt.code == Kind.PIPE_STATUS)
        ]
        is_explained = finished.status is not None and (
            outcome.has_red_case or bool(unassigned) or (has_failed and not finished.has_crashed)
        )
        shell.require_clean(finished)
        if not is_explained:
            finished.require_success(shell.subject)

    def _checked(self, case: Case) -> Case:
        problem = forbidden_output(case.output, self._section) if case.result is Result.PASSED else None
        return case.failed(problem) if problem else case

    def _attempt(
        self, shell: Shell, more: Mapping[str, str], seconds: float, progress: Progress | None
    ) -> tuple[Finished, Results]:
        """Run the command, and read the result files that this very run of it wrote."""
        before = {pattern: _stamps(self._folder, pattern) for pattern in self._section.results}
        errors, results = Outcome(), Results()
        with tempfile.TemporaryDirectory() as fresh:
            finished = shell.run(self._section.command, seconds, {"KERNELGATE_RESULTS": fresh, **more}, progress)
            named, strays = [], []
            for pattern, stamps in before.items():
                with errors.catching():
                    named += _written(self._folder, pattern, stamps)
            for file in dict.fromkeys([*sorted(files_under(Path(fresh))), *named]):
                with errors.catching():
                    if (found := read_results(file.name, read_limited(file))) is not None:
                        results.extend(found)
                    elif file in named or file.suffix.lower() in _RESULT_SUFFIXES:
                        raise unknown_format(file.name)
                    else:
                        strays.append(file.name)
        if not (results.cases or self._section.each):
            errors.problems += [Problem.of(unknown_format(name)) for name in strays]
        results.problems += errors.problems
        return finished, results

    # One script a case.

    def _run_scripts(self, shell: Shell, progress: Progress, memory: Memory | None) -> None:
        section, outcome = self._section, self._outcome
        files = (os.path.relpath(file, self._folder) for file in expand(self._folder, section.case_patterns))
        names = self._chosen(list(files))
        for number, name in enumerate(names, 1):
            if shown := memory and memory.recall(name):
                outcome.reused_names.add(name)
            else:
                progress(f"{number}/{len(names)} {name}")
                with memory.trying() if memory else nullcontext(Trial()) as trial:
                    shown = self._try_script(shell, name, trial)
            shown.add_to(outcome)
            if self._job.fails_fast and outcome.cases[-1].is_red:
                outcome.is_cut_short = True
                return
            if not self._stage_seconds and number < len(names):
                limit = f"the stage's {section.stage_seconds:g} s are over"
                raise GateError("stage-timeout", f"{limit}, and {len(names) - number} cases did not run.")

    def _try_script(self, shell: Shell, name: str, trial: Trial) -> Shown:
        case = self._run_script(shell, name)
        for _ in range(self._section.retries):
            case = self._run_script(shell, name).after_failing() if self._is_unexpected(case) else case
        launches, doubts = shell.launches(name), [doubt.of_case(name) for doubt in shell.take_doubts()]
        shown = Shown(
            cases=with_known_failures([case], self._section, self._job.arch),
            launches=[] if case.is_unmeasured else launches,
            doubts=doubts if case.result is Result.PASSED else [],
        )
        traced = self._traced(shell, launches)
        trial.note(name, shown, {seen.kernel for seen in launches} if traced is None else traced)
        trial.read, trial.sees_every_launch = shell.take_reads(), traced is not None
        return shown

    def _run_script(self, shell: Shell, name: str) -> Case:
        case = Case(name, name.removesuffix(".py").replace("/", "."), Result.PASSED)
        try:
            finished, results = self._attempt(shell, {"KERNELGATE_CASE": name}, self._case_seconds, None)
            case = case._replace(seconds=finished.seconds, output=finished.output[-_OUTPUT_TAIL:])
            shell.require(finished)
            for problem in (*results.problems, *(inner.as_problem() for inner in results.cases if inner.is_red)):
                raise problem.as_error()
        except GateError as error:
            return ended_by(case, Problem.of(error))
        return case


def _after_retry(earlier: Sequence[Case], later: Sequence[Case]) -> list[Case]:
    """A case passes if either try did, and is flaky if the other failed. One that the later try left out stays."""
    before = {case.full_name: case for case in sorted(earlier, key=lambda case: case.is_red)}
    merged = []
    for case in later:
        first = before.get(case.full_name, case)
        passed = next((one for one in (first, case) if one.result is Result.PASSED), None)
        is_split = passed and (first.is_red or case.is_red)
        merged.append(passed.after_failing() if passed and is_split else passed or (first if first.is_red else case))
    names = {case.full_name for case in later} if earlier else set()
    return [*merged, *(case for case in earlier if case.full_name not in names)]


def _stamps(folder: Path, pattern: str) -> dict[Path, Stamp]:
    return {file: found for file in expand(folder, [pattern]) if (found := stamp(file))}


def _written(folder: Path, pattern: str, before: Mapping[Path, Stamp]) -> list[Path]:
    if written := [file for file, now in _stamps(folder, pattern).items() if before.get(file) != now]:
        return written
    left = f" {os.path.relpath(next(iter(before)), folder)} is left from an earlier run." if before else ""
    raise GateError("stale-result", f'the command did not write "{pattern}".{left}')
