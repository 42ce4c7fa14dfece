import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelgate.collect import collect, summarize
from kernelgate.config.stages import TableHint
from kernelgate.errors import GateError
from kernelgate.evidence.rows import Spread, unit_of
from kernelgate.formats import tables
from kernelgate.formats.results import read_printed, read_results
from kernelgate.formats.tables import Search


def read(text, **hint):
    return read_results("file", text.encode(), Search(TableHint(**hint)))


def shown(results):
    return {b.name: f"{unit_of(b.measured_in).value(b.seconds):g} {b.measured_in}" for b in results.benchmarks}


LOG = "autotune: tried 12 configs, best after 0.5 s\n"
LAYOUTS = {
    "csv": "n,dtype,mine (ms),err\n64.000000,bf16,1.500000,0\n128.000000,bf16,2.250000,0.01\n",
    "spreadsheet": "Results;;;\r\n;;;\r\nn;dtype;mine (ms);err;\r\n64;bf16;1,5;0;\r\n;;;\r\n128;bf16;2,25;0,01;\r\n",
    "quoted": '"n","dtype","mine [ms]","err"\n"64","bf16","1,5","0"\n"128","bf16","2,25","0"',
    "index": ",n,dtype,mine_ms,err\n0,64,bf16,1.5,0\n1,128,bf16,2.25,1e-3",
    "tabs": "n\t\tdtype\tmine ms\n64\t\tbf16\t1.5\n128\tbf16\t\t2.25",
    "markdown": f"{LOG}| n | dtype | **mine ms** |\n|--:|-|-|\n| 64 | bf16 | 1.5 |\n{LOG}| 128 | bf16 | 2.25 |\n{LOG}",
    "box": "┌───┐\n│ n │ dtype │ mine │\n├───┤\n│ 64 │ bf16 │ 1.5 ms │\n├───┤\n│ 128 │ bf16 │ 2.25ms │\n└───┘",
    "pandas": f"{LOG}norm:\n       n dtype  mine (ms)\n0   64.0  bf16       1.50\n{LOG}1  128.0  bf16       2.25\n",
    "left": "n     dtype mine (ms)   speedup\n64    bf16  1.5         1.2x\n\n128   bf16  2.25        3x\n",
    "gaps": "  n dtype  mine ms  max err\n 64  bf16      1.5\n128  bf16     2.25     0.25",
    "unit-line": "#   n  dtype  mine\n#             (ms)\n   64   bf16   1.5\n  128   bf16  2.25",
    "logger": "INFO:root:n,dtype,mine ms\n03:04:05,678 - INFO - 64,bf16,1.5\n[INFO] 128,bf16,2.25",
    "title": "Latency (ms):\nn,dtype,mine\n64,bf16,1.5\n128,bf16,2.25",
    "json": json.dumps([{"n": n, "dtype": "bf16", "mine_ms": ms} for n, ms in [(64, 1.5), (128, 2.25)]]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_rows(layout):
    assert shown(read(LAYOUTS[layout])) == {"n=64 bf16 mine": "1.5 ms", "n=128 bf16 mine": "2.25 ms"}


LONG = """kernel,metric_unit,x_value,y_value_50,y_value_20,config,gpu_name,timestamp
norm,ms,8,1.5,1.4,"{""B"": 2}",a card,2025-01-02 03:04:05
norm,MB,8,64,64,"{""B"": 2}",a card,2025-01-02 03:04:06
"""
COMPARE = """[------- dot -------]
                 |  mul  |  best
1 threads: ---------------------
  (old)  64      |  1.0  |  2.0 (! 12%)
  (new)  64      |  3.0  |
Times are in microseconds (us).
"""
STREAM = """Using device     a card (R) @ 2.70GHz
Driver: 1.2
Array size: 268.4 MB (=0.3 GB)
Init: 0.07 s (=10253.5 MBytes/sec)
Function    MBytes/sec  Min (sec)   Max         Average
Copy        1000000.000 0.00031     0.00032     0.00032
GEOMEAN     1000000.000
"""
SERVE = """===== Serving Benchmark Result =====
Successful requests:          8
Output token throughput (tok/s):  250.00
----- Time to First Token -----
P99 TTFT (ms):                40.00
"""
LLAMA = "| model | test | t/s |\n|---|---|---|\n| toy | pp8 | 4.00 ± 0.04 |\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (LONG, {'norm x_value=8 {"B": 2}': "1.5 ms", 'norm x_value=8 {"B": 2} (memory)': "64 MB"}),
        (COMPARE,
         {"1 threads (old) 64 mul": "1 us", "1 threads (old) 64 best": "2 us", "1 threads (new) 64 mul": "3 us"}),
        (COMPARE.replace("(old)  64", "64").replace("  (new)  64      |  3.0  |\n", ""),
         {"1 threads 64 mul": "1 us", "1 threads 64 best": "2 us"}),
        (STREAM, {"Copy": "1e+06 MBytes/sec"}),
        ("function,max_MB_per_sec,avg_runtime\nCopy,1e+06,0.0003", {"Copy max": "1e+06 MB/sec"}),
        (SERVE, {"Output token throughput": "250 tok/s", "P99 TTFT": "40 ms"}),
        ("Throughput: 2.5 requests/s, 80 output tokens/s",
         {"Throughput": "2.5 requests/s", "Throughput output": "80 tokens/s"}),
        ('{"avg_latency": 2, "latencies": [1, 2, 9]}', {"latencies": "2 s"}),
        ('{"date": "x", "output_throughput": 5, "request_throughput": 1, "std_ttft_ms": 1, "mean_ttft_ms": 4}',
         {"output_throughput": "5 tokens/s", "request_throughput": "1 requests/s", "mean_ttft": "4 ms"}),
        ("m,ck us,ck TFLOPS,asm us,asm TB/s\n1,2,3,nan,0", {"m=1 ck": "2 us", "m=1 ck (FLOP/s)": "3 TFLOPS"}),
        ("op,size (MB),t (ms),peak (MiB)\na,4,1,0", {"a size=4 t": "1 ms", "a size=4 peak": "0 MiB"}),
        ("n,max_pool (ms),dev (ms),dev-min (ms)\n1,2,3,1", {"n=1 max_pool": "2 ms", "n=1 dev": "3 ms"}),
        ("metric,value\nlatency (ms),2.5\naccuracy,0.9", {"latency (ms)": "2.5 ms"}),
        ("gemm 1.5 ms\nscan 20 us", {"gemm": "1.5 ms", "scan": "20 us"}),
        ("op,run,ms\na,1,1\na,2,9\na,3,2", {"a": "2 ms"}),
        ("op,pass,ms\na,fwd,1\na,bwd,2", {"a fwd": "1 ms", "a bwd": "2 ms"}),
        ("[12:00:01] fwd:\nn,ms\n1,2\n[12:00:09] bwd:\nn,ms\n1,3", {"fwd: n=1": "2 ms", "bwd: n=1": "3 ms"}),
        ("took 31 ms\nn,ms\n1,2\ntook 12 ms\nn,ms\n1,3", {"n=1": "2 ms", "n=1 #2": "3 ms"}),
        ("n,max_err\n1,0.001\n\nn,us\n1,3", {"n=1": "3 us"}),
        (LLAMA + "\n| B | S t/s |\n|---|---|\n| 1 | 80 |\n\n", {"toy pp8": "2 s", "B=1 S": "80 t/s"}),
    ],
    ids=range(20),
)  # fmt: skip
def test_tables_as_tools_print_them(text, expected):
    assert shown(read(text)) == expected


