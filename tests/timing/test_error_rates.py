"""Seeded simulations of machines that misbehave. The clock counts turns, so nothing here depends on real time."""

import math
import random
from collections import Counter
from itertools import count

import pytest

from kernelgate.evidence.rows import Mode, Turn
from kernelgate.timing.sampling import Policy, sample
from kernelgate.timing.statistics import Estimate, judge

THRESHOLD = 0.01


class Machine:
    def __init__(
        self, seed, *, noise=0.002, drift=0.0, wander=0.0, outliers=0.0, offsets=0.0, two_states=0.0, tick=0.0
    ):
        self.random, self.level, self.options = random.Random(seed), 0.0, locals()

    def turn(self, ratios, samples):
        """One turn of one arm. What belongs to a process is shared by all its samples and rows."""
        o, draw = self.options, self.random
        self.level += o["drift"] + draw.gauss(0, o["wander"])
        process = self.level + draw.gauss(0, o["offsets"]) + o["two_states"] * (draw.random() < 0.5)

        def one(ratio):
            spoiled = draw.expovariate(3) if draw.random() < o["outliers"] else 0
            seconds = ratio * math.exp(process + draw.gauss(0, o["noise"]) + spoiled)
            return round(seconds / o["tick"]) * o["tick"] if o["tick"] else seconds

        return {str(n): Turn(seconds=[one(ratio) for _ in range(samples)]) for n, ratio in enumerate(ratios)}

    def compare(self, unit, ratios, rounds=48, precision=None):
        samples = 1 if unit == "block" else 3
        policy = Policy(unit, Mode.FLUSHED, THRESHOLD, seconds=rounds + 1, precision=lambda _: precision)
        ones = [1] * len(ratios)
        return sample(
            lambda: self.turn(ones, samples), lambda: self.turn(ratios, samples), policy, clock=count().__next__
        )


MACHINES = {
    "drift": ("block", {"drift": 0.002, "wander": 0.002}),
    "outliers": ("block", {"outliers": 0.05}),
    "coarse-timer": ("block", {"tick": 0.007}),
    "process-offsets": ("process", {"offsets": 0.003, "drift": 0.0005, "outliers": 0.05}),
    "two-state-processes": ("process", {"two_states": 0.03}),
}


@pytest.mark.parametrize("name", MACHINES)
def test_at_the_threshold_at_most_one_run_in_a_hundred_has_a_wrong_row(name):
    """The hardest case: rows that lie just on either side of the threshold, and may be called on the other."""
    unit, options = MACHINES[name]
    truth, wrong = [1.00999, 1 / 1.00999, 1.01001], [{"slower", "faster"}, {"slower", "faster"}, {"same", "faster"}]
    runs = [Machine(seed, **options).compare(unit, truth, rounds=24) for seed in range(300)]
    assert sum(any(row.verdict in bad for row, bad in zip(rows, wrong, strict=True)) for rows in runs) <= 3


@pytest.mark.parametrize("name", ["drift", "outliers", "coarse-timer", "process-offsets"])
@pytest.mark.parametrize(("ratio", "expected"), [(1, "same"), (1.02, "slower"), (0.98, "faster")])
def test_a_true_answer_is_found(name, ratio, expected):
    unit, options = MACHINES[name]
    verdicts = Counter(Machine(seed, **options).compare(unit, [ratio], rounds=200)[0].verdict for seed in range(60))
    assert verdicts[expected] >= 57
    assert verdicts.keys() <= {expected, "inconclusive"}


@pytest.mark.parametrize("name", ["drift", "outliers", "process-offsets"])
def test_an_interval_that_stops_at_its_precision_still_holds_the_truth(name):
    """Stopping on a narrow interval favours the runs whose rounds agreed by luck."""
    unit, options = MACHINES[name]
    rows = [Machine(seed, noise=0.015, **options).compare(unit, [1.27], 200, 0.02)[0] for seed in range(300)]
    assert all(1 / 1.02 <= end / row.ratio <= 1.02 for row in rows for end in row.interval)
    assert sum(not row.interval[0] <= 1.27 <= row.interval[1] for row in rows) <= 3


def test_noise_gives_no_verdict_and_shows_in_the_floor():
    [quiet], [noisy] = (Machine(1, noise=noise).compare("block", [1], rounds=12) for noise in (0.001, 0.05))
    assert (quiet.verdict, noisy.verdict) == ("same", "inconclusive")
    assert quiet.noise_floor < THRESHOLD < noisy.noise_floor


def single_samples(noise, ratio, trials=20_000):
    """The share of each verdict, from one sample a side."""
    draw, verdicts = random.Random(1), Counter()
    for _ in range(trials):
        old, new = draw.lognormvariate(0, noise), ratio * draw.lognormvariate(0, noise)
        verdicts[judge(Estimate(new / old), [old], [new], 0.05, is_memory=False)] += 1 / trials
    return verdicts


@pytest.mark.parametrize(
    ("noise", "false_alarms", "found"), [(0.1, 0, 0.997), (0.15, 0.002, 0.965), (0.2, 0.017, 0.915)]
)
def test_one_sample_a_side(noise, false_alarms, found):
    equal = single_samples(noise, 1)
    assert equal["slower"] + equal["faster"] <= false_alarms
    assert equal["same"] == 0
    assert single_samples(noise, 3)["slower"] >= found


@pytest.mark.parametrize("rounds", [1, 2])
def test_three_times_slower_needs_no_narrow_interval(rounds):
    rows = Machine(1, noise=0.05).compare("process", [3, 1 / 3, 1.3], rounds=rounds - 1)
    assert [row.verdict for row in rows] == ["slower", "faster", "inconclusive"]
