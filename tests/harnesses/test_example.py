"""The wrapped example, through the same stages as a compiled suite."""

import json

import pytest

from tests.projects import CRC32_WITH_A_CLOCK, Folder

PYTEST = 'python -m pytest -q test_crc32.py --junitxml "$KERNELGATE_RESULTS/junit.xml"'


@pytest.fixture
def crc32(tmp_path):
    project = Folder.copy("examples/crc32", tmp_path / "a folder's name")
    project.edit("kernelgate.yml", *CRC32_WITH_A_CLOCK)
    return project


def test_all_four_stages_with_the_host_as_the_hardware(crc32):
    run = crc32.run("cpu", "--require", "hardware")
    assert (run.code, run.summary["tests"]["passed"]) == (0, 11)
    assert set(run.stages.values()) == {("passed", "built"), ("passed", "hardware")}
    [row] = json.loads(crc32.read("evidence/*/*/throughput-hardware/samples.json"))["rows"]
    assert [len(row[arm]["rounds"]) for arm in ("baseline", "candidate", "control")] == [6, 6, 6]
    assert (row["verdict"], row["ratio"]) == ("faster", 0.5)
    assert "route not proven" in crc32.read("evidence/report/report.md")


def test_a_wrong_route_fails_both_proofs_and_is_never_timed(crc32):
    crc32.edit(
        "crc32.c", "byte < 256; ++byte) table[byte] = shift_byte(byte)", "byte < 256; ++byte) table[byte] = byte"
    )
    run = crc32.run("cpu")
    assert [status for status, _ in run.stages.values()] == ["passed", "failed", "failed", "not-run"]
    assert set(run.codes) == {"case-failed", "not-identical"}
    assert run.summary["benchmarks"] == []


@pytest.mark.parametrize(
    ("stage", "old", "new", "code"),
    [
        ("build", "cc -O2", "false", "command-failed"),
        ("build", "binaries: [crc32]", "binaries: [crc33]", "missing-binary"),
        ("correctness", PYTEST, "'true'", "no-cases"),
        ("correctness", PYTEST, f"{PYTEST} && exit 7", "command-failed"),
        ("correctness", PYTEST, f"{PYTEST} -k 65535", "case-count"),
        ("correctness", PYTEST, 'echo "<testsuite" > "$KERNELGATE_RESULTS/a.xml"', "unreadable"),
        ("correctness", PYTEST, "sleep 600\n      stage_seconds: 0.2", "hang"),
        ("equivalence", "numbers: seq 100000 |", "numbers: exit 0;", "no-output"),
        ("throughput", "short: printf", "short: test $CRC_TABLE = 0; printf", "command-failed"),
        ("throughput", "2 - CRC_TABLE", "2 + CRC_TABLE", "slower"),
        (
            "throughput",
            "candidate: *on",
            "candidate: *on\n      floors: [{row: s*, device: cpu, speedup: 0.1}]",
            "floor",
        ),
    ],
)
def test_each_gate_goes_red(crc32, stage, old, new, code):
    crc32.edit("kernelgate.yml", old, new)
    run = crc32.run("cpu", "--stage", stage)
    assert (run.code, run.stages[stage][0], run.codes[0]) == (1, "failed", code)
