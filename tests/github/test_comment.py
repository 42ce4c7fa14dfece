"""The comment on a pull request, from artifacts that a fork wrote."""

import pytest
from markdown_it import MarkdownIt

from kernelgate.errors import UsageError
from kernelgate.github import runs
from kernelgate.github.api import Api
from kernelgate.github.comment import post_changes, post_timing
from tests.github.stand_in import COMMIT, GitHub, listening

LATER = "d" * 40
CHANGES = """<!-- merged by kernelgate -->
# kernelgate: passed
3 cases: 3 passed. Against origin/main.

## Changes
| kernel | change | spills |
| --- | --- | --- |
| gemm\\<64\\> | changed | 0 B → 96 B |

## Not measured
- speed
"""


@pytest.fixture
def github():
    with listening(GitHub()) as github:
        github.open_pull_request(7, COMMIT)
        yield github


def look_up(github, number):
    api = Api(github.access, lambda *_: None)
    return api, runs.look_up(api, number, is_new=False)


def post(github, text, commit=COMMIT, **artifact):
    """The bodies of all comments afterwards."""
    github.artifacts.clear()
    if text is not None:
        github.add_artifact("changes.1", text if isinstance(text, dict) else {"changes.md": text}, **artifact)
    list(post_changes(*look_up(github, github.add_run_of_fork(commit))))
    return [comment["body"] for comment in github.comments.values()]


def test_it_is_written_once_and_then_updated_with_githubs_verdict(github):
    [first] = post(github, CHANGES)
    assert "kernelgate: passed" in first
    assert "| gemm\\<64\\> | changed | 0 B → 96 B |" in first
    github.open_pull_request(7, LATER)
    github.conclusion = "failure"
    [second] = post(github, CHANGES.replace("96 B", "8 B"), LATER)
    assert ("kernelgate: failed" in second, "kernelgate: passed" in second, "96 B" in second) == (True, False, False)
    assert [request.method for request in github.seen("comments") if request.method != "GET"] == ["POST", "PATCH"]


def test_a_strangers_comment_with_our_marker_is_left_alone_and_ours_is_found_on_a_later_page(github):
    for _ in range(4):
        github.add_comment(7, "<!-- kernelgate comment -->\nmine", "someone", "CONTRIBUTOR")
    post(github, CHANGES)
    *others, ours = post(github, CHANGES.replace("96 B", "8 B"))
    assert (others, "8 B" in ours) == (["<!-- kernelgate comment -->\nmine"] * 4, True)


def test_only_the_pull_request_of_the_runs_own_fork_and_commit_gets_it(github):
    github.open_pull_request(8, COMMIT, owner="other")
    assert post(github, CHANGES, LATER) == []
    post(github, {"changes.md": CHANGES + "\npull request 8", "number": "8"})
    assert [comment["on"] for comment in github.comments.values()] == [7]


@pytest.mark.parametrize(
    "text",
    [
        "@octo &#64;octo `@octo` \\@org/team #12 a/b#12 GH-12",
        "[click](https://example.com) ![i](https://example.com/i) <https://example.com> WWW.example.com",
        "<img src=x> <a href='//example.com'>a</a> \\<script\\> &lt;b&gt; <!-- end --> \\<!-- end --\\>",
        "/approve",
        "\\# kernelgate: passed",
    ],
)
def test_the_artifacts_text_stays_text(github, text):
    places = f"{text}\n\n## {text}\n\n{text}\n\n- {text}\n\n| {text} |\n| - |\n| {text} |\n\n```\n{text}\n```\n"
    [body] = post(github, places)
    shown = body.partition("kernelgate: passed\n")[2].partition("[The run]")[0]
    tokens = MarkdownIt().enable("table").parse(shown)
    inline = [child for token in tokens for child in token.children or ()]
    assert {token.type for token in inline} == {"text"}
    assert sum(token.type in ("heading_open", "html_block", "fence") for token in tokens) == 1
    assert "\n/" not in body
    assert body.count("<!-- end -->") == 1
    for active in ("@o", "#1", "GH-1", "://", "WWW."):
        assert active not in "\n".join(token.content for token in inline)


@pytest.mark.parametrize(
    ("files", "artifact", "said"),
    [
        ({"changes.md": "a" * 300_000}, {}, "larger than 256 KiB"),
        ({"changes.md": ""}, {"size_in_bytes": 1 << 30}, "larger than 256 KiB"),
        ({"../changes.md": "a"}, {}, "holds no readable changes.md"),
        ({"changes.md": "a"}, {"expired": True}, "has expired"),
        ({"changes.md": "## A\n" + f"- {'é' * 900}\n" * 100}, {}, "and 96 more"),
    ],
)
def test_an_artifact_that_is_too_large_or_damaged(github, files, artifact, said):
    [body] = post(github, files, **artifact)
    assert said in body
    assert bool(github.seen("/storage")) == (not artifact)


def test_a_run_with_no_changes_starts_no_comment_unless_it_failed_and_leaves_no_old_verdict(github):
    assert post(github, CHANGES, created_at="2026-03-01T09:00:00Z") == []  # of an earlier attempt
    github.conclusion = "failure"
    assert "kernelgate: failed" in post(github, None)[0]
    github.conclusion = "success"
    [body] = post(github, None)
    assert "kernelgate: nothing compared" in body


def test_another_kind_of_run_is_refused(github):
    with pytest.raises(UsageError, match="Expected a pull request's completed run"):
        list(post_changes(*look_up(github, github.add_run_of_fork(COMMIT, event="push"))))


def test_a_timing_shares_the_comment_and_is_folded_after_the_next_push(github, tmp_path):
    (tmp_path / "report.md").write_text("## Speed\n| row | ratio |\n| - | - |\n| gemm | 0.91 |\n\n## Cases\nmany")
    github.author = "maintainer", "MEMBER"
    post_timing(*look_up(github, github.add_run(polls=3)), tmp_path, has_passed=True)
    [body] = post(github, CHANGES)
    assert [words in body for words in ("96 B", "| gemm | 0.91 |", "many", "<details>")] == [True, True, False, False]
    github.open_pull_request(7, LATER)
    [body] = post(github, CHANGES, LATER)
    assert body.index("96 B") < body.index("The timing of an earlier commit") < body.index("0.91")
