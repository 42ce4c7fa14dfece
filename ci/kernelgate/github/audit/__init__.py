"""Which jobs of a repository can put a fork's code on a runner that GitHub does not host.

Each workflow is played through once for each way to start it, with values that stand for what a fork can choose.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Literal

from kernelgate.config.github import GPU_EVENTS
from kernelgate.errors import UsageError
from kernelgate.github.audit.play import Landing, Play, Start, Trust
from kernelgate.github.audit.reader import Unreadable, Workflow, read_workflow
from kernelgate.github.audit.runners import UNRESOLVED, Runner, SelfHosted
from kernelgate.github.audit.triggers import Trigger, any_cause, triggers
from kernelgate.github.audit.values import Chance

_MOVE = "Move the job to a workflow that only push or workflow_dispatch starts."
_SAME_REPOSITORY = "github.event.pull_request.head.repo.full_name == github.repository"
_GUARDS = {
    "issue_comment": """contains(fromJSON('["OWNER", "MEMBER"]'), github.event.comment.author_association)""",
    "workflow_run": "github.event.workflow_run.event == 'push'",
}


class ForkPr(StrEnum):
    NO = "no"
    GUARDED = "guarded"
    UNKNOWN = "unknown"
    YES = "yes"


_BY_CHANCE = {Chance.NEVER: ForkPr.GUARDED, Chance.UNSURE: ForkPr.UNKNOWN, Chance.CAN: ForkPr.YES}


@dataclass(frozen=True)
class Exposure:
    workflow: str
    job: str
    line: int
    self_hosted: SelfHosted
    fork_pr: ForkPr


@dataclass(frozen=True)
class AuditFinding:
    severity: Literal["error", "warning"]
    code: str
    file: str
    line: int
    job: str | None
    message: str
    remedy: str


def judge(file: str, line: int, landings: Sequence[Landing], *, strict: bool) -> tuple[Exposure, list[AuditFinding]]:
    if not any(each.runner for each in landings):
        landings = [replace(each, runner=UNRESOLVED) for each in landings]
    exposed = [each for each in landings if each.runner and each.runner.self_hosted is not SelfHosted.NO]
    kind = max((_runner(each).self_hosted for each in exposed), key=lambda each: each.rank, default=SelfHosted.NO)
    fork_pr = ForkPr.NO
    if any(each.trigger.fork is not None for each in landings):
        # A job that gives a fork only GitHub's machines guards the others, however freely it starts.
        worst = _worst(_by_forks(exposed or landings, labelled=False))
        fork_pr = _BY_CHANCE[worst.start.chance if worst else Chance.NEVER]
    job = landings[0].job
    found = _findings([each for each in exposed if not each.is_passed_on], strict)
    findings = [AuditFinding(severity, code, file, line, job, *texts) for severity, code, *texts in found]
    return Exposure(landings[0].workflow, job, line, kind, fork_pr), findings


def _findings(exposed: Sequence[Landing], strict: bool) -> Iterator[tuple[Literal["error", "warning"], str, str, str]]:
    worst = _worst(_by_forks(exposed, labelled=False))
    if worst and worst.start.chance:
        is_sure = worst.start.chance is Chance.CAN
        message = f"a fork's pull request {'starts' if is_sure else 'may start'} {_route(worst)}"
        message += f": {worst.start.note}." if worst.start.note else "."
        yield "error", "fork-reaches-runner" if is_sure else "fork-may-reach-runner", message, _remedy(worst, strict)
    elif strict and (other := _worst([each for each in exposed if each.trigger.event not in GPU_EVENTS])):
        message = f"--strict allows only push and workflow_dispatch to start {_route(other)}."
        yield "error", "other-event", message, _MOVE
    elif (labelled := _worst(_by_forks(exposed, labelled=True))) and labelled.start.chance:
        message = f"a label guards {_route(labelled)}. It stays when the fork pushes again, unreviewed."
        yield "warning", "label-outlives-push", message, 'Start the job on "types: [labeled]" only.'


def _by_forks(landings: Sequence[Landing], *, labelled: bool) -> list[Landing]:
    return [each for each in landings if each.trigger.fork is not None and each.trigger.is_labelled is labelled]


def _worst(landings: Sequence[Landing]) -> Landing | None:
    return max(landings, key=lambda each: (each.start.chance, _runner(each).self_hosted.rank), default=None)


def _runner(landing: Landing) -> Runner:
    return landing.runner or UNRESOLVED


def _route(landing: Landing) -> str:
    calls = "".join(f" and {caller}" for caller in landing.callers)
    return f'"{landing.job}" on {_runner(landing).description}, through {landing.trigger.description}{calls}'


def _remedy(landing: Landing, strict: bool) -> str:
    guard = _GUARDS.get(landing.trigger.event, _SAME_REPOSITORY)
    remedy = _MOVE if strict else f'{_MOVE.removesuffix(".")}, or make its "if" require {guard}.'
    if "environment" in landing.start.note:
        remedy += " If the environment has required reviewers, name it with --approved."
    if _runner(landing).self_hosted is SelfHosted.UNKNOWN and landing.runner != UNRESOLVED:
        remedy += " If GitHub hosts it, name it with --hosted."
    return remedy


_FOLDER = ".github/workflows"


@dataclass(frozen=True)
class Audit:
    jobs: list[Exposure]
    findings: list[AuditFinding]

    @property
    def passed(self) -> bool:
        return all(each.severity != "error" for each in self.findings)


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
    for file in (each for each in files if each.suffix.lower() in (".yml", ".yaml") and not each.is_dir()):
        try:
            workflows[file.name] = read_workflow(file.name, file.read_bytes())
        except (OSError, Unreadable) as error:
            line, cause = (error.line, error) if isinstance(error, Unreadable) else (1, error.strerror)
            remedy = "Repair or remove the file: its jobs were not audited."
            findings.append(
                AuditFinding("error", "unreadable", f"{_FOLDER}/{file.name}", line, None, f"{cause}.", remedy)
            )
    landings, jobs = _landings(workflows, trust), []
    for workflow in workflows.values():
        for job in sorted(workflow.jobs.values(), key=lambda each: each.line):
            file_name = f"{_FOLDER}/{workflow.file}"
            verdict, found = judge(file_name, job.line, landings[workflow.file, job.key], strict=strict)
            jobs.append(verdict)
            findings += found
    return Audit(jobs, sorted(findings, key=lambda each: (each.file, each.line)))


def _landings(workflows: Mapping[str, Workflow], trust: Trust) -> dict[tuple[str, str], list[Landing]]:
    def play(workflow: Workflow, trigger: Trigger) -> Iterator[Landing]:
        limit = Start(Chance.CAN if trigger.fork is None else trigger.fork, trigger.doubt)
        return Play(workflow, trigger, workflows, trust, limit).landings()

    found: dict[tuple[str, str], list[Landing]] = defaultdict(list)
    for workflow in workflows.values():
        for trigger in triggers(workflow, list(workflows.values())):
            for landing in play(workflow, trigger):
                found[landing.workflow, landing.job].append(landing)
    # What nothing here calls may be called from another repository, with any inputs.
    for name in sorted(workflows.keys() - {file for file, _ in found}):
        for landing in play(workflows[name], any_cause("workflow_call", workflows[name].events["workflow_call"])):
            found[landing.workflow, landing.job].append(landing)
    return found
