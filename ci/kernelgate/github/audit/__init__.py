"""Which jobs of a repository can put a fork's code on a runner that GitHub does not host.

Each workflow gets one dry run for each way to start it, with values that stand for what a fork can choose.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from kernelgate.config.github import GPU_EVENTS
from kernelgate.errors import UsageError
from kernelgate.github.audit.dry_run import NO_RUNNER, UNRESOLVED, DryRun, JobStart, Placement, Trust
from kernelgate.github.audit.expressions import Possible
from kernelgate.github.audit.syntax import Unreadable, Workflow, WorkflowJob, read_workflow
from kernelgate.github.audit.triggers import Trigger, any_cause, triggers

_FOLDER = ".github/workflows"
_MOVE = "Move the job to a workflow that only push or workflow_dispatch starts."
_SAME_REPOSITORY = "github.event.pull_request.head.repo.full_name == github.repository"
_GUARDS = {
    "issue_comment": """contains(fromJSON('["OWNER", "MEMBER"]'), github.event.comment.author_association)""",
    "workflow_run": "github.event.workflow_run.event == 'push'",
}


Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Exposure:
    workflow: str
    job: str
    line: int
    self_hosted: str  # yes, no or unknown
    fork_pr: str  # yes, no, unknown or guarded


@dataclass(frozen=True)
class AuditFinding:
    severity: Severity
    code: str
    file: str
    line: int
    job: str | None
    message: str
    remedy: str


def _exposure(workflow: str, job: WorkflowJob, placements: Sequence[Placement]) -> Exposure:
    exposed = [placement for placement in placements if placement.runner.self_hosted]
    self_hosted = max(placement.runner.self_hosted for placement in placements)
    fork_pr = "no"
    if any(placement.trigger.fork is not None for placement in placements):
        # A job is guarded if a fork can start it only on GitHub's machines.
        worst = _worst(placement for placement in exposed or placements if placement.is_by_fork(labelled=False))
        fork_pr = worst.start.possible.name.lower() if worst else "guarded"
    return Exposure(workflow, job.key, job.line, self_hosted.name.lower(), fork_pr)


def _findings(placements: Sequence[Placement], strict: bool) -> Iterator[tuple[Severity, str, str, str]]:
    """The gravest finding about one job, if any: its severity, code, message and remedy."""
    exposed = [placement for placement in placements if placement.runner.self_hosted and not placement.is_from_callee]
    on_other_events = [placement for placement in exposed if placement.trigger.event not in GPU_EVENTS]
    if worst := _worst(placement for placement in exposed if placement.is_by_fork(labelled=False)):
        is_sure = worst.start.possible is Possible.YES
        message = f"a fork's pull request {'starts' if is_sure else 'may start'} {_route(worst)}"
        message += f": {worst.start.note}." if worst.start.note else "."
        yield "error", "fork-reaches-runner" if is_sure else "fork-may-reach-runner", message, _remedy(worst, strict)
    elif strict and on_other_events:
        route = _route(max(on_other_events, key=_risk))
        yield "error", "other-event", f"--strict allows only push and workflow_dispatch to start {route}.", _MOVE
    elif worst := _worst(placement for placement in exposed if placement.is_by_fork(labelled=True)):
        message = f"a label guards {_route(worst)}. It stays when the fork pushes again, unreviewed."
        yield "warning", "label-outlives-push", message, 'Start the job on "types: [labeled]" only.'


def _worst(placements: Iterable[Placement]) -> Placement | None:
    """The riskiest of the placements that may start."""
    return max((placement for placement in placements if placement.start.possible), key=_risk, default=None)


def _risk(placement: Placement) -> tuple[Possible, Possible]:
    return placement.start.possible, placement.runner.self_hosted


def _route(placement: Placement) -> str:
    calls = "".join(f" and {caller}" for caller in placement.callers)
    return f'"{placement.job}" on {placement.runner.description}, through {placement.trigger.description}{calls}'


def _remedy(placement: Placement, strict: bool) -> str:
    guard = _GUARDS.get(placement.trigger.event, _SAME_REPOSITORY)
    remedy = _MOVE if strict else f'{_MOVE.removesuffix(".")}, or make its "if" require {guard}.'
    if "environment" in placement.start.note:
        remedy += " If the environment has required reviewers, name it with --approved."
    if placement.runner.self_hosted is Possible.UNKNOWN and placement.runner != UNRESOLVED:
        remedy += " If GitHub hosts it, name it with --hosted."
    return remedy


@dataclass(frozen=True)
class Audit:
    jobs: list[Exposure]
    findings: list[AuditFinding]

    @property
    def passed(self) -> bool:
        return all(finding.severity != "error" for finding in self.findings)


def find_top(given: Path | None) -> Path:
    start = (given or Path()).resolve()
    if not start.is_dir():
        raise UsageError(f"{given} is no folder. Name the top of a repository.")
    may_climb = given is None or ".github" in start.parts[-2:]
    for folder in (start, *(start.parents if may_climb else ())):
        if (folder / _FOLDER).is_dir() or (folder / ".git").exists():
            return folder
    raise UsageError(f"{start} has no {_FOLDER}, and is no git repository. Name the top of one.")


def audit_repository(top: Path, trust: Trust, *, strict: bool) -> Audit:
    workflows, findings = {}, []
    files = sorted((top / _FOLDER).iterdir()) if (top / _FOLDER).is_dir() else []
    for file in (file for file in files if file.suffix.lower() in (".yml", ".yaml") and not file.is_dir()):
        try:
            workflows[file.name] = read_workflow(file.name, file.read_bytes())
        except (OSError, Unreadable) as error:
            line, cause = (error.line, error) if isinstance(error, Unreadable) else (1, error.strerror)
            remedy = "Repair or remove the file: its jobs were not audited."
            path = f"{_FOLDER}/{file.name}"
            findings.append(AuditFinding("error", "unreadable", path, line, None, f"{cause}.", remedy))
    by_job, jobs = _placements(workflows, trust), []
    for name, workflow in workflows.items():
        for job in sorted(workflow.jobs.values(), key=lambda job: job.line):
            placements = by_job[name, job.key]
            if all(placement.runner is NO_RUNNER for placement in placements):
                placements = [replace(placement, runner=UNRESOLVED) for placement in placements]
            jobs.append(_exposure(name, job, placements))
            for severity, code, message, remedy in _findings(placements, strict):
                findings.append(AuditFinding(severity, code, f"{_FOLDER}/{name}", job.line, job.key, message, remedy))
    return Audit(jobs, sorted(findings, key=lambda finding: (finding.file, finding.line)))


def _placements(workflows: Mapping[str, Workflow], trust: Trust) -> dict[tuple[str, str], list[Placement]]:
    by_job: dict[tuple[str, str], list[Placement]] = defaultdict(list)

    def dry_run(workflow: Workflow, trigger: Trigger) -> None:
        limit = JobStart(Possible.YES if trigger.fork is None else trigger.fork, trigger.doubt)
        for placement in DryRun(workflow, trigger, workflows, trust, limit).placements():
            by_job[placement.workflow, placement.job].append(placement)

    for workflow in workflows.values():
        for trigger in triggers(workflow, list(workflows.values())):
            dry_run(workflow, trigger)
    # A reusable workflow with no caller here may be called from another repository, with any inputs.
    for name in sorted(workflows.keys() - {file for file, _ in by_job}):
        dry_run(workflows[name], any_cause("workflow_call", workflows[name].events["workflow_call"]))
    return by_job
