"""Scripts as cases, known failures, retries, forbidden output, and what `strict` makes of doubts."""

import pytest

from kernelgate.errors import MachineFault
from kernelgate.harnesses.sanitizer import read_findings

ARMS = {"baseline": {"env": {"NEW": 0}}, "candidate": {"env": {"NEW": 1}}}


def report(*cases):
    """A command that reports these cases, each as NAME or NAME:ELEMENT."""
    parts = (case.partition(":") for case in cases)
    body = "".join(f"<testcase name='{name}'>{f'<{inner}/>' if inner else ''}</testcase>" for name, _, inner in parts)
    return f'echo "<testsuite>{body}</testsuite>" > "$KERNELGATE_RESULTS/a.xml"'


KNOWN = {"known_failures": [{"case": "mul", "reason": "rounds twice"}]}
NO_FP8 = "skipped message='no fp8 here'"


@pytest.mark.parametrize(
    ("command", "keys", "codes"),
    [
        (report("add", "mul:failure") + "; exit 1", KNOWN, []),
        (report("add", "mul:failure") + "; kill -SEGV $$", KNOWN, ["command-failed"]),
        (report("add", "mul"), KNOWN, ["known-failure-passes"]),
        (report("add"), KNOWN, ["unused-pattern"]),
        (report("add", f"mul:{NO_FP8}"), {"skips": [{"because": "no fp8*"}], "passed": 1}, []),
        (report("add", f"mul:{NO_FP8}"), {"skips": [{"because": "no fp8*"}], "passed": 2}, ["case-count"]),
        (report("add", f"mul:{NO_FP8}"), {"skips": [{"because": "no bf16*"}]}, ["undeclared-skip"]),
        (report("add") + "; echo 3 MISMATCHES >&2", {"forbid_output": ["MISMATCH"]}, ["forbidden-output"]),
        (report("add") + '; echo notes > "$KERNELGATE_RESULTS/notes.txt"', {}, []),
        (report("add") + '; echo "<html/>" > "$KERNELGATE_RESULTS/b.xml"', {}, ["unreadable"]),
        (report("add") + "; python -O -c pass", {}, ["no-assertions"]),
    ],
)
def test_one_command(wrapped, command, keys, codes):
    assert wrapped.declare(correctness={"command": command, **keys}).run("cpu").codes == codes


def test_a_known_failure_of_test_backend_ops_explains_its_tally(wrapped):
    lines = ["Backend 1/1: CUDA0", "  ADD(n=1): OK", "  MUL(n=1): FAIL", "  1/2 tests passed", "  Backend CUDA0: FAIL"]
    wrapped.write("ops.log", "\n".join([*lines, "0/1 backends passed", "FAIL", ""]))
    known = [{"case": "MUL(*", "reason": "r"}]
    wrapped.declare(correctness={"command": 'cp ops.log "$KERNELGATE_RESULTS"; false', "known_failures": known})
    assert wrapped.run("cpu").messages == ""


def test_a_case_that_passes_on_a_retry_is_flaky(wrapped):
    command = f"if [ -e ../tried ]; then {report('a', 'b')}; else touch ../tried; {report('a', 'b:failure')}; false; fi"
    run = wrapped.declare(correctness={"command": command, "retries": 2}).run("cpu")
    assert (run.code, [(doubt["code"], doubt["case"]) for doubt in run.summary["doubts"]]) == (0, [("flaky", "b")])


def test_each_script_is_a_case_and_only_a_failed_one_runs_again(wrapped):
    scripts = {"a": "true", "b": "echo differs; exit 2", "c": "echo failed!", "d": "true"}
    for name, text in scripts.items():
        wrapped.write(f"ops/{name}.sh", f"echo {name} >> ../ran; {text}")
    stage = {"each": "ops/*.sh", "command": 'sh "$KERNELGATE_CASE"', "retries": 1, "forbid_output": ["failed!"]}
    run = wrapped.declare(correctness=stage).run("cpu")
    assert (run.codes, run.summary["tests"]["passed"]) == (["command-failed", "forbidden-output"], 2)
    assert "ops/b.sh: the command exited with status 2.\ndiffers" in run.messages
    assert wrapped.read("../ran").split() == list("abbccd")


