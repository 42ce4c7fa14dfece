"""Runs that are refused, killed, out of disk or side by side."""

import errno
import signal
import subprocess
import sys

import pytest

from kernelgate import bash, processes, report
from kernelgate.collect import Collection
from kernelgate.git import git
from tests.projects import is_running
from tests.results import write


def start(project, *words):
    command = [sys.executable, "-m", "kernelgate", "run", "cpu", *words]
    return subprocess.Popen(command, cwd=project.root, env=project.environment, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("words", [["sm_90"], ["cpu", "--stage", "speed"], ["cpu", "--typo"], ["cpu", "--shard", "0"]])
def test_a_refused_run_withdraws_its_own_report_and_no_other(wrapped, words):
    wrapped.declare()
    for folder in ("evidence", "other"):
        write(Collection([]), wrapped.root / folder / "report")
    assert wrapped.kernelgate("run", *words, "--out=other").code == 2
    assert [file.parts[-3] for file in wrapped.root.glob("*/report/report.md")] == ["evidence"]


def test_so_does_one_whose_configuration_is_wrong(wrapped):
    write(Collection([]), wrapped.declare(inputs=["gone"]).root / "evidence/report")
    assert (wrapped.run("cpu").code, list(wrapped.root.glob("evidence/report/*"))) == (2, [])


def test_a_refused_session_keeps_the_report_of_its_nox_command_red(wrapped):
    wrapped.declare()
    assert [wrapped.run(arch, "--batch", "a").code for arch in ("sm_90", "cpu")] == [2, 0]
    assert "the run of sm_90 did not finish" in wrapped.report


def test_a_killed_run_leaves_no_child_no_worktree_and_no_report(wrapped, eventually):
    children = "sleep 600 & a=$!; setsid sleep 600 & b=$!; bash -mc 'sleep 600 & echo $! > ../own-group'"
    command = f"cd {wrapped.root}; {children}; echo $$ $a $b $(cat ../own-group) > ../new; mv ../new ../pids; wait"
    wrapped.declare(correctness={"command": command}).commit()
    write(Collection([]), wrapped.root / "evidence/report")
    with start(wrapped, "--against", "HEAD") as run:
        eventually((wrapped.root.parent / "pids").exists)
        run.send_signal(signal.SIGKILL)
    eventually(lambda: not any(map(is_running, wrapped.read("../pids").split())))
    assert "\n" not in git(wrapped.root, "worktree", "list")
    assert not list(wrapped.root.glob("evidence/report/*"))


def test_two_runs_in_one_checkout_take_turns(wrapped, junit):
    alone = "mkdir ../busy; sleep 0.3; rmdir ../busy"
    build = {"sources": ["source"], "command": f'{alone}; touch "$KERNELGATE_BUILD/a"', "binaries": ["a"]}
    wrapped.declare(build=build, correctness={"command": f'{alone}; test -e "$KERNELGATE_BUILD/a"; {junit("a")}'})
    with start(wrapped) as first, start(wrapped) as second, start(wrapped, "--out", "other") as third:
        assert [run.wait() for run in (first, second, third)] == [0, 0, 0]


def test_a_full_disk_is_the_machines_fault(wrapped):
    run = wrapped.declare(
        build={"sources": ["source"], "command": "cp kernelgate.yml /dev/full", "binaries": ["a"]}
    ).run("cpu")
    assert (run.code, run.codes) == (3, ["machine-fault"])


def test_half_a_report_is_none(tmp_path, monkeypatch):
    def no_space(page):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(report.html, "render", no_space)
    with pytest.raises(OSError, match="full"):
        write(Collection([]), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_builds_whole_log_is_kept_and_its_first_error_is_shown(wrapped):
    command = "echo cc -Werror error.c; echo 'k.cu(7): error: the cause' >&2; seq 5000; exit 2"
    run = wrapped.declare(build={"sources": ["source"], "command": command, "binaries": ["a"]}).run("cpu")
    assert run.messages.splitlines()[1:3] == ["k.cu(7): error: the cause", "1"]
    assert len(wrapped.read("evidence/cpu/s/build-built/log.txt").splitlines()) == 5002


def test_a_long_command_shows_its_newest_line(tmp_path, monkeypatch):
    def progress(line):
        if line.endswith("s: [2/9] k.cu"):
            (tmp_path / "seen").touch()

    monkeypatch.setattr(processes, "_PROGRESS_SECONDS", 0.01)
    command = "echo '[1/9] a.cu'; echo '[2/9] k.cu' >&2; until test -e seen; do sleep 0.01; done"
    assert bash.run(command, seconds=60, cwd=tmp_path, env={}, progress=progress).status == 0
