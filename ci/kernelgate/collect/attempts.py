"""Which evidence counts, where a cell has more than one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from kernelgate.evidence.cell import Level, Stage, Status
from kernelgate.evidence.manifest import Evidence, Manifest


def latest(evidence: Sequence[Evidence]) -> list[Evidence]:
    """Each cell once: the newest attempt of its newest run. In the order of the report."""
    by_stage: dict[tuple[str, str | None], list[Evidence]] = defaultdict(list)
    for attempt in evidence:
        by_stage[attempt.title, attempt.manifest.selection].append(attempt)
    return sorted((counted for attempts in by_stage.values() for counted in _counted(attempts)), key=_place)


def _counted(attempts: Sequence[Evidence]) -> Iterator[Evidence]:
    """The attempts of one stage that count. There can be one for each level and contributor."""
    by_cell: dict[object, list[Evidence]] = defaultdict(list)
    for attempt in attempts:
        manifest = attempt.manifest
        contributor = (manifest.origin.run, attempt.device) if attempt.contributed else None
        by_cell[manifest.cell, None if manifest.has_result else manifest.required, contributor].append(attempt)
    newest = [_newest(of_cell) for of_cell in by_cell.values()]
    for attempt in newest:
        if not any(_supersedes(other.manifest, attempt.manifest) for other in newest):
            yield replace(attempt, flaky=_is_flaky(attempt.manifest, [other.manifest for other in attempts]))


def _age(manifest: Manifest) -> tuple[int, datetime, bool, str]:
    # The last two break a tie the same way in any order of input, and in favour of the failure.
    return manifest.origin.attempt, manifest.finished, manifest.status is not Status.PASSED, manifest.model_dump_json()


def _newest(attempts: Sequence[Evidence]) -> Evidence:
    _, run = max((attempt.manifest.finished, attempt.manifest.origin.run) for attempt in attempts)
    of_run = [attempt for attempt in attempts if attempt.manifest.origin.run == run]
    return max(of_run, key=lambda attempt: _age(attempt.manifest))


def _is_later(a: Manifest, b: Manifest) -> bool:
    return a.origin.attempt > b.origin.attempt if a.origin.run == b.origin.run else a.finished > b.finished


def _supersedes(result: Manifest, placeholder: Manifest) -> bool:
    """A stage that gave no result has no level, so it yields to a result of any level that it would have accepted."""
    if placeholder.has_result or not result.has_result:
        return False
    is_enough = result.cell.stage is Stage.BUILD or result.cell.level.reaches(placeholder.required)
    return placeholder.status is Status.NOT_RUN or (is_enough and _is_later(result, placeholder))


def _is_flaky(final: Manifest, attempts: Sequence[Manifest]) -> bool:
    return final.status is Status.PASSED and any(
        earlier.status is Status.FAILED
        and earlier.cell.level in (final.cell.level, Level.BUILT)
        and earlier.origin.run == final.origin.run
        and _is_later(final, earlier)
        for earlier in attempts
    )


def _place(evidence: Evidence) -> tuple[object, ...]:
    cell = evidence.manifest.cell
    stage, level = list(Stage).index(cell.stage), list(Level).index(cell.level)
    shard = (cell.shard.of, cell.shard.number) if cell.shard else ()
    return evidence.contributed, cell.arch, cell.subject, stage, level, shard, _age(evidence.manifest)
