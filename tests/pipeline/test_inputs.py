"""Evidence is current only while all that it was made from is unchanged, and nothing else makes it stale."""

import shutil

import pytest

from kernelgate import pipeline
from kernelgate.collect import collect
from kernelgate.config.load import load
from kernelgate.evidence.cell import Level, Stage
from kernelgate.git import git
from kernelgate.inputs import expected_evidence
from kernelgate.plan import Request, plan
from tests.projects import NO_GPUS, Folder, Wrapped

ALL = ["build", "correctness"]
PASS = """echo '<testsuite><testcase name="a"/></testsuite>' > "$KERNELGATE_RESULTS/a.xml" """


@pytest.fixture(autouse=True)
def _no_gpus(monkeypatch):
    for name, value in NO_GPUS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("GITHUB_RUN_ID", raising=False)


def run(folder, *stages, out=None):
    project = load(folder.root / "kernelgate.yml")
    arch = project.archs[0]
    request = Request(project.chosen([arch], ()), [Stage(stage) for stage in stages or ALL], out=out)
    return {
        stage.manifest.cell.stage: stage.manifest for stage in pipeline.run(project, arch, request, lambda *_: None)
    }


def stale(folder, evidence="evidence"):
    """The stages that the collector no longer accepts."""
    project, file = load(folder.root / "kernelgate.yml"), folder.root.parent / "plan.json"
    tasks = plan(project, Request(project.chosen(project.archs[:1], ()), [Stage(stage) for stage in ALL]))
    file.write_text(expected_evidence(tasks, Level.SIMULATED, ()).model_dump_json())
    return [gap.cell.stage for gap in collect([folder.root / evidence], plan_file=file).gaps]


@pytest.fixture(scope="module")
def _compiled(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("inputs") / "a [b] é")
    Folder.copy("tests/tiny", folder.root / "suite")
    (folder.root / "suite/kernelgate.yml").rename(folder.root / "kernelgate.yml")
    flags = "[-isystem, ../near, -isystem, ../far, -include, ../forced.h]"
    folder.edit("kernelgate.yml", "path: .", "path: suite")
    folder.edit("kernelgate.yml", "[scale.cu]", f"[scale.cu]\n      flags: {{clang: {flags}, simulator: {flags}}}")
    folder.append(
        "suite/scale.cu",
        """
        #define CHOSEN <a name.h>
        #include CHOSEN
        #include "../link.h"
        #if defined(KG_SIMULATED)
        #include "../.hidden/simulated.h"
        #endif
        """,
    )
    folder.append(
        "suite/cases.py",
        """
        import sys
        sys.path.insert(0, "../common")
        import reference
        open("../data/read.txt").close(), os.listdir("../listed")
        """,
    )
    headers = ["far/a name.h", "forced.h", "one.h", "two.h", ".hidden/simulated.h", "near/unused.h"]
    for name in [*headers, "common/reference.py", "common/other.py", "data/read.txt", "data/other.txt", "listed/a"]:
        folder.write(name, f"// {name}" if name in headers else "")
    (folder.root / "link.h").symlink_to("one.h")
    folder.commit()
    folder.append(".gitignore", "*.log")
    assert Folder(folder.root).run("gfx1201", "--stage", "correctness").code == 0
    return folder.root


@pytest.fixture
def compiled(_compiled, tmp_path):
    return Folder(shutil.copytree(_compiled, tmp_path / "elsewhere", symlinks=True))


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        ("far/a name.h", ALL),
        ("near/a name.h", ALL),  # a new header, which hides that one
        ("forced.h", ALL),
        ("one.h", ALL),
        (".hidden/simulated.h", ALL),
        ("common/reference.py", ["correctness"]),
        ("data/read.txt", ["correctness"]),
        ("listed/new", ["correctness"]),
        ("suite/new.py", ["correctness"]),
        ("near/unused.h", []),
        ("common/other.py", []),
        ("data/other.txt", []),
        ("suite/ignored.log", []),
        ("suite/__pycache__/cases.pyc", []),
    ],
)
def test_a_compiled_suite_depends_on_what_was_read(compiled, file, stages):
    compiled.write(file, "\n\n")
    assert stale(compiled) == stages


def test_a_link_that_points_elsewhere_and_a_file_that_is_gone(compiled):
    (compiled.root / "data/read.txt").unlink()
    assert stale(compiled) == ["correctness"]
    (compiled.root / "link.h").unlink()
    (compiled.root / "link.h").symlink_to("two.h")
    assert stale(compiled) == ALL


def test_a_header_outside_the_project_and_a_variable_of_the_compiler(tiny, monkeypatch):
    for name in "ab":
        tiny.write(f"../{name}/outside.h", "")
    tiny.append("scale.cu", "#include <outside.h>")
    monkeypatch.setenv("CPATH", str(tiny.root.parent / "a"))
    assert run(tiny, "build")["build"].status == "passed"
    tiny.write("../b/outside.h", "#error in b")
    monkeypatch.setenv("CPATH", str(tiny.root.parent / "b"))
    assert "in b" in run(tiny, "correctness")["build"].problems[0].message

    tiny.write("../b/outside.h", "")
    assert run(tiny, "build")["build"].status == "passed"
    tiny.write("../b/outside.h", "#error later")
    assert "later" in run(tiny, "correctness")["build"].problems[0].message


