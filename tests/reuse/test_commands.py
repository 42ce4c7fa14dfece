"""--reuse on a project's own commands and its own pytest run."""

import os
import shutil

import pytest

from tests.projects import REPOSITORY

RUN = "cpu", "--reuse"


@pytest.fixture
def scripts(wrapped, tally):
    """Each case is a script. The first reads a file that git ignores."""
    wrapped.write("cases/a.sh", "grep -q right data/ignored\n")
    wrapped.write("cases/b.sh", '[ ! -e cases/broken ] && [ -z "${BROKEN:-}" ] && [ ! -e "$TALLY.broken" ]\n')
    wrapped.write("data/ignored", "right")
    wrapped.write("data/.gitignore", "ignored")
    wrapped.write("README.md", "")
    wrapped.env["TALLY"] = str(tally.file)
    command = 'basename "$KERNELGATE_CASE" .sh >> "$TALLY"; bash "$KERNELGATE_CASE"'
    wrapped.declare(correctness={"each": "cases/*.sh", "command": command}).commit()
    assert (wrapped.run(*RUN).code, tally()) == (0, ["a", "b"])
    return wrapped


@pytest.mark.parametrize(
    ("change", "words", "code", "ran", "cause"),
    [
        (lambda p: p.write("README.md", "more"), [], 0, [], ""),
        (lambda p: p.env.update(GITHUB_RUN_ID="7", TERM="dumb"), [], 0, [], ""),
        (lambda p: p.append("cases/b.sh", "true"), [], 0, ["b"], "cases/b.sh changed"),
        (lambda p: p.write("data/ignored", "wrong"), [], 1, ["a"], "data/ignored changed"),
        (lambda p: p.write("cases/broken", ""), [], 1, ["a", "b"], "the list of the project's files changed"),
        (lambda p: p.env.update(BROKEN="1"), [], 1, ["a", "b"], "$BROKEN changed"),
        (lambda p: p.edit("kernelgate.yml", "bash", "sh"), [], 0, ["a", "b"], "the configuration changed"),
        (lambda p: None, ["--seed", "10000"], 0, ["a", "b"], "the seed differs"),
        (lambda p: [f.write_text("{") for f in p.root.glob("evidence/.*/passes/**/*.json")], [], 0, ["a", "b"], ""),
    ],
    ids=["unread", "idle variable", "script", "data", "new file", "variable", "command", "seed", "damaged store"],
)
def test_what_makes_a_script_run_again(scripts, tally, change, words, code, ran, cause):
    change(scripts)
    run = scripts.run(*RUN, *words)
    assert (run.code, run.summary["tests"]["total"], tally()) == (code, 2, ran), run.stderr
    assert cause in run.stderr


def test_a_failure_is_never_reused_and_nor_is_a_pass_that_follows_it(scripts, tally):
    (broken := tally.file.with_name("tally.broken")).touch()
    assert (scripts.run("cpu").code, tally()) == (1, ["a", "b"])  # without --reuse
    assert (scripts.run(*RUN).code, tally()) == (1, ["b"])
    broken.unlink()
    assert (scripts.run(*RUN).code, tally()) == (0, ["b"])
    assert (scripts.run(*RUN).code, tally()) == (0, ["b"])


def test_a_case_that_passes_on_a_retry_is_not_reused(wrapped, tally):
    command = f'echo a >> {tally.file}; [ "$(wc -l < {tally.file})" = 2 ]'
    wrapped.declare(correctness={"each": ["a"], "command": command, "retries": 1})
    for _ in range(2):
        assert (wrapped.run(*RUN).summary["doubts"][0]["code"], tally()) == ("flaky", ["a", "a"])


def test_one_command_is_reused_whole_and_a_time_never(wrapped, tally, junit):
    bench = f"echo timed >> {tally.file}; printf 'name,value,unit\\nrow,1,ms\\n'"
    wrapped.write("expected", "1")
    wrapped.declare(
        correctness={"command": f"echo tested >> {tally.file}; grep -q 1 expected; {junit('a', 'b')}"},
        throughput={"commands": {"b": bench}, "budget_seconds": 0.001, "allow_inconclusive": True},
    )
    assert (wrapped.run(*RUN).code, set(tally())) == (0, {"tested", "timed"})
    run = wrapped.run(*RUN)
    assert (run.summary["stages"][1]["reused"], set(tally())) == ({"no commit": 2}, {"timed"})
    wrapped.write("expected", "2")
    assert (wrapped.run(*RUN).code, tally()) == (1, ["tested"])


