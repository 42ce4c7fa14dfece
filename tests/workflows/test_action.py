"""action.yml under act, installed from a copy of this repository."""

import json
import shutil

import pytest

from tests.projects import Folder
from tests.results import junit

WORKFLOW = """\
on: push
jobs:
  use:
    runs-on: ubuntu-24.04
    steps:
      - run: cp -r "$STAND_IN_ORIGIN"/. .
"""


@pytest.fixture
def use(tmp_path, act, source):
    folder = Folder(tmp_path / "user")
    shutil.copytree(source, folder.root / "kg", ignore=shutil.ignore_patterns(".git"))

    def run(*inputs):
        steps = "".join(f"      - {{uses: ./kg, with: {json.dumps(step_inputs)}}}\n" for step_inputs in inputs)
        folder.write(".github/workflows/use.yml", WORKFLOW + steps)
        folder.commit()
        return act(folder, "push", "use.yml")

    return folder, run


def test_each_command_passes_and_a_failure_ends_the_job(use, tmp_path):
    folder, run = use
    folder.write("test results/a/unit.xml", junit("<testcase name='a'/>", "<testcase name='b'/>"))
    tiny = Folder.copy("tests/tiny", tmp_path / "tiny")
    assert tiny.run("gfx1201", "--stage", "build").code == 0
    shutil.copy(next(tiny.root.glob("evidence/**/*.hsaco")), folder.root / "scale.hsaco")
    done = run(
        {"command": "audit", "options": "--strict --hosted 'a b'"},
        {"command": "inventory", "paths": "*.hsaco"},
        {"command": "collect", "paths": "test results/**/*.xml\n", "out": str(tmp_path / "green")},
        {"command": "collect", "paths": "test results\nnone/*.xml", "out": str(tmp_path / "red")},
    )
    assert (done.code, done.jobs) == (1, {"use": "failure"}), done.log
    assert "1 job, 0 of them self-hosted" in done.printed
    assert "gfx1201" in done.printed
    green, red = (json.loads((tmp_path / name / "summary.json").read_text()) for name in ("green", "red"))
    assert (green["passed"], green["tests"]["passed"]) == (True, 2)
    assert [problem["code"] for problem in red["problems"]] == ["missing-input"]


def test_another_command_is_refused(use):
    done = use[1]({"command": "run"})
    assert done.code == 1
    assert "must be collect, inventory or audit" in done.printed
