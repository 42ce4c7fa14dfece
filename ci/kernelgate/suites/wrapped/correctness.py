"""A wrapped suite's own tests: one command, and the result files that this very run of it wrote."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kernelgate.config.commands import TestCommand
from kernelgate.config.patterns import expand
from kernelgate.errors import GateError
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.digests import files_under
from kernelgate.evidence.files import Stamp, stamp
from kernelgate.formats import read_results, unknown_format
from kernelgate.suites.protocol import Outcome
from kernelgate.suites.wrapped import proof
from kernelgate.suites.wrapped.shell import Shell

Stamps = dict[Path, Stamp]


def run_tests(shell: Shell, declared: TestCommand) -> Outcome:
    outcome, folder = Outcome(), shell.variant.folder
    before = {pattern: _stamps(folder, pattern) for pattern in declared.results}
    with _noting(outcome), shell.arm("", declared, watched=True) as arm, tempfile.TemporaryDirectory() as fresh:
        finished = arm.run(declared.command, shell.stage_seconds, {"KERNELGATE_RESULTS": fresh})
        outcome.log, files = finished.output, sorted(files_under(Path(fresh)))
        for pattern, then in before.items():
            with _noting(outcome):
                files += _written(folder, pattern, then)
        for file in dict.fromkeys(files):
            with _noting(outcome):
                _add_cases(outcome, file, shell.job.selection or "")
        outcome.launches = arm.launches()
        if finished.status is None or not any(case.is_red for case in outcome.cases):
            finished.require_success("the command")
            _prove(outcome, shell, declared)
    return outcome


def _prove(outcome: Outcome, shell: Shell, declared: TestCommand) -> None:
    routes, by_case = shell.entry.routes, defaultdict(list)
    for each in outcome.launches:
        by_case[each.case].append(each)
    outcome.cases = [
        case._replace(properties=(*case.properties, *proof.properties(own, routes)))
        if (own := by_case.get(case.name))
        else case
        for case in outcome.cases
    ]
    proof.require_route(declared.route, outcome.launches, routes, "the command")
    outcome.proofs += [f"route {declared.route}, and no other"] if declared.route else []
    proof.prove(outcome, shell.job, "", declared, routes)


@contextmanager
def _noting(outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except GateError as error:
        outcome.problems.append(Problem.of(error))


def _stamps(folder: Path, pattern: str) -> Stamps:
    return {file: found for file in expand(folder, [pattern]) if (found := stamp(file))}


def _written(folder: Path, pattern: str, before: Stamps) -> list[Path]:
    if written := [file for file, now in _stamps(folder, pattern).items() if before.get(file) != now]:
        return written
    left = f" {os.path.relpath(next(iter(before)), folder)} is left from an earlier run." if before else ""
    raise GateError("stale-result", f'the command did not write "{pattern}".{left}')


def _add_cases(outcome: Outcome, file: Path, selection: str) -> None:
    if (results := read_results(file.name, file.read_bytes())) is None:
        raise unknown_format(file.name)
    outcome.cases += [case for case in results.cases if selection in case.name]
    outcome.problems += results.problems