def test_fail_fast_stops_at_the_first_red_case(wrapped):
    stage = {"each": ["a", "b", "c"], "command": "[ $KERNELGATE_CASE = a ]", "cases": 3}
    run = wrapped.declare(correctness=stage, equivalence={"commands": {"e": "echo 1"}, **ARMS}).run(
        "cpu", "--fail-fast"
    )
    assert (run.codes, run.summary["tests"]["total"]) == (["command-failed"], 2)
    assert list(run.stages) == ["build", "correctness"]
    assert "--fail-fast" in wrapped.report


@pytest.mark.parametrize(
    ("stage", "code"),
    [
        ({"commands": {"a": "echo 1"}, "baseline": None, "candidate": {"env": {"UNSET": None}}}, "same-arms"),
        ({"commands": {"a": "echo"}, **ARMS}, "empty-output"),
        ({"commands": {"a": "true | md5sum"}, **ARMS}, "empty-output"),
        ({"commands": {"a": "echo 0.001"}, "compare": "arrays", "atol": 0.1, **ARMS}, "weak-tolerance"),
        ({"commands": {"a": "false | wc -l"}, **ARMS}, "pipe-status"),
    ],
)
def test_a_doubt_of_two_arms(wrapped, stage, code):
    run = wrapped.declare(equivalence=stage).run("cpu")
    assert (run.code, [doubt["code"] for doubt in run.summary["doubts"]]) == (0, [code])


def test_strict_makes_a_doubt_red_until_it_is_accepted(wrapped):
    stage = {"each": ["a", "b"], "command": "false | cat"}
    assert "2 doubts" in wrapped.declare(correctness=stage).kernelgate("run", "cpu").stdout
    accepted = [{"doubt": "pipe-status", "case": "a", "reason": "false says no"}]
    wrapped.declare(correctness={**stage, "accepted_doubts": accepted}).append("kernelgate.yml", "strict: true")
    run = wrapped.run("cpu")
    assert (run.codes, [doubt["accepted"] for doubt in run.summary["doubts"]]) == (
        ["pipe-status"],
        ["false says no", None],
    )
    assert "accepted: false says no" in wrapped.report


def test_variables_are_passed_as_they_were_typed(wrapped):
    wrapped.declare(env="TYPED", correctness={"each": "a", "command": "echo $A $B $C $D $E ${F-unset} > ../seen"})
    wrapped.edit("kernelgate.yml", "TYPED", "{<<: {A: OFF}, B: 0x1F, C: 1e3, D: 12:30, E: 2024-01-01, F: null}")
    assert (wrapped.run("cpu").code, wrapped.read("../seen")) == (0, "OFF 0x1F 1e3 12:30 2024-01-01 unset\n")


def test_a_stale_installed_copy_is_a_doubt(wrapped):
    wrapped.write("src/ops/__init__.py", "VALUE = 2")
    wrapped.write("../site-packages/ops/__init__.py", "VALUE = 1")
    stage = {"each": "a", "command": "PYTHONPATH=$PYTHONPATH:../site-packages python -c 'import ops'"}
    run = wrapped.declare(build={"sources": ["src"]}, correctness=stage).run("cpu")
    assert [doubt["code"] for doubt in run.summary["doubts"]] == ["installed-copy"]


def sanitizer_log(*lines):
    return "".join(f"========= {line}\n" for line in ("COMPUTE-SANITIZER", *lines))


def test_a_sanitizer_s_findings_are_counted_by_place():
    read = ["Invalid __global__ read of size 4 bytes", "    at norm(float*)+0x40 in norm.cu:7"]
    log = sanitizer_log(
        *read, "    by thread (8,0,0)", "", *read, "    by thread (9,0,0)", "", "ERROR SUMMARY: 2 errors"
    )
    assert read_findings("memcheck", log).message.endswith("in norm.cu:7 by thread (8,0,0) (2 times)")
    assert not read_findings(
        "memcheck", sanitizer_log("Target application returned an error", "ERROR SUMMARY: 0 errors")
    )
    with pytest.raises(MachineFault, match="Device not supported"):
        read_findings("memcheck", sanitizer_log("Error: Device not supported. Please refer to the documentation"))