def test_a_build_tool_depends_on_files_that_it_does_not_open(wrapped, junit, needs):
    needs(shutil.which("make"), "make")
    wrapped.write("Makefile", "checked: check.c\n\tgrep -q right check.c\n\ttouch checked\n")
    wrapped.write("check.c", "right")
    wrapped.write("checked", "")
    os.utime(wrapped.root / "check.c", (0, 0))
    wrapped.declare(correctness={"command": f"make; {junit('a')}"})
    assert wrapped.run(*RUN).code == 0
    wrapped.write("check.c", "wrong")
    assert wrapped.run(*RUN).code == 1


def test_a_file_that_changes_while_the_cases_run_leaves_no_pass(wrapped, tally):
    wrapped.write("data", "right")
    wrapped.declare(correctness={"each": ["a"], "command": "grep -q right data; echo wrong > data"})
    assert [wrapped.run(*RUN).code for _ in range(2)] == [0, 1]


COUNTED = """
    import json, os, pytest

    def launch(kernel):
        with open(os.environ["KERNELGATE_COUNTERS"], "a") as counters:
            print(json.dumps({"kernel": kernel}), file=counters)

    @pytest.fixture(autouse=True)
    def tally(request):
        print(request.node.name, file=open(os.environ["TALLY"], "a"), flush=True)

    @pytest.fixture(scope="module")
    def shared():
        launch("third")

    def test_plain(shared):
        launch("scale_plain")
        assert True

    def test_fast(shared):
        launch("scale_fast")
        assert True
"""


def test_own_pytest_run_by_its_counters(wrapped, tiny_on_hip, tally, compile_for):
    source = (REPOSITORY / "tests/tiny/scale.cu").read_text()
    source += "".join(f'extern "C" __global__ void {name}(int* x) {{ *x = 1; }}\n' for name in ("third", "uncounted"))
    wrapped.write("test_a.py", COUNTED)
    wrapped.env |= tiny_on_hip.env | {"TALLY": str(tally.file)}
    build = {"sources": ["a.hsaco"], "command": 'cp a.hsaco "$KERNELGATE_BUILD"', "binaries": ["a.hsaco"]}
    wrapped.declare("gfx1201", build=build, correctness={"pytest": ["test_a.py"]})

    def run_with(old, new):
        nonlocal source
        source = source.replace(old, new)
        shutil.copy(compile_for("gfx1201", source), wrapped.root / "a.hsaco")
        run = wrapped.run("gfx1201", "--reuse")
        assert run.code == 0, run.stderr
        return tally()

    assert run_with("", "") == ["test_plain", "test_fast"]
    assert run_with("in[i] * factor", "in[i] + factor") == ["test_fast"]
    assert run_with("third(int* x) { *x = 1", "third(int* x) { *x = 2") == ["test_plain", "test_fast"]
    assert run_with("uncounted(int* x) { *x = 1", "uncounted(int* x) { *x = 2") == ["test_plain", "test_fast"]


def test_a_test_file_that_cannot_be_imported_stays_red(wrapped):
    wrapped.write("test_a.py", "def test_a():\n    assert True\n")
    wrapped.write("test_b.py", "import no_such_module\n")
    wrapped.declare(correctness={"pytest": ["test_a.py", "test_b.py"]})
    runs = [wrapped.run(*RUN) for _ in range(2)]
    assert [(run.code, run.summary["tests"]["errors"]) for run in runs] == [(1, 1), (1, 1)]
    assert runs[1].summary["stages"][1]["reused"] == {"no commit": 1}


@pytest.mark.parametrize("path", ["link", "../outside/data", '"$DATA"', "$(cat where)/*"])
def test_a_file_outside_the_project(wrapped, tmp_path, path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "data").write_text("right")
    wrapped.write("where", str(outside))
    wrapped.env["DATA"] = str(outside / "data")
    stage = {"each": ["a"], "command": f'[ "$(cat {path})" = right ]'}
    wrapped.declare(correctness=stage, inputs=["../outside"] * ("*" in path))
    if path == "link":
        (wrapped.root / path).symlink_to(outside / "data")
    assert [wrapped.run(*RUN).summary["stages"][1].get("reused") for _ in range(2)] == [None, {"no commit": 1}]
    (outside / ("more" if "*" in path else "data")).write_text("wrong")
    assert wrapped.run(*RUN).code == 1
