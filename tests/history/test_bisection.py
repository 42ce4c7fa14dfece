"""The search, on real commit graphs with simulated times."""

import random
import subprocess

import pytest

from kernelgate.errors import UsageError
from kernelgate.evidence.rows import Row, Samples, Verdict
from kernelgate.history.bisection import Bisection, next_step
from kernelgate.history.comparison import RowName, Untimeable, sample_until

ROW, STEADY = RowName("suite", "gemm"), RowName("suite", "copy")


class Graph:
    """Each commit has a time, or None if it does not build."""

    def __init__(self, top):
        self.top, self.times, self.batches, self.noise, self.random = top, {}, [], 0.002, random.Random(1)
        self._git("init", "-q")
        self._tree = self._git("write-tree")

    def _git(self, *words):
        author = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *author, *words], cwd=self.top, text=True).strip()

    def add(self, time, *parents):
        commit = self._git("commit-tree", self._tree, "-m", str(len(self.times)), *(f"-p{own}" for own in parents))
        self.times[commit] = time
        return commit

    def line(self, times, *parents):
        commits = []
        for time in times:
            commits.append(self.add(time, *(commits[-1:] or parents)))
        return commits

    def row(self, before, after, rounds):
        def samples(time):
            return Samples(arm="", rounds=[[time * self.random.lognormvariate(0, self.noise)] for _ in range(rounds)])

        arms = {"baseline": samples(before), "candidate": samples(after), "control": samples(before)}
        return Row(name="", verdict=Verdict.SAME, threshold=0.05, **arms)

    def batch(self, base, commit, subject, rounds):
        self.batches.append((commit, rounds))
        if self.times[commit] is None:
            raise Untimeable(commit, "it does not build")
        return {STEADY: self.row(1, 1, rounds), ROW: self.row(self.times[base], self.times[commit], rounds)}

    def bisect(self, good, bad, seconds=60, **more):
        self.search = Bisection(self.top, self.batch, 0.01, seconds, **more)
        return self.search.run(good, bad)


@pytest.fixture
def graph(tmp_path):
    return Graph(tmp_path)


def test_three_percent_is_found_wherever_it_is_and_unclear_steps_are_sampled_again(graph):
    commits, graph.noise = graph.line([100] * 16), 0.01
    for culprit in range(1, 16):
        graph.times = {commit: 103 if index >= culprit else 100 for index, commit in enumerate(commits)}
        answer = graph.bisect(commits[0], commits[-1])
        assert (answer.culprit, graph.search.row) == (commits[culprit], ROW)
        assert answer.ratio.interval[0] < 1.03 < answer.ratio.interval[1]
        assert len(graph.search.comparisons) <= 6
        assert graph.search.comparisons[-1].base == commits[culprit - 1]
    assert any(rounds > 6 for _, rounds in graph.batches)


@pytest.mark.parametrize(
    ("times", "more", "code"),
    [
        ([100, 130, 100.2], {}, "no-slowdown"),
        ([100, 90], {}, "no-slowdown"),
        ([100, 130], {"pattern": "co*"}, "no-slowdown"),
        ([100], {}, "no-slowdown"),
        ([100, 101], {"seconds": 0}, "inconclusive"),
        ([100, None], {}, "untimeable"),
        ([100 + 0.2 * step for step in range(16)], {}, "unconfirmed"),
    ],
)
def test_no_commit_is_blamed(graph, times, more, code):
    commits = graph.line(times)
    answer = graph.bisect(commits[0], commits[-1], **more)
    assert (answer.culprit, answer.problem.code) == (None, code)


def test_of_two_equal_slowdowns_one_is_found_with_no_long_wait(graph):
    commits = graph.line([100, 100, 103, 103, 103, 106.09, 106.09])
    assert graph.bisect(commits[0], commits[-1]).culprit in (commits[2], commits[5])
    assert max(rounds for _, rounds in graph.batches) == 6


def test_a_long_run_of_commits_that_do_not_build_is_stepped_past(graph):
    commits = graph.line([100] * 4 + [None] * 24 + [100, 103, 103, 103])
    assert graph.bisect(commits[0], commits[-1]).culprit == commits[29]
    assert sum(comparison.ratio is None for comparison in graph.search.comparisons) <= 7
    assert next_step(0, 3, {1, 2}) is None


def test_a_culprit_among_commits_that_do_not_build_names_them_all(graph):
    commits = graph.line([100, None, 100, None, None, None, 103, 103])
    answer = graph.bisect(commits[0], commits[-1])
    assert (answer.culprit, answer.problem.code, list(answer.suspects)) == (None, "hidden-culprit", commits[3:7])


def test_a_merged_branch_is_compared_with_its_own_start(graph):
    """All of the branch is slower than the good commit, since it began before a speed-up."""
    start, good, later = graph.line([120, 100, 100])
    branch = graph.line([120, 120, 126, 126], start)
    merge = graph.add(105, later, branch[-1])
    answer = graph.bisect(good, graph.add(105, merge))
    assert (answer.culprit, answer.merges) == (branch[2], (merge,))


@pytest.mark.parametrize("tip", [100, None])
def test_a_merge_is_the_culprit_if_its_branch_is_not_seen_to_be_slower(graph, tip):
    good, later = graph.line([100, 100])
    merge = graph.add(105, later, graph.add(tip, good))
    assert graph.bisect(good, merge).culprit == merge


def test_the_good_commit_may_have_come_in_through_a_merge(graph):
    start, good, slow = graph.line([100, 100, 105])
    assert graph.bisect(good, graph.add(105, graph.add(100, start), slow)).culprit == slow


def test_a_good_commit_that_is_no_ancestor(graph):
    start, _, slow, bad = graph.line([100, 100, 105, 105])
    assert graph.bisect(graph.add(100, start), bad).culprit == slow
    assert graph.bisect(graph.add(90, start), graph.add(100, start)).problem.code == "faster-branch"


def test_wrong_usage(graph):
    good, bad = graph.line([100, 105])
    with pytest.raises(UsageError, match="swapped"):
        graph.bisect(bad, good)
    with pytest.raises(UsageError, match="no common ancestor"):
        graph.bisect(good, graph.add(105))
    with pytest.raises(UsageError, match='Did you mean "gemm"'):
        graph.bisect(good, bad, pattern="gem")


def test_no_batch_starts_that_would_end_past_the_budget(graph):
    taken = []

    def take(rounds):
        taken.append(rounds)
        return {ROW: graph.row(1, 1, rounds)}

    assert sample_until(lambda _: False, take, 50, lambda: sum(taken))[ROW].rounds == 48
    assert taken == [6, 6, 12, 24]
