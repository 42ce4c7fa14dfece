"""The throughput gate as a pure function."""

import pytest

from kernelgate.config.stages import TimedStage
from kernelgate.evidence.rows import Row, Samples, Work
from kernelgate.gates.rows import judge_rows, vanished, with_reason
from kernelgate.timing.statistics import verdict


def row(low, high=None, *, route="new", kernels=("b",), **work):
    interval = low, high or low
    return Row(
        name="r",
        verdict=verdict(interval, 0.01),
        ratio=low,
        interval=interval,
        threshold=0.01,
        work=Work(**work),
        baseline=Samples(arm="off", route="old", kernels=("a",), rounds=[[1]]),
        candidate=Samples(arm="on", route=route, kernels=kernels, rounds=[[low]]),
    )


def against(peer, low, high=None, route=None):
    own = row(low, high)
    return own.model_copy(update={"peer": peer, "baseline": own.baseline.model_copy(update={"route": route})})


def floor(**figures):
    return {"floors": [{"row": "r", "device": "H100"} | figures]}


def accepted(**more):
    return {"accepted": [{"row": "r", "ratio": 1.1, "reason": "why"} | more]}


@pytest.mark.parametrize(
    ("rows", "declared", "expected"),
    [
        ([row(1.009)], {"rows": ["r"]}, []),
        ([row(1.011)], {}, ["slower"]),
        ([], {}, ["no-rows"]),
        ([row(1)], {"rows": ["r", "gone"]}, ["missing-row"]),
        ([row(1)], {"precision": {"r": "2%", "gone": "2%"}}, ["missing-row"]),
        ([row(0.9, 1.1)], {}, ["inconclusive"]),
        ([row(0.9, 1.1)], {"allow_inconclusive": True}, []),
        ([row(1.05, 1.1)], accepted(), []),
        ([row(1.0, 1.1)], accepted(), []),
        ([row(1.05, 1.11)], accepted(), ["slower"]),
        ([row(1.05, 1.1)], accepted(archs=["sm_70"]), ["slower"]),
        ([row(1)], accepted(row="gone"), ["missing-row"]),
        ([row(1, kernels=("a",))], {}, ["same-kernels"]),
        ([row(1, kernels=("a",), route="old")], {}, []),
        (
            [row(0.5, flops=1e12, bytes=1e9, tokens=1)],
            floor(speedup=2, tflops=2, gb_per_second=2, tokens_per_second=2),
            [],
        ),
        (
            [row(0.51, flops=1e12, bytes=1e9, tokens=1)],
            floor(speedup=2, tflops=2, gb_per_second=2, tokens_per_second=2),
            ["floor"] * 4,
        ),
        ([row(0.51)], floor(speedup=2, device="H200"), []),
        ([row(0.1)], floor(tflops=2), ["floor"]),
        ([row(0.1, route=None)], floor(speedup=2), ["floor"]),
        ([row(0.1)], floor(speedup=2, row="gone"), ["missing-row"]),
        ([row(1), against("x", 2), against("y", 0.5, 2)], {}, []),
        ([row(1), against("x", 2, route="old")], {}, ["slower"]),
        ([row(0.5), against("x", 0.9)], floor(speedup=2), []),
        ([row(1), against("x", 0.5), against("y", 0.9)], floor(speedup=2, peer="x"), []),
        ([row(1), against("x", 0.5), against("y", 0.9)], floor(speedup=2, peer="*"), ["floor"]),
        ([row(0.5)], floor(speedup=2, peer="*"), ["missing-row"]),
        ([row(1), against("x", 0.9)], floor(speedup=2, peer="x", device="H200"), []),
        ([row(1), against("x", 0.9)], floor(speedup=2, peer="x", device="H*00"), ["floor"]),
    ],
)
def test_rows(rows, declared, expected):
    stage = TimedStage.model_validate(declared)
    judged = [*(with_reason(each, stage, "sm_90") for each in rows), *vanished(rows, stage, "sm_90")]
    assert [problem.code for problem in judge_rows(judged, stage, "NVIDIA H100 80GB HBM3")] == expected


@pytest.mark.parametrize(
    ("named", "device", "applies"),
    [
        ("A10", "NVIDIA A10", True),
        ("A10", "NVIDIA A100-SXM4-80GB", False),
        ("A10", "NVIDIA A10G", False),
        ("A100", "NVIDIA A100-SXM4-80GB", True),
        ("H200", "NVIDIA GH200 480GB", False),
        ("RTX 4070", "NVIDIA GeForce RTX 4070 Ti", False),
    ],
)
def test_a_floor_is_for_exactly_its_device(named, device, applies):
    assert bool(list(judge_rows([row(1)], TimedStage(**floor(device=named, speedup=2)), device))) is applies


def test_a_floor_is_met_only_by_its_whole_interval():
    def misses(timed, **keys):
        return [problem.message for problem in judge_rows([timed], TimedStage(**keys), "H100")]

    assert misses(row(0.4, 0.5), **floor(speedup=2)) == []
    assert "1.818 to 2.5, which may be under" in misses(row(0.4, 0.55), **floor(speedup=2))[0]
    assert misses(row(0.4, 0.55), **floor(speedup=2), allow_inconclusive=True) == []
    for slow_rounds, is_met in ((2, True), (3, False)):  # of twelve, two on each side lie outside the interval
        rounds = [[0.5]] * (12 - slow_rounds) + [[2]] * slow_rounds
        timed = row(0.5, flops=1e12).model_copy(update={"candidate": Samples(arm="on", route="new", rounds=rounds)})
        assert (misses(timed, **floor(tflops=1)) == []) is is_met
