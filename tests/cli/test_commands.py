import os
import re
from importlib import metadata

import pytest

from kernelgate.cli import project
from kernelgate.cli.run import check_folder
from kernelgate.cli.terminal import plain
from kernelgate.collect import Collection
from kernelgate.errors import MachineFault
from kernelgate.evidence.cases import Results
from kernelgate.evidence.cell import Problem
from kernelgate.git import git
from tests.projects import Folder


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["gfx1210"], 'Did you mean "gfx1201"?'),
        (["gfx942"], 'names "gfx942"'),
        (["sm_80"], 'has gfx1201, sm_70, sm_90, and not sm_80. Add it to the top-level "archs"'),
        (["gfx1201", "--suite", "tinny"], 'Did you mean "tiny"?'),
        (["gfx1201", "--stage", "speed"], "speed"),
        (["gfx1201", "--config", "absent.yml"], "absent.yml: cannot be read"),
        (["gfx1201", "--out", "scale.cu"], "is a file"),
    ],
)
def test_wrong_usage_is_exit_2_and_writes_nothing(tiny, words, said):
    run = tiny.kernelgate("run", *words)
    assert (run.code, run.stdout) == (2, "")
    assert said in run.stderr
    assert not (tiny.root / "evidence").exists()


def test_a_run_ends_with_the_problems_the_table_and_the_reports_path(tiny):
    tiny.edit("cases.py", "2 * values", "3 * values")
    tiny.write("noxfile.py", "import nox")  # which has no session to reproduce it with
    run = tiny.kernelgate("run", "gfx1201", "--seed", "5", "--out", "results")
    lines = [" ".join(line.split()) for line in run.stdout.splitlines()]
    assert run.code == 1
    assert lines[1].startswith("gfx1201 / tiny / correctness: test_plain: 100 of 100 elements differ")
    assert (
        "Reproduce: kernelgate run gfx1201 --config kernelgate.yml --stage correctness --suite tiny --seed 5" in lines
    )
    assert "tiny correctness failed simulated not-identical" in lines
    assert lines[-1] == "Report: results/report/report.md"
    assert "correctness: 1/2 test_plain" in run.stderr


def test_a_run_that_ends_early_leaves_no_earlier_verdict(tiny):
    tiny.write("evidence/report/report.md", "<!-- kernelgate report -->\n# kernelgate: passed")
    assert tiny.run("gfx1201", "--against", "no-such-commit").code == 2
    assert not list(tiny.root.glob("evidence/report/*"))


def test_git_ignores_the_evidence_folder_and_collect_ignores_what_says_so(tiny):
    tiny.commit()
    (tiny.root / ".gitignore").unlink()
    tiny.run("gfx1201", "--stage", "build", "--batch", "a")
    assert "evidence" not in git(tiny.root, "status", "--porcelain")
    tiny.kernelgate("collect", "evidence", "--out", "merged")
    assert "no known format" not in tiny.read("merged/report.md")


def test_a_read_only_folder_is_refused_before_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path)  # root may write anywhere
    with pytest.raises(MachineFault, match=f"{tmp_path} is read-only"):
        check_folder(tmp_path / "new/report")


def test_a_file_that_cannot_be_written_is_named(tiny):
    run = tiny.kernelgate("plan", "--out", "scale.cu/plan.json")
    assert (run.code, run.stderr) == (3, "kernelgate: scale.cu: File exists.\n")


def test_a_failed_gate_outranks_a_machine_fault():
    def exit_code(*codes):
        return Collection([], Results(problems=[Problem(code=code, message="") for code in codes])).exit_code

    assert (exit_code(), exit_code("machine-fault"), exit_code("machine-fault", "nan")) == (0, 3, 1)


def test_doctor_gives_each_declared_arch_its_level_and_next_step(tiny_on_hip):
    lines = {line.split()[0]: line for line in tiny_on_hip.kernelgate("doctor").stdout.splitlines() if line.strip()}
    assert "hardware (Stand-in Radeon)" in lines["gfx1201"]
    assert all(part in lines["gfx942"] for part in ("simulated", "this machine has only Stand-in Radeon (gfx1201)"))
    assert "sm_86" not in lines


def test_doctor_gives_one_command_for_the_extras_that_are_missing(tiny, monkeypatch, capsys):
    def distributions(name):
        return [] if name in ("ziglang", "nvidia-ml-py") else installed(name=name)

    installed = metadata.distributions
    monkeypatch.setattr(project, "_examine", lambda loaded, arch, pin: ([arch.name], ["the same note"]))
    monkeypatch.setattr(metadata, "distributions", distributions)
    project.doctor(tiny.root / "kernelgate.yml")
    said = capsys.readouterr().out
    assert said.count("the same note") == 1
    assert re.search(r"pip install -e '.*\[(amd,)?clang,nvidia]'", said)


def test_doctor_needs_no_project(tmp_path):
    run = Folder(tmp_path).kernelgate("doctor")
    assert run.code == 0
    assert all(arch in run.stdout for arch in ("gfx950", "sm_120", "cpu"))


def test_a_tests_words_cannot_command_the_terminal_or_the_ci_log():
    assert plain("\x1b[31mred\x1b]0;x\x07\n  ::error::a ##[group]b") == "red]0;x\n  : :error::a ## [group]b"
