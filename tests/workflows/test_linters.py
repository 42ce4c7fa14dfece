"""actionlint, with shellcheck, and zizmor on generated workflows and on the action."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kernelgate.config.load import load
from kernelgate.github.workflows import generate
from tests.github.fleet import EVERY_OPTION, fleet
from tests.projects import REPOSITORY, Folder


@pytest.fixture
def lint(needs):
    zizmor = shutil.which("zizmor", path=Path(sys.executable).parent) or shutil.which("zizmor")
    needs(zizmor and shutil.which("actionlint") and shutil.which("shellcheck"), "actionlint, shellcheck and zizmor")

    def run(workflows, *others):
        # It cannot know the labels of an owner's runners.
        words = ["actionlint", "-format", "{{json .}}", "-ignore", '^label ".*" is unknown', *workflows]
        mistakes = json.loads(subprocess.run(words, stdout=subprocess.PIPE).stdout)
        words = [zizmor, "--offline", "--quiet", "--strict-collection", "--format", "json", *workflows, *others]
        risks = json.loads(subprocess.run(words, stdout=subprocess.PIPE).stdout)
        return [report["message"] for report in mistakes] + [report["ident"] for report in risks]

    return run


def written(project, folder):
    for name, text in generate(project).items():
        Folder(folder).write(f".github/workflows/{name}", text)
    return sorted(folder.glob(".github/workflows/*"))


def test_this_repository(lint, tmp_path):
    committed = REPOSITORY.glob(".github/workflows/*")
    assert lint([*written(load(REPOSITORY / "kernelgate.yml"), tmp_path), *committed], REPOSITORY / "action.yml") == []


@pytest.mark.parametrize(
    "github",
    [{"source": "git+https://example.com/kernelgate@v1"}, {"source": "."}, {"requirements": ["a>1"], "against": False}],
)
def test_every_kind_of_job(lint, tmp_path, github):
    files = written(fleet(tmp_path, **github, **EVERY_OPTION), tmp_path)
    assert (len(files), lint(files)) == (5, [])


def test_a_nightly_run_against_the_last_one(lint, tmp_path):
    project = fleet(tmp_path, lambda top: top["suites"].pop("cmake"), source=".", nightly="17 3 * * *")
    assert "history newest" in generate(project)["kernelgate-nightly.yml"]
    assert lint(written(project, tmp_path)) == []


def test_the_linters_can_fail(lint, tmp_path):
    file = written(fleet(tmp_path), tmp_path)[1]
    file.write_text(file.read_text().replace('"$AGAINST"', "$AGAINST ${{ inputs.against }}"))
    messages = lint([file])
    assert "template-injection" in messages
    assert any("SC2086" in message for message in messages)
