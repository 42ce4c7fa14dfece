import pytest

from kernelgate.errors import GateError
from tests.results import read

OK, FAIL = "\x1b[1;32mOK\x1b[0m", "\x1b[1;31mFAIL\x1b[0m"


def log(*lines, backends="2/2"):
    start = ["Testing 2 devices", "", "Backend 1/2: CUDA0", "  Device description: a card", ""]
    end = ["Backend 2/2: CPU", "  Skipping CPU backend", f"{backends} backends passed", OK] if backends else []
    return read("\n".join([*start, *lines, *end]))


def test_test_mode():
    results = log(
        f"  ADD(type=f32,ne=[1,2]): {OK}",
        "  ADD(type=q4_0): not supported [CUDA0] ",
        f"[MUL_MAT] NMSE = 0.5 > 0.0005   MUL_MAT(m=16): {FAIL}",
        f"  ROPE(n=1): [ROPE] NaN at index 3 compare failed {FAIL}",
        "  NORM(n=1): ggml_cuda: compiling a pipeline",
        OK,
        "  2/4 tests passed",
        "Failing tests:",
        "  MUL_MAT(m=16)",
        f"  Backend CUDA0: {FAIL}",
        backends="1/2",
    )
    assert [case.result for case in results.cases] == ["passed", "skipped", "failed", "failed", "passed"]
    assert (results.cases[2].name, results.cases[2].classname, results.problems) == ("MUL_MAT(m=16)", "CUDA0", [])
    assert "NMSE = 0.5" in results.cases[2].message


def test_perf_mode():
    results = log(
        "  MUL_MAT(m=4096):      852 runs -  1250.50 us/run - 117.44 MFLOP/run - \x1b[1;34m 93.91 GFLOPS\x1b[0m",
        "  ADD(n=1):   8191 runs -     2.00 us/run -       48 kB/run - \x1b[1;34m  22.89 GB/s\x1b[0m",
    )
    assert [(found.name, found.seconds, found.rate, found.device) for found in results.benchmarks] == [
        ("MUL_MAT(m=4096)", pytest.approx(1.2505e-3), "93.91 GFLOPS", "a card"),
        ("ADD(n=1)", pytest.approx(2e-6), "22.89 GB/s", "a card"),
    ]
    assert results.problems == []


@pytest.mark.parametrize(
    ("lines", "backends", "code"),
    [
        (["  0/0 tests passed", f"  Backend CUDA0: {OK}"], "2/2", "no-cases"),
        (["  ADD(n=1): not supported [CUDA0]"], "2/2", "no-cases"),
        (["  7/9 tests passed"], "2/2", "case-failed"),
        ([f"  ADD(n=1): {OK}"], None, "cut-off"),
    ],
)
def test_what_it_calls_ok_can_be_red(lines, backends, code):
    assert [problem.code for problem in log(*lines, backends=backends).problems] == [code]


def test_a_crash_names_its_operation():
    [case] = log("  FLASH_ATTN_EXT(hs=64): CUDA error: an illegal memory access", backends=None).cases
    assert (case.name, case.result) == ("FLASH_ATTN_EXT(hs=64)", "error")
    assert "illegal memory access" in case.message


def test_a_log_that_ends_before_its_next_back_end_is_cut_off():
    results = log(f"  ADD(n=1): {OK}", "  1/1 tests passed", backends=None)
    assert [problem.code for problem in results.problems] == ["cut-off"]


@pytest.mark.parametrize(
    "said",
    [
        "failed to allocate tensors",
        "failed to allocate weight tensors",
        "eval_perf: ggml_backend_graph_compute failed. status=GGML status: error (operation failed) ",
    ],
)
def test_a_benchmark_that_could_not_run_is_red(said):
    results = log("  ADD(n=1):   10 runs -     2.00 us/run -       48 kB/run -  22.89 GB/s", said)
    assert ([case.result for case in results.cases], len(results.benchmarks)) == (["error"], 1)
    assert results.cases[0].message in said


