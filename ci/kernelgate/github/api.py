"""GitHub's REST API for one repository: its address and token, retries, rate limits, pages and downloads."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urljoin, urlsplit

from kernelgate import __version__, processes
from kernelgate.errors import MachineFault, UsageError
from kernelgate.evidence.cell import Record
from kernelgate.git import git

if TYPE_CHECKING:
    import requests  # slow to import, and most commands never call GitHub

GITHUB_API = "https://api.github.com"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_REPOSITORY = r"[\w-]+/(?!\.\.?$)[\w.-]+"
_REMOTE = re.compile(r"(?:\w+://)?(?:[^/]*@)?(?P<host>[^/:]+)(?::\d+(?=/))?[:/](?P<path>.+?)(?:\.git)?/?")
_GH_SECONDS = 60
_VERSION = "2026-03-10"
_TRIES = 6
_SECONDS = 60  # of silence on a connection
_LIMIT_SECONDS = 60  # GitHub's minimum wait for a rate limit that names no time
_LONGEST_WAIT = 3660  # a primary limit lasts an hour
_ADVICE = {
    401: "The token is wrong or has expired.",
    403: "The token lacks a permission.",
    404: "Check the repository's name, and that the token may see it.",
}

Shape = TypeVar("Shape", bound=Record)
Parsed = TypeVar("Parsed")
Wait = Callable[[float, str], None]  # takes the seconds to wait, and the reason


@dataclass(frozen=True)
class Access:
    api_url: str
    repository: str  # OWNER/NAME
    token: str = field(repr=False)


def find_access(repository: str | None, api_url: str | None, folder: Path) -> Access:
    api_url = checked_api_url(api_url)
    return Access(api_url, find_repository(repository, api_url, folder), _token(api_url))


def checked_api_url(given: str | None) -> str:
    url = (given or GITHUB_API).rstrip("/")
    try:
        parts = urlsplit(url)
        is_safe = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
        is_plain = parts.hostname and parts.port != 0 and not (parts.username or parts.query or parts.fragment)
    except ValueError:
        is_safe = is_plain = False
    if not (is_safe and is_plain):
        raise UsageError("--api-url must look like https://HOST/api/v3. Only this machine is sent a token over http.")
    return url


def web_host(api_url: str) -> str:
    """The host that serves the web pages and git."""
    return (urlsplit(api_url).hostname or "").removeprefix("api.")


def find_repository(given: str | None, api_url: str, folder: Path) -> str:
    """The repository given, or else the repository that the checkout in `folder` pushes to."""
    if given is None:
        remote_name = git(folder, "config", f"branch.{git(folder, 'branch', '--show-current')}.remote") or "origin"
        remote = _REMOTE.fullmatch(git(folder, "remote", "get-url", remote_name) or "")
        if remote is None or remote["host"].lower().removeprefix("ssh.") != web_host(api_url):
            actual = f"a remote on {remote['host']}" if remote else "no remote"
            raise UsageError(f"{folder} has {actual}; expected one on {web_host(api_url)}. Pass --repo OWNER/NAME.")
        given = remote["path"]
    if not re.fullmatch(_REPOSITORY, given, re.ASCII):
        raise UsageError(f'"{given}" is no repository. Pass --repo OWNER/NAME.')
    return given


def _token(api_url: str) -> str:
    token = os.environ.get("GH_TOKEN", "").strip() or os.environ.get("GITHUB_TOKEN", "").strip()
    if not token and shutil.which("gh"):
        finished = processes.run(["gh", "auth", "token", "--hostname", web_host(api_url)], seconds=_GH_SECONDS)
        token = finished.stdout.decode(errors="replace").strip() if finished.status == 0 else ""
    if not token:
        raise UsageError(
            f"there is no token for {web_host(api_url)}. Set GH_TOKEN or GITHUB_TOKEN, or run `gh auth login`."
        )
    if not re.fullmatch(r"[!-~]+", token):  # requests would print the token in its error message
        raise UsageError("the token holds a space, a line break or a character outside ASCII. Copy it again.")
    return token


class ApiRefused(UsageError):
    """GitHub understood the request, and did not carry it out."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Unavailable(MachineFault):
    """GitHub did not answer, or not as it should. The request may have been carried out all the same."""


