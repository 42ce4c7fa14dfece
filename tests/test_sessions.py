import json

import pytest


@pytest.fixture
def nox(tiny):
    tiny.write("noxfile.py", "from kernelgate.sessions import register\nregister()")
    tiny.env["PIP_NO_INDEX"] = "1"
    return lambda *words: tiny.python("-m", "nox", "--no-venv", *words)


def test_one_session_an_arch_and_one_a_stage(nox):
    listed = json.loads(nox("--list", "--json", "-k", "sm_70 or gfx942").stdout)
    stages = ["build", "correctness", "equivalence", "throughput", "mutate"]
    assert {each["session"]: each["tags"] for each in listed} == {"install": [], "sm_70": []} | {
        f"sm_70-{s}": [s] for s in stages
    }


def test_a_tag_runs_one_stage_of_every_arch(tiny, nox):
    assert nox("-t", "build").code == 0
    made = sorted(str(folder.relative_to(tiny.root / "evidence")) for folder in tiny.root.glob("evidence/*/*/*/"))
    assert made == [f"{arch}/tiny/build-built" for arch in ("gfx1201", "sm_70", "sm_90")]
    assert reported(tiny) == [(arch, "build") for arch in ("gfx1201", "sm_70", "sm_90")]


def reported(project):
    return [
        (each["arch"], each["stage"]) for each in json.loads(project.read("evidence/report/summary.json"))["stages"]
    ]


def test_a_batch_shares_the_report_but_no_verdict_and_the_next_starts_afresh(tiny):
    def build(arch, batch):
        return tiny.run(arch, "--stage", "build", "--batch", batch)

    tiny.edit("kernelgate.yml", "    path: .", "    path: .\n    per_arch: {sm_70: {build: {forbidden: [scale*]}}}")
    assert build("sm_70", "first").code == 1
    runs = [build("gfx1201", "first") for _ in range(2)]
    assert [(run.code, len(run.summary["stages"])) for run in runs] == [(0, 1), (0, 1)]
    assert reported(tiny) == [("sm_70", "build"), ("gfx1201", "build")]
    assert "# kernelgate: failed" in tiny.read("evidence/report/report.md")
    build("gfx1201", "second")
    assert reported(tiny) == [("gfx1201", "build")]
    (tiny.root / "evidence/gfx1201/tiny/build-built/manifest.json").unlink()  # as a killed run leaves it
    assert (build("sm_70", "second").codes[0], reported(tiny)) == ("forbidden-kernel", [("sm_70", "build")])


def test_words_after_the_dashes_reach_the_command_and_nothing_is_installed(tiny, nox):
    assert nox("-s", "gfx1201-correctness", "--", "--seed", "77").code == 0
    assert tiny.manifest("correctness-simulated")["reproduce"] == "nox -s gfx1201-correctness -- --suite tiny --seed 77"
    assert not list(tiny.root.glob(".nox/*/"))


def test_a_machine_fault_fails_the_session(nox):
    run = nox("-s", "gfx1201", "--", "--require", "hardware")
    assert run.code == 1
    assert "exit code 3" in run.stderr


def test_a_wrong_configuration_is_explained_without_a_traceback(tiny, nox):
    tiny.edit("kernelgate.yml", "suites:", "suits:")
    run = nox("--list")
    assert run.code == 2
    assert run.stderr.startswith("kernelgate: kernelgate.yml:7:")
