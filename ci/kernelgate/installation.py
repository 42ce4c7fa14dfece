"""Where this very kernelgate came from, so that nox and CI can install the same one. It is on no package index."""

import json
from importlib import metadata
from pathlib import Path


def checkout() -> Path | None:
    """The clone that it runs from, if it does."""
    folder = Path(__file__).resolve().parents[1]
    return folder.parent if folder.name == "ci" and (folder.parent / "pyproject.toml").is_file() else None


def requirement(extras: str = "") -> str:
    if folder := checkout():
        return f"kernelgate{extras} @ {folder.as_uri()}"
    origin = json.loads(record())
    if vcs := origin.get("vcs_info"):
        return f"kernelgate{extras} @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"kernelgate{extras}" + (f" @ {origin['url']}" if "url" in origin else f"=={origin['version']}")


def record() -> str:
    """What pip noted as it installed it: a commit, or a wheel and its hash."""
    installed = metadata.distribution("kernelgate")
    return installed.read_text("direct_url.json") or json.dumps({"version": installed.version})
