"""Which stages run, on what, and what their evidence says."""

import hashlib

import pytest

from tests.projects import Folder

BUILD = "evidence/gfx1201/tiny/build-built"


def without_compilers(project):
    """A ziglang that has no compiler in it comes first on the path."""
    project.write("../stubs/ziglang/__init__.py", "")
    project.write("../stubs/ziglang/zig", "#!/bin/sh\nexit 1")
    (project.root.parent / "stubs/ziglang/zig").chmod(0o755)
    project.env["PYTHONPATH"] = f"{project.root.parent / 'stubs'}:{project.environment.get('PYTHONPATH', '')}"
    project.env["XDG_CACHE_HOME"] = str(project.root.parent / "empty-cache")


@pytest.mark.parametrize("arch", ["gfx1201", "sm_70"])
def test_with_no_gpu_cases_are_simulated_and_nothing_is_timed(tiny, arch):
    run = tiny.run(arch)
    assert (run.code, run.summary["passed"], run.summary["benchmarks"]) == (0, True, [])
    assert run.stages == {
        "build": ("passed", "built"),
        "correctness": ("passed", "simulated"),
        "equivalence": ("passed", "simulated"),
        "throughput": ("not-run", "built"),
    }


@pytest.mark.parametrize("level", ["hardware", "stand-in"])
def test_a_required_level_that_cannot_be_reached_is_exit_3(tiny, level):
    run = tiny.run("gfx1201", "--require", level)
    assert (run.code, run.summary["passed"]) == (3, False)
    assert [status for status, _ in run.stages.values()] == ["passed", *["machine-fault"] * 3]
    assert tiny.run("gfx1201", "--require", level, "--stage", "build").code == 0


def test_a_failed_build_stops_the_rest(tiny):
    tiny.append("scale.cu", "__global__ void extra() {}")
    run = tiny.run("gfx1201", "--require", "hardware")
    assert (run.code, run.codes) == (1, ["unexpected-kernel"])
    assert [status for status, _ in run.stages.values()] == ["failed", *["not-run"] * 3]


def test_the_manifest_says_what_the_evidence_rests_on(tiny):
    commit = tiny.commit()
    tiny.env |= {"GITHUB_RUN_ID": "42", "GITHUB_RUN_ATTEMPT": "2"}
    tiny.run("gfx1201", "--stage", "correctness", "--seed", "9")
    manifest = tiny.manifest("correctness-simulated")
    assert manifest["origin"] == {"commit": commit, "dirty": False, "run": "42", "attempt": 2}
    assert (manifest["format"], manifest["seed"], manifest["build"]["compiler"]["name"]) == (1, 9, "clang")
    for binary in manifest["build"]["binaries"]:
        assert binary["sha256"] == hashlib.sha256((tiny.root / BUILD / binary["file"]).read_bytes()).hexdigest()

    tiny.append("cases.py", "# edited")
    assert tiny.kernelgate(*manifest["reproduce"].split()[1:]).code == 0
    again = tiny.manifest("correctness-simulated")
    assert (again["seed"], again["origin"]["dirty"], again["digest"] == manifest["digest"]) == (9, True, False)


def test_a_build_travels_to_a_machine_with_no_compiler(tiny, tmp_path):
    assert tiny.run("gfx1201", "--stage", "build").code == 0
    other = Folder(tiny.root.rename(tmp_path / "elsewhere"))
    without_compilers(other)
    other.append("cases.py", "# tests may be edited there")
    assert other.run("gfx1201").code == 0

    source = other.read("scale.cu")
    other.append("scale.cu", "// no longer what was built")
    stale = other.run("gfx1201")
    assert (stale.code, stale.stages["build"][0], stale.stages["correctness"][0]) == (3, "machine-fault", "not-run")
    other.write("scale.cu", source)
    assert other.run("gfx1201", "--stage", "equivalence").code == 0


@pytest.mark.parametrize(
    ("file", "damage"), [("scale.hsaco", "alter"), ("scale.sim.so", "alter"), ("scale.hsaco", "remove")]
)
def test_its_hashes_are_checked_first(tiny, file, damage):
    tiny.run("gfx1201", "--stage", "build")
    binary = tiny.root / BUILD / file
    binary.unlink() if damage == "remove" else binary.write_bytes(binary.read_bytes() + b"\0")
    run = tiny.run("gfx1201", "--stage", "correctness")
    assert (run.code, run.codes) == (1, ["binary-changed"])


def test_damaged_evidence_is_made_again(tiny):
    tiny.write(f"{BUILD}/manifest.json", '{"format": ')
    assert tiny.run("gfx1201", "--stage", "equivalence").code == 0
    assert tiny.manifest("build-built")["status"] == "passed"


def test_declared_skips_and_undeclared_stages_are_listed_as_not_measured(tiny):
    tiny.append("correctness.py", "def test_fp8():\n    import pytest\n    pytest.skip('no FP8')")
    tiny.edit(
        "kernelgate.yml", "[correctness.py]", "[correctness.py]\n      skips: [{case: test_fp*, reason: needs sm_89}]"
    )
    tiny.write("kernelgate.yml", tiny.read("kernelgate.yml").partition("    throughput:")[0])
    run = tiny.run("gfx1201")
    assert (run.code, list(run.stages)) == (0, ["build", "correctness", "equivalence"])
    gaps = tiny.read("evidence/report/report.md").partition("## Not measured")[2]
    assert "test_fp8, a declared skip: needs sm_89" in gaps
    assert "throughput, which the suite does not declare" in gaps
    assert tiny.kernelgate("run", "gfx1201", "--stage", "throughput").code == 2
