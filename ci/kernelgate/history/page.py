"""history.html: one file that needs no network, with a plot for each row, size and kernel."""

import base64
import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import jinja2
import numpy as np

from kernelgate import report
from kernelgate.evidence.digits import cost_text
from kernelgate.evidence.rows import unit_of
from kernelgate.formats.text import printable
from kernelgate.history.drift import LEAST_POINTS, Change, Floats, Trend
from kernelgate.history.files import Resources
from kernelgate.history.series import Builds, History, Run, SeriesKey, Setup

_TEMPLATES = Path(__file__).with_name("templates"), Path(report.__file__).with_name("templates")
MOST_PLOTS = 500  # of rows, and of kernels
_HEIGHT, _MARGIN = 999, 0.06  # of a plot, in its own units and as a share of its range
_CHANGES_SHOWN = 4
_RESOURCES = {"registers": "", "spills": " B", "code": " B"}  # in the order of `Resources`


@dataclass(frozen=True)
class Plot:
    title: str
    where: str
    verdict: str
    tone: str
    runs: Sequence[Run]
    level: str  # the points of a polyline
    labels: tuple[str, str]  # of the bottom and the top
    readout: Mapping[str, object]  # what the script needs to show a point's value
    measured: str = ""
    limit: int | None = None  # the height of the threshold
    notes: Sequence[str] = ()


@dataclass
class _Axes:
    """The rows of a suite have the same runs, so the page holds each list of runs once."""

    numbers: dict[tuple[Run, ...], int] = field(default_factory=dict)

    def number(self, runs: Sequence[Run]) -> int:
        return self.numbers.setdefault(tuple(runs), len(self.numbers))

    def tables(self) -> dict[str, object]:
        runs: dict[Run, int] = {}
        axes = [[runs.setdefault(run, len(runs)) for run in axis] for axis in self.numbers]
        return {"axes": axes, "runs": [" · ".join(filter(None, [_label(run), *run.setup[1:]])) for run in runs]}


