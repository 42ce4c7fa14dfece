import json

import pytest

from kernelgate.formats import vllm_bench
from kernelgate.formats.document import Document
from tests.results import read


def saved(**counts):
    return json.dumps({"num_prompts": 10, "request_throughput": 2.0, **counts})


def printed(completed, failed=None):
    lines = ["=== Serving Benchmark Result ===", f"Successful requests:      {completed}   "]
    return "\n".join([*lines, *([] if failed is None else [f"Failed requests:      {failed}   "]), ""])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (saved(completed=9, failed=1), "1 of 10 requests failed"),
        (saved(completed=7), "3 of 10 requests failed"),
        (saved(completed=1, errors=["", "Traceback\nConnectionError\n"]), 'the first with "ConnectionError"'),
        (saved(completed=10, failed=0) + "\n" + saved(completed=0, failed=10), "10 of 10"),
        ("completed,failed,request_throughput\n10,0,2.0\n8,2,2.5\n", "2 of 10"),
        (printed(10, 0) + printed(6, 4), "4 of 10"),
        (printed(0), "every request failed"),
        ("Namespace(seed=0, num_prompts=10)\n" + printed(5), "5 of 10"),
    ],
    ids=range(8),
)
def test_failed_requests_are_red(text, said):
    results = read(text)
    assert ([problem.code for problem in results.problems], results.benchmarks) == (["requests-failed"], [])
    assert said in results.problems[0].message


@pytest.mark.parametrize(
    "text", [saved(completed=10), saved(completed=8, failed=0), printed(10, 0), printed(10), '{"failed": 1}']
)
def test_anything_else_is_left_to_other_readers(text):
    assert vllm_bench.read(Document(text)) is None
