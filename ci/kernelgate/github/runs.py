"""A run of the perf workflow: start it exactly once, follow it, fetch its artifacts, and say whether it passed."""

import json
import re
import shutil
import tempfile
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime

from kernelgate import report
from kernelgate.collect import Collection, summarize
from kernelgate.errors import MACHINE_FAULT, GateError, MachineFault, UsageError
from kernelgate.evidence.cell import Problem, Record
from kernelgate.files import file_digest
from kernelgate.github.api import Api, ApiRefused, Unavailable

PERF_WORKFLOW = "kernelgate-perf.yml"
_POLL_SECONDS = 10  # two requests each: 720 an hour, of the 1,000 that a workflow's token has
_SEARCHES = 24  # for a run whose id was not in GitHub's reply
_SEARCH_SECONDS = 5
_RECENT_RUNS = 100
_GOOD_CONCLUSIONS = ("success", "skipped", "neutral")
_REPORT, _EVIDENCE = "report-", "evidence-"
_REPORT_FILES = (report.JUNIT, report.MARKDOWN, report.HTML, report.SUMMARY)


class _Owner(Record):
    login: str


class Repository(Record):
    id: int
    owner: _Owner


class Run(Record):
    id: int
    display_title: str
    html_url: str
    event: str
    head_sha: str
    head_branch: str | None
    head_repository: Repository | None
    status: str | None
    conclusion: str | None
    run_started_at: AwareDatetime | None = None  # of its last attempt


class JobStatus(Record):
    name: str
    status: str
    conclusion: str | None
    labels: tuple[str, ...]

    @property
    def has_failed(self) -> bool:
        return self.status == "completed" and self.conclusion not in _GOOD_CONCLUSIONS


class _Started(Record):
    workflow_run_id: int


def start(api: Api, ref: str, inputs: Mapping[str, str]) -> int:
    """Dispatch the perf workflow, and return the run's id. After a lost reply, search for the run; never retry."""
    request, workflow = uuid.uuid4().hex[:12], f"actions/workflows/{PERF_WORKFLOW}"
    try:
        started = api.post(f"{workflow}/dispatches", {"ref": ref, "inputs": {**inputs, "request": request}}, _Started)
        answer = "GitHub accepted the request."
    except Unavailable as error:
        started, answer = None, str(error)
    except ApiRefused as error:
        if error.status not in (404, 422):
            raise
        raise UsageError(
            f'{error} "{ref}" must be pushed, and it and the default branch must hold the {PERF_WORKFLOW} '
            "that `kernelgate workflows` writes."
        ) from None
    if started:
        return started.workflow_run_id
    try:
        for _ in range(_SEARCHES):
            api.wait(_SEARCH_SECONDS, "")
            recent = api.paginate(f"{workflow}/runs", "workflow_runs", Run, event="workflow_dispatch")
            if ours := next((run for run in islice(recent, _RECENT_RUNS) if request in run.display_title), None):
                return ours.id
    except Unavailable as error:
        answer = str(error)
    raise Unavailable(
        f"no run was found. {answer} The request was not repeated, as its run may yet appear: "
        f'look for "{request}" on the Actions page, and follow it with --run.'
    )


def look_up(api: Api, run_id: int, *, is_new: bool) -> Run:
    for _ in range(_SEARCHES if is_new else 0):
        try:
            return api.get(f"actions/runs/{run_id}", Run)
        except ApiRefused as error:
            if error.status != 404:  # a read may lag behind the write
                raise
        api.wait(_SEARCH_SECONDS, "")
    return api.get(f"actions/runs/{run_id}", Run)


def follow(api: Api, run: Run, progress: Callable[[str], None]) -> tuple[Run, list[JobStatus]]:
    while True:
        jobs = list(api.paginate(f"actions/runs/{run.id}/jobs", "jobs", JobStatus))
        progress(describe(run, jobs))
        if run.status == "completed":
            return run, jobs
        api.wait(_POLL_SECONDS, "")
        run = api.get(f"actions/runs/{run.id}", Run)


def describe(run: Run, jobs: Sequence[JobStatus]) -> str:
    if not jobs:
        return run.conclusion or run.status or "queued"
    names = {
        "failed": [job.name for job in jobs if job.has_failed],
        "running": [job.name for job in jobs if job.status == "in_progress"],
        "waiting for a runner": [f"{job.name} [{', '.join(job.labels)}]" for job in jobs if job.status == "queued"],
    }
    done = f"{sum(job.status == 'completed' for job in jobs)} of {len(jobs)} jobs done"
    return "; ".join([done, *(f"{state}: {', '.join(job_names)}" for state, job_names in names.items() if job_names)])


class Artifact(Record):
    id: int
    name: str
    size_in_bytes: int
    expired: bool
    created_at: AwareDatetime | None
    digest: str | None = None

    def is_older_than(self, run: Run) -> bool:
        """Whether an earlier attempt of the run made it."""
        return bool(self.created_at and run.run_started_at and self.created_at < run.run_started_at)


