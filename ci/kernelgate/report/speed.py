"""The report's tables of times, rates and memory."""

from collections.abc import Iterator, Sequence

from kernelgate.evidence import digits
from kernelgate.evidence.manifest import Evidence
from kernelgate.evidence.rows import Benchmark, Row, Samples, Verdict, shortfalls, time_rows, unit_of
from kernelgate.report.page import (
    Badge,
    Block,
    Items,
    Paragraph,
    Plots,
    Table,
    Tone,
    by_comparison,
    plural,
    ratios,
    without_empty_columns,
)

TONES: dict[Verdict, Tone] = {
    Verdict.FASTER: "good",
    Verdict.SAME: "quiet",
    Verdict.ADDED: "quiet",
    Verdict.INCONCLUSIVE: "warning",
    Verdict.SLOWER: "bad",
    Verdict.MISSING: "bad",
}


def section(evidence: Sequence[Evidence], loose: Sequence[Benchmark]) -> Iterator[Block]:
    for stage in evidence:
        tables = by_comparison([row for row in stage.rows if not row.lost])
        for (against, arms), rows in tables.items():
            lead = stage.prefix + (f" on {stage.device}" if stage.device else "")
            lead += f", against {against}" if against else f", {arms}" if arms and len(tables) > 1 else ""
            yield Paragraph(describe(rows), lead=lead)
            yield Plots(rows)
            yield table(rows)
            if reasons := dict.fromkeys(row.accepted for row in rows if row.accepted):
                yield Items([_may_be_slower([row for row in rows if row.accepted == reason]) for reason in reasons])
        if lines := shortfalls(stage.rows):
            yield Paragraph("asked for, and not measured", lead=stage.prefix)
            yield Items([f"{line}." for line in lines])
    if loose:
        yield Paragraph("times alone. For ratios, give two of them to kernelgate compare.", lead="Benchmark files")
        yield without_empty_columns(["benchmark", "time", "rate", "memory", "device"], list(map(_loose_cells, loose)))


def _loose_cells(found: Benchmark) -> list[str | Sequence[Badge]]:
    if not found.seconds:
        return [found.name, [Badge("errored", "bad")], found.rate, "", found.device]
    unit = unit_of(found.measured_in)
    shown = {"rate": found.rate} | {unit.kind: digits.cost_text(found.seconds, unit)}
    return [found.name, *(shown.get(kind, "") for kind in ("time", "rate", "memory")), found.device]


def describe(rows: Sequence[Row]) -> str:
    first = next((row for row in rows if row.candidate), rows[0])
    sentences = [f"Time ratio {ratios(rows)}."] if time_rows(rows) else []
    method = [f"threshold {first.threshold:.3g}" if first.threshold > 1 else f"threshold {first.threshold * 100:g}%"]
    if first.candidate and first.unit:
        rounds = sorted(len(row.candidate.rounds) for row in rows if row.candidate)  # each peer's row stops by itself
        fewest = f"{rounds[0]:,} to " * (rounds[0] < rounds[-1])
        method += [f"{fewest}{plural(rounds[-1], first.unit)} an arm", f"{first.mode} mode"]
    if first.candidate and first.candidate.warm_ups is not None:
        protocol = plural(first.candidate.warm_ups, "warm-up"), plural(len(first.candidate.rounds[0]), "sample")
        method.append(f"{' and '.join(protocol)} a process")
    sentences.append(", ".join(method).capitalize() + ".")
    if any(row.interval is None for row in time_rows(rows)):
        sentences.append("A row with no interval gets a verdict only from a factor of 2 or more.")
    seen = [state for row in rows for state in row.conditions]
    if clocks := sorted({state.core_mhz for state in seen if state.core_mhz}):
        causes = ", ".join(sorted({cause for state in seen for cause in state.throttled_by}))
        span = f"{clocks[0]} to {clocks[-1]}" if len(clocks) > 1 else str(clocks[0])
        sentences.append(f"Core clock {span} MHz" + (f", throttled by {causes}." if causes else "."))
    return " ".join(sentences)


def table(rows: Sequence[Row]) -> Table:
    header = ["row", "baseline", "candidate", "ratio", "interval", "noise floor", "verdict", "rate", "peak memory"]
    return without_empty_columns(header, [_cells(row) for row in rows])


def _may_be_slower(rows: Sequence[Row]) -> str:
    """For rows that are accepted for one reason."""
    others = f" and {plural(len(rows) - 1, 'other row')}" if len(rows) > 1 else ""
    return f"{rows[0].name}{others} may be slower: {rows[0].accepted}"


def _cells(row: Row) -> list[str | Sequence[Badge]]:
    units = ((row.work.flops, 1e12, "TFLOP/s"), (row.work.bytes, 1e9, "GB/s"), (row.work.tokens, 1, "tokens/s"))
    peaks = [f"{arm.peak_bytes / 2**20:,.1f}" for arm in (row.baseline, row.candidate) if arm and arm.peak_bytes]
    notes = [row.verdict_note] * bool(row.verdict_note) + ["accepted"] * bool(row.accepted)
    notes += ["route not proven"] * bool(row.unit and not row.is_proven)
    notes += [f"wider than ±{100 * row.precision:g}%"] if row.precision and row.is_imprecise else []
    rates = [(rate / scale, unit) for amount, scale, unit in units if (rate := row.rate(amount))]
    if unit_of(row.measured_in).kind == "rate":  # the candidate's column shows it
        rates = []
    is_let_pass = row.accepted or (row.is_outside and row.verdict is Verdict.SLOWER)
    return [
        row.name,
        _value(row, row.baseline),
        _value(row, row.candidate),
        digits.ratio_text(row.ratio, row.decimals) if row.ratio else "",
        digits.interval_text(row.interval, row.decimals) if row.interval else "",
        "" if row.noise_floor is None else f"{row.noise_floor:.2%}",
        [Badge(row.verdict, "warning" if is_let_pass else TONES[row.verdict], ", ".join(notes))],
        ", ".join(f"{digits.value_text(rate, row.reach)} {unit}" for rate, unit in rates),
        " → ".join(dict.fromkeys(peaks)) + " MiB" if peaks else "",
    ]


def _value(row: Row, arm: Samples | None) -> str:
    return row.value_text(arm) + (f" ({arm.route})" if arm.route else "") if arm else ""
