"""The ways in which a workflow starts, and what its expressions then see."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kernelgate.github.audit.reader import Workflow, as_list, as_mapping
from kernelgate.github.audit.values import Chance, Object, Opaque, as_text, either, over

FREE, FILLED, STRANGER, OURS = Opaque.FREE, Opaque.FILLED, Opaque.STRANGER, Opaque.OURS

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
_OUTSIDER = either("NONE", "FIRST_TIMER", "FIRST_TIME_CONTRIBUTOR", "CONTRIBUTOR")
_IDENTITY = dict.fromkeys(("id", "node_id", "url", "html_url"), STRANGER)
_USER = Object(FREE, **_IDENTITY, login=STRANGER, type="User", site_admin=False)
_FORK = Object(FREE, **_IDENTITY, full_name=STRANGER, clone_url=STRANGER, owner=_USER, fork=True)


@dataclass(frozen=True)
class Trigger:
    event: str
    github: Object
    inputs: Any = None
    fork: Chance | None = None  # that a fork can cause it unaided. None: it is not about a fork
    is_labelled: bool = False  # a maintainer once gave the pull request whatever label is asked for
    origin: str = ""  # what started the run that a workflow_run follows
    doubt: str = ""

    @property
    def description(self) -> str:
        return f"{self.event} after {self.origin}" if self.origin else self.event


def triggers(workflow: Workflow, everyone: Sequence[Workflow]) -> Iterator[Trigger]:
    """Each event as anyone may cause it, and then as a fork does."""
    for event, options in workflow.events.items():
        if event != "workflow_call":
            yield any_cause(event, options)
    yield from _by_forks(workflow, everyone, ())


def any_cause(event: str, options: Mapping[str, Any]) -> Trigger:
    inputs = {name.lower(): _any_input(as_mapping(each)) for name, each in as_mapping(options.get("inputs")).items()}
    payload = Object(Opaque.UNKNOWN, inputs={name: over(as_text, value) for name, value in inputs.items()})
    if event in ("push", "workflow_dispatch", "schedule"):
        payload["pull_request"] = None
    name = Opaque.UNKNOWN if event == "workflow_call" else event
    return Trigger(event, Object(Opaque.UNKNOWN, event_name=name, event=payload), inputs)


def _any_input(declared: Mapping[str, Any]) -> Any:
    if declared.get("type") == "boolean":
        return either(True, False)
    if declared.get("type") == "choice" and declared.get("options"):
        return either(*map(as_text, as_list(declared["options"])))
    return either(declared.get("default", ""), Opaque.UNKNOWN)


def _by_forks(workflow: Workflow, everyone: Sequence[Workflow], chain: tuple[str, ...]) -> Iterator[Trigger]:
    for event in (each for each in workflow.events if each in _FORK_EVENTS):
        for action in map(str, as_list(workflow.events[event].get("types")) or _FORK_EVENTS[event]):
            chance = Chance.NEVER if _PRIVILEGED.fullmatch(action) else Chance.CAN
            yield Trigger(event, _fork_context(event, action, []), fork=chance)
            if chance and action != "opened":
                labelled = _fork_context(event, action, [Object(FREE)])
                yield Trigger(event, labelled, fork=chance, is_labelled=True)
    if "workflow_run" in workflow.events and workflow.file not in chain:
        yield from _after_runs(workflow, everyone, (*chain, workflow.file))


def _after_runs(workflow: Workflow, everyone: Sequence[Workflow], chain: tuple[str, ...]) -> Iterator[Trigger]:
    """Its `branches` filter is no guard: it is given the name of the fork's branch."""
    for name in map(str, as_list(workflow.events["workflow_run"].get("workflows")) or ["*"]):
        pattern = re.compile(".*".join(map(re.escape, name.split("*"))), re.IGNORECASE)
        earlier = [each for each in everyone if pattern.fullmatch(each.name) or name == each.file]
        if not earlier:
            doubt = f'no readable workflow here is named "{name}"'
            yield replace(_after("pull_request", f'"{name}"'), fork=Chance.UNSURE, doubt=doubt)
        for each in earlier:
            causes = {(cause.event, cause.fork, cause.doubt) for cause in _by_forks(each, everyone, chain)}
            for event, chance, doubt in sorted(causes):
                yield replace(_after(event, f"{event} in {each.file}"), fork=chance, doubt=doubt)


def _after(event: str, origin: str) -> Trigger:
    is_the_forks = event.startswith("pull_request")  # the others run on the default branch
    run = Object(FREE, event=event, actor=_USER, triggering_actor=_USER, repository=Object(OURS))
    run |= (
        {"head_repository": _FORK, "pull_requests": Opaque.UNKNOWN}
        if is_the_forks
        else {"head_repository": Object(OURS)}
    )
    return Trigger(
        "workflow_run", _context("workflow_run", action=FILLED, workflow_run=run, workflow=OURS), origin=origin
    )


def _fork_context(event: str, action: str, labels: list[Object]) -> Object:
    said = Object(FREE, user=_USER, author_association=_OUTSIDER)
    topic = Object(FREE, **said, labels=labels, number=FILLED)
    if event == "issue_comment":
        return _context(
            event, action=action, comment=said, changes=FREE, issue=Object(FREE, **topic, pull_request=Object(FILLED))
        )
    head = Object(FILLED, repo=_FORK, user=_USER, label=STRANGER)
    request = Object(FREE, **topic, head=head, base=Object(OURS), merged=False, merged_at=None, merged_by=None)
    extra = {"pull_request_review": "review", "pull_request_review_comment": "comment"}.get(event)
    others = {extra: said} if extra else dict.fromkeys(("number", "before", "after", "requested_reviewer"), FREE)
    github = _context(event, action=action, pull_request=request, changes=FREE, requested_team=FREE, **others)
    if not extra:
        github["event"]["number"] = FILLED
        github |= {"head_ref": FILLED, "base_ref": FILLED}
    if event != "pull_request_target":
        github |= {"ref": "refs/pull/1/merge", "ref_name": "1/merge", "ref_protected": False}
    return github


def _context(event: str, /, **payload: Any) -> Object:
    known = {"sender": _USER, "repository": Object(OURS), "organization": Object(OURS), "enterprise": OURS}
    actors = dict.fromkeys(("actor", "actor_id", "triggering_actor"), STRANGER)
    return Object(
        OURS,
        event_name=event,
        event=Object(None, **known, **payload),
        head_ref="",
        base_ref="",
        ref_type="branch",
        **actors,
    )
