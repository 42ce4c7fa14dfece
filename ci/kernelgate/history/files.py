"""The files of a history. Each is named by its content and never changes, so two writers cannot conflict."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeVar

from pydantic import AwareDatetime, Field, NonNegativeInt, ValidationError

from kernelgate.config.section import matches
from kernelgate.errors import GateError
from kernelgate.evidence.cell import Level, Problem, Record
from kernelgate.evidence.digits import relative_reach
from kernelgate.evidence.manifest import Evidence, Kernel, Manifest
from kernelgate.evidence.rows import Mode, Positive, Row
from kernelgate.files import digest, write_text
from kernelgate.formats import first_mistake, unreadable
from kernelgate.formats.text import decode, read_limited
from kernelgate.git import ask
from kernelgate.timing.statistics import paired, timer_step

RUNS, ACCEPTED, PAGE = "runs", "accepted", "history.html"
_COMMIT = r"[0-9a-f]{40}([0-9a-f]{24})?"
_ONE_SIGMA = 0.3173  # the share of a normal distribution that lies further out
# A stage that is red for one of these has timed something other than its commit.
_FALSE_TIMES = ("binary-changed", "other-checkout", "installed-copy", "same-kernels")

Commit = Annotated[str, Field(pattern=f"^{_COMMIT}$")]


class Pair(Record):
    """A row's comparison with the base commit, on the same card."""

    baseline: Positive
    ratio: Positive
    error: Annotated[float, Field(ge=0, allow_inf_nan=False)]  # the standard error of log(ratio)


class Timed(Record):
    cost: Positive  # seconds, or bytes for memory
    threshold: Positive
    mode: Mode | None = None
    measured_in: str | None = None
    pair: Pair | None = None


class Resources(NamedTuple):
    """None: the binary does not record it."""

    registers: NonNegativeInt | None
    spill_bytes: NonNegativeInt | None
    code_bytes: NonNegativeInt


class Entry(Record):
    """What one run found of one suite."""

    format: Literal[1]
    arch: str
    suite: str  # with its variant
    commit: Commit
    committed: AwareDatetime | None = None  # None: the clone that added it did not have the commit
    finished: AwareDatetime
    device: str = ""
    card: str = ""  # a digest that tells two cards of one model apart
    driver: str = ""
    compiler: str = ""
    against: Commit | None = None
    size_bytes: NonNegativeInt = 0
    kernels: dict[str, Resources] = Field(default_factory=dict)
    rows: dict[str, Timed] = Field(default_factory=dict)


class Acceptance(Record):
    """The drift of these rows is measured anew, from this run on."""

    format: Literal[1]
    arch: str
    suite: str
    device: str
    rows: tuple[str, ...]
    commit: Commit
    finished: AwareDatetime
    reason: str


def entries_of(evidence: Iterable[Evidence], clone: Path) -> Iterator[Entry | Problem]:
    """An entry for each timed stage. A suite that was not timed at a commit has one for its binaries."""
    by_suite: dict[tuple[str, str, str], list[Evidence]] = defaultdict(list)
    for stage in (stage for stage in evidence if stage.manifest.build):
        cell, origin = stage.manifest.cell, stage.manifest.origin
        if not re.fullmatch(_COMMIT, origin.commit or ""):
            yield Problem(code="no-commit", message=f"{stage.title} names no commit. Run it in a git repository.")
        elif origin.dirty:
            found = f"{stage.title} ran with changes that were not committed, so it belongs to no commit."
            yield Problem(code="dirty", message=f"{found} Commit them, or let git ignore them, and run it again.")
        else:
            by_suite[cell.arch, cell.subject, origin.commit or ""].append(stage)
    for (_, _, commit), stages in by_suite.items():
        seconds = ask(clone, "log", "-1", "--no-show-signature", "--format=%ct", commit, "--")
        committed = datetime.fromtimestamp(int(seconds), UTC) if seconds else None
        stages.sort(key=lambda stage: stage.manifest.finished)
        built = next((stage for stage in stages if stage.manifest.compiled), stages[0])
        timed = [stage for stage in stages if stage.rows and _has_true_times(stage.manifest)]
        for stage in (stage for stage in stages if stage.rows and not _has_true_times(stage.manifest)):
            causes = ", ".join(dict.fromkeys(problem.code for problem in stage.manifest.problems))
            yield Problem(code="false-times", message=f"the times of {stage.title} are left out, because of {causes}.")
        for stage in timed:
            yield _entry(stage.manifest, built.manifest, commit, committed, stage.rows)
        if not timed:
            yield _entry(built.manifest, built.manifest, commit, committed, ())


