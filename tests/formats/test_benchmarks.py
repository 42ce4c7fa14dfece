import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate.errors import GateError
from kernelgate.evidence.rows import Spread
from tests.results import read


def times(content):
    results = read(content if isinstance(content, str) else json.dumps(content))
    return {each.name: each.seconds and pytest.approx(each.seconds) for each in results.benchmarks}


def google(*entries):
    return {
        "context": {},
        "benchmarks": [{"name": n, "real_time": t, "time_unit": "ms", **more} for n, t, more in entries],
    }


def aggregate(kind, value):
    return f"a_{kind}", value, {"run_name": "a", "run_type": "aggregate", "aggregate_name": kind, "repetitions": 5}


NEW_AGGREGATES = [aggregate("mean", 4), aggregate("median", 2), aggregate("stddev", 0.5), aggregate("cv", 0.1)]


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([("a", 1, {}), ("a", 9, {}), ("a", 2, {}), *NEW_AGGREGATES], {"a": 0.002}),
        (NEW_AGGREGATES, {"a": 0.002}),
        ([("a_mean", 4, {}), ("a_stddev", 1, {}), ("a_cv", 1, {})], {"a": 0.004}),
        (
            [("row_mean", 4, {}), ("sort_median", 3, {"run_type": "iteration"})],
            {"row_mean": 0.004, "sort_median": 0.003},
        ),
        ([("a/8", 1, {}), ("a_BigO", 0, {"aggregate_name": "BigO", "run_name": "a"})], {"a/8": 0.001}),
        ([("a", 1, {}), ("a", 0, {"error_occurred": True}), ("b", 0, {})], {"a": None, "b": None}),
        ([("a", 0, {"skipped": True})], {}),
    ],
)
def test_google_benchmark(entries, expected):
    assert times(google(*entries)) == expected


def test_aggregates_alone_keep_their_spread():
    assert read(json.dumps(google(*NEW_AGGREGATES))).benchmarks[0].spread == Spread(0.25, 5)


def nvbench_state(name, seconds):
    figures = {"nv/cold/time/cpu/mean": 9, "nv/cold/time/gpu/mean": seconds, "nv/batch/time/gpu/mean": 8}
    summaries = [{"tag": tag, "data": [{"name": "value", "value": str(value)}]} for tag, value in figures.items()]
    return {"name": name, "device": 0, "summaries": summaries}


NVBENCH = {
    "devices": [{"id": 0, "name": "a card"}],
    "benchmarks": [
        {
            "name": "copy",
            "states": [
                nvbench_state("N=1", 0.25),
                {"name": "N=2", "is_skipped": True, "skip_reason": "too large"},
                {"name": "N=3", "is_skipped": True, "skip_reason": "Unexpected error: out of memory"},
            ],
        }
    ],
}
PYTEST_BENCHMARK = {
    "machine_info": {},
    "benchmarks": [
        {"name": name, "fullname": f"{file}::{name}", "stats": {"median": 2, "mean": 3, "stddev": 1, "rounds": 9}}
        for file, name in [("a.py", "same"), ("b.py", "same"), ("b.py", "other")]
    ],
}
HYPERFINE = {
    "results": [
        {"command": "ok", "mean": 3, "median": 2, "times": [1, 2, 6], "exit_codes": [0, 0, 0]},
        {"command": "fails", "mean": 1, "times": [1], "exit_codes": [1]},
    ]
}


def test_nvbench_pytest_benchmark_and_hyperfine():
    assert times(NVBENCH) == {"copy N=1": 0.25, "copy N=3": None}
    assert times(PYTEST_BENCHMARK) == {"a.py::same": 2, "b.py::same": 2, "other": 2}
    assert times(HYPERFINE) == {"ok": 2, "fails": None}


LLAMA = [
    {"model_type": "tiny 1B", "flash_attn": flash, "n_prompt": prompt, "n_gen": gen, "n_depth": depth, "avg_ns": ns}
    for flash, prompt, gen, depth, ns in [(False, 512, 0, 0, 2e9), (True, 512, 0, 0, 1e9), (True, 64, 16, 1024, 4e9)]
]
LOG = "ggml_cuda_init: found 1 CUDA devices:\n  Device 0: a card, compute capability 9.0, VMM: yes\n"
LLAMA_CSV = "\n".join(
    [",".join(LLAMA[0]), *(",".join(f'"{v if isinstance(v, str) else int(v)}"' for v in r.values()) for r in LLAMA)]
)
LLAMA_MARKDOWN = """
| model   | fa |              test |           t/s |
| ------- | -: | ----------------: | ------------: |
| tiny 1B |  0 |             pp512 | 256.00 ± 1.00 |
load: a log line
| tiny 1B |  1 |             pp512 | 512.00 ± 1.00 |
| tiny 1B |  1 | pp64+tg16 @ d1024 |  20.00 ± 0.10 |

build: 1234abc (1)
"""


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(LLAMA),
        LOG + json.dumps(LLAMA, indent=2).replace("  },\n", "  },\n" + LOG),
        LOG.join(json.dumps(row) + "\n" for row in LLAMA),
        LOG + LLAMA_CSV.replace("\n", "\n" + LOG, 1),
        LOG + LLAMA_MARKDOWN,
    ],
    ids=["json", "json-with-logs", "jsonl", "csv", "markdown"],
)
def test_llama_bench_gives_the_same_rows_in_every_format(text):
    names = ["pp512 flash_attn=0", "pp512 flash_attn=1", "pp64+tg16 @ d1024 flash_attn=1"]
    assert times(text) == {f"tiny 1B {name}": seconds for name, seconds in zip(names, [2, 1, 4], strict=True)}
    assert read(text).benchmarks[0].rate == "256.00 tokens/s"