BUILD = {
    "sources": ["src"],
    "command": 'echo >> ../builds; date +%N > src/version.log; cat src/a > "$KERNELGATE_BUILD/a"',
    "binaries": ["a"],
}


@pytest.fixture
def built(wrapped):
    wrapped.declare(build=BUILD, inputs=["tests"], correctness={"command": f"sh run.sh; {PASS}"})
    for name in (
        "src/a",
        "src/.flags",
        "src/CMakeCache.txt",
        "src/CMakeFiles/a",
        "include/a.h",
        "tests/t.py",
        "tests/t.cpp",
        "run.sh",
    ):
        wrapped.write(name, "")
    wrapped.commit()
    wrapped.append(".git/info/exclude", "*.log")
    run(wrapped)
    return wrapped


def builds(folder):
    return len(folder.read("../builds"))


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        ("include/a.h", ALL),
        ("src/.flags", ALL),
        ("src/new", ALL),
        ("tests/t.cpp", ALL),
        ("tests/t.py", ["correctness"]),
        ("run.sh", ["correctness"]),
        ("tests/out.log", []),
        ("untracked.txt", []),
        ("evidence/notes.txt", []),
    ],
)
def test_a_wrapped_build_depends_on_the_tracked_files_that_are_not_only_for_tests(built, file, stages):
    built.write(file, "\n")
    assert stale(built) == stages
    run(built, "correctness")
    assert builds(built) == 1 + ("build" in stages)


def test_and_on_the_usual_variables_but_only_where_it_was_built(built, monkeypatch, tmp_path):
    monkeypatch.setenv("CFLAGS", "-O0")
    run(built, "correctness")
    monkeypatch.setenv("CFLAGS", "-O1")
    run(Wrapped(shutil.copytree(built.root, tmp_path / "other machine")), "correctness")
    assert builds(built) == 2


def test_a_new_gate_is_judged_on_the_old_binaries(built):
    built.write("src/a", "large")
    run(built)
    built.edit("kernelgate.yml", "      binaries:", "      size: {bytes: 1}\n      binaries:")
    assert stale(built) == ["build"]
    assert [problem.code for problem in run(built, "correctness")["build"].problems] == ["size-budget"]
    assert builds(built) == 2


def test_another_evidence_folder_among_the_sources_is_no_source(wrapped):
    wrapped.declare(build={"sources": ["."]}, correctness={"command": PASS})
    run(wrapped, out=wrapped.root / "results")
    assert stale(wrapped, "results") == []


def test_a_commands_python_is_watched_too_and_keeps_its_own_sitecustomize(wrapped):
    wrapped.write("lib/sitecustomize.py", "import builtins; builtins.CUSTOMIZED = True")
    wrapped.write("lib/reference.py", "assert CUSTOMIZED")
    wrapped.declare(env={"PYTHONPATH": "lib"}, correctness={"command": f"python3 -c 'import reference'; {PASS}"})
    assert (run(wrapped)["correctness"].status, stale(wrapped)) == ("passed", [])
    wrapped.append("lib/reference.py", "# edited")
    assert stale(wrapped) == ["correctness"]


def test_an_ignored_model_counts_where_inputs_names_it(wrapped):
    wrapped.write("models/a.log", "1")
    wrapped.declare(inputs=["models"], correctness={"command": PASS}).commit()
    wrapped.append(".git/info/exclude", "*.log")
    git(wrapped.root, "rm", "--cached", "models/a.log")
    run(wrapped)
    wrapped.write("models/a.log", "2")
    assert stale(wrapped) == ["correctness"]


def test_a_checkout_that_another_user_owns(built, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert (stale(built), bool(run(built)["build"].origin.commit)) == ([], True)
    built.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
    assert built.run("cpu", "--against", "HEAD").code == 0


INCREMENTAL = """
test -e "$KERNELGATE_BUILD/object" && echo kept >> ../builds || echo empty >> ../builds
touch "$KERNELGATE_BUILD/object"
case $(cat source) in broken) exit 1;; skipped) ;; *) cp source "$KERNELGATE_BUILD/a";; esac
"""


def test_an_incremental_build_keeps_its_folder_but_never_an_old_binary(wrapped, monkeypatch):
    build = {"sources": ["source"], "command": INCREMENTAL, "binaries": ["a"], "incremental": True}
    wrapped.declare(build=build, correctness={"command": PASS})

    def codes_after(source):
        wrapped.write("source", source)
        built, tested = run(wrapped, "correctness").values()
        assert (tested.status == "passed") == (built.status == "passed")
        return [problem.code for problem in built.problems]

    sources = ["1", "broken", "2", "skipped"]
    assert list(map(codes_after, sources)) == [[], ["command-failed"], [], ["missing-binary"]]
    monkeypatch.setenv("CXXFLAGS", "-O0")  # which CMake would not read again
    assert codes_after("3") == []
    assert wrapped.read("../builds").split() == ["empty", "kept", "kept", "kept", "empty"]
