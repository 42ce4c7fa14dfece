"""The rows of the jobs' matrices, and their time limits."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

from kernelgate.config.archs import EXTRAS
from kernelgate.errors import UsageError
from kernelgate.evidence.cell import Stage
from kernelgate.github.workflows.work import SuiteStages

MatrixRow = dict[str, str | list[str]]

SETUP_MINUTES = 15  # to check out, install and move artifacts
_HOSTED_MINUTES = 360  # the longest job that GitHub runs on its own machines
_SELF_HOSTED_MINUTES = 5 * 24 * 60
_MOST_ROWS = 256


def on_builders(work: Sequence[SuiteStages]) -> list[MatrixRow]:
    """A job for each arch and suite, on the runner that builds it."""
    rows = [_row([each], each.builder, _to_build(each)) | {"stages": " ".join(each.stages)} for each in work]
    images = [(each.entry.builder and each.entry.builder.image) or "" for each in work]
    if any(images):
        rows = [row | {"image": image} for row, image in zip(rows, images, strict=True)]
    return _within_limit(rows)


def on_gpus(work: Sequence[SuiteStages]) -> list[MatrixRow]:
    """A job for each arch, suite and shard, on the arch's runner."""
    return _within_limit(
        [
            _row([each], each.runner, EXTRAS[each.arch.vendor].to_drive)
            | {"stages": " ".join(each.stages), "shard": str(shard), "shards": str(each.entry.shards)}
            for each in work
            for shard in range(1, each.entry.shards + 1)
        ]
    )


def timed(work: Sequence[SuiteStages]) -> list[MatrixRow]:
    """One job for each arch, whose suites then take turns on the card. It may have to build another commit."""
    rows = []
    for group in _by_arch(work):
        extras = [*EXTRAS[group[0].arch.vendor].to_drive, *(extra for each in group for extra in _to_build(each))]
        compared = [each for each in (Stage.EQUIVALENCE, Stage.THROUGHPUT) if any(each in w.stages for w in group)]
        rows.append(_row(group, group[0].runner, extras) | {"stages": " ".join(compared)})
    return rows


def builder_minutes(work: Sequence[SuiteStages]) -> int:
    most = _HOSTED_MINUTES if all(each.is_built_by_github for each in work) else _SELF_HOSTED_MINUTES
    return _minutes(max(map(_seconds, work)), most)


def gpu_minutes(work: Sequence[SuiteStages]) -> int:
    return _minutes(2 * max(map(_seconds, work)))  # a stage may wait as long for the card as it may run


def timed_minutes(work: Sequence[SuiteStages]) -> int:
    return _minutes(2 * max(sum(map(_seconds, group)) for group in _by_arch(work)))  # for two commits


def _by_arch(work: Sequence[SuiteStages]) -> list[list[SuiteStages]]:
    return [list(group) for _, group in groupby(work, key=lambda each: each.arch)]


def _row(work: Sequence[SuiteStages], labels: Sequence[str], extras: Iterable[str]) -> MatrixRow:
    return {
        "arch": work[0].arch.name,
        "suite": " ".join(each.suite for each in work),
        "runner": labels[0] if len(labels) == 1 else list(labels),
        "extras": ",".join(sorted(set(extras))),
    }


def _to_build(work: SuiteStages) -> Sequence[str]:
    extras = EXTRAS[work.arch.vendor]
    return (*(extras.to_compile if work.entry.build.can_simulate else ()), *extras.to_list_kernels)


def _seconds(work: SuiteStages) -> float:
    return sum(task.variant.seconds(task.stage) for task in work.tasks)


def _minutes(seconds: float, most: int = _SELF_HOSTED_MINUTES) -> int:
    """Later than the stages' own limits, which leave evidence of what hung."""
    return min(most, SETUP_MINUTES + math.ceil(seconds / 60))


def _within_limit(rows: list[MatrixRow]) -> list[MatrixRow]:
    if len(rows) > _MOST_ROWS:
        raise UsageError(
            f"the archs, suites and shards make {len(rows)} jobs, and GitHub runs at most {_MOST_ROWS} in a matrix. "
            "Use fewer shards, or join suites."
        )
    return rows
