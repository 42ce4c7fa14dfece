"""From what a trial observed to each mutant's result, and to the acceptances that are out of date."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from kernelgate.config.project import FILE_NAME, Project, Variant
from kernelgate.errors import did_you_mean
from kernelgate.evidence.cell import DEFAULT_VARIANT, Problem
from kernelgate.evidence.mutants import Fate, Tried
from kernelgate.mutate.mutant import Fault
from kernelgate.mutate.trial import Trial


def results(trial: Trial, project: Project, variant: Variant, seed: int) -> list[Tried]:
    """Survivors come first, and of those the likeliest holes."""
    reasons, tried = variant.entry.mutate.reasons(variant.arch.name), []
    for mutant in sorted(trial.mutants, key=lambda mutant: list(Fault).index(mutant.fault)):
        name, file, (before, after) = (
            mutant.name(variant.folder),
            os.path.relpath(mutant.file, project.root),
            mutant.diff,
        )
        if mutant in trial.killers:
            fate, why = Fate.KILLED, trial.killers[mutant]
        elif mutant in trial.unreached or mutant in trial.refused:
            continue
        elif name in reasons:
            fate, why = Fate.ACCEPTED, reasons[name]
        else:
            fate, why = Fate.EQUIVALENT if mutant in trial.equivalent else Fate.SURVIVED, ""
        what = {"file": file, "line": mutant.line, "change": mutant.change, "fault": mutant.fault, "name": name}
        reproduce = _reproduce(project, variant, seed, f"{file}:{mutant.line}")
        tried.append(Tried(**what, before=before, after=after, result=fate, why=why, reproduce=reproduce))
    return _survivors_first(tried)


def _survivors_first(tried: Sequence[Tried]) -> list[Tried]:
    """The survivors of one line mostly show one hole, so each line has its turn before any has a second."""
    turns, seen = {}, Counter[object]()
    for mutant in (mutant for mutant in tried if mutant.result is Fate.SURVIVED):
        turns[mutant.name] = seen[mutant.file, mutant.line]
        seen[mutant.file, mutant.line] += 1
    return sorted(tried, key=lambda mutant: turns.get(mutant.name, len(tried)))


def _reproduce(project: Project, variant: Variant, seed: int, place: str) -> str:
    words = ["kernelgate", "mutate", variant.arch.name, "--suite", variant.suite]
    words += ["--variant", variant.name] * (variant.name != DEFAULT_VARIANT)
    words += ["--config", os.path.relpath(project.file)] * (os.path.relpath(project.file) != FILE_NAME)
    return shlex.join([*words, *["--seed", str(seed)] * bool(seed), "--only", place])


def unexecuted(trial: Trial, project: Project) -> dict[str, list[int]]:
    """The lines that have mutants, none of which a case reaches."""
    reached = {(m.file, m.line) for m in trial.mutants if m not in trial.unreached and m not in trial.refused}
    lines = defaultdict(list)
    for file, line in sorted({(m.file, m.line) for m in trial.unreached if not m.may_be_constant} - reached):
        lines[os.path.relpath(file, project.root)].append(line)
    return dict(lines)


def outdated(reasons: Mapping[str, str], existing: Collection[str], tried: Collection[Tried]) -> Iterator[Problem]:
    """`existing` names the mutants of every file that an acceptance names, whether or not they ran."""
    killers = {mutant.name: mutant.why for mutant in tried if mutant.result is Fate.KILLED}
    for name in reasons:
        if name not in existing:
            message = f'"mutate.accepted" names "{name}", and there is no such mutant.{did_you_mean(name, existing)}'
            yield Problem(code="unused-pattern", message=message)
        elif name in killers:
            message = f'"mutate.accepted" names "{name}", but it is killed ({killers[name]}). Take it off that list.'
            yield Problem(code="accepted-mutant-killed", message=message)
