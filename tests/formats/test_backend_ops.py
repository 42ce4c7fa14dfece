import pytest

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
    assert [(each.name, each.seconds, each.rate, each.device) for each in results.benchmarks] == [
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
