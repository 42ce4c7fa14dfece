"""How often `history show` is wrong on simulated series, and what it costs. docs/history.md has the figures.

python benchmarks/history.py [SCENARIO]      exits 1 if over 1 in 100 flat series of 200 runs ever raises an alarm
python benchmarks/history.py size DIR [ROWS] writes ROWS (200) rows of 1,000 runs into DIR, and times `history show`

The noise is a GPU's, as benchmarks/noise.py measured it. Each simulated run draws its processes' times from there.
A scenario takes four minutes, and is one of measured (the default), louder and two-cards.
"""

import hashlib
import json
import resource
import subprocess
import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from kernelgate.evidence.rows import DEVICE_THRESHOLD, Row, Samples, Verdict
from kernelgate.history import files
from kernelgate.history.drift import Floats, trend_of
from kernelgate.history.files import Entry, Pair, Resources, Timed
from kernelgate.history.series import Point, Run, Series, Setup
from kernelgate.timing.sampling import CONTROL_ROUNDS
from kernelgate.timing.statistics import paired

NOISE = Path(__file__).with_name("noise.json")
RUNS, ROUNDS, POOL = 200, (6, 24), 2000
FLAT_SERIES, WATCHED_SERIES, CHANGED_SERIES = 2000, 200, 400
STEPS, CREEP = (0.015, 0.02, 0.03, 0.05, 0.1), 0.05
MOST_FALSE_ALARMS = 0.01
# How many times the measured noise, and how much slower a second card is.
SCENARIOS = {"measured": (1, 0.0), "louder": (5, 0.0), "two-cards": (1, 0.02)}
rng = np.random.default_rng(0)


def commit(number: int) -> str:
    return hashlib.sha1(str(number).encode()).hexdigest()


def night(number: int) -> datetime:
    return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=number)


NIGHTS = [Run(night(number), night(number), commit(number), commit(number - 1)) for number in range(RUNS)]


def comparisons(times: Floats, rounds: int) -> list[Timed]:
    """Of equal code, each from rounds of fresh processes, as `history add` would store them."""
    pool = []
    for arms in rng.choice(times, (POOL, 3, rounds)).tolist():
        del arms[2][CONTROL_ROUNDS:]
        baseline, candidate, control = (Samples(arm="", rounds=tuple((time,) for time in arm)) for arm in arms)
        ratio = paired(arms[0], arms[1], arms[2], 0.01).ratio
        sides = {"baseline": baseline, "candidate": candidate, "control": control}
        row = Row(name="", verdict=Verdict.SAME, threshold=DEVICE_THRESHOLD, against="base", ratio=ratio, **sides)
        pool.append(files.timed_of(row))
    return pool


def simulate(pool: Sequence[Timed], truth: Floats, cards: float, *, is_paired: bool) -> list[Point]:
    """`cards` is how much slower a second card is, which takes three runs in ten."""
    points, speeds = [], 1 + cards * (rng.random(RUNS) < 0.3)
    steps, signs = truth / np.append(1, truth[:-1]), rng.choice([-1, 1], RUNS)  # the pool's own mean must not add up
    for run, index, true, speed, step, sign in zip(
        NIGHTS, rng.integers(POOL, size=RUNS), truth, speeds, steps, signs, strict=True
    ):
        cost, pair = pool[index].cost * true * speed, pool[index].pair
        assert pair
        link = (pair.ratio**sign * step, pair.error, pair.baseline * true * speed / step) if is_paired else ()
        points.append(Point(run._replace(setup=Setup("first" if speed == 1 else "second")), cost, *link))
    return points


def is_red(points: list[Point]) -> bool:
    return trend_of(Series(points, threshold=DEVICE_THRESHOLD)).has_drifted


def share(count: int, is_wrong: Callable[[int], bool]) -> float:
    return sum(map(is_wrong, range(count))) / count


