"""GitHub on a loopback port: runs, artifacts, runners, pull requests, and whatever trouble a test orders."""

import hashlib
import io
import itertools
import json
import re
import threading
import zipfile
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

from kernelgate.github.api import Access
from tests.github.schemas import check, shaped

REPOSITORY, TOKEN, COMMIT = "acme/kernels", "ghp_0nly4TheStandIn", "c0ffee" + "0" * 34
PAGE = 3  # at most, so that every list has several
COMMENT_CHARACTERS = 65_536
DROPPED, REPLY_LOST, CUT_SHORT = "dropped", "carried out, and the reply lost", "half of the body"


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: object


@dataclass
class Reply:
    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


def error(status, message, **headers):
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return Reply(status, shaped("BasicError", message=message, status=str(status)), headers)


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def _repository(schema, owner):
    return shaped(schema, id=sum(owner.encode()), owner=shaped("SimpleUser", login=owner))


class GitHub:
    def __init__(self):
        self.url = self.storage_url = None
        self.requests, self.troubles, self.crashes = [], {}, []
        self.changed = threading.Condition()
        self.ids = itertools.count(101)
        self.is_old = False  # a server that knows no API version of 2026, and answers a dispatch with 204
        self.runs, self.artifacts, self.runners = {}, {}, {}
        self.pull_requests, self.comments = {}, {}
        self.author = "github-actions[bot]", "NONE"  # of the token, and how that user relates to the repository
        self.conclusion, self.job_conclusions = "success", {}
        self.routes = {
            r"POST actions/workflows/kernelgate-perf\.yml/dispatches": self._dispatch,
            r"GET actions/workflows/kernelgate-perf\.yml/runs": self._list_runs,
            r"GET actions/runs/(\d+)": self._get_run,
            r"GET actions/runs/(\d+)/jobs": self._list_jobs,
            r"GET actions/runs/(\d+)/artifacts": self._list_artifacts,
            r"GET actions/artifacts/(\d+)/zip": self._point_to_zip,
            r"GET /storage/(\d+)": lambda _, number: Reply(200, self.artifacts[number]["data"]),
            r"GET pulls": self._list_pull_requests,
            r"GET issues/(\d+)/comments": self._list_comments,
            r"POST issues/(\d+)/comments": self._create_comment,
            r"PATCH issues/comments/(\d+)": self._edit_comment,
            r"POST actions/runners/generate-jitconfig": self._register,
            r"GET actions/runners": self._list_runners,
            r"GET actions/runners/(\d+)": lambda _, number: Reply(200, self._runner(number)),
            r"DELETE actions/runners/(\d+)": self._remove_runner,
        }

    @property
    def access(self):
        return Access(self.url, REPOSITORY, TOKEN)

    def trouble(self, pattern, *troubles):
        """The next requests that match "METHOD PATH" get these, one each."""
        self.troubles[pattern] = deque(troubles)

    def seen(self, pattern):
        return [request for request in self.requests if re.search(pattern, f"{request.method} {request.path}")]

    def add_run(self, title="another run", **fields):
        number = next(self.ids)
        self.runs[number] = {"display_title": title, "polls": 0, "run_started_at": "2026-03-01T10:00:00Z", **fields}
        return number

    def add_run_of_fork(self, commit, **fields):
        """A finished run of the hosted workflow. As on GitHub, it lists no pull request."""
        source = {"head_branch": "fix", "head_repository": _repository("MinimalRepository", "fork")}
        return self.add_run(**{"event": "pull_request", "polls": 3, "head_sha": commit, **source, **fields})

    def open_pull_request(self, number, commit, owner="fork"):
        head = {"label": f"{owner}:fix", "ref": "fix", "sha": commit, "repo": _repository("Repository", owner)}
        self.pull_requests[number] = shaped("PullRequestSimplePropHead", **head)

    def add_comment(self, pull_request, body, login, association):
        user = shaped("SimpleUser", login=login)
        comment = {"on": pull_request, "body": body, "user": user, "author_association": association}
        self.comments[number := next(self.ids)] = comment
        return number

    def add_artifact(self, name, files, **fields):
        data = zipped(files)
        fields = {"size_in_bytes": len(data), **fields}
        listed = {"created_at": "2026-03-01T10:05:00Z", "digest": f"sha256:{hashlib.sha256(data).hexdigest()}"}
        self.artifacts[number := next(self.ids)] = {"data": data, "listed": {"name": name, **listed, **fields}}
        return self.artifacts[number]

    def add_runner(self, name, labels=()):
        self.runners[number := next(self.ids)] = {"name": name, "labels": list(labels), "busy": False}
        return number

    def answer(self, request):
        """A reply, or None to hang up."""
        self.requests.append(request)
        line = f"{request.method} {request.path.removeprefix(f'/repos/{REPOSITORY}/')}"
        trouble = next((due.popleft() for key, due in self.troubles.items() if due and re.search(key, line)), None)
        if isinstance(trouble, Reply) or trouble == DROPPED:
            return None if trouble == DROPPED else trouble
        reply = self._route(request, line)
        if trouble == CUT_SHORT:
            return Reply(200, reply.body[: len(reply.body) // 2], {"Content-Length": str(len(reply.body))})
        return None if trouble == REPLY_LOST else reply

    def _route(self, request, line):
        if request.path.startswith("/repos/"):
            if request.headers.get("Authorization") != f"Bearer {TOKEN}":
                return error(401, "Bad credentials")
            if self.is_old and request.headers.get("X-GitHub-Api-Version", "") > "2026":
                return error(400, "The version in X-GitHub-Api-Version is not supported")
        for pattern, route in self.routes.items():
            if match := re.fullmatch(pattern, line):
                with suppress(KeyError):
                    return route(request, *map(int, match.groups()))
        return error(404, "Not Found")

    def _page(self, request, schema, key, items):
        number = int(request.query.get("page", 1))
        link = f'<{self.url}{request.path}?{urlencode({**request.query, "page": number + 1})}>; rel="next"'
        page = items[(number - 1) * PAGE : number * PAGE]
        body = shaped(schema, total_count=len(items), **{key: page}) if schema else page
        return Reply(200, body, {"Link": link} if number * PAGE < len(items) else {})

    def _dispatch(self, request):
        check("ReposOwnerRepoActionsWorkflowsWorkflowIdDispatchesPostBody", request.body)
        if request.body["ref"] == "unpushed":
            return error(422, "No ref found for: unpushed")
        number = self.add_run(f"kernelgate perf {request.body['inputs']['request']}")
        for _ in range(PAGE):  # other people's, which push ours off the first page
            self.add_run()
        return Reply(204) if self.is_old else Reply(200, shaped("WorkflowDispatchResponse", workflow_run_id=number))

    def _run(self, number):
        fields = dict(self.runs[number])
        status = ["queued", "queued", "in_progress", "completed"][min(fields.pop("polls"), 3)]
        conclusion = self.conclusion if status == "completed" else None
        page = f"{self.url}/{REPOSITORY}/actions/runs/{number}"
        fields |= {"id": number, "status": status, "conclusion": conclusion, "html_url": page}
        return shaped("WorkflowRun", **{"head_sha": COMMIT, **fields})

    def _get_run(self, _, number):
        self.runs[number]["polls"] += 1
        return Reply(200, self._run(number))

    def _list_runs(self, request):
        runs = [self._run(number) for number in reversed(self.runs)]
        return self._page(request, "ReposOwnerRepoActionsWorkflowsWorkflowIdRunsGetResponse200", "workflow_runs", runs)

    def _list_jobs(self, request, number):
        status = self._run(number)["status"]
        ended = {"choose": "success", "build": "success", "report": "success", "sm_90 / time": "success"}
        jobs = [
            shaped("Job", name=name, status=status, conclusion=end if status == "completed" else None, labels=["h100"])
            for name, end in (ended | self.job_conclusions).items()
        ]
        return self._page(request, "ReposOwnerRepoActionsRunsRunIdJobsGetResponse200", "jobs", jobs)

    def _list_artifacts(self, request, _):
        listed = [
            shaped("Artifact", id=number, **artifact["listed"]) for number, artifact in reversed(self.artifacts.items())
        ]
        return self._page(request, "ReposOwnerRepoActionsRunsRunIdArtifactsGetResponse200", "artifacts", listed)

    def _point_to_zip(self, _, number):
        return Reply(302, headers={"Location": f"{self.storage_url}/storage/{number}?signature=s3cret"})

    def _list_pull_requests(self, request):
        heads = {
            n: head for n, head in self.pull_requests.items() if request.query.get("head") in (None, head["label"])
        }
        return self._page(request, None, None, [shaped("PullRequestSimple", number=n, head=heads[n]) for n in heads])

    def _comment(self, number):
        fields = {key: value for key, value in self.comments[number].items() if key != "on"}
        return shaped("IssueComment", id=number, html_url=f"{self.url}/comment/{number}", **fields)

    def _list_comments(self, request, pull_request):
        listed = [self._comment(number) for number, comment in self.comments.items() if comment["on"] == pull_request]
        return self._page(request, None, None, listed)

    def _create_comment(self, request, pull_request):
        check("ReposOwnerRepoIssuesIssueNumberCommentsPostBody", request.body)
        assert len(request.body["body"]) <= COMMENT_CHARACTERS
        return Reply(201, self._comment(self.add_comment(pull_request, request.body["body"], *self.author)))

    def _edit_comment(self, request, number):
        check("ReposOwnerRepoIssuesCommentsCommentIdPatchBody", request.body)
        assert len(request.body["body"]) <= COMMENT_CHARACTERS
        self.comments[number]["body"] = request.body["body"]
        return Reply(200, self._comment(number))

    def _runner(self, number):
        runner = self.runners[number]
        labels = [shaped("RunnerLabel", name=label) for label in runner["labels"]]
        return shaped("Runner", id=number, name=runner["name"], busy=runner["busy"], labels=labels)

    def _register(self, request):
        check("ReposOwnerRepoActionsRunnersGenerateJitconfigPostBody", request.body)
        if any(runner["name"] == request.body["name"] for runner in self.runners.values()):
            return error(409, "Already exists")
        number = self.add_runner(request.body["name"], request.body["labels"])
        fields = {"runner": self._runner(number), "encoded_jit_config": f"{self.url.rpartition(':')[2]}+{number}"}
        return Reply(201, shaped("OrgsOrgActionsRunnersGenerateJitconfigPostResponse201", **fields))

    def _list_runners(self, request):
        runners = [self._runner(number) for number in self.runners]
        return self._page(request, "ReposOwnerRepoActionsRunnersGetResponse200", "runners", runners)

    def _remove_runner(self, _, number):
        if self.runners[number]["busy"]:
            return error(422, "Runner is still running a job")
        del self.runners[number]
        return Reply(204)


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        github, (path, _, query) = self.server.github, self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, path, dict(parse_qsl(query)), dict(self.headers), json.loads(body or "null"))
        with github.changed:
            try:
                reply = github.answer(request)
            except Exception as crash:  # such as a request or a reply that fits no schema
                github.crashes.append(crash)
                reply = Reply(418)
            github.changed.notify_all()
        if reply is not None:
            data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            with suppress(OSError):
                self.send_response(reply.status)
                for name, value in {"Content-Length": len(data), **reply.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_DELETE = _handle

    def log_message(self, *_):
        pass


@contextmanager
def listening(github):
    """On two ports, since GitHub keeps artifacts on another host."""
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
    github.url, github.storage_url = (f"http://127.0.0.1:{server.server_port}" for server in servers)
    for server in servers:
        server.github = github
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield github
    finally:
        for server in servers:
            server.shutdown()
            server.server_close()
    assert not github.crashes
