"""The real llama.cpp, wrapped by examples/llama_cpp."""

import json
import shutil

import pytest

from tests.projects import Folder


@pytest.fixture
def llama(tmp_path, needs):
    needs(shutil.which("llama-server") and shutil.which("curl"), "llama.cpp and curl")
    project = Folder.copy("examples/llama_cpp", tmp_path / "llama")
    project.edit("kernelgate.yml", "--tokens 4\n", "--tokens 4\n      threshold: 1e30%\n")  # whatever the clock says
    return project


def test_its_server_is_token_exact_and_then_timed_as_is_llama_bench(llama):
    assert llama.run("cpu", "--require", "hardware").code == 0
    report = llama.read("evidence/report/report.md")
    assert "| token-exact | 2 | 144 tokens |" in report
    assert "| in every record | 2 | cached_tokens = 0 |" in report
    assert "served: prompt 3, to first token" in report
    [row] = json.loads(llama.read("evidence/cpu/server+bench/throughput-hardware/samples.json"))["rows"]
    assert row["name"].endswith("pp256")
    assert len(row["candidate"]["rounds"]) == 6


@pytest.mark.parametrize(
    ("file", "old", "new", "code"),
    [
        ("client.py", '"cache_prompt": False', '"cache_prompt": True', "wrong-field"),
        ("kernelgate.yml", "--flash-attn off", "--flash-attn off --rope-freq-base $BATCH", "token-divergence"),
    ],
)
def test_a_warm_cache_or_another_result_is_red(llama, file, old, new, code):
    llama.edit(file, old, new)
    assert set(llama.run("cpu", "--variant", "default", "--stage", "equivalence").codes) == {code}
