"""The stand-in GitHub, with the side that hands out jobs. run.sh is the other end."""

import shlex
from collections import deque
from dataclasses import dataclass, field

from tests.github.stand_in import REPOSITORY, GitHub, Reply


@dataclass
class Job:
    script: str
    runner: dict | None = None
    ran: list = field(default_factory=list)
    status: int | None = None  # of its worker


class Actions(GitHub):
    def __init__(self):
        super().__init__()
        self.queue, self.jobs = deque(), {}
        self.is_holding, self.rejects_listeners = True, False
        self.routes |= {
            r"GET /runner/(\d+)/job": self._assign,
            r"GET /runner/(\d+)/(?:step|always)": self._record,
            r"GET /runner/(\d+)/hold": self._hold,
            r"GET /runner/(\d+)/ended/(\d+)": self._end,
        }

    def push(self, step=":", **changes):
        """Queue a job. The step `ask hold` lasts until `release`."""
        given = {"GITHUB_EVENT_NAME": "push", "GITHUB_REPOSITORY": REPOSITORY, "GITHUB_REF": "refs/heads/main"}
        given |= {"STEP": step, **changes}
        job = Job("export " + shlex.join(f"{name}={value}" for name, value in given.items()))
        with self.changed:
            self.queue.append(job)
            self.changed.notify_all()
        return job

    def release(self):
        with self.changed:
            self.is_holding = False
            self.changed.notify_all()

    def _assign(self, _, number):
        self.changed.wait_for(lambda: self.queue or self.rejects_listeners or number not in self.runners)
        if self.rejects_listeners or number not in self.runners:
            return Reply(200, b"# the session was refused")
        self.jobs[number] = job = self.queue.popleft()
        job.runner = self.runners[number]
        job.runner["busy"] = True
        return Reply(200, job.script.encode())

    def _record(self, request, number):
        self.jobs[number].ran.append(request.path.rpartition("/")[2])
        return Reply(200)

    def _hold(self, *_):
        self.changed.wait_for(lambda: not self.is_holding)
        return Reply(200)

    def _end(self, _, number, status):
        self.jobs[number].status = status
        del self.runners[number]
        return Reply(200)
