"""The one comment on a pull request. It has a part for the hosted workflow's changes, and a part for a timing.

A fork writes the hosted run's artifacts. So the pull request, the commit and the verdict come from GitHub alone.
"""

import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from kernelgate import report
from kernelgate.errors import GateError, UsageError
from kernelgate.evidence.cell import Record
from kernelgate.github import runs, untrusted
from kernelgate.github.api import Api
from kernelgate.github.runs import Repository, Run
from kernelgate.report import markdown
from kernelgate.report.page import Badge, Page

Kind = Literal["changes", "timing"]

_MARKER = "<!-- kernelgate comment -->"
_PART = re.compile(r"<!-- (changes|timing) of ([0-9a-f]+) -->\n(.*?)\n<!-- end -->", re.DOTALL)
_BOT = "github-actions[bot]"
_WRITERS = ("OWNER", "MEMBER", "COLLABORATOR")
_ARTIFACT = "changes."
_ARTIFACT_BYTES = 256 << 10  # of the zip, and of the file in it
_PART_BYTES = 30_000  # a comment holds 65,536 characters
_TIMING_SECTIONS = ("Changes", "Problems", "Speed")


class _Head(Record):
    sha: str
    repo: Repository | None  # None: the fork was deleted


class _PullRequest(Record):
    number: int
    head: _Head


class _User(Record):
    login: str


class _Comment(Record):
    id: int
    html_url: str
    user: _User | None
    author_association: str = ""
    body: str = ""

    @property
    def is_ours(self) -> bool:
        """Anyone can post our marker, so the author counts too."""
        is_trusted = (self.user is not None and self.user.login == _BOT) or self.author_association in _WRITERS
        return is_trusted and self.body.startswith(_MARKER)


@dataclass(frozen=True)
class _Part:
    commit: str
    text: str


def post_changes(api: Api, run: Run) -> Iterator[str]:
    """Comment on the pull request that a run of the hosted workflow tested. Yield what was done."""
    if run.event != "pull_request" or run.status != "completed":
        raise UsageError(f"run {run.id} is {run.status}, after {run.event}. Expected a pull request's completed run.")
    if not (pulls := _pull_requests_of(api, run)):
        yield f"No open pull request is at {run.head_sha[:12]} any more, so nothing was written."
        return
    has_passed = run.conclusion == "success"
    try:
        text = _changes_of(api, run)
    except GateError as error:
        text = f"Its changes cannot be shown: {error}"
    is_quiet = text is None and has_passed  # as after `paths_ignore`, which is worth no comment of its own
    verdict = ("nothing compared" if is_quiet else "passed") if has_passed else "failed"
    part = _part(run, verdict, text or "The run compared nothing with the base.")
    for pull in pulls:
        yield _update(api, pull, "changes", part, may_create=not is_quiet)


def post_timing(api: Api, run: Run, folder: Path | None, *, has_passed: bool) -> str:
    """Add a perf run to the comment of the pull request that is at its commit. `folder` holds the run's report."""
    recent = api.paginate("pulls", None, _PullRequest, state="open", sort="updated", direction="desc")
    pull = next((pull for pull in recent if pull.head.sha == run.head_sha), None)
    if pull is None:
        raise GateError("no-pull-request", f"no open pull request is at {run.head_sha[:12]}.")
    text = (folder / report.MARKDOWN).read_text("utf-8", "replace") if folder else "The run left no report."
    part = _part(run, f"timing {'passed' if has_passed else 'failed'}", text, _TIMING_SECTIONS)
    return _update(api, pull, "timing", part)


def _pull_requests_of(api: Api, run: Run) -> list[_PullRequest]:
    """GitHub lists none for a fork's run or commit, so they are found by their branch."""
    if not (fork := run.head_repository):
        return []
    pulls = api.paginate("pulls", None, _PullRequest, state="open", head=f"{fork.owner.login}:{run.head_branch}")
    return [pull for pull in pulls if pull.head.sha == run.head_sha and pull.head.repo and pull.head.repo.id == fork.id]


def _changes_of(api: Api, run: Run) -> str | None:
    named = [artifact for artifact in runs.artifacts_of(api, run) if artifact.name.startswith(_ARTIFACT)]
    if not named or named[-1].is_older_than(run):
        return None
    too_large = GateError("damaged-artifact", f"the artifact is larger than {_ARTIFACT_BYTES >> 10} KiB.")
    if named[-1].size_in_bytes > _ARTIFACT_BYTES:
        raise too_large
    with (
        tempfile.TemporaryDirectory() as scratch,
        runs.downloaded(api, named[-1], Path(scratch), lambda _: None) as archive,
    ):
        try:
            with zipfile.ZipFile(archive) as packed:
                # The reader limits what it unpacks at once for these two methods only.
                if packed.getinfo(report.CHANGES).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise NotImplementedError
                with packed.open(report.CHANGES) as file:
                    data = file.read(_ARTIFACT_BYTES + 1)
        except (KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            raise GateError("damaged-artifact", f"the artifact holds no readable {report.CHANGES}.") from None
    if len(data) > _ARTIFACT_BYTES:
        raise too_large
    return data.decode(errors="replace")


def _part(run: Run, verdict: str, text: str, titles: tuple[str, ...] | None = None) -> _Part:
    facts, sections = untrusted.read(text)
    kept = islice(((title, blocks) for title, blocks in sections.items() if not titles or title in titles), 8)
    rendered = markdown.render(Page(Badge(verdict, "quiet"), facts, dict(kept)), _PART_BYTES)
    smaller = re.sub(r"(?m)^#", "###", rendered.partition("\n")[2].strip())  # the first line marks a report's file
    return _Part(run.head_sha, f"{smaller}\n\n[The run]({run.html_url}) of {run.head_sha[:12]} has the whole report.")


def _update(api: Api, pull: _PullRequest, kind: Kind, part: _Part, *, may_create: bool = True) -> str:
    comments = f"issues/{pull.number}/comments"
    existing = next((comment for comment in api.paginate(comments, None, _Comment) if comment.is_ours), None)
    earlier = _PART.findall(existing.body.replace("\r\n", "\n")) if existing else []
    body = {"body": _body({name: _Part(commit, text) for name, commit, text in earlier} | {kind: part}, pull)}
    if existing:
        return f"Updated {api.patch(f'issues/comments/{existing.id}', body, _Comment).html_url}"
    if not may_create:
        return f"Pull request {pull.number} needs no comment."
    created = api.post(comments, body, _Comment)
    return f"Wrote {created.html_url if created else 'the comment'}"


def _body(parts: dict[str, _Part], pull: _PullRequest) -> str:
    paragraphs = [_MARKER]
    for kind, part in sorted(parts.items()):
        text = f"<!-- {kind} of {part.commit} -->\n{part.text}\n<!-- end -->"
        folded = f"<details><summary>The {kind} of an earlier commit</summary>\n\n{text}\n\n</details>"
        paragraphs.append(text if part.commit == pull.head.sha else folded)
    return "\n\n".join(paragraphs)
