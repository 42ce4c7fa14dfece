"""What counts as a change, and as drift. benchmarks/history.py has the error rates."""

import math
import sys
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec

import numpy as np
import pytest

from kernelgate.errors import MachineFault
from kernelgate.history.drift import trend_of
from kernelgate.history.files import Acceptance
from kernelgate.history.series import Point, Run, Series, Setup

RUNS = np.arange(200)
FLAT, STEP, CREEP = np.ones(200), 1 + 0.03 * (RUNS >= 120), 1.05 ** (RUNS / 199)


@pytest.fixture(autouse=True)
def _ruptures(needs):
    needs(find_spec("ruptures"), "ruptures")


def series(truth, noise=0.002, machine=1, bases=(), cards=(), seed=0):
    """`bases` has the number of each run's base, or None. `machine` is what the machine makes of each time."""
    rng, points = np.random.default_rng(seed), []
    costs = truth * machine * rng.lognormal(0, noise, len(truth))
    for number, cost in enumerate(costs):
        base, night = bases[number] if len(bases) else None, datetime(2025, 1, 1, tzinfo=UTC) + timedelta(number)
        setup = Setup(str(cards[number]) if len(cards) else "")
        run = Run(night, night, f"{number:040x}", None if base is None else f"{base:040x}", setup)
        ratio = base is not None and truth[number] / truth[base] * rng.lognormal(0, noise)
        points.append(Point(run, cost, *((ratio, noise, cost / ratio) if ratio else ())))
    return Series(points, threshold=0.01)


CHAIN, ONE_BASE = [None, *RUNS[:-1]], [None, *[0] * 199]


@pytest.mark.parametrize("bases", [(), CHAIN, ONE_BASE], ids=["absolute", "chain", "one base"])
def test_a_step_is_found_with_its_place_and_size(bases):
    trend = trend_of(series(STEP, bases=bases))
    [change] = trend.changes
    assert (change.start, change.end, trend.has_drifted) == (119, 120, True)
    assert math.exp(change.size) == pytest.approx(1.03, abs=0.006)
    assert not trend_of(series(STEP, bases=bases), threshold=0.05).has_drifted
    assert not trend_of(series(1 / STEP, bases=bases)).has_drifted


@pytest.mark.parametrize("bases", [(), CHAIN], ids=["absolute", "chain"])
def test_a_slowdown_that_was_mended_is_no_drift_and_a_lost_speed_up_is(bases):
    bump = 1 + 0.05 * ((RUNS > 50) & (RUNS < 100))
    assert [trend_of(series(truth, bases=bases)).has_drifted for truth in (bump, 1 / bump)] == [False, True]


def test_a_random_walk_past_the_threshold_is_no_drift():
    walks = [series(FLAT, 0.005, bases=CHAIN, seed=seed) for seed in range(20)]
    assert sum(math.prod(point.ratio for point in walk.points[1:]) > 1.01 for walk in walks) >= 5
    assert not any(trend_of(walk).has_drifted for walk in walks)


@pytest.mark.parametrize(
    "how",
    [{}, {"bases": CHAIN, "noise": 0.0004}, {"bases": ONE_BASE}, {"bases": CHAIN, "cards": FLAT}],
    ids=["absolute", "a precise chain", "one base", "a noisy chain on one card"],
)
def test_creep_adds_up(how):
    assert trend_of(series(CREEP, **how)).drift == pytest.approx(1.05, abs=0.015)


@pytest.mark.parametrize(
    "how",
    [
        {"bases": CHAIN},
        {"bases": CHAIN, "cards": FLAT},
        {"bases": CHAIN, "cards": RUNS >= 120, "noise": 0.012},
        {"cards": RUNS >= 120},
    ],
    ids=["paired", "the same card", "another card", "another card, unpaired"],
)
def test_a_slower_machine_is_no_drift(how):
    assert not trend_of(series(FLAT, machine=STEP, **how)).has_drifted


def test_a_bias_of_the_ratios_is_no_creep_where_one_cards_times_stay_flat():
    def is_red(cards):
        return trend_of(series(CREEP**4, machine=CREEP**-4, bases=CHAIN, cards=cards)).has_drifted

    assert (is_red(FLAT), is_red(())) == (False, True)


@pytest.mark.parametrize("cards", [RUNS % 5 == 0, RUNS], ids=["two cards", "rented cards"])
def test_a_step_is_found_on_many_cards(cards):
    assert trend_of(series(STEP, machine=1 + 0.01 * (RUNS % 5 == 0), cards=cards)).has_drifted


@pytest.mark.parametrize(("slow_runs", "has_drifted"), [(2, False), (3, True)])
def test_an_absolute_step_needs_three_runs(slow_runs, has_drifted):
    assert trend_of(series(1 + 0.2 * (200 - slow_runs <= RUNS))).has_drifted is has_drifted


@pytest.mark.parametrize("runs", [6, 10, 30])
def test_absolute_times_that_climb_in_every_run_have_drifted(runs):
    assert trend_of(series(1.04 ** RUNS[:runs]), threshold=0.05).has_drifted


def test_a_step_where_the_chain_is_broken_is_found_in_the_absolute_times():
    trend = trend_of(series(STEP, bases=[*CHAIN[:120], None, *CHAIN[121:]]))
    assert (trend.basis, trend.has_drifted, [change.basis for change in trend.changes]) == ("mixed", True, ["absolute"])


@pytest.mark.parametrize("bases", [(), CHAIN], ids=["absolute", "chain"])
def test_an_acceptance_covers_no_later_slowdown(bases):
    def drift(truth):
        own = series(truth, bases=bases)
        run = own.points[130].run
        own.acceptances = [Acceptance.model_construct(commit=run.commit, finished=run.finished)]
        return trend_of(own).drift

    assert drift(STEP) == 1
    assert drift(STEP * (1 + 0.02 * (RUNS > 160))) == pytest.approx(1.02, abs=0.006)


def test_only_absolute_times_need_ruptures(monkeypatch):
    monkeypatch.setitem(sys.modules, "ruptures", None)
    assert trend_of(series(STEP, bases=CHAIN)).has_drifted
    assert trend_of(series(STEP[118:123])).is_too_short
    with pytest.raises(MachineFault, match='extra "history"'):
        trend_of(series(STEP))
