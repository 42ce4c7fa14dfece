"""The real llama.cpp, wrapped by examples/llama_cpp."""

import json
import shutil

import pytest

from tests.projects import Folder

# The programs' own output, with every time replaced by one that halves with the larger batch.
CLOCK = r"""
time=$((BATCH == 4 ? 2000 : 1000))
sed -E -e 's/("(avg_ns|first_token_seconds)": )[-+.e0-9]+/\1'$time/g -e 's/("samples_ns": \[)[^]]*/\1'$time/ \
  -e 's/("value": )[-+.e0-9]+/\1'$((4000 / time))/
"""


@pytest.fixture
def llama(tmp_path, needs):
    needs(shutil.which("llama-server") and shutil.which("curl"), "llama.cpp and curl")
    project = Folder.copy("examples/llama_cpp", tmp_path / "llama")
    project.write("clock.sh", CLOCK)
    project.edit("kernelgate.yml", "--tokens 4\n", "--tokens 4 | sh clock.sh\n")
    project.edit("kernelgate.yml", "-o json\n", "-o json | sh clock.sh\n")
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
    assert (row["verdict"], row["ratio"]) == ("faster", pytest.approx(0.5))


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
