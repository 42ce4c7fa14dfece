"""A hang or a crash costs one case, and ends no process but the stage's own."""

import signal
import subprocess
import sys

import pytest

from tests.projects import is_running

CORRECTNESS = ("gfx1201", "--stage", "correctness")
HANG = """
def test_hang():
    import os, pathlib, subprocess, time
    child = subprocess.Popen(["sleep", "600"])
    pathlib.Path("../pids.new").write_text(f"{os.getpid()} {child.pid}")
    os.rename("../pids.new", "../pids")
    time.sleep(600)
"""


def put_first(project, case):
    project.edit("correctness.py", "def test_plain", f"{case}\ndef test_plain")


def declare(project, line):
    project.edit("kernelgate.yml", "[correctness.py]", f"[correctness.py]\n      {line}")


def pids(project):
    return (project.root.parent / "pids").read_text().split()


def test_a_hang_ends_the_stages_group_and_no_other(tiny, eventually):
    put_first(tiny, HANG)
    declare(tiny, "case_seconds: 3")
    with subprocess.Popen(["sleep", "600"]) as bystander:
        run = tiny.run(*CORRECTNESS)
        survived = bystander.poll() is None
        bystander.kill()
    assert (run.code, run.codes, run.summary["tests"]["passed"], survived) == (1, ["hang"], 2, True)
    eventually(lambda: not any(map(is_running, pids(tiny))))


@pytest.mark.parametrize(
    ("statement", "said"),
    [("import ctypes; ctypes.string_at(0)", "Segmentation fault"), ("import os; os._exit(0)", "exited with status 0")],
)
def test_a_crash_costs_one_case(tiny, statement, said):
    tiny.edit("correctness.py", "def test_fast", f"def test_crash(): {statement}\ndef test_fast")
    run = tiny.run(*CORRECTNESS)
    assert (run.codes, run.summary["tests"]["passed"]) == (["crash"], 2)
    assert said in run.messages


def test_the_stage_has_a_time_limit_too(tiny):
    put_first(tiny, HANG)
    declare(tiny, "stage_seconds: 2")
    run = tiny.run(*CORRECTNESS)
    assert (run.code, run.codes[-1]) == (1, "stage-timeout")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_case_running(tiny, eventually, ending):
    put_first(tiny, HANG.replace('"600"', '"0"') if ending == signal.SIGKILL else HANG)
    command = [sys.executable, "-m", "kernelgate", "run", *CORRECTNESS]

    def restore_interrupt():  # a shell's background job starts with it ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, cwd=tiny.root, env=tiny.environment, preexec_fn=restore_interrupt) as run:
        eventually((tiny.root.parent / "pids").exists)
        run.send_signal(ending)
    assert run.returncode != 0
    eventually(lambda: not any(map(is_running, pids(tiny))))
    assert not list(tiny.root.glob("evidence/*/*/correctness-*"))


@pytest.mark.parametrize(
    ("file", "text", "code", "said"),
    [
        ("correctness.py", "import no_such_module", "case-failed", "No module named 'no_such_module'"),
        ("conftest.py", "raise RuntimeError('broken conftest')", "no-start", "broken conftest"),
        (
            "correctness.py",
            "import pytest\npytest.importorskip('absent')",
            "undeclared-skip",
            "could not import 'absent'",
        ),
        ("correctness.py", "import pytest\n@pytest.mark.xfail\ndef test_x(): 1 / 0", "undeclared-skip", "xfail"),
        ("correctness.py", "def test_x():\n    import pytest\n    pytest.exit('', 0)", "crash", "exited with status 0"),
        ("conftest.py", "def pytest_collection_modifyitems(items): items.pop()", "route-count", "on route fast, ran 0"),
        (
            "conftest.py",
            "@pytest.fixture(autouse=True)\ndef late():\n    yield\n    1 / 0",
            "case-failed",
            "ZeroDivision",
        ),
    ],
)
def test_no_way_of_not_running_is_green(tiny, file, text, code, said):
    tiny.append(file, text)
    run = tiny.run(*CORRECTNESS)
    assert (run.code, run.codes[0]) == (1, code)
    assert said in run.messages


def test_settings_from_outside_the_suite_select_nothing(tiny):
    tiny.env["PYTEST_ADDOPTS"] = "-k plain"
    tiny.write("pytest.ini", "[pytest]\naddopts = --collect-only")
    assert tiny.run(*CORRECTNESS).summary["tests"]["passed"] == 2


def test_a_collection_that_takes_too_long_says_what_to_do(wrapped):
    wrapped.write("test_a.py", "import time; time.sleep(600)")
    wrapped.declare(correctness={"pytest": [], "case_seconds": 0.2})
    impatient = "import kernelgate.cli as c, kernelgate.harnesses.pytest_process as p; p._START_SECONDS = 0; c.main()"
    run = wrapped.python("-c", impatient, "run", "cpu", "--json")
    assert (run.codes, "ran no case in 0.2 s" in run.messages) == (["no-start"], True)
