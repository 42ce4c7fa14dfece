"""Fetches a finished run's report and evidence, and says whether the run passed."""

import json
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime

from kernelgate import report
from kernelgate.collect import Collection, summarize
from kernelgate.errors import MACHINE_FAULT, GateError, MachineFault
from kernelgate.evidence.cell import Problem, Record
from kernelgate.files import file_digest
from kernelgate.github.api import Api, Refused
from kernelgate.github.runs import JobStatus, Run

_REPORT, _EVIDENCE = "report-", "evidence-"
_REPORT_FILES = (report.JUNIT, report.MARKDOWN, report.HTML, report.SUMMARY)


class Artifact(Record):
    id: int
    name: str
    expired: bool
    created_at: AwareDatetime | None
    digest: str | None = None


def fetch(api: Api, run: Run, folder: Path, progress: Callable[[str], None]) -> tuple[bool, list[Problem]]:
    """Put the reports in `folder`, and the zips of evidence below it. Say if there is a report, and what is amiss."""
    artifacts = list(api.each(f"actions/runs/{run.id}/artifacts", "artifacts", Artifact))
    problems, has_report = [], False
    try:
        with _downloaded(api, last_report(run, artifacts), folder, progress) as archive:
            _unpack_report(archive, folder)
        has_report = True
    except GateError as error:
        problems.append(Problem.of(error))
    # There is no filter by attempt. Of two artifacts with one name, the later has the higher id.
    for name, artifact in {each.name: each for each in sorted(artifacts, key=lambda each: each.id)}.items():
        if name.startswith(_EVIDENCE):
            try:
                with _downloaded(api, artifact, folder / "evidence", progress) as archive:
                    archive.replace(folder / "evidence" / archive.name)
            except GateError as error:
                problems.append(Problem.of(error))
    return has_report, problems


def last_report(run: Run, artifacts: Sequence[Artifact]) -> Artifact:
    newest = max((each for each in artifacts if each.name.startswith(_REPORT)), key=lambda each: each.id, default=None)
    if newest is None:
        raise GateError("missing-artifact", f"the run has no artifact named {_REPORT}*. See {run.html_url}")
    if newest.created_at and run.run_started_at and newest.created_at < run.run_started_at:
        raise GateError(
            "stale-report", f"{newest.name} is of an earlier attempt; the last left none. See {run.html_url}"
        )
    return newest


@contextmanager
def _downloaded(api: Api, artifact: Artifact, folder: Path, progress: Callable[[str], None]) -> Iterator[Path]:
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
        except Refused as error:
            raise (expired if error.status in (404, 410) else error) from None
        if not zipfile.is_zipfile(archive) or artifact.digest not in (None, f"sha256:{file_digest(archive)}"):
            raise GateError("damaged-artifact", f"{artifact.name} is not the zip that the run uploaded. Try again.")
        yield archive


def _unpack_report(archive: Path, folder: Path) -> None:
    """By name, so that a zip decides nothing about where files go."""
    try:
        with zipfile.ZipFile(archive) as packed:
            for name in _REPORT_FILES:
                with packed.open(name) as source, archive.with_name(name).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
    except (KeyError, zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise GateError("damaged-artifact", f"{archive.stem} holds no whole report: {error.args[0]}.") from None
    for name in _REPORT_FILES:
        archive.with_name(name).replace(folder / name)


class _Summary(Record):
    format: Literal[1]
    passed: bool
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class RunVerdict:
    summary: dict[str, Any]  # the run's summary.json, with the run and `added` in it
    added: Sequence[Problem]  # what its report does not say

    @property
    def exit_code(self) -> int:
        codes = {problem["code"] for problem in self.summary["problems"]}
        return 0 if not codes else MachineFault.exit_code if codes == {MACHINE_FAULT} else GateError.exit_code


def judge(run: Run, jobs: Sequence[JobStatus], summary_file: Path | None, problems: Sequence[Problem]) -> RunVerdict:
    """It passes only if GitHub and the report both say so."""
    added, summary, theirs = list(problems), summarize(Collection([])), None
    if summary_file:
        try:
            theirs = _Summary.model_validate_json(text := summary_file.read_bytes())
            summary = json.loads(text)
        except ValueError:
            message = f"{summary_file} is not in format 1. Use the kernelgate that the workflow uses."
            added.append(Problem(code="unreadable", message=message))
    reported = theirs.problems if theirs else ()
    if not reported and (run.conclusion != "success" or (theirs and not theirs.passed)):
        failed = "".join(f" {job.name}: {job.conclusion}." for job in jobs if job.has_failed)
        message = f"the run did not pass, and ended as {run.conclusion}.{failed} See {run.html_url}"
        added.insert(0, Problem(code="run-failed", message=message))
    every = [problem.model_dump() for problem in (*reported, *added)]
    about = {"id": run.id, "url": run.html_url, "commit": run.head_sha, "conclusion": run.conclusion}
    return RunVerdict({**summary, "passed": not every, "problems": every, "run": about}, added)