@pytest.mark.parametrize(
    ("column", "runs"),
    [("err", ("0", "0.01")), ("speedup", ("1", "2")), ("gain", ("3%", "4%")), ("odd", ("0.31", "0.32")),
     ("winner", ("ck", "asm")), ("iterations", ("900", "1000")), ("when", ("2025-01-01T10:00", "2025-01-02T10:00"))],
)  # fmt: skip
@pytest.mark.parametrize("layout", ["m,{0},us\n16,{1},2.5", "m,us,{0}\n16,2.5,{1}"])
def test_what_a_run_finds_is_no_part_of_a_name(column, runs, layout):
    assert [list(shown(read(layout.format(column, cell)))) for cell in runs] == [["m=16"]] * 2


def test_a_deviation_and_a_device_are_kept():
    assert read("op,time\na,2 ms ± 20 us").benchmarks[0].spread == Spread(pytest.approx(0.01), 3)
    assert read(LLAMA).benchmarks[0].spread == Spread(pytest.approx(0.01), 5)
    assert read(LONG).benchmarks[0].device == "a card"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("function,avg_runtime\ncopy,0.1", "`table: {keys: [function], values: {avg_runtime: UNIT}}`"),
        ("     N  My Kernel\n0  8.0        1.5", "`--key N --value 'My Kernel=UNIT'`"),
        ("64 0.5\n128 1.0\n256 2.0", "gives no unit"),
        ("op,time,peak_mb\na,1.5,3", "gives no unit for time"),
        ("n,us\n1,2\n\nn,mine,torch\n1,2.5,3.5", "line 4 gives no unit"),
        ("n,p,ms\n1,0.1,2\n1,0.5,3", "differ only in p"),
        ("op,unit,old,new\na,ms,1,2", "several columns"),
        ("n;ms\n1;1,234", 'line 2: "1,234" may be'),
        ("n,ms\n1,2\n2,2,5", "line 3 is cut off, or has other columns"),
        ("| n | ms |\n|---|---|\n| 1 | 2.5 |\n| 2 | 2", "line 4 is cut off"),
        ("n,ms\n1,2 fortnights", "not a number in a known unit"),
        ("     n   ms\n0    1  2.5\n..  ..  ...\n99  99  2.5", "to_string()"),
        ("n,time (ms)\n", "has no rows"),
        ("n,ms\n1,nan", "has no figure"),
    ],
    ids=range(14),
)
def test_a_table_that_cannot_be_read_says_why(text, said):
    with pytest.raises(GateError, match="table") as caught:
        read(text)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    "text",
    ["", "checksum 1234", "ab12  a.bin\ncd34  b.bin", "Done in 0.5 s, all good", "Hello, world\nresult, 42",
     "time: 3 ms", "sum = 1.5\nnorm = 2.5\nmax = 3.5", '{"tokens": [1, 2], "elapsed_ms": 3}',
     "Running the test\nthe sum 1.5"],
)  # fmt: skip
def test_what_is_no_table(text):
    assert read_printed("it", text.encode(), text.encode(), TableHint()) is None