def error_rates(pools: Sequence[Sequence[Timed]], cards: float, *, is_paired: bool) -> list[float]:
    """False alarms after the last run and after any run; then misses of each step, and of a creep."""

    def series(number: int, truth: Floats) -> list[Point]:
        return simulate(pools[number % len(pools)], truth, cards, is_paired=is_paired)

    def is_ever_red(points: list[Point]) -> bool:
        return any(is_red(points[:count]) for count in range(1, RUNS + 1))

    def missed(truth: Floats) -> float:
        return share(CHANGED_SERIES, lambda number: not is_red(series(number, truth)))

    runs, flat = np.arange(RUNS), np.ones(RUNS)
    return [
        share(FLAT_SERIES, lambda number: is_red(series(number, flat))),
        share(WATCHED_SERIES, lambda number: is_ever_red(series(number, flat))),
        *(missed(1 + size * (runs >= RUNS - 10)) for size in STEPS),
        missed((1 + CREEP) ** np.clip(runs / 100 - 1, 0, 1)),
    ]


def rates(scenario: str) -> int:
    (factor, cards), measured = SCENARIOS[scenario], json.loads(NOISE.read_text())
    times = {name: np.array(own) / np.median(own) for name, own in measured["microseconds"].items()}
    for name, own in times.items():
        print(f"{measured['device']}, {name}: {len(own)} processes scatter by {np.std(np.log(own), ddof=1):.2%}")
    pools = [comparisons(own**factor, rounds) for own in times.values() for rounds in ROUNDS]
    columns = ["noise", "runs", "false alarm", "after any run", *(f"{100 * size:g}%" for size in STEPS), "creep"]
    print(f"\n| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    worst = 0.0
    for basis in ("paired", "absolute"):
        found = error_rates(pools, cards, is_paired=basis == "paired")
        worst = max(worst, *found[:2])
        print(f"| {scenario} | {basis} | {' | '.join(f'{100 * rate:.2g}%' for rate in found)} |", flush=True)
    return int(worst > MOST_FALSE_ALARMS)


def size(store: Path, rows: int) -> int:
    """Every other row is paired. One in ten has a step, and one in ten creeps."""
    numbers, runs = np.arange(rows), 1000
    starts, step_at = 10 ** rng.uniform(-5, -2, rows), rng.integers(runs, size=rows)
    before = starts
    for run in range(runs):
        truth = starts * (1 + 0.03 * (numbers % 10 == 3) * (run >= step_at)) * 1.00005 ** (run * (numbers % 10 == 4))
        costs, ratios = (values * rng.lognormal(0, 0.002, rows) for values in (truth, truth / before))
        timed = {}
        for row in range(rows):
            pair = Pair(baseline=float(f"{before[row]:.7g}"), ratio=round(ratios[row], 6), error=0.002)
            cost = float(f"{costs[row]:.7g}")
            timed[f"attention-q{64 << row % 8}-{row}"] = Timed(
                cost=cost, threshold=0.01, pair=None if row % 2 else pair
            )
        kernels = {f"native<{k}>": Resources(128 + k % 7 * (run // 300), 0, 4096 + k * (run // 150)) for k in range(50)}
        entry = Entry(
            format=1,
            arch="sm_90",
            suite="attention",
            commit=commit(run),
            against=commit(run - 1),
            finished=night(run),
            device="a simulated card",
            card="one",
            size_bytes=sum(resources.code_bytes for resources in kernels.values()),
            kernels=kernels,
            rows=timed,
        )
        files.write(store, entry)
        before = truth
    subprocess.run([sys.executable, "-m", "kernelgate", "history", "show", "--store", store], stdout=subprocess.DEVNULL)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    stored, page = sum(file.stat().st_size for file in store.rglob("*.json")), (store / files.PAGE).stat().st_size
    print(
        f"{rows} rows: {seconds:.1f} CPU s, {megabytes:.0f} MB; store {stored / 1e6:.0f} MB, page {page / 1e6:.1f} MB"
    )
    return 0


if __name__ == "__main__":
    words = sys.argv[1:]
    if words[:1] == ["size"]:
        sys.exit(size(Path(words[1]), int(words[2]) if words[2:] else 200))
    sys.exit(rates(words[0] if words else "measured"))
