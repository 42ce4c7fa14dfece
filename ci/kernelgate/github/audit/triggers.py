"""The ways in which a workflow starts, and what its expressions then see."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kernelgate.github.audit.expressions import Context, Opaque, Possible, as_text, either, map_options
from kernelgate.github.audit.syntax import Workflow, as_list, as_mapping

ANY, NONEMPTY, OUTSIDER, OWN_REPO = Opaque.ANY, Opaque.NONEMPTY, Opaque.OUTSIDER, Opaque.OWN_REPO

_PULL_REQUEST = ("opened", "synchronize", "reopened")
# The events that a fork's pull request causes, each with the types that it has by default.
_FORK_EVENTS = {
    "pull_request": _PULL_REQUEST,
    "pull_request_target": _PULL_REQUEST,
    "pull_request_review": ("submitted", "edited", "dismissed"),
    "pull_request_review_comment": ("created", "edited", "deleted"),
    "issue_comment": ("created", "edited", "deleted"),
}
_PRIVILEGED = re.compile(r"(un)?(labeled|assigned|locked)|(de)?milestoned|(en|de)queued|auto_merge_\w+|dismissed")
_NO_WRITE_ACCESS = either("NONE", "FIRST_TIMER", "FIRST_TIME_CONTRIBUTOR", "CONTRIBUTOR")
_IDENTITY = dict.fromkeys(("id", "node_id", "url", "html_url"), OUTSIDER)
_USER = Context(ANY, **_IDENTITY, login=OUTSIDER, type="User", site_admin=False)
_FORK = Context(ANY, **_IDENTITY, full_name=OUTSIDER, clone_url=OUTSIDER, owner=_USER, fork=True)


@dataclass(frozen=True)
class Trigger:
    event: str
    github: Context
    inputs: Any = None
    fork: Possible | None = None  # whether a fork can cause it without help. None: no fork is involved
    is_labelled: bool = False  # a maintainer once gave the pull request whatever label is asked for
    origin: str = ""  # what started the run that a workflow_run follows
    doubt: str = ""

    @property
    def description(self) -> str:
        return f"{self.event} after {self.origin}" if self.origin else self.event


def triggers(workflow: Workflow, workflows: Sequence[Workflow]) -> Iterator[Trigger]:
    """Each event as anyone may cause it, and then as a fork does."""
    for event, options in workflow.events.items():
        if event != "workflow_call":
            yield any_cause(event, options)
    yield from _by_forks(workflow, workflows, ())


def any_cause(event: str, options: Mapping[str, Any]) -> Trigger:
    inputs = {
        name.lower(): _any_input(as_mapping(declared)) for name, declared in as_mapping(options.get("inputs")).items()
    }
    payload = Context(Opaque.UNKNOWN, inputs={name: map_options(as_text, value) for name, value in inputs.items()})
    if event in ("push", "workflow_dispatch", "schedule"):
        payload["pull_request"] = None
    name = Opaque.UNKNOWN if event == "workflow_call" else event
    return Trigger(event, Context(Opaque.UNKNOWN, event_name=name, event=payload), inputs)


def _any_input(declared: Mapping[str, Any]) -> Any:
    if declared.get("type") == "boolean":
        return either(True, False)
    if declared.get("type") == "choice" and declared.get("options"):
        return either(*map(as_text, as_list(declared["options"])))
    return either(declared.get("default", ""), Opaque.UNKNOWN)


def _by_forks(workflow: Workflow, workflows: Sequence[Workflow], chain: tuple[str, ...]) -> Iterator[Trigger]:
    for event in (name for name in workflow.events if name in _FORK_EVENTS):
        for action in map(str, as_list(workflow.events[event].get("types")) or _FORK_EVENTS[event]):
            possible = Possible.NO if _PRIVILEGED.fullmatch(action) else Possible.YES
            yield Trigger(event, _fork_context(event, action, []), fork=possible)
            if possible and action != "opened":
                labelled = _fork_context(event, action, [Context(ANY)])
                yield Trigger(event, labelled, fork=possible, is_labelled=True)
    if "workflow_run" in workflow.events and workflow.file not in chain:
        yield from _after_runs(workflow, workflows, (*chain, workflow.file))


def _after_runs(workflow: Workflow, workflows: Sequence[Workflow], chain: tuple[str, ...]) -> Iterator[Trigger]:
    """The `branches` filter of workflow_run is no guard, because it tests the name of the fork's branch."""
    for name in map(str, as_list(workflow.events["workflow_run"].get("workflows")) or ["*"]):
        pattern = re.compile(".*".join(map(re.escape, name.split("*"))), re.IGNORECASE)
        earlier = [other for other in workflows if pattern.fullmatch(other.name) or name == other.file]
        if not earlier:
            doubt = f'no readable workflow here is named "{name}"'
            yield replace(_after("pull_request", f'"{name}"'), fork=Possible.UNKNOWN, doubt=doubt)
        for other in earlier:
            causes = {(cause.event, cause.fork, cause.doubt) for cause in _by_forks(other, workflows, chain)}
            for event, possible, doubt in sorted(causes):
                yield replace(_after(event, f"{event} in {other.file}"), fork=possible, doubt=doubt)


def _after(event: str, origin: str) -> Trigger:
    run = Context(ANY, event=event, actor=_USER, triggering_actor=_USER, repository=Context(OWN_REPO))
    if event.startswith("pull_request"):
        run |= {"head_repository": _FORK, "pull_requests": Opaque.UNKNOWN}
    else:  # the other events run on the default branch
        run["head_repository"] = Context(OWN_REPO)
    github = _context("workflow_run", action=NONEMPTY, workflow_run=run, workflow=OWN_REPO)
    return Trigger("workflow_run", github, origin=origin)


def _fork_context(event: str, action: str, labels: list[Context]) -> Context:
    comment = Context(ANY, user=_USER, author_association=_NO_WRITE_ACCESS)
    issue_fields = Context(ANY, **comment, labels=labels, number=NONEMPTY)
    if event == "issue_comment":
        issue = Context(ANY, **issue_fields, pull_request=Context(NONEMPTY))
        return _context(event, action=action, comment=comment, changes=ANY, issue=issue)
    head = Context(NONEMPTY, repo=_FORK, user=_USER, label=OUTSIDER)
    request = Context(
        ANY, **issue_fields, head=head, base=Context(OWN_REPO), merged=False, merged_at=None, merged_by=None
    )
    extra = {"pull_request_review": "review", "pull_request_review_comment": "comment"}.get(event)
    others = {extra: comment} if extra else dict.fromkeys(("number", "before", "after", "requested_reviewer"), ANY)
    github = _context(event, action=action, pull_request=request, changes=ANY, requested_team=ANY, **others)
    if not extra:
        github["event"]["number"] = NONEMPTY
        github |= {"head_ref": NONEMPTY, "base_ref": NONEMPTY}
    if event != "pull_request_target":
        github |= {"ref": "refs/pull/1/merge", "ref_name": "1/merge", "ref_protected": False}
    return github


def _context(event: str, /, **payload: Any) -> Context:
    known = {
        "sender": _USER,
        "repository": Context(OWN_REPO),
        "organization": Context(OWN_REPO),
        "enterprise": OWN_REPO,
    }
    actors = dict.fromkeys(("actor", "actor_id", "triggering_actor"), OUTSIDER)
    refs = {"head_ref": "", "base_ref": "", "ref_type": "branch"}
    return Context(OWN_REPO, event_name=event, event=Context(None, **known, **payload), **refs, **actors)
