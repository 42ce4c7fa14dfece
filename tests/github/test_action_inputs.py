import re

import pytest
import yaml
from typer.testing import CliRunner

from kernelgate.cli import application
from kernelgate.errors import UsageError
from kernelgate.github.action import words
from tests.projects import REPOSITORY, Folder


def test_inputs_become_words_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Folder(tmp_path).write("a [1]/b/c.xml", "")
    inputs = {"COMMAND": "collect", "OUT": "o", "OPTIONS": "--plan '$(a) b'", "PATHS": " a [1]/**/*.xml\r\n\n-*\n"}
    assert words(inputs) == ["collect", "--out", "o", "--plan", "$(a) b", "--", "a [1]/b/c.xml", "-*"]
    with pytest.raises(UsageError, match="cannot be split"):
        words(inputs | {"OPTIONS": "'"})


def test_each_pre_commit_hook_is_a_command_that_its_files_start():
    files = [".github/workflows/ci.yml", "kernelgate.yml", "hsa/gemm.co"]
    for hook, file in zip(yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text()), files, strict=True):
        assert [name for name in files if re.search(hook["files"], name)] == [file]
        assert CliRunner().invoke(application(), [*hook["entry"].split()[1:], "--help"]).exit_code == 0