def render(history: History, trends: Mapping[SeriesKey, Trend]) -> str:
    """`trends` has the most important first."""
    shown = list(trends.items())[:MOST_PLOTS]
    rows = [_row_plot(key, trend, history.series[key].measured_in) for key, trend in shown]
    sizes, kernels, constant = list[Plot](), list[Plot](), 0
    for (arch, suite), builds in sorted(history.builds.items()):
        runs = sorted(builds.sizes, key=lambda run: run[:3])
        if any(builds.sizes.values()):
            sizes.append(_count_plot("binaries", f"{arch} / {suite}", runs, [builds.sizes[run] for run in runs], " B"))
        constant += sum(len(set(values)) == 1 for _, values in builds.kernels.values())
        kernels += _kernel_plots(f"{arch} / {suite}", builds, MOST_PLOTS + 1 - len(kernels))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    script = (_TEMPLATES[0] / "history.js").read_text(encoding="utf-8")
    text = environment.get_template("history.html").render(
        sections={"Rows": rows, "Sizes": sizes, "Kernels": kernels[:MOST_PLOTS]},
        row_count=len(trends),
        drifted=sum(trend.has_drifted for trend in trends.values()),
        short=sum(trend.is_too_short for trend in trends.values()),
        commit_count=len({run.commit for builds in history.builds.values() for run in builds.sizes}),
        constant_kernels=constant,
        has_more_kernels=len(kernels) > MOST_PLOTS,
        problems=history.problems,
        most=MOST_PLOTS,
        height=_HEIGHT,
        label=_label,
        axes=_Axes(),
        script=script,
        script_sha256=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(text)


def _label(run: Run) -> str:
    return f"{run.commit[:8]}, {run.committed:%Y-%m-%d}"


def verdict_text(trend: Trend) -> str:
    if trend.is_too_short:
        return f"not judged: {len(trend.points)} of the {2 * LEAST_POINTS} runs that absolute times need"
    if trend.best == len(trend.points) - 1:
        return "no drift"
    side, best = "over" if trend.has_drifted else "within", trend.points[trend.best].run
    return f"{trend.drift - 1:.1%} worse than {best.commit[:8]}, {side} {100 * trend.threshold:g}%"


def change_text(trend: Trend, change: Change) -> str:
    before, after = (trend.points[index].run for index in (change.start, change.end))
    others = [name for name, old, new in zip(Setup._fields, before.setup, after.setup, strict=True) if old != new]
    note = f", on another {' and '.join(others)}" if others and change.basis == "absolute" else ""
    return f"{math.expm1(change.size):+.1%} from {before.commit[:8]} to {after.commit[:8]}{note}"


def _row_plot(key: SeriesKey, trend: Trend, measured_in: str | None) -> Plot:
    costs, levels = np.log([point.cost for point in trend.points]), np.log(trend.levels)
    limit = levels[trend.best] + math.log1p(trend.threshold)
    # A few outliers run off the edge, so that they do not flatten the rest.
    typical = np.quantile(costs, [0.005, 0.995], method="nearest")
    low, high = min(typical[0], levels.min()), max(typical[1], levels.max(), limit)
    low, high = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
    corners = sorted({0, len(levels) - 1, *(index for own in trend.changes for index in (own.start, own.end))})
    largest = sorted(trend.changes, key=lambda change: -abs(change.size))[:_CHANGES_SHOWN]
    notes = [change_text(trend, change) for change in trend.changes if change in largest]
    notes += [f"and {more} smaller changes"] if (more := len(trend.changes) - len(largest)) else []
    if trend.accepted:
        notes.append(f"accepted at {trend.accepted[1].commit[:8]}: {trend.accepted[1].reason}")
    unit = unit_of(cost_text(math.exp(low), unit_of(measured_in)).partition(" ")[2])  # µs, where that suits
    ends = unit.value(math.exp(low)), unit.value(math.exp(high))
    facts = [f"{key.arch} / {key.suite}", key.device if key.device != key.arch else "", key.mode, trend.basis]
    return Plot(
        title=key.name,
        where=" · ".join(filter(None, facts)),
        verdict=verdict_text(trend),
        tone="bad" if trend.has_drifted else "warning" if trend.is_too_short else "quiet",
        runs=[point.run for point in trend.points],
        level=_polyline(corners, _heights(levels[corners], low, high)),
        measured=_polyline(range(len(costs)), _heights(costs, low, high)),
        labels=(cost_text(math.exp(low), unit), cost_text(math.exp(high), unit)),
        readout={"low": ends[0], "high": ends[1], "unit": unit.text},
        limit=_heights(np.array([limit]), low, high)[0],
        notes=notes,
    )


def _kernel_plots(where: str, builds: Builds, most: int) -> Iterator[Plot]:
    """A plot for each resource that has changed."""
    for title, (runs, values) in sorted(builds.kernels.items()):
        for column, (name, unit) in enumerate(_RESOURCES.items()):
            if most > 0 and len({own[column] for own in set[Resources](values)} - {None}) > 1:
                known = [(run, own[column]) for run, own in zip(runs, values, strict=True) if own[column] is not None]
                known.sort(key=lambda pair: pair[0][:3])
                most -= 1
                counts = [count or 0 for _, count in known]
                yield _count_plot(f"{title}: {name}", where, [run for run, _ in known], counts, unit)


def _count_plot(title: str, where: str, runs: Sequence[Run], counts: Sequence[int], unit: str) -> Plot:
    stretches = [list(own) for _, own in groupby(range(len(counts)), counts.__getitem__)]
    corners = [index for own in stretches for index in (own[0], own[-1])]
    low, high = min(counts), max(counts)
    margin = _MARGIN * (high - low) or 1
    heights = _heights(np.array([counts[index] for index in corners], float), low - margin, high + margin)
    return Plot(
        title=title,
        where=where,
        verdict=f"{counts[0]:,}{unit} → {counts[-1]:,}{unit}" if high > low else f"always {low:,}{unit}",
        tone="warning" if counts[-1] > counts[0] else "quiet",
        runs=runs,
        level=_polyline(corners, heights),
        labels=(f"{low:,}{unit}", f"{high:,}{unit}") if high > low else ("", ""),
        readout={"counts": [[own[0], counts[own[0]]] for own in stretches], "unit": unit.strip()},
    )


def _heights(values: Floats, low: float, high: float) -> list[int]:
    """From the top. A value off the edge keeps its height, for the readout."""
    return list(np.rint(_HEIGHT * (high - values) / (high - low)).astype(int).tolist())


def _polyline(indices: Sequence[int], heights: Sequence[int]) -> str:
    """A single point is given twice, which draws a dot."""
    return " ".join([f"{x},{y}" for x, y in zip(indices, heights, strict=True)] * (2 if len(heights) == 1 else 1))