def test_a_case_that_could_not_allocate_is_named_and_spoils_no_neighbour():
    results = log(
        "failed to allocate tensors [CUDA0]   ADD(n=1): not supported [CUDA0] ",
        f"  ADD(n=2): {OK}",
        "failed to allocate tensors [CUDA0]   1/3 tests passed",
        "Failing tests:",
        "  ADD(n=98)",
        "  ADD(n=99)",
        backends="1/2",
    )
    assert [(case.name, case.result, case.message) for case in results.cases] == [
        ("ADD(n=98)", "error", "failed to allocate tensors [CUDA0]"),
        ("ADD(n=1)", "skipped", "not supported [CUDA0]"),
        ("ADD(n=2)", "passed", ""),
        ("ADD(n=99)", "error", "failed to allocate tensors [CUDA0]"),
    ]
    assert results.problems == []


def as_csv(*rows):
    """Each row is what was printed before it, then its parameters, mode, support, error and time."""
    lines = ['"backend_name","op_name","op_params","test_mode","supported","error_message","backend_reg_name"']
    lines += ['{}"CUDA0","ADD","{}","{}","{}","{}",""'.format(*row) for row in rows]
    return "\n".join(lines) + "\n"


def as_sql(*rows):
    columns = "backend_name, op_name, op_params, test_mode, supported, error_message, time_us, flops"
    insert = "{}INSERT INTO test_backend_ops (COLUMNS) VALUES ('CUDA0', 'ADD', '{}', '{}', '{}', '{}', '{}', '2e9');"
    lines = [insert.format(*row).replace("COLUMNS", columns) for row in rows]
    return "\n".join(["CREATE TABLE IF NOT EXISTS test_backend_ops (", ");", *lines]) + "\n"


PASSES, UNSUPPORTED = ("", "ne=[1,2]", "test", 1, "", 0), ("", "n=2", "test", 0, "not supported", 0)


@pytest.mark.parametrize("written", [as_csv, as_sql])
def test_rows_have_verdicts(written):
    fails = ("[ADD] ERR = 0.5 > 0.1 ", "ne=[3,4]", "test", 1, "test failed", 0)
    results = read(written(PASSES, UNSUPPORTED, fails, ("failed to allocate tensors [CUDA0] ", *PASSES[1:])))
    assert [(case.name, case.result, case.message) for case in results.cases] == [
        ("ADD(ne=[1,2])", "passed", ""),
        ("ADD(n=2)", "skipped", "not supported [CUDA0]"),
        ("ADD(ne=[3,4])", "failed", "[ADD] ERR = 0.5 > 0.1 test failed"),
        ("ADD(ne=[1,2])", "passed", ""),
        ("an unnamed operation", "error", "failed to allocate tensors [CUDA0]"),
    ]
    assert results.problems == []


@pytest.mark.parametrize("written", [as_csv, as_sql])
def test_rows_that_are_absent_or_cut_off_are_red(written):
    texts = [written(), written(UNSUPPORTED), written(PASSES, PASSES)[:-20]]
    assert [problem.code for text in texts for problem in read(text).problems] == ["no-cases", "no-cases", "cut-off"]


def test_perf_rows_have_times_only_in_sql():
    rows = [("", "n=1", "perf", 1, "", time) for time in (2.0, 4.0, 9.0)]
    [timing] = read(as_sql(*rows)).benchmarks
    assert (timing.name, timing.seconds, timing.rate) == ("ADD(n=1)", pytest.approx(4e-6), "2.00 GFLOPS")
    results = read(as_csv(*rows))
    assert (results.cases, results.benchmarks, len(results.not_measured)) == ([], [], 1)


@pytest.mark.parametrize(("old", "new"), [('"1"', '"n/a"'), ("error_message", "note")])
def test_a_row_with_no_clear_verdict_is_refused(old, new):
    with pytest.raises(GateError, match="column"):
        read(as_csv(PASSES).replace(old, new))
