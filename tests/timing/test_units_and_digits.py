import pytest
from typer.testing import CliRunner

from kernelgate.cli import application
from kernelgate.config.stages import TableHint
from kernelgate.errors import GateError
from kernelgate.evidence.rows import Benchmark, Row, Samples, Work, geomean
from kernelgate.evidence.units import read_unit
from kernelgate.formats.results import read_results
from kernelgate.report import speed
from kernelgate.timing.statistics import compare_stored


def stored(*lines):
    return read_results("file", "\n".join(["name,value,unit", *lines]).encode()).benchmarks


def compare(old, new):
    return compare_stored(old, new, 0.05, any_device=False)


def test_memory_is_compared_as_memory():
    rows = compare(stored("a,1,ms", "a,100,MB", "b,0,MB"), stored("a,3,ms", "a,0.12,GB", "b,0,MB"))
    assert list(map(str, rows)) == [
        "a: slower, ratio 3.0",
        "a (memory): slower (more memory), ratio 1.200",
        "b: same, ratio 1.000",
    ]
    assert [row.value_text(row.candidate) for row in rows] == ["3 ms", "0.12 GB", "0 MB"]
    assert geomean(rows) == pytest.approx(3)
    assert (geomean(rows[1:]), "Time ratio" in speed.describe(rows[1:])) == (None, False)


@pytest.mark.parametrize(("old", "new"), [("ms", "GB/s"), ("MiB", "s"), ("GB/s", "TFLOPS"), ("GB/s", "GB")])
def test_different_units_are_refused(old, new):
    with pytest.raises(GateError, match=f"given in {old} .* and in {new} "):
        compare(stored(f"a,1,{old}"), stored(f"a,1,{new}"))


def test_a_row_stored_with_no_unit_may_be_a_rate_but_no_memory():
    old = [Benchmark("a", 1e-9, measured_in=None)]
    assert compare(old, stored("a,1,GB/s"))[0].ratio == pytest.approx(1)
    with pytest.raises(GateError):
        compare(old, stored("a,1,GB"))


@pytest.mark.parametrize("counts", ["interactions", "sectors"])
def test_what_a_rate_counts_keeps_its_name(counts):
    assert read_unit(f"{counts} per second").quantity == f"{counts}/s"


def test_a_rate_tells_the_work():
    assert [found.work for found in stored("a,2,GB/s", "b,2,tok/s", "c,2,s")] == [Work(bytes=1), Work(tokens=1), Work()]
    assert Benchmark("pp512", 2.0, rate="256.00 tokens/s").work == Work(tokens=512)


@pytest.mark.parametrize(("files", "names"), [(("fwd", "bwd"), ["fwd: a", "bwd: a"]), (("run1", "run2"), ["a"])])
def test_tables_in_several_files_are_apart_unless_they_are_runs(files, names):
    old, new = ([Benchmark("a", 1.0, table_file=f"{side}/{file}.csv") for file in files] for side in ("old", "new"))
    assert [row.name for row in compare(old, new)] == names


@pytest.mark.parametrize(
    ("ratio", "interval", "ratio_text", "value_text"),
    [
        (1.12345, (1.0912, 1.1488), "1.12 (1.09 to 1.15)", "1.23 ms"),
        (0.50012, (0.4982, 0.5019), "0.500 (0.498 to 0.502)", "1.235 ms"),
        (3.1415, (2.2, 4.4), "3.1 (2.2 to 4.4)", "1.2 ms"),
        (1.31, (1.071, 1.6), "1.31 (1.07 to 1.60)", "1.2 ms"),  # "1.0 to 1.6" would not show that it is slower
        (1.0, (1e-22, 1e22), "1.0 (0 to 1e+22)", "1.2 ms"),
        (0.33333, None, "0.33", "1.23 ms"),
    ],
)
def test_digits_follow_the_interval(ratio, interval, ratio_text, value_text):
    row = Row(name="a", verdict="same", ratio=ratio, interval=interval, threshold=0.05)
    assert (row.ratio_text(), row.value_text(Samples(arm="", rounds=[[0.00123456]]))) == (ratio_text, value_text)


@pytest.mark.parametrize(
    ("candidate", "words", "code", "said"),
    [
        ("op,t\\na,3.0", [], 1, "--value t=UNIT"),
        ("op,t\\na,3.0", ["--value", "t=ms", "--key", "op"], 1, "slower"),
        ("op,t\\na,3.0", ["--value", "t=parsecs"], 2, "parsecs"),
        ("op,t\\na,3.0", ["--value", "t=s", "--wall"], 2, "--wall"),
        ("op,t\\na,3 GB/s", ["--value", "t=ms"], 1, "GB/s (rate)"),
    ],
)
def test_ab_with_a_hint(candidate, words, code, said):
    arms = ["--baseline", "printf 'op,t\\na,1.0'", "--candidate", f"printf '{candidate}'"]
    result = CliRunner().invoke(application(), ["ab", *arms, "--cold", "--samples", "1", *words])
    assert (result.exit_code, said in f"{result.output}{result.exception}") == (code, True)


def test_a_hint_with_no_unit_is_a_mistake_in_the_configuration():
    with pytest.raises(ValueError, match="no unit of time"):
        TableHint(values={"t": "parsecs"})
