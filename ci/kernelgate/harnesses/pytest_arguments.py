"""How pytest is started for a suite's own files or for a project's own run, and which files must then give a case."""

import os
import sys
from pathlib import Path

from kernelgate import processes
from kernelgate.config.section import expand
from kernelgate.config.stages import OwnPytest, Tests
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.outcome import Findings
from kernelgate.files import files_under
from kernelgate.harnesses.journal import Collected
from kernelgate.processes import Changes

# `python -m pytest`, with our imports hidden from the garbage collector. Going through them, above all at the exit,
# would take a quarter of a short process, and a timed stage starts dozens.
_LAUNCHER = """import gc, runpy
gc.disable()
import pytest, kernelgate.testing.session
gc.freeze()
gc.enable()
runpy.run_module("pytest", run_name="__main__", alter_sys=True)"""
_ALWAYS = ["-P", "-c", _LAUNCHER, "-p", "kernelgate.testing.plugin", "--continue-on-collection-errors", "--tb=short"]
# With `tests`, only the suite's own folder decides what runs. No ini file or plugin can drop or repeat a case.
_APART = ["-p", "no:cacheprovider", "-c", os.devnull, "--rootdir=.", "--confcutdir=.", "--capture=sys", "-q"]
_APART += ["-p", "no:unraisableexception"]  # whose garbage collections would add a tenth to each timed process


def pytest_command(section: Tests | OwnPytest, folder: Path, assignment: Path) -> list[str]:
    command = [sys.executable, *_ALWAYS, f"--kernelgate-assignment={assignment}"]
    if isinstance(section, Tests):
        # Relative, because pytest takes a [ anywhere in a path for the start of a case's parameters.
        return [*command, *_APART, *(f"./{os.path.relpath(path, folder)}" for path in expand(folder, section.tests))]
    command += ["-o", f"cache_dir={assignment.with_name('cache')}"]  # so that --lf finds no earlier run
    for word in section.pytest:  # as a shell would
        paths = expand(folder, [word]) if "*" in word and not command[-1].endswith("-glob") else []
        command += [os.path.relpath(path, folder) for path in paths] or [word]
    return command


def pytest_variables(section: Tests | OwnPytest, folder: Path, assignment: Path, env: Changes) -> Changes:
    """What the user's shell has set for pytest is no part of the project."""
    shell = {"PYTEST_ADDOPTS": None, "PYTEST_PLUGINS": None}
    if isinstance(section, Tests):
        env = {**env, **shell, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    else:
        env = {**shell, **env, **section.env, "KERNELGATE_COUNTERS": str(assignment.with_name("counters.jsonl"))}
        search_path = [str(folder), processes.environment(env).get("PYTHONPATH")]  # as `python -m pytest` has it
        env["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    return env | processes.package_on_path(env)


def judge_files(section: Tests | OwnPytest, folder: Path, collected: Collected) -> Findings:
    fruitful = {place for file in collected.files for place in (file.resolve(), *file.resolve().parents)}
    if isinstance(section, Tests):
        key, named, ignored = "tests", {pattern: expand(folder, [pattern]) for pattern in section.tests}, set()
    else:
        key, named = "pytest", {os.path.relpath(path, folder): [path] for path in collected.named}
        ignored = {path.resolve() for path in collected.ignored}
    left_out = []
    for name, paths in named.items():
        if fruitful.isdisjoint(path.resolve() for path in paths):
            yield Problem(code="no-cases", message=f'"{key}" names {name}, which gave no case.')
            continue
        for file in (file.resolve() for path in paths for file in files_under(path) if file.match("test_*.py")):
            if not ignored.isdisjoint((file, *file.parents)):
                left_out.append(os.path.relpath(file, folder))
            elif file not in fruitful:
                yield Doubt(code=Kind.UNCOLLECTED_TEST, message=f"{os.path.relpath(file, folder)} gave no case.")
    if left_out:
        more = f" and {len(left_out) - 1:,} more test files" * (len(left_out) > 1)
        yield f"{min(left_out)}{more}, which pytest is told to ignore"