def _has_true_times(manifest: Manifest) -> bool:
    return manifest.cell.level is Level.HARDWARE and all(own.code not in _FALSE_TIMES for own in manifest.problems)


def _entry(own: Manifest, built: Manifest, commit: str, committed: datetime | None, rows: Sequence[Row]) -> Entry:
    build = built.compiled or own.build
    assert build, "stages with no build were left out"
    kernels = (kernel for kernel in build.kernels if matches(kernel.name, own.within))
    # A row that was timed against the base comes last, and so replaces the one that was timed against its other arm.
    ours = sorted((row for row in rows if row.candidate and not row.peer), key=lambda row: bool(row.against))
    against = own.against.commit if own.against and re.fullmatch(_COMMIT, own.against.commit) else None
    return Entry(
        format=1,
        arch=own.cell.arch,
        suite=own.cell.subject,
        commit=commit,
        committed=committed,
        finished=own.finished,
        device=own.device.name if own.device else own.cell.arch,
        card=digest(own.device.identity)[:8] if own.device else "",
        driver=own.device.driver if own.device else "",
        compiler=str(build.compiler or ""),
        against=against,
        size_bytes=build.size_bytes,
        kernels={kernel.title: _resources(kernel) for kernel in sorted(kernels, key=lambda kernel: kernel.code_bytes)},
        rows={row.name: timed_of(row) for row in ours},
    )


def _resources(kernel: Kernel) -> Resources:
    return Resources(kernel.registers, kernel.spill_bytes, kernel.code_bytes)


def timed_of(row: Row) -> Timed:
    assert row.candidate, "it was timed"
    pair = None
    if row.against and row.ratio and row.baseline and row.control:
        arms = row.baseline, row.candidate, row.control
        tick = timer_step([[seconds for turn in arm.rounds for seconds in turn] for arm in arms])
        estimate = paired(row.baseline.by_round, row.candidate.by_round, row.control.by_round, _ONE_SIGMA, tick)
        if estimate.interval:
            error = _rounded(relative_reach(estimate.interval), 3)
            pair = Pair(baseline=_rounded(row.baseline.median), ratio=_rounded(row.ratio), error=error)
    cost = _rounded(row.candidate.median)
    return Timed(cost=cost, threshold=row.threshold, mode=row.mode, measured_in=row.measured_in, pair=pair)


def _rounded(value: float, digits: int = 7) -> float:
    return float(f"{value:.{digits}g}")


def write(store: Path, record: Entry | Acceptance) -> bool:
    """Whether the store did not have it yet."""
    text = record.model_dump_json(exclude_defaults=True) + "\n"
    names = [RUNS, record.arch, record.suite] if isinstance(record, Entry) else [ACCEPTED]
    folder = store.joinpath(*(re.sub(r"[^\w+-]", "_", name)[:100] or "_" for name in names))
    file = folder / f"{record.finished.astimezone(UTC):%Y-%m-%d}-{record.commit[:12]}-{digest(text)[:12]}.json"
    is_new = not file.exists()
    write_text(file, text)
    if not (store / ".gitignore").exists():  # the page is the one file that two writers would both change
        write_text(store / ".gitignore", f"/{PAGE}\n")
    return is_new


Stored = TypeVar("Stored", Entry, Acceptance)


def read(store: Path, kind: type[Stored], on_problem: Callable[[Problem], None]) -> Iterator[Stored]:
    """One at a time. A file that cannot be read hides no other."""
    for file in sorted((store / (RUNS if kind is Entry else ACCEPTED)).rglob("[!.]*.json")):
        try:
            yield kind.model_validate_json(decode(read_limited(file)))
        except ValidationError as error:
            on_problem(Problem.of(unreadable(str(file), first_mistake(error))))
        except GateError as error:
            on_problem(Problem.of(error))
