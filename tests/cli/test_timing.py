"""ab, compare and calibrate. The commands print their times, so no verdict here depends on the clock."""

import json

import pytest
from typer.testing import CliRunner

from kernelgate import processes
from kernelgate.cli import application
from kernelgate.evidence.rows import Row, Samples
from tests.projects import Folder
from tests.results import evidence


@pytest.fixture
def folder(tmp_path):
    made = Folder(tmp_path)
    made.write("old.csv", "name,value,unit\nsame,1,ms\nrate,100,tokens/s\ntime,10,ms\ngone,1,s")
    made.write("new.csv", "name,value,unit\nsame,1010,us\nrate,200,tokens/s\ntime,20,ms\nnew,1,s")
    return made


def ab(folder, baseline, candidate, *words):
    return folder.kernelgate(
        "ab", "--baseline", baseline, "--candidate", candidate, "--json", "--seconds", "1000", *words
    )


def verdicts(run):
    return {row["name"]: row["verdict"] for row in run.summary["rows"]}


EXPECTED = {"same": "same", "rate": "faster", "time": "slower", "gone": "missing", "new": "added"}


def test_ab_of_printed_and_written_rows(folder):
    run = ab(folder, "cat old.csv", "cat new.csv")
    assert (run.code, verdicts(run), run.summary["geomean"]) == (1, EXPECTED, pytest.approx(1.01 ** (1 / 3)))
    assert (
        verdicts(ab(folder, "cp old.csv r.tmp; mv r.tmp r", "cp new.csv r.tmp; mv r.tmp r", "--file", "r")) == EXPECTED
    )
    assert ab(folder, "cat old.csv", "cat old.csv").code == 0


@pytest.mark.parametrize(("typed", "code"), [("0.5", 1), ("50%", 1), ("150%", 0), ("5", 2), ("0%", 2), ("five", 2)])
def test_a_threshold_is_a_share_or_says_that_it_is_a_percentage(folder, typed, code):
    folder.write("fast.csv", "name,value,unit\ntime,10,ms\ntime,10.01,ms\ntime,10.02,ms")
    folder.write("slow.csv", "name,value,unit\ntime,20,ms\ntime,20.01,ms\ntime,20.02,ms")
    assert folder.kernelgate("compare", "fast.csv", "slow.csv", "--threshold", typed).code == code


def test_an_empty_command_is_not_timed(folder):
    run = ab(folder, "true", " ")
    assert (run.code, "it is empty" in run.stderr) == (2, True)


@pytest.mark.parametrize(
    ("ticks", "words", "runs", "verdict"),
    [
        ("..", ["--samples", "4"], 5, "same"),
        ("...", ["--samples", "4"], 5, "slower"),
        ("..", ["--cold", "--samples", "1"], 1, "inconclusive"),
    ],
)
def test_ab_of_wall_time(folder, monkeypatch, ticks, words, runs, verdict):
    """The clock is the size of a file, which each command makes longer."""
    folder.write("clock", "")
    monkeypatch.chdir(folder.root)
    monkeypatch.setattr(processes, "clock", lambda: (folder.root / "clock").stat().st_size)
    arms = ["--baseline", "printf .. >> clock", "--candidate", f"printf {ticks} >> clock; echo >> runs; cat new.csv"]
    result = CliRunner().invoke(application(), ["ab", *arms, "--wall", "--json", *words])
    [row] = json.loads(result.stdout)["rows"]
    assert (row["name"], row["verdict"], row["ratio"]) == ("wall time", verdict, len(ticks) / 2)
    assert (result.exit_code, len(folder.read("runs"))) == (int(verdict == "slower"), runs)


@pytest.mark.parametrize(
    ("candidate", "words", "code"),
    [
        ("exit 3", [], "command-failed"),
        ("false; true", [], "command-failed"),
        ("sleep 600", ["--timeout", "2"], "hang"),
        ("true", ["--file", "new.csv"], "stale-result"),
        ("printf 'name,value,unit\\na,0,s'", [], "benchmark-errored"),
        ("echo '0/0 tests passed'", [], "no-cases"),
    ],
)
def test_a_failing_command_is_an_error_not_a_fast_run(folder, candidate, words, code):
    run = ab(folder, "cat old.csv", candidate, *words)
    assert (run.code, run.codes, run.summary["rows"]) == (1, [code], [])


def test_compare_gives_no_interval_without_a_spread_and_warns(folder):
    run = folder.kernelgate("compare", "old.csv", "new.csv", "--json")
    assert [(row["ratio"], row["interval"]) for row in run.summary["rows"][1:3]] == [(0.5, None), (2, None)]
    assert (run.code, verdicts(run)) == (1, EXPECTED | {"same": "inconclusive"})
    assert "not interleaved" in run.stderr


def google(folder, name, times, device="a card", **more):
    entries = [{"name": "a", "real_time": time, **more} for time in times]
    folder.write(name, json.dumps({"context": {"gpu_name": device}, "benchmarks": entries}))


@pytest.mark.parametrize(("scale", "expected", "code"), [(1, "same", 0), (0.8, "faster", 0), (1.2, "slower", 1)])
def test_compare_with_a_spread(folder, scale, expected, code):
    times = [100, 101, 99, 100.5, 99.5]
    google(folder, "a.json", times)
    for index, time in enumerate(times):
        google(folder, f"runs/{index}.json", [scale * time])
    run = folder.kernelgate("compare", "a.json", "runs")
    assert (run.code, f" {expected}" in run.stdout, f" {scale:.2f} " in run.stdout) == (code, True, True)


def test_compare_takes_an_errored_row_for_no_speed_up(folder):
    google(folder, "a.json", [100, 101])
    google(folder, "b.json", [0], error_occurred=True)
    assert verdicts(folder.kernelgate("compare", "a.json", "b.json", "--json")) == {"a": "missing"}
    assert folder.kernelgate("compare", "a.json", "absent", "--json").codes == ["missing-input"]


def test_compare_refuses_other_devices_unless_told_and_other_modes_always(folder):
    google(folder, "a.json", [100])
    google(folder, "b.json", [100], device="another card")
    assert [folder.kernelgate("compare", "a.json", "b.json", *told).code for told in ([], ["--any-device"])] == [2, 0]
    for mode in ("hot", "flushed"):
        row = Row(name="r", verdict="added", threshold=0.01, mode=mode, candidate=Samples(arm="on", rounds=[[1]]))
        evidence(folder.root / mode, "throughput", rows=[row])
    refused = folder.kernelgate("compare", "hot", "flushed/samples.json", "--any-device")
    assert (refused.code, "never compared" in refused.stderr) == (2, True)


def test_calibrate_falls_to_the_host_and_says_so(folder):
    found = folder.kernelgate("calibrate", "--comparisons", "2", "--seconds", "0.05", "--json").summary
    assert (found["device"], [sum(each["verdicts"].values()) for each in found["trials"]]) == ("host", [2, 2, 2])
