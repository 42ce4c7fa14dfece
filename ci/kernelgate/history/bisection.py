"""The search for the commit that made a row slower. docs/history.md describes the method."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from kernelgate.config.section import matches
from kernelgate.errors import GateError, UsageError, did_you_mean
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.rows import Row
from kernelgate.git import ask
from kernelgate.history.comparison import Batch, Ratio, Ratios, RowName, Untimeable, sample_until

_UNCONFIRMED = "unconfirmed"


@dataclass(frozen=True)
class Comparison:
    commit: str
    base: str
    ratio: Ratio | None  # None: the commit cannot be timed
    verdict: str


@dataclass(frozen=True)
class Answer:
    """With no problem, the one suspect is the culprit."""

    suspects: tuple[str, ...] = ()  # oldest first
    ratio: Ratio | None = None  # of the last suspect, against the parent of the first
    problem: Problem | None = None
    merges: tuple[str, ...] = ()  # that brought the suspects in, outermost first

    @property
    def culprit(self) -> str | None:
        return None if self.problem else self.suspects[0]


@dataclass
class Bisection:
    top: Path  # of the repository
    batch: Batch
    threshold: float  # the least slowdown between the two ends
    seconds: float  # for each comparison
    pattern: str = "*"
    on_comparison: Callable[[Comparison], None] = lambda _: None
    # What it has found so far.
    row: RowName | None = None
    ends: Ratio | None = None
    comparisons: list[Comparison] = field(default_factory=list)

    def run(self, good: str, bad: str) -> Answer:
        fork = self._fork(good, bad)
        if fork is None:
            advice = "In a shallow clone, run `git fetch --unshallow`."
            raise UsageError(f"{good[:12]} and {bad[:12]} have no common ancestor. {advice}")
        if fork == bad != good:
            raise UsageError(f"the bad commit {bad[:12]} is an ancestor of the good one. Are the two swapped?")
        try:
            whole = self._compare_ends(good, bad)
            if fork != good:
                whole = self._compare_with_fork(fork, good, bad)
            return self._search(fork, bad, whole)
        except GateError as error:
            return Answer(problem=Problem.of(error))

    def _compare_ends(self, good: str, bad: str) -> Ratio:
        """Choose the row that is most surely slower."""
        if good == bad:
            raise GateError("no-slowdown", f"the two ends do not differ: both are {good[:12]}.")
        limit = 1 + self.threshold

        def take(rounds: int) -> dict[RowName, Row]:
            rows = self.batch(good, bad, None, rounds)
            if not rows:
                raise GateError("no-rows", f"{good[:12]} and {bad[:12]} have no timed row in common.")
            if not (chosen := {name: row for name, row in rows.items() if matches(name.name, [self.pattern])}):
                advice = did_you_mean(self.pattern, (name.name for name in rows))
                raise UsageError(f'--row "{self.pattern}" matches none of the {len(rows)} rows of both ends.{advice}')
            return chosen

        def is_answered(ratios: Ratios) -> bool:
            lows, highs = zip(*(ratio.interval for ratio in ratios.values()), strict=True)
            return bool(max(lows) > limit or max(highs) <= limit)

        ratios = sample_until(is_answered, take, self.seconds)
        is_slower = any(ratio.interval[0] > limit for ratio in ratios.values())
        self.row = max(ratios, key=lambda name: ratios[name].interval[0 if is_slower else 1])
        self.ends = ratio = ratios[self.row]
        self._note(Comparison(bad, good, ratio, _verdict(ratio, limit)))
        found = f"slower by {100 * self.threshold:g}% or more. The nearest is {self.row}, at {ratio}."
        if not is_answered(ratios):
            advice = "Raise --seconds or --threshold, or name a row with --row."
            raise GateError("inconclusive", f"the budget ended before any row was clearly {found} {advice}")
        if not is_slower:
            raise GateError("no-slowdown", f"the two ends do not differ: no row is {found}")
        return ratio

    def _compare_with_fork(self, fork: str, good: str, bad: str) -> Ratio:
        ratio = self._against_limit(fork, bad, 1 + self.threshold / 2)
        if ratio.interval[0] <= 1 + self.threshold / 2:
            found = f"{good[:12]} is no ancestor of {bad[:12]}, which is not clearly slower than their merge base"
            raise GateError(
                "faster-branch", f"{found} {fork[:12]}: {ratio}. The good branch has a speed-up of its own."
            )
        return ratio

    def _search(self, good: str, bad: str, whole: Ratio) -> Answer:
        """Halve one line of descent, and confirm the result. Then look inside it, if it is a merge."""
        line = self._line(good, bad)
        last_good, first_bad, skipped = 0, len(line) - 1, set[int]()
        fast, slow = 1.0, whole.value  # the ratios of those two
        while (index := next_step(last_good, first_bad, skipped)) is not None:
            try:
                ratio, is_bad = self._step(good, line[index], fast, slow)
            except Untimeable as error:
                self._note(Comparison(line[index], good, None, f"skipped, because {error.cause}"))
                skipped.add(index)
                continue
            last_good, first_bad = (last_good, index) if is_bad else (index, first_bad)
            if fast < ratio.interval[0] and ratio.interval[1] < slow:  # there are two slowdowns. Follow one
                fast, slow = (fast, ratio.value) if is_bad else (ratio.value, slow)
        parent, suspects = line[last_good], tuple(line[last_good + 1 : first_bad + 1])
        limit = 1 + self.threshold / 2
        ratio = whole if (parent, suspects[-1]) == (good, bad) else self._against_limit(parent, suspects[-1], limit)
        answer = Answer(suspects, ratio)
        if ratio.interval[0] <= limit:
            found = f"the search ended at {suspects[-1][:12]}, but against {parent[:12]} its ratio is only {ratio}."
            advice = "The slowdown may be spread over many commits, or the times may be too noisy for this budget."
            return replace(answer, problem=Problem(code=_UNCONFIRMED, message=f"{found} {advice}"))
        if len(suspects) > 1:
            found = f"the culprit is one of {len(suspects)} commits, and only the last of them can be timed."
            return replace(answer, problem=Problem(code="hidden-culprit", message=found))
        return self._inside_merge(suspects[0], parent, limit) or answer

    def _inside_merge(self, merge: str, parent: str, limit: float) -> Answer | None:
        """A merged branch is compared with the commit that it started from. None: no branch is slower by itself."""
        for tip in (ask(self.top, "rev-parse", f"{merge}^@") or "").split():
            if (fork := self._fork(parent, tip)) in (None, tip):
                continue
            assert fork
            try:
                ratio = self._against_limit(fork, tip, limit)
                answer = self._search(fork, tip, ratio) if ratio.interval[0] > limit else None
            except GateError as error:
                self._note(Comparison(tip, fork, None, f"the merged branch was not searched: {error}"))
                continue
            if answer and not (answer.problem and answer.problem.code == _UNCONFIRMED):
                return replace(answer, merges=(merge, *answer.merges))
        return None

    def _step(self, good: str, commit: str, fast: float, slow: float) -> tuple[Ratio, bool]:
        """A commit is bad if its ratio is nearer to `slow`. That is clear once the other one is ruled out."""

        def is_bad(ratio: Ratio) -> bool:
            return ratio.value >= math.sqrt(fast * slow)

        def is_clear(ratio: Ratio) -> bool:
            return ratio.interval[0] > fast if is_bad(ratio) else ratio.interval[1] < slow

        ratio = self._sample(good, commit, is_clear)
        verdict = ("" if is_clear(ratio) else "probably ") + ("bad" if is_bad(ratio) else "good")
        self._note(Comparison(commit, good, ratio, verdict))
        return ratio, is_bad(ratio)

    def _against_limit(self, base: str, commit: str, limit: float) -> Ratio:
        ratio = self._sample(base, commit, lambda ratio: not ratio.interval[0] <= limit < ratio.interval[1])
        self._note(Comparison(commit, base, ratio, _verdict(ratio, limit)))
        return ratio

    def _sample(self, base: str, commit: str, is_clear: Callable[[Ratio], bool]) -> Ratio:
        name = self.row
        assert name, "the ends have chosen it"

        def take(rounds: int) -> dict[RowName, Row]:
            if name not in (rows := self.batch(base, commit, name.subject, rounds)):
                raise Untimeable(commit, f"it has no row {name} in common with {base[:12]}.")
            return {name: rows[name]}

        return sample_until(lambda ratios: is_clear(ratios[name]), take, self.seconds)[name]

    def _note(self, comparison: Comparison) -> None:
        self.comparisons.append(comparison)
        self.on_comparison(comparison)

    def _fork(self, one: str, other: str) -> str | None:
        return ask(self.top, "merge-base", one, other)

    def _line(self, ancestor: str, commit: str) -> Sequence[str]:
        """From the ancestor to the commit, each a parent of the next. At a merge it prefers the first parent."""
        listed = ask(self.top, "rev-list", "--ancestry-path", "--parents", f"{ancestor}..{commit}", "--") or ""
        parents = {child: own for child, *own in map(str.split, listed.splitlines())}
        line = [commit]
        while line[-1] != ancestor:
            line.append(next(parent for parent in parents[line[-1]] if parent == ancestor or parent in parents))
        return line[::-1]


def next_step(last_good: int, first_bad: int, skipped: Collection[int]) -> int | None:
    """The middle of a gap between the commits that were tried.

    Commits that do not build come in runs, so the gaps beside the two ends go first, and of those the wider.
    """
    tried = sorted({last_good, first_bad, *(index for index in skipped if last_good < index < first_bad)})
    gaps = [(start, end) for start, end in pairwise(tried) if end - start > 1]
    outer = [(start, end) for start, end in gaps if start == last_good or end == first_bad]
    return sum(max(outer or gaps, key=lambda gap: (gap[1] - gap[0], gap))) // 2 if gaps else None


def _verdict(ratio: Ratio, limit: float) -> str:
    return "slower" if ratio.interval[0] > limit else "unclear" if ratio.interval[1] > limit else "not slower"
