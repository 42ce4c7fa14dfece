"""Which evidence counts, where a cell has more than one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from kernelgate.evidence.cell import Level, Stage, Status
from kernelgate.evidence.manifest import Manifest
from kernelgate.evidence.stage import Evidence


def latest(evidence: Sequence[Evidence]) -> list[Evidence]:
    """Each cell once: its newest attempt, of its newest run. In the order of the report."""
    by_cell: dict[object, list[Evidence]] = defaultdict(list)
    for each in evidence:
        manifest = each.manifest
        contributor = (manifest.origin.run, each.device) if each.contributed else None
        aim = None if manifest.has_result else manifest.required
        by_cell[manifest.cell, manifest.selection, aim, contributor].append(each)
    chosen = [_newest(attempts) for attempts in by_cell.values()]
    counted = [each for each in chosen if not any(_supersedes(other, each) for other in chosen)]
    return sorted((replace(each, flaky=_is_flaky(each, evidence)) for each in counted), key=_place)


def _age(manifest: Manifest) -> tuple[int, datetime, bool, str]:
    # The last two settle a tie the same way in any order of input, and for the worse.
    return manifest.origin.attempt, manifest.finished, manifest.status is not Status.PASSED, manifest.model_dump_json()


def _newest(attempts: Sequence[Evidence]) -> Evidence:
    _, run = max((each.manifest.finished, each.manifest.origin.run) for each in attempts)
    return max((each for each in attempts if each.manifest.origin.run == run), key=lambda each: _age(each.manifest))


def _is_later(a: Manifest, b: Manifest) -> bool:
    return a.origin.attempt > b.origin.attempt if a.origin.run == b.origin.run else a.finished > b.finished


def _same_stage(a: Evidence, b: Evidence) -> bool:
    return a.title == b.title and a.manifest.selection == b.manifest.selection


def _supersedes(result: Evidence, placeholder: Evidence) -> bool:
    """A stage that gave no result has no level, so it yields to a result of any level that it would have accepted."""
    done, undone = result.manifest, placeholder.manifest
    if undone.has_result or not done.has_result or not _same_stage(result, placeholder):
        return False
    is_enough = done.cell.stage is Stage.BUILD or done.cell.level.reaches(undone.required)
    return undone.status is Status.NOT_RUN or (is_enough and _is_later(done, undone))


def _is_flaky(counted: Evidence, evidence: Sequence[Evidence]) -> bool:
    final = counted.manifest
    return final.status is Status.PASSED and any(
        _same_stage(each, counted)
        and each.manifest.status is Status.FAILED
        and each.manifest.cell.level in (final.cell.level, Level.BUILT)
        and each.manifest.origin.run == final.origin.run
        and _is_later(final, each.manifest)
        for each in evidence
    )


def _place(evidence: Evidence) -> tuple[object, ...]:
    cell = evidence.manifest.cell
    stage, level = list(Stage).index(cell.stage), list(Level).index(cell.level)
    shard = (cell.shard.of, cell.shard.number) if cell.shard else ()
    return evidence.contributed, cell.arch, cell.subject, stage, level, shard, _age(evidence.manifest)
