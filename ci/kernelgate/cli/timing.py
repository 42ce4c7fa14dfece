"""`kernelgate ab`, `compare` and `calibrate`."""

import json as json_module
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from kernelgate.cli import options, terminal
from kernelgate.collect import Collection
from kernelgate.collect.gaps import latest
from kernelgate.collect.gather import gather_inputs
from kernelgate.config.stages import TableHint
from kernelgate.errors import GateError
from kernelgate.evidence.cell import Arm
from kernelgate.evidence.rows import HOST_THRESHOLD, Benchmark, Mode, Row, Turn, Verdict, geomean
from kernelgate.evidence.units import read_unit
from kernelgate.report import speed
from kernelgate.report.page import duration

_GAPS_SHOWN = 10
_NOT_INTERLEAVED = (
    "these runs were not interleaved, so whatever changed on the machine between them looks like a result."
)

Seconds = Annotated[
    float, typer.Option(callback=options.positive, metavar="N", help="No round of samples starts after this long.")
]
Keys = Annotated[
    list[str] | None, typer.Option("--key", metavar="COLUMN", help="A table's column that names a row. Repeatable.")
]
Values = Annotated[
    list[str] | None,
    typer.Option("--value", metavar="COLUMN=UNIT", help="A table's column to compare, and its unit. Repeatable."),
]


def _hint(keys: list[str] | None, values: list[str] | None) -> TableHint:
    units = {}
    for typed in values or ():
        column, _, unit = typed.rpartition("=")
        try:
            if not column:
                raise ValueError(f'found "{typed}", expected a column and its unit, such as avg_runtime=s')
            units[column] = read_unit(unit).text
        except ValueError as error:
            raise typer.BadParameter(str(error), param_hint="--value") from None
    return TableHint(keys=keys or [], values=units)


def _not_blank(command: str) -> str:
    if not command.strip():
        raise typer.BadParameter("it is empty, and expected a shell command. Is a variable unset?")
    return command


def ab(
    baseline: Annotated[str, typer.Option(callback=_not_blank, metavar="CMD", help="A shell command.")],
    candidate: Annotated[str, typer.Option(callback=_not_blank, metavar="CMD", help="The command to compare with it.")],
    threshold: options.Threshold = HOST_THRESHOLD,
    seconds: Seconds = 30,
    samples: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Exactly this many runs an arm, with no early stop.")
    ] = None,
    cold: Annotated[bool, typer.Option("--cold", help="No warm-up run, for commands that take minutes.")] = False,
    file: Annotated[Path | None, typer.Option(metavar="PATH", help="A benchmark file that each run writes.")] = None,
    wall: Annotated[
        bool, typer.Option("--wall", help="Use wall time, even if the commands print benchmark rows.")
    ] = False,
    timeout: Annotated[
        float, typer.Option(callback=options.positive, metavar="SECONDS", help="The limit for one run.")
    ] = 3600,
    keys: Keys = None,
    values: Values = None,
    json: options.Json = False,
) -> None:
    """Time two commands against each other, interleaved, until the verdict is clear."""
    from kernelgate.harnesses.shell import Shell
    from kernelgate.timing.sampling import Policy, sample

    table = _hint(keys, values)
    if wall and (keys or values):
        raise typer.BadParameter("it reads no table, so leave out --key and --value", param_hint="--wall")

    doubts: list[str] = []

    def take(side: str, command: str) -> dict[str, Turn]:
        shell = Shell(Arm(side, None))
        turns, _ = shell.time(command, timeout, {}, file=file, wall=wall, table=table)
        doubts.extend({f"a doubt about the {side}: {doubt}" for doubt in shell.doubts}.difference(doubts))
        return turns

    def rows() -> list[Row]:
        takes = partial(take, "baseline", baseline), partial(take, "candidate", candidate)
        for warm_up in () if cold else takes:
            warm_up()
        policy = Policy("process", Mode.COLD if cold else Mode.HOT, threshold, seconds, samples)
        with terminal.progress() as progress:
            return sample(*takes, policy, progress=partial(progress, "ab"))

    _show(rows, json=json, warnings=doubts)


