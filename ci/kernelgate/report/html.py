"""report.html, one file that needs no network, and the geometry of its plots in SVG units."""

import base64
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import quantiles

from kernelgate.collect.gather import MERGED
from kernelgate.evidence.digits import cost_text
from kernelgate.evidence.rows import Row, Samples, unit_of
from kernelgate.formats.text import printable
from kernelgate.report import speed
from kernelgate.report.page import Page

_TEMPLATES = Path(__file__).with_name("templates")
_MOST_ROWS = 5000


def render(page: Page) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    script = (_TEMPLATES / "filter.js").read_text(encoding="utf-8")
    text = environment.get_template("report.html").render(
        page=page,
        marker=MERGED,
        most=_MOST_ROWS,
        plots={"ratio_axis": ratio_axis, "distribution": distribution, "SAMPLES_WIDTH": SAMPLES_WIDTH},
        tones=speed.TONES,
        script=script,
        script_sha256=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(text)


RATIO_WIDTH, SAMPLES_WIDTH, _MARGIN = 420, 300, 24
_BINS, _BAR_HEIGHT = 60, 13


@dataclass(frozen=True)
class Axis:
    """Logarithmic, so that twice as fast and twice as slow lie equally far from 1."""

    low: float
    high: float
    width: int

    def x(self, value: float) -> float:
        share = math.log(value / self.low) / math.log(self.high / self.low)
        return round(_MARGIN + min(1, max(0, share)) * (self.width - 2 * _MARGIN), 1)

    @property
    def ticks(self) -> list[float]:
        steps = 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1
        step = next((step for step in steps if (self.high - self.low) / step <= 7), None)
        if step is None:
            powers = range(math.ceil(math.log2(self.low)), math.floor(math.log2(self.high)) + 1)
            return [2.0**power for power in powers[:: len(powers) // 8 + 1]]
        return [round(n * step, 3) for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


@dataclass(frozen=True)
class Distribution:
    """Both arms' samples on one axis: the baseline's above the line, the candidate's below."""

    bars: list[tuple[str, float, float]]  # role, x, height
    bar_width: float
    low: str
    high: str


def ratio_axis(rows: Sequence[Row]) -> Axis:
    values = [value for row in rows for value in (1 + row.threshold, 1 / (1 + row.threshold), row.ratio or 1)]
    # A very wide interval runs off the edge, so that it does not squeeze the other rows.
    ends = [min(max(end, min(values) / 1.5), max(values) * 1.5) for row in rows for end in row.interval or ()]
    return Axis(min(values + ends) / 1.01, max(values + ends) * 1.01, RATIO_WIDTH)


def distribution(row: Row) -> Distribution | None:
    arms = {role: _all(arm) for role, arm in (("baseline", row.baseline), ("candidate", row.candidate)) if arm}
    if not arms:
        return None
    # Outliers gather in the last bin.
    highest = max(
        quantiles(times, n=50, method="inclusive")[-1] if len(times) > 1 else times[0] for times in arms.values()
    )
    axis = Axis(min(map(min, arms.values())) / 1.005, highest * 1.005, SAMPLES_WIDTH)
    width = (SAMPLES_WIDTH - 2 * _MARGIN) / _BINS
    bars = []
    for role, samples in arms.items():
        counts = [0] * (_BINS + 1)
        for sample in samples:
            counts[int((axis.x(sample) - _MARGIN) / width)] += 1
        bars += [
            (role, round(_MARGIN + at * width, 1), max(1, round(_BAR_HEIGHT * n / max(counts), 1)))
            for at, n in enumerate(counts)
            if n
        ]
    unit = unit_of(row.measured_in)
    return Distribution(bars, round(width, 1), cost_text(axis.low, unit), cost_text(axis.high, unit))


def _all(arm: Samples) -> list[float]:
    return [seconds for of_round in arm.rounds for seconds in of_round]
