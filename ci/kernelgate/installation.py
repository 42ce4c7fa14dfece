"""Where this very kernelgate came from, so that nox and CI can install the same one. It is on no package index."""

import json
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path


def _checkout() -> Path | None:
    """The clone that it runs from, if it does."""
    folder = Path(__file__).resolve().parents[1]
    return folder.parent if folder.name == "ci" and (folder.parent / "pyproject.toml").is_file() else None


def requirement(extras: str = "") -> str:
    if folder := _checkout():
        return f"kernelgate{extras} @ {folder.as_uri()}"
    origin = json.loads(_record())
    if vcs := origin.get("vcs_info"):
        return f"kernelgate{extras} @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"kernelgate{extras}" + (f" @ {origin['url']}" if "url" in origin else f"=={origin['version']}")


def pip_words(extras: Sequence[str]) -> list[str]:
    """What `pip install` needs for this very kernelgate. A clone is used in place."""
    chosen = f"[{','.join(extras)}]" if extras else ""
    return ["-e", f"{folder}{chosen}"] if (folder := _checkout()) else [requirement(chosen)]


def version() -> str:
    """A text that changes when it must be installed again."""
    return (folder / "pyproject.toml").read_text() if (folder := _checkout()) else _record()


def _record() -> str:
    """What pip noted as it installed it: a commit, or a wheel and its hash."""
    installed = metadata.distribution("kernelgate")
    return installed.read_text("direct_url.json") or json.dumps({"version": installed.version})
