"""The lines that --since and --only choose."""

import subprocess

import pytest

from kernelgate.errors import UsageError
from kernelgate.mutate.selection import Lines
from tests.projects import Folder


def git(folder, *words):
    subprocess.run(["git", "-C", folder.root, *words], check=True, capture_output=True)


@pytest.fixture
def branch(tmp_path):
    folder = Folder(tmp_path / "top")
    folder.write("a [1].cu", "1\n2\n3\n4\n")
    folder.commit()
    git(folder, "branch", "base")
    return folder


def chosen(folder, name, since="base", only=None):
    lines = Lines(folder.root, since, only).of(folder.root / name)
    return [line for line in range(1, 7) if line in lines]


def test_committed_uncommitted_and_new_lines_count(branch):
    branch.write("a [1].cu", "1\ntwo\n3\n4\n")
    branch.commit()
    branch.write("a [1].cu", "1\ntwo\n3 \n4\n5\n")
    branch.write("new.cu", "1\n")
    assert chosen(branch, "a [1].cu") == [2, 5]
    assert chosen(branch, "new.cu")[0] == 1
    assert (chosen(branch, "a [1].cu", only="a [1].cu:5"), chosen(branch, "new.cu", only="a [1].cu")) == ([5], [])


def test_what_only_the_base_changed_since_does_not_count(branch):
    git(branch, "checkout", "-q", "base")
    branch.write("a [1].cu", "one\n2\n3\n4\n")
    branch.commit()
    git(branch, "checkout", "-q", "-")
    assert chosen(branch, "a [1].cu") == []


def test_a_submodule_is_compared_with_its_pinned_commit(branch):
    inner = Folder(branch.root / "inner")
    inner.write("b.cu", "1\n2\n")
    inner.commit()
    branch.commit()
    inner.write("b.cu", "1\ntwo\n")
    assert chosen(branch, "inner/b.cu", since="HEAD") == [2]


@pytest.mark.parametrize(("since", "only"), [("", None), ("--all", None), ("none", None), (None, "absent.cu:3")])
def test_a_wrong_ref_or_place_is_refused(branch, since, only):
    with pytest.raises(UsageError, match=r"names no commit|is no file"):
        Lines(branch.root, since, only)
