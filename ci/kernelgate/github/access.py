"""Which repository a command means, where its API is, and the token for it."""

import os
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from kernelgate import processes
from kernelgate.errors import UsageError
from kernelgate.processes import git

GITHUB_API = "https://api.github.com"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_REPOSITORY = r"[\w-]+/(?!\.\.?$)[\w.-]+"
_REMOTE = re.compile(r"(?:\w+://)?(?:[^/]*@)?(?P<host>[^/:]+)(?::\d+(?=/))?[:/](?P<path>.+?)(?:\.git)?/?")
_SECONDS = 60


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


def site(api_url: str) -> str:
    """The host that serves the web pages and git."""
    return (urlsplit(api_url).hostname or "").removeprefix("api.")


def find_repository(given: str | None, api_url: str, folder: Path) -> str:
    """The one given, or else the one that the checkout in `folder` pushes to."""
    if given is None:
        remote = _REMOTE.fullmatch(git(folder, "remote", "get-url", _remote(folder)) or "")
        if remote is None or remote["host"].lower().removeprefix("ssh.") != site(api_url):
            found = f"a remote on {remote['host']}" if remote else "no remote"
            raise UsageError(f"{folder} has {found}; expected one on {site(api_url)}. Pass --repo OWNER/NAME.")
        given = remote["path"]
    if not re.fullmatch(_REPOSITORY, given, re.ASCII):
        raise UsageError(f'"{given}" is no repository. Pass --repo OWNER/NAME.')
    return given


def _remote(folder: Path) -> str:
    branch = git(folder, "branch", "--show-current")
    return git(folder, "config", f"branch.{branch}.remote") or "origin"


def _token(api_url: str) -> str:
    token = os.environ.get("GH_TOKEN", "").strip() or os.environ.get("GITHUB_TOKEN", "").strip()
    if not token and shutil.which("gh"):
        finished = processes.run(["gh", "auth", "token", "--hostname", site(api_url)], seconds=_SECONDS)
        token = finished.stdout.decode(errors="replace").strip() if finished.status == 0 else ""
    if not token:
        raise UsageError(
            f"there is no token for {site(api_url)}. Set GH_TOKEN or GITHUB_TOKEN, or run `gh auth login`."
        )
    if not re.fullmatch(r"[!-~]+", token):  # requests would quote it in its complaint
        raise UsageError("the token holds a space, a line break or a character outside ASCII. Copy it again.")
    return token
