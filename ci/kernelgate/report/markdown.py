"""report.md, ready to paste into a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from kernelgate.collect.summary import Summary
from kernelgate.evidence.cases import Property, count, count_routes
from kernelgate.evidence.cell import Stage
from kernelgate.evidence.manifest import Role
from kernelgate.evidence.stage import Evidence
from kernelgate.report.figures import ERRORS, duration, key_figure, measured, speedups

_VERDICTS = {0: "passed", 1: "failed", 3: "machine fault"}


def render(summary: Summary, evidence: Sequence[Evidence]) -> str:
    sections = {
        "Problems": _problems(evidence),
        "Stages": _stages(evidence),
        "Cases": _cases(evidence),
        "Agreement": _agreement(evidence),
        "Speed": _speed(evidence),
        "Binaries": _binaries(evidence),
        "Not measured": _not_measured(evidence),
        "Reproduce": [_block("\n".join(each.manifest.reproduce for each in evidence))],
    }
    parts = [f"# kernelgate: {_VERDICTS[summary.exit_code]}", *_origins(evidence)]
    for title, section in sections.items():
        if blocks := list(section):
            parts += [f"## {title}", *blocks]
    return "\n\n".join(parts) + "\n"


def _origins(evidence: Sequence[Evidence]) -> Iterator[str]:
    commits = {(each.manifest.origin.commit, each.manifest.origin.dirty) for each in evidence}
    for commit, dirty in sorted((commit, dirty) for commit, dirty in commits if commit):
        yield f"Commit {_text(commit)}{', with uncommitted changes' if dirty else ''}."
    for gpu in dict.fromkeys(each.manifest.device for each in evidence if each.manifest.device):
        yield f"Run on {_text(gpu.name)} ({gpu.arch}), driver {_text(gpu.driver)}."


def _problems(evidence: Sequence[Evidence]) -> Iterator[str]:
    for manifest in (each.manifest for each in evidence if each.manifest.problems):
        yield f"**{_text(manifest.cell)}**"
        yield _block("\n".join(f"[{problem.code}] {problem.message}" for problem in manifest.problems))


def _stages(evidence: Sequence[Evidence]) -> Iterator[str]:
    rows = [[each.manifest.cell, each.manifest.status, each.manifest.cell.level, key_figure(each)] for each in evidence]
    yield from _table(["stage", "status", "level", "key figure"], rows)


def _cases(evidence: Sequence[Evidence]) -> Iterator[str]:
    rows = []
    for each in (each for each in evidence if each.cases):
        totals, routes = count(each.cases), sorted(count_routes(each.cases).items())
        proven = ", ".join(f"{route} {cases}" for route, cases in routes) or "route not proven"
        rows.append([each.manifest.cell, totals.passed, totals.failed + totals.errors, totals.skipped, proven])
    yield from _table(["stage", "passed", "failed", "skipped", "cases per route"], rows)


def _agreement(evidence: Sequence[Evidence]) -> Iterator[str]:
    rows = []
    for each in evidence:
        for metric in ERRORS:
            if values := measured(each.cases, metric):
                worst, case = max(values, key=lambda found: found[0])
                rows.append([each.manifest.cell, metric, len(values), f"worst {worst:.3g}, in {case.name}"])
        if values := measured(each.cases, Property.IDENTICAL_BYTES):
            rows.append([each.manifest.cell, "byte-identical", len(values), f"{sum(n for n, _ in values):,.0f} bytes"])
        if values := measured(each.cases, Property.EXACT_TOKENS):
            margin = min((margin for margin, _ in measured(each.cases, Property.LOGIT_MARGIN)), default=0)
            figure = f"{sum(n for n, _ in values):.0f} tokens, least logit margin {margin:.3g}"
            rows.append([each.manifest.cell, "token-exact", len(values), figure])
    yield from _table(["stage", "check", "comparisons", "result"], rows)


def _speed(evidence: Sequence[Evidence]) -> Iterator[str]:
    for each in (each for each in evidence if each.rows):
        yield f"**{_text(each.manifest.cell)}**: speed-up {speedups(each.rows)}, geomean and range."
        rows = [
            [
                row.name,
                *(
                    f"{duration(arm.median)} ({arm.route or 'route not proven'})"
                    for arm in (row.baseline, row.candidate)
                ),
                f"{1 / row.ratio:.3f}×",
                "" if row.tflops is None else f"{row.tflops:.1f}",
            ]
            for row in each.rows
        ]
        yield from _table(["row", "baseline", "candidate", "speed-up", "TFLOP/s"], rows)


def _binaries(evidence: Sequence[Evidence]) -> Iterator[str]:
    rows = [
        [
            f"{each.manifest.cell.arch} / {each.manifest.cell.suite} / {binary.file}",
            ", ".join(kernel.name for kernel in binary.kernels),
            f"{binary.size_bytes:,}",
            binary.sha256,
        ]
        for each in evidence
        if each.manifest.cell.stage is Stage.BUILD and each.manifest.build
        for binary in each.manifest.build.binaries
        if binary.role in (Role.MACHINE_CODE, Role.PROGRAM)
    ]
    yield from _table(["binary", "kernels", "bytes", "SHA-256"], rows)


def _not_measured(evidence: Sequence[Evidence]) -> Iterator[str]:
    if gaps := [
        f"- {_text(each.manifest.cell)}: {_text(gap)}." for each in evidence for gap in each.manifest.not_measured
    ]:
        yield "\n".join(gaps)


def _table(header: Sequence[str], rows: Sequence[Iterable[object]]) -> Iterator[str]:
    if rows:
        lines = [header, ["---"] * len(header), *([_text(cell) for cell in row] for row in rows)]
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(value: object) -> str:
    """One line that Markdown shows as it is. An underscore inside a word is harmless, and stays readable."""
    return re.sub(r"[\\`*\[\]<>|&~$@#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(value).split()))


def _block(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
