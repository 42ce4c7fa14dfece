"""The audit of a whole repository."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from kernelgate.errors import UsageError
from kernelgate.github.audit.play import Landing, Play, Start, Trust
from kernelgate.github.audit.reader import Unreadable, Workflow, read_workflow
from kernelgate.github.audit.triggers import Trigger, any_cause, triggers
from kernelgate.github.audit.values import Chance
from kernelgate.github.audit.verdicts import Finding, Verdict, judge

_FOLDER = ".github/workflows"


@dataclass(frozen=True)
class Audit:
    jobs: list[Verdict]
    findings: list[Finding]

    @property
    def passed(self) -> bool:
        return all(each.severity != "error" for each in self.findings)


def find_repository(given: Path | None) -> Path:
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
            findings.append(Finding("error", "unreadable", f"{_FOLDER}/{file.name}", line, None, f"{cause}.", remedy))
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