@pytest.mark.parametrize(
    ("value", "unit", "seconds"),
    [
        (1500, "ns", 1.5e-6), (2, "µs", 2e-6), (2, "Milliseconds", 2e-3), (2, "ms/op", 2e-3), (2, "min", 120),
        (4, "tokens/s", 0.25), (4, "GB/s", 0.25e-9), (4, "GiB/s", 2**-32), (4, "TFLOPS", 0.25e-12),
        (4, "ops/sec", 0.25),
        (0, "ms", None), (0, "GB/s", None), (-1, "s", None), ("nan", "s", None),
    ],
)  # fmt: skip
def test_units_are_converted_and_more_of_a_rate_is_less_time(value, unit, seconds):
    [found] = read(json.dumps([{"name": "a", "value": value, "unit": unit}])).benchmarks
    assert found.seconds == (seconds and pytest.approx(seconds, abs=0, rel=1e-12))


@pytest.mark.parametrize(
    "text",
    [
        "name,value,unit\ngemm,1234.5,ms\nscan,0.25,s\n",
        "Nightly results\n\n Unit ;Name;Value;\n\nms;gemm;1234,5;\n;;;\ns;scan;0,25;\n",
        'name,value,unit\r\ngemm,"1,234.5",ms\r\nscan,250,ms',
        "name;value;unit\ngemm;1.234,5;ms\nscan;250.000;us\n",
        "name\tvalue\tunit\ngemm\t1,2345\ts\nscan\t250,000\tms\n",
        "name,value,unit\ngemm,1.2345e3,ms\nscan,0.1,s\nscan,0.25,s\nscan,9,s\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_tables_as_people_save_them(text, encoding):
    assert [(b.name, b.seconds) for b in read(text, encoding).benchmarks] == [
        ("gemm", pytest.approx(1.2345)),
        ("scan", pytest.approx(0.25)),
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("name;value;unit\na;1,234;ms", 'line 2: "1,234" may be 1.234 or 1234'),
        ("name,value,unit\na,1,5,ms", "line 2 has other columns"),
        ("name,value,unit\n\na,fast,ms", 'line 3: "fast" is not a number'),
        ("name,value,unit\na,1,watts", '"watts" is no unit of time, rate or memory'),
        ("name,value,unit\na,1,", "its unit is missing"),
        ('[{"name": "a", "value": 1, "unit": "s"}, {"name": "b"}]', "entry 2: its value is missing"),
        (json.dumps(LLAMA)[:-20], "JSON is broken or cut off"),
        (LLAMA_CSV[:-20], "line 4 is cut off"),
        (LLAMA_MARKDOWN[:-30], "line 7 is cut off"),
        (
            '{"context": {}, "benchmarks": [{"name": "a"}]}',
            "looks like Google Benchmark, but the key 'real_time' is missing",
        ),
        ('{"results": [{"command": "a", "mean": 1}, {"mean": 2}]}', "the key 'command' is missing"),
        ('{"results": [{"command": null, "mean": 1}]}', "a benchmark has no name"),
        ('{"format": 2, "name": "a", "rows": []}', "format 2, which a newer kernelgate may read"),
    ],
    ids=range(13),
)
def test_what_cannot_be_read_says_why(text, said):
    with pytest.raises(GateError) as caught:
        read(text)
    assert said in str(caught.value)


def places(value, path=()):
    yield path
    for key, child in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from places(child, (*path, key))


@given(st.sampled_from([google(*NEW_AGGREGATES), NVBENCH, PYTEST_BENCHMARK, HYPERFINE, LLAMA]), st.data())
def test_a_wrong_value_anywhere_gives_a_clear_error_or_sound_times(document, data):
    parent = document = json.loads(json.dumps(document))
    *path, key = data.draw(st.sampled_from(list(places(document))[1:]))
    for step in path:
        parent = parent[step]
    parent[key] = data.draw(st.sampled_from([None, "", "x", -1, 0, 1e999, [], {}, [None], True]))
    try:
        results = read(json.dumps(document))
    except GateError as error:
        assert str(error).startswith("file cannot be read: ")  # noqa: PT017
    else:
        assert all(each.error or 0 < each.seconds < 1e999 for each in (results.benchmarks if results else ()))