def artifacts_of(api: Api, run: Run) -> list[Artifact]:
    """The oldest first."""
    return sorted(api.paginate(f"actions/runs/{run.id}/artifacts", "artifacts", Artifact), key=attrgetter("id"))


def fetch(api: Api, run: Run, folder: Path, progress: Callable[[str], None]) -> tuple[bool, list[Problem]]:
    """Download the report and the evidence zips to `folder`. Return whether there is a report, and the problems."""
    artifacts, problems, has_report = artifacts_of(api, run), [], False
    try:
        with downloaded(api, _last_report(run, artifacts), folder, progress) as archive:
            _unpack_report(archive, folder)
        has_report = True
    except GateError as error:
        problems.append(Problem.of(error))
    # There is no filter by attempt. Of two artifacts with one name, the later has the higher id.
    for name, artifact in {artifact.name: artifact for artifact in artifacts}.items():
        if name.startswith(_EVIDENCE):
            try:
                with downloaded(api, artifact, folder / "evidence", progress) as archive:
                    archive.replace(folder / "evidence" / archive.name)
            except GateError as error:
                problems.append(Problem.of(error))
    return has_report, problems


def _last_report(run: Run, artifacts: Sequence[Artifact]) -> Artifact:
    newest = next((artifact for artifact in reversed(artifacts) if artifact.name.startswith(_REPORT)), None)
    if newest is None:
        raise GateError("missing-artifact", f"the run has no artifact named {_REPORT}*. See {run.html_url}")
    if newest.is_older_than(run):
        raise GateError(
            "stale-report", f"{newest.name} is of an earlier attempt; the last left none. See {run.html_url}"
        )
    return newest


@contextmanager
def downloaded(api: Api, artifact: Artifact, folder: Path, progress: Callable[[str], None]) -> Iterator[Path]:
    """The whole zip, in a scratch folder on the same file system as `folder`."""
    expired = GateError("expired-artifact", f"{artifact.name} has expired or was deleted. Start a new run.")
    if artifact.expired:
        raise expired
    progress(f"downloading {artifact.name}")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        archive = Path(scratch, re.sub(r"[/\\\0]", "_", artifact.name) + ".zip")
        try:
            api.download(f"actions/artifacts/{artifact.id}/zip", archive)
        except ApiRefused as error:
            raise (expired if error.status in (404, 410) else error) from None
        if not zipfile.is_zipfile(archive) or artifact.digest not in (None, f"sha256:{file_digest(archive)}"):
            raise GateError("damaged-artifact", f"{artifact.name} is not the zip that the run uploaded. Try again.")
        yield archive


def _unpack_report(archive: Path, folder: Path) -> None:
    """Extract only the known file names, so that the zip cannot choose where files go."""
    try:
        with zipfile.ZipFile(archive) as packed:
            names = [*_REPORT_FILES, *{report.CHANGES}.intersection(packed.namelist())]
            for name in names:
                with packed.open(name) as source, archive.with_name(name).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
    except (KeyError, zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise GateError("damaged-artifact", f"{archive.stem} holds no whole report: {error.args[0]}.") from None
    (folder / report.CHANGES).unlink(missing_ok=True)
    for name in names:
        archive.with_name(name).replace(folder / name)


class _Summary(Record):
    format: Literal[1]
    passed: bool
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class RunVerdict:
    summary: dict[str, Any]  # the run's summary.json, with the run and `added` in it
    added: Sequence[Problem]  # problems that are not in the run's report

    @property
    def exit_code(self) -> int:
        codes = {problem["code"] for problem in self.summary["problems"]}
        return 0 if not codes else MachineFault.exit_code if codes == {MACHINE_FAULT} else GateError.exit_code


def judge(run: Run, jobs: Sequence[JobStatus], summary_file: Path | None, problems: Sequence[Problem]) -> RunVerdict:
    """The run passes only if GitHub and the report both say so."""
    added, summary, parsed = list(problems), summarize(Collection([])), None
    if summary_file:
        try:
            parsed = _Summary.model_validate_json(text := summary_file.read_bytes())
            summary = json.loads(text)
        except ValueError:
            message = f"{summary_file} is not in format 1. Use the kernelgate that the workflow uses."
            added.append(Problem(code="unreadable", message=message))
    reported = parsed.problems if parsed else ()
    if not reported and (run.conclusion != "success" or (parsed and not parsed.passed)):
        failed = "".join(f" {job.name}: {job.conclusion}." for job in jobs if job.has_failed)
        message = f"the run did not pass, and ended as {run.conclusion}.{failed} See {run.html_url}"
        added.insert(0, Problem(code="run-failed", message=message))
    all_problems = [problem.model_dump() for problem in (*reported, *added)]
    run_facts = {"id": run.id, "url": run.html_url, "commit": run.head_sha, "conclusion": run.conclusion}
    return RunVerdict({**summary, "passed": not all_problems, "problems": all_problems, "run": run_facts}, added)
