import pytest

from kernelgate.cli.terminal import plain
from kernelgate.collect.collection import Collection
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.results import Results
from tests.projects import Folder


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["gfx1210"], 'Did you mean "gfx1201"?'),
        (["gfx942"], 'names "gfx942"'),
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


def test_a_failed_gate_outranks_a_machine_fault():
    def exit_code(*codes):
        return Collection([], Results(problems=[Problem(code=code, message="") for code in codes])).exit_code

    assert (exit_code(), exit_code("machine-fault"), exit_code("machine-fault", "nan")) == (0, 3, 1)


def test_doctor_gives_each_declared_arch_its_level_and_next_step(tiny_on_hip):
    lines = {line.split()[0]: line for line in tiny_on_hip.kernelgate("doctor").stdout.splitlines() if line.strip()}
    assert "hardware (Stand-in Radeon)" in lines["gfx1201"]
    assert all(part in lines["gfx942"] for part in ("simulated", "this machine has only Stand-in Radeon (gfx1201)"))
    assert "sm_86" not in lines


def test_doctor_needs_no_project(tmp_path):
    run = Folder(tmp_path).kernelgate("doctor")
    assert run.code == 0
    assert all(arch in run.stdout for arch in ("gfx950", "sm_120", "cpu"))


def test_a_tests_words_cannot_command_the_terminal_or_the_ci_log():
    assert plain("\x1b[31mred\x1b]0;x\x07\n  ::error::a ##[group]b") == "red]0;x\n  : :error::a ## [group]b"
