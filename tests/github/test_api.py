import time

import pytest

from kernelgate.errors import UsageError
from kernelgate.evidence.cell import Record
from kernelgate.git import git
from kernelgate.github.api import (
    Access,
    Api,
    ApiRefused,
    Unavailable,
    checked_api_url,
    find_access,
    find_repository,
    rate_limit_seconds,
)
from tests.github.schemas import shaped
from tests.github.stand_in import CUT_SHORT, DROPPED, REPOSITORY, TOKEN, GitHub, Reply, error, listening


class Runner(Record):
    name: str


@pytest.fixture
def github():
    with listening(GitHub()) as github:
        yield github


@pytest.fixture
def waits():
    return []


@pytest.fixture
def api(github, waits):
    return Api(github.access, lambda seconds, _: waits.append(seconds))


def names(api):
    return [runner.name for runner in api.paginate("actions/runners", "runners", Runner)]


def test_the_stand_in_cannot_stray_from_the_schemas():
    with pytest.raises(AssertionError, match="has no"):
        shaped("Runner", is_busy=True)
    with pytest.raises(ValueError, match="status"):
        shaped("Job", status="running")


def test_every_page_is_read_through_outages(github, api, waits):
    for index in range(7):
        github.add_runner(str(index))
    github.trouble("runners", None, error(502, "Bad Gateway"), DROPPED, Reply(503, b"<html>"))
    assert names(api) == list("0123456")
    assert waits == [1, 2, 4]


def test_an_outage_that_lasts_is_a_machine_fault(github, api, waits):
    github.trouble("runners", *[error(500, "Server Error")] * 9)
    with pytest.raises(Unavailable, match=r"500 .* last of 6 tries") as raised:
        names(api)
    assert (raised.value.exit_code, waits, len(github.requests)) == (3, [1, 2, 4, 8, 16], 6)


@pytest.mark.parametrize(
    ("status", "headers", "message", "attempt", "seconds"),
    [
        (403, {"retry-after": "7", "x-ratelimit-remaining": "0", "x-ratelimit-reset": "1300"}, "", 0, 7),
        (429, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1300"}, "", 0, 301),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "900"}, "", 3, 8),  # our clock is ahead
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "99999"}, "", 0, 3660),  # or far behind
        (403, {"x-ratelimit-remaining": "12"}, "You have exceeded a secondary rate limit", 0, 60),
        (429, {"retry-after": "soon"}, "", 2, 240),
        (403, {"x-ratelimit-remaining": "12"}, "Resource not accessible", 0, None),
        (200, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1300"}, "", 0, None),
    ],
)
def test_how_long_a_rate_limit_lasts(status, headers, message, attempt, seconds):
    assert rate_limit_seconds(status, headers, message, attempt, now=1000) == seconds


def test_rate_limits_are_waited_out(github, api, waits, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1000)
    spent = error(403, "API rate limit exceeded", X_RateLimit_Remaining=0, X_RateLimit_Reset=1099)
    github.trouble("runners", error(429, "Slow down", Retry_After=30), spent)
    assert (names(api), waits) == ([], [30, 100])


def test_a_refusal_is_not_retried_and_never_shows_the_token(github, api, waits):
    github.trouble("runners", error(403, f"{TOKEN} may not"))
    with pytest.raises(ApiRefused, match=r"403 .*\*\*\* may not. The token lacks a permission"):
        names(api)
    assert waits == []
    assert TOKEN not in repr(api.access)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", [], {"runners": [{"id": "seven"}]}])
def test_a_reply_of_another_shape(github, api, body):
    github.trouble("runners", Reply(200, body))
    with pytest.raises(Unavailable, match="did not answer as GitHub's API does"):
        names(api)


def test_a_renamed_repository_is_followed(github, waits):
    github.add_runner("a")
    github.trouble("old/name", Reply(301, headers={"Location": f"/repos/{REPOSITORY}/actions/runners"}))
    assert names(Api(Access(github.url, "old/name", TOKEN), print)) == ["a"]


@pytest.mark.parametrize(("status", "header", "form"), [(307, "Location", "{}"), (200, "Link", '<{}>; rel="next"')])
def test_the_token_follows_no_pointer_to_another_host(github, api, status, header, form):
    github.trouble("runners", Reply(status, {"runners": []}, {header: form.format(f"{github.storage_url}/away")}))
    with pytest.raises(Unavailable, match="GitHub pointed to"):
        names(api)
    assert not github.seen("away")


def test_a_download_carries_no_token_and_gets_a_fresh_address_for_each_try(github, api, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login someone password else\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    artifact = github.add_artifact("a", {"file": "text"})
    github.trouble("storage", CUT_SHORT, Reply(403, b"the signature has expired"))
    api.download("actions/artifacts/101/zip", tmp_path / "a.zip")
    assert (tmp_path / "a.zip").read_bytes() == artifact["data"]
    assert len(github.seen("zip")) == len(github.seen("storage")) == 3
    assert TOKEN not in str(github.seen("storage"))


def test_a_failed_download_does_not_show_its_signature(github, api, tmp_path):
    github.add_artifact("a", {})
    github.trouble("storage", *[Reply(500)] * 6)
    with pytest.raises(Unavailable, match="could not be downloaded in 6 tries") as raised:
        api.download("actions/artifacts/101/zip", tmp_path / "a.zip")
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    "url", ["http://git.example/api", "git.example", "https://me:pw@git.example", "https://[", "https://a:b"]
)
def test_an_address_that_is_not_safe_for_a_token(url):
    with pytest.raises(UsageError, match="--api-url must"):
        checked_api_url(url)


@pytest.mark.parametrize(
    ("remote", "outcome"),
    [
        ("git@git.example:acme/kernels.git", "acme/kernels"),
        ("https://me:secret@git.example/acme/llama.cpp/", "acme/llama.cpp"),
        ("ssh://git@ssh.git.example:443/acme/kernels.git", "acme/kernels"),
        ("https://me:secret@other.example/acme/kernels", "has a remote on other.example; expected one on git.example"),
        ("/srv/git/kernels", "has no remote"),
        ("https://git.example/acme/..", "is no repository"),
    ],
)
def test_the_repository_of_a_checkout(remote, outcome, tmp_path):
    git(tmp_path, "init")
    git(tmp_path, "remote", "add", "origin", remote)
    if " " in outcome:
        with pytest.raises(UsageError, match=outcome):
            find_repository(None, "https://git.example/api/v3", tmp_path)
    else:
        assert find_repository(None, "https://git.example/api/v3", tmp_path) == outcome


def test_where_the_token_comes_from(tmp_path, monkeypatch):
    def token():
        return find_access(REPOSITORY, "https://git.example/api/v3", tmp_path).token

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("GH_TOKEN", "")
    monkeypatch.delenv("GITHUB_TOKEN", raising=False)
    with pytest.raises(UsageError, match="Set GH_TOKEN"):
        token()
    (tmp_path / "gh").write_text('#!/bin/sh\necho "$1-$2$3-$4"\n')
    (tmp_path / "gh").chmod(0o755)
    assert token() == "auth-token--hostname-git.example"
    monkeypatch.setenv("GITHUB_TOKEN", "second\r\n")
    assert token() == "second"
    monkeypatch.setenv("GH_TOKEN", "two\nlines")
    with pytest.raises(UsageError, match="line break") as raised:
        token()
    assert "lines" not in str(raised.value)
