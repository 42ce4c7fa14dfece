"""What no shard can tell alone: that all are there, and that together they have the declared cases."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from kernelgate.collect.gaps import Gap
from kernelgate.evidence.cell import Cell, Problem
from kernelgate.evidence.stage import Evidence


def by_whole(evidence: Sequence[Evidence]) -> dict[tuple[Cell, int], list[Evidence]]:
    """Our own results of full runs, by their cell and the number of its shards."""
    wholes = defaultdict(list)
    for each in evidence:
        cell = each.manifest.cell
        if each.manifest.has_result and each.manifest.selection is None and not each.contributed:
            wholes[cell.model_copy(update={"shard": None}), cell.shard.of if cell.shard else 1].append(each)
    return wholes


def shard_gaps(evidence: Sequence[Evidence]) -> Iterator[Gap]:
    for (cell, number), shards in by_whole(evidence).items():
        for problem in _problems(shards, number) if number > 1 else ():
            yield Gap(cell, Problem(code=problem.code, message=f"{cell}: {problem.message}"))


def _problems(shards: Sequence[Evidence], number: int) -> Iterator[Problem]:
    first, cases = shards[0].manifest, [case for each in shards for case in each.cases]
    present = {shard.number for each in shards if (shard := each.manifest.cell.shard)}
    owners = Counter(name for each in shards for name in {(case.classname, case.name) for case in each.cases})
    if absent := [str(each) for each in range(1, number + 1) if each not in present]:
        message = f"shard {', '.join(absent)} of {number} has no result at level {first.cell.level}. Did its job run?"
        yield Problem(code="missing-shard", message=message)
    elif any(each.manifest.digest != first.digest for each in shards):
        yield Problem(code="other-binaries", message="its shards ran on different sources or binaries. Run them again.")
    elif any(each.manifest.problems for each in shards):
        return
    elif twice := [name for (_, name), times in owners.items() if times > 1]:
        message = f"{twice[0]} ran in more than one shard. Does the command read KERNELGATE_SHARD?"
        yield Problem(code="repeated-case", message=message)
    elif first.counts:
        yield from first.counts.unmet_by(cases, first.cell.level)
