import re
from collections import Counter
from itertools import count, cycle, pairwise

import numpy as np
import pytest
from scipy import stats

from kernelgate.evidence.rows import Mode, Turn
from kernelgate.timing.sampling import Policy, sample
from kernelgate.timing.statistics import paired, verdict
from kernelgate.timing.stopwatch import warm_up


def arm(*seconds, log=None, name=""):
    values = cycle(seconds)

    def take():
        if log is not None:
            log.append(name)
        value = next(values)
        return {"row": Turn(seconds=[value])} if value else {}

    return take


def run(a, b, unit="process", seconds=1000, **policy):
    [row] = sample(a, b, Policy(unit, Mode.HOT, 0.01, seconds, **policy), clock=count().__next__)
    return row


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        ((1.0101, 2), "slower"), ((1.01, 2), "inconclusive"), ((0.5, 0.99), "faster"), ((0.5, 0.9901), "inconclusive"),
        ((1 / 1.01, 1.01), "same"), ((0.99, 1), "inconclusive"), (None, "inconclusive"),
    ],
)  # fmt: skip
def test_verdicts(interval, expected):
    assert verdict(interval, 0.01) == expected


def test_the_interval_is_a_trimmed_t_interval():
    logs = np.random.default_rng(0).standard_t(2, 400) / 100
    found = paired([1] * 400, np.exp(logs), [1] * 400, 0.01)
    assert np.log(found.ratio) == pytest.approx(stats.trim_mean(logs, 0.2))
    assert np.log(found.interval) == pytest.approx(stats.mstats.trimmed_mean_ci(logs, alpha=0.01), abs=1e-5)


@pytest.mark.parametrize(("unit", "length"), [("process", 3), ("block", 6)])
def test_the_candidate_stands_equally_often_in_every_place(unit, length):
    log = []
    row = run(arm(1, log=log, name="A"), arm(2, log=log, name="B"), unit)
    assert (row.verdict, len(log)) == ("slower", 6 * length)  # it stops at the first look
    assert Counter(at % length for at, name in enumerate(log) if name == "B") == dict.fromkeys(range(length), 2)


def test_a_fixed_protocol_does_not_stop_early():
    row = run(arm(1), arm(2), "block", seconds=0, rounds=50)
    assert [sum(map(len, each.rounds)) for each in (row.baseline, row.candidate, row.control)] == [100, 100, 24]


def test_a_single_sample_gets_no_interval_and_needs_no_control():
    log = []
    row = run(arm(1, log=log, name="A"), arm(3, log=log, name="B"), seconds=0)
    assert (row.verdict, row.ratio, row.interval, log) == ("slower", pytest.approx(3), None, ["A", "B"])


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [([0], [1], "added"), ([1], [0], "missing"), ([1], [1, 1, 0], "missing"), ([1, 1, 0], [1], "missing")],
)
def test_rows_that_one_arm_lacks(a, b, expected):
    assert run(arm(*a), arm(*b)).verdict == expected


def test_sampling_goes_on_until_an_accepted_bound_is_decided():
    plain, bounded = (
        run(arm(1), arm(1.195, 1.2, 1.205, 1.2001), bound=lambda _, limit=limit: limit) for limit in (None, 1.21)
    )
    assert len(plain.candidate.rounds) < len(bounded.candidate.rounds)
    assert plain.interval[1] > 1.21 >= bounded.interval[1]


def test_sampling_goes_on_until_the_precision_is_reached_and_says_if_it_is_not():
    def noisy(**policy):
        return run(arm(1), arm(1.24, 1.27, 1.3, 1.2701), **policy)

    plain, precise, cut_short = noisy(), noisy(precision=lambda _: 0.01), noisy(precision=lambda _: 0.01, seconds=9)
    assert plain.reach > 0.01 > precise.reach
    assert (plain.shortfall, precise.shortfall, cut_short.verdict) == ("", "", "slower")
    assert re.search(r"; ±1% was asked for, and the budget gave ±[\d.]+%$", str(cut_short))


def test_a_peer_is_sampled_until_its_floor_is_decided_and_needs_no_verdict():
    def tied(**policy):
        return run(arm(1), arm(0.98, 1.01, 1.04, 1.0101), seconds=400, precision=lambda _: 0.05, **policy)

    free, with_floor, gated = tied(needs_verdict=False), tied(needs_verdict=False, floors=[1.025]), tied()
    assert free.interval[1] > 1.025 >= with_floor.interval[1]
    assert len(with_floor.candidate.rounds) < len(gated.candidate.rounds)


def test_warming_up_lasts_until_two_windows_agree():
    taken = []

    def cooling():
        taken.append(max(1e-3, 2e-3 - 1e-4 * len(taken)))
        return taken[-1]

    warm_up(cooling, None)
    assert (len(taken), all(a > b for a, b in pairwise(taken[:10]))) == (15, True)
    warm_up(cooling, 30)
    assert len(taken) == 45


def test_the_order_stays_balanced_after_the_control_has_left():
    log = []
    run(arm(1, log=log, name="A"), arm(2, log=log, name="B"), rounds=18)
    assert Counter(zip(log[36::2], log[37::2], strict=True)) == {("A", "B"): 3, ("B", "A"): 3}
