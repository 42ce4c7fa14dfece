"""Starting a workflow run exactly once, and following it to its end."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

from pydantic import AwareDatetime

from kernelgate.errors import UsageError
from kernelgate.evidence.cell import Record
from kernelgate.github.api import Api, Refused, Unavailable

PERF_WORKFLOW = "kernelgate-perf.yml"
_POLL_SECONDS = 10  # two requests each: 720 an hour, of the 1,000 that a workflow's token has
_SEARCHES = 24  # for a run that GitHub did not name, 5 s apart
_SEARCH_SECONDS = 5
_RECENT_RUNS = 100
_FINE = ("success", "skipped", "neutral")


class Run(Record):
    id: int
    display_title: str
    html_url: str
    head_sha: str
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
        return self.status == "completed" and self.conclusion not in _FINE


class _Started(Record):
    workflow_run_id: int


def start(api: Api, ref: str, inputs: Mapping[str, str]) -> int:
    """Dispatch the perf workflow, and give the run's id. A lost reply leads to a search, never to a second run."""
    request, workflow = uuid.uuid4().hex[:12], f"actions/workflows/{PERF_WORKFLOW}"
    try:
        started = api.post(f"{workflow}/dispatches", {"ref": ref, "inputs": {**inputs, "request": request}}, _Started)
        answer = "GitHub accepted the request."
    except Unavailable as error:
        started, answer = None, str(error)
    except Refused as error:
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
            recent = api.each(f"{workflow}/runs", "workflow_runs", Run, event="workflow_dispatch")
            if found := next((run for run in islice(recent, _RECENT_RUNS) if request in run.display_title), None):
                return found.id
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
        except Refused as error:
            if error.status != 404:  # a read may lag behind the write
                raise
        api.wait(_SEARCH_SECONDS, "")
    return api.get(f"actions/runs/{run_id}", Run)


def follow(api: Api, run: Run, progress: Callable[[str], None]) -> tuple[Run, list[JobStatus]]:
    while True:
        jobs = list(api.each(f"actions/runs/{run.id}/jobs", "jobs", JobStatus))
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
    return "; ".join([done, *(f"{state}: {', '.join(some)}" for state, some in names.items() if some)])