def compare(
    old: Annotated[Path, typer.Argument(help="A benchmark file, folder or zip.", readable=False)],
    new: Annotated[Path, typer.Argument(help="The one to compare with it.", readable=False)],
    threshold: options.Threshold = HOST_THRESHOLD,
    any_device: Annotated[bool, typer.Option("--any-device", help="Compare times from different devices.")] = False,
    keys: Keys = None,
    values: Values = None,
    json: options.Json = False,
) -> None:
    """Compare two stored sets of benchmarks. `ab` is better where both can still be run."""
    from kernelgate.timing.statistics import compare_stored

    table, warnings = _hint(keys, values), [_NOT_INTERLEAVED]

    def rows() -> list[Row]:
        before, after = (_stored(path, table, warnings) for path in (old, new))
        return compare_stored(before, after, threshold, any_device=any_device)

    _show(rows, json=json, warnings=warnings)


def calibrate(
    host: Annotated[bool, typer.Option("--host", help="Calibrate the host, even where there is a GPU.")] = False,
    comparisons: Annotated[int, typer.Option(min=1, metavar="N", help="How many of each kind.")] = 20,
    seconds: Seconds = 2,
    json: options.Json = False,
) -> None:
    """Measure this machine's noise floor, and how often it raises a false alarm or finds a planted slowdown."""
    from kernelgate.timing import calibration
    from kernelgate.timing.stopwatch import current_gpu

    gpu = None if host else current_gpu()
    with terminal.progress() as progress:
        trials = list(
            calibration.calibrate("gpu" if gpu else "host", comparisons, seconds, partial(progress, "calibrate"))
        )
    where = gpu.name if gpu else "host"
    if json:
        print(
            json_module.dumps(
                {"device": where, "trials": [asdict(trial) | {"rate": trial.rate} for trial in trials]}, indent=2
            )
        )
        return
    rows = terminal.table("work", "time", "candidate", "ratio", "noise floor", "to verdict", "result")
    for trial in trials:
        counts = ", ".join(f"{n} {verdict}" for verdict, n in trial.verdicts.items())
        rows.add_row(
            *(trial.workload, duration(trial.seconds), f"{trial.planted:.0%} slower" if trial.planted else "identical"),
            *(f"{trial.ratio:.3f}", f"{trial.noise_floor:.2%}", duration(trial.seconds_to_verdict)),
            f"{trial.rate:.0%} {'detected' if trial.planted else 'false alarms'} ({counts})",
        )
    terminal.console().print(f"Calibration of: {terminal.plain(where)}", rows)


def _stored(path: Path, table: TableHint, warnings: list[str]) -> list[Benchmark]:
    """Adds to `warnings` what it holds that cannot be compared."""
    found = gather_inputs([path], table=table)
    gaps = [f"Not compared: {gap}." for gap in found.loose.not_measured[:_GAPS_SHOWN]]
    warnings += [f"{path}: {gap}" for gap in gaps]
    for problem in found.loose.problems:
        raise GateError(problem.code, problem.message)
    if not (benchmarks := Collection(latest(found.evidence), found.loose).benchmarks):
        raise GateError("no-rows", " ".join([f"{path} holds no benchmark.", *gaps]))
    return benchmarks


def _show(measure: Callable[[], Sequence[Row]], *, json: bool, warnings: Sequence[str] = ()) -> NoReturn:
    try:
        rows = measure()
    except GateError as error:
        if json:
            print(
                json_module.dumps(
                    {"rows": [], "geomean": None, "problems": [{"code": error.code, "message": str(error)}]}
                )
            )
        raise
    for warning in warnings:
        terminal.console(stderr=True).print(f"Warning: {warning}", style="yellow", markup=False, soft_wrap=True)
    if json:
        document = {"rows": [row.model_dump(mode="json") for row in rows], "geomean": geomean(rows)}
        print(json_module.dumps(document | ({"warnings": list(warnings)} if warnings else {})))
    else:
        terminal.console().print(terminal.render(speed.table(rows)), terminal.plain(speed.describe(rows)))
    raise typer.Exit(any(row.verdict in (Verdict.SLOWER, Verdict.MISSING) for row in rows))