def test_a_hint_settles_keys_and_values():
    text = "n,p,Mine (us),other\n1,0.1,2,4\n1,0.5,3,5\n\nop,loss\na,0.5"
    assert shown(read(text, keys=["P"], values={"mine": "us"})) == {"p=0.1 Mine": "2 us", "p=0.5 Mine": "3 us"}
    assert shown(read("name,n,value,unit\na,1,2,ms\na,2,3,ms", keys=["name", "n"])) == {
        "a n=1": "2 ms",
        "a n=2": "3 ms",
    }
    with pytest.raises(GateError, match='no table has the column "mien"'):
        read(text, values={"mien": "us"})
    with pytest.raises(GateError, match="holds no table"):
        read_printed("it", b"done", b"", TableHint(keys=["n"]))


def test_a_table_on_standard_error_is_read_but_a_note_of_times_is_not():
    assert shown(read_printed("it", b"ok", b"[log] summary:\nm,us\n1,2", TableHint())) == {"m=1": "2 us"}
    assert read_printed("it", b"ok", b"compile: 2 s\nlink: 1 s", TableHint()) is None


def test_nothing_that_lies_in_a_folder_is_an_error(tmp_path):
    strays = {"a.csv": "n,time\n1,2.5", "b.csv": "n,ms\n1,0", "c.log": "n,ms\n1,2,3", "d.log": "cc: 2 s\nld: 1 s"}
    for name, text in (strays | {"e.csv": "n,peak (kB)\n1,2\n", "f.md": "| n | ms |\n|-|-|\n| 3 | 2 |"}).items():
        (tmp_path / name).write_text(text)
    found = collect([tmp_path])
    assert found.problems == []
    assert all(name in " ".join(found.loose.not_measured) for name in strays)
    assert sorted(summarize(found)["benchmarks"], key=str) == [
        {"name": "n=1 peak", "seconds": None, "bytes": 2000},
        {"name": "n=3", "seconds": 0.002},
    ]


@pytest.mark.parametrize("limit", ["MAX_CHARACTERS", "MAX_FIGURES", "MAX_COLUMNS"])
def test_limits(monkeypatch, limit):
    monkeypatch.setattr(tables, limit, 1)
    with pytest.raises(GateError, match=r"at most|limit"):
        read(LAYOUTS["csv"])
    assert read("a long sentence") is None


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from([*LAYOUTS.values(), LONG, COMPARE, STREAM, SERVE]), st.data())
def test_a_damaged_table_gives_rows_or_names_the_cause(text, data):
    start = data.draw(st.integers(0, len(text)))
    text = text[:start] + data.draw(st.text(' \n\t,;|"0.-x', max_size=3)) + text[start + data.draw(st.integers(0, 9)) :]
    try:
        read(text)
    except GateError as error:
        assert "looks like a table" not in str(error)  # noqa: PT017