class Api:
    def __init__(self, access: Access, wait: Wait) -> None:
        self.access = access
        self.wait = wait
        self._version = {"X-GitHub-Api-Version": _VERSION}

    def get(self, path: str, shape: type[Shape]) -> Shape:
        return _parse(self._call("GET", self._url(path)), shape.model_validate)

    def paginate(self, path: str, key: str | None, shape: type[Shape], **query: str) -> Iterator[Shape]:
        """The items under `key`, on every page. With no key, a page is a plain list."""
        reply = self._call("GET", self._url(path), params={**query, "per_page": "100"})
        while True:
            yield from _parse(reply, lambda page: [shape.model_validate(item) for item in (page[key] if key else page)])
            if "next" not in reply.links:
                return
            reply = self._call("GET", reply.links["next"]["url"])

    def post(self, path: str, body: Mapping[str, object], shape: type[Shape]) -> Shape | None:
        """Retry only after a rate limit, when GitHub did nothing. Return None for success with an empty reply."""
        reply = self._call("POST", self._url(path), json=body)
        return None if reply.status_code == 204 else _parse(reply, shape.model_validate)

    def patch(self, path: str, body: Mapping[str, object], shape: type[Shape]) -> Shape:
        return _parse(self._call("PATCH", self._url(path), json=body), shape.model_validate)

    def delete(self, path: str) -> None:
        self._call("DELETE", self._url(path))

    def download(self, path: str, file: Path) -> None:
        """GitHub redirects to a signed URL on another host, valid for a minute. The token is not sent there."""
        import requests

        for attempt in range(_TRIES):
            if attempt:
                self.wait(2**attempt, "a download broke off")
            redirect = self._call("GET", self._url(path))
            if not redirect.is_redirect:
                file.write_bytes(redirect.content)
                return
            try:
                with requests.get(_target(redirect), stream=True, timeout=_SECONDS) as reply, file.open("wb") as sink:
                    reply.raise_for_status()
                    sink.writelines(reply.iter_content(1 << 20))
                return
            except requests.RequestException as error:
                cause = type(error).__name__  # the error's text would show the URL's signature
        raise Unavailable(f"{path} could not be downloaded in {_TRIES} tries ({cause}).")

    def _url(self, path: str) -> str:
        return f"{self.access.api_url}/repos/{self.access.repository}/{path}"

    def _call(self, method: str, url: str, **content: Any) -> requests.Response:
        import requests

        for attempt in range(_TRIES):
            try:
                reply = self._send(method, url, content)
            except requests.RequestException as error:
                trouble, limit = f"{self.access.api_url} did not answer ({type(error).__name__})", None
            else:
                limit = rate_limit_seconds(reply.status_code, reply.headers, _message(reply), attempt, time.time())
                if reply.ok:
                    return reply
                trouble = f"GitHub answered {reply.status_code} to {method} {urlsplit(url).path}: {_message(reply)}"
                trouble = trouble.replace(self.access.token, "***").rstrip(".")
                if limit is None and reply.status_code < 500:
                    raise ApiRefused(reply.status_code, f"{trouble}. {_ADVICE.get(reply.status_code, '')}".strip())
            if limit is None and method == "POST":
                raise Unavailable(f"{trouble}.")
            if attempt + 1 < _TRIES:
                self.wait(limit or 2**attempt, trouble)
        raise Unavailable(f"{trouble}. That was the last of {_TRIES} tries.")

    def _send(self, method: str, url: str, content: Mapping[str, Any], hops: int = 3) -> requests.Response:
        import requests

        if urlsplit(url)[:2] != urlsplit(self.access.api_url)[:2]:  # the scheme and the host
            raise Unavailable(f"GitHub pointed to {urlsplit(url).netloc}, and the token goes to {self.access.api_url}.")
        headers = {"Accept": "application/vnd.github+json", "User-Agent": f"kernelgate/{__version__}", **self._version}
        reply = requests.request(
            method, url, headers=headers, auth=self._sign, timeout=_SECONDS, allow_redirects=False, **content
        )
        if reply.status_code == 400 and self._version and "version" in reply.text.lower():  # an older Enterprise Server
            self._version = {}
            return self._send(method, url, content, hops)
        if reply.status_code in (301, 307, 308) and reply.is_redirect and hops:  # the repository was renamed
            return self._send(method, _target(reply), {"json": content.get("json")}, hops - 1)
        return reply

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        # Passed as `auth`, because an entry in ~/.netrc would replace a plain header.
        request.headers["Authorization"] = f"Bearer {self.access.token}"
        return request


def rate_limit_seconds(status: int, headers: Mapping[str, str], message: str, attempt: int, now: float) -> float | None:
    """How long a rate limit asks us to wait, or None if the reply is no rate limit."""
    after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
    if status not in (403, 429):
        return None
    if after.isdecimal():
        seconds = float(after)
    elif headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        seconds = int(reset) - now + 1
    elif status == 429 or "rate limit" in message.lower():
        seconds = _LIMIT_SECONDS * 2**attempt
    else:
        return None
    return min(max(seconds, 2.0**attempt), _LONGEST_WAIT)


def _target(redirect: requests.Response) -> str:
    return urljoin(redirect.url, redirect.headers["location"])


def _message(reply: requests.Response) -> str:
    if not reply.ok:
        with suppress(ValueError, KeyError, TypeError):
            return str(reply.json()["message"])[:500]
    return reply.reason


def _parse(reply: requests.Response, read: Callable[[Any], Parsed]) -> Parsed:
    try:
        return read(reply.json())
    except (ValueError, KeyError, TypeError):
        address = reply.url.partition("?")[0]
        raise Unavailable(f"{address} did not answer as GitHub's API does. Check --api-url, and any proxy.") from None
