"""The workflow files that follow from kernelgate.yml: their YAML text, and how it differs from the repository's."""

import difflib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from kernelgate.config.project import Project
from kernelgate.errors import UsageError
from kernelgate.files import write_text
from kernelgate.github.workflows import documents
from kernelgate.github.workflows.site import Site, find_site, refuse_expressions
from kernelgate.github.workflows.steps import PINS
from kernelgate.github.workflows.work import Flow

FOLDER = Path(".github/workflows")
_DOCUMENTS = {
    Flow.HOSTED.file_name: documents.hosted,
    Flow.GPU.file_name: documents.gpu,
    Flow.PERF.file_name: documents.perf,
    documents.COMMENT_FILE: documents.comment,
    documents.NIGHTLY_FILE: documents.nightly,
}
_NO_WRAPPING = 1 << 20
_FOLLOWS_FORKS = "zizmor: ignore[dangerous-triggers] it runs no code of the pull request"
# zizmor cannot see into a computed matrix. It checks the same images where they are written out.
_COMPUTED_IMAGE = re.compile(r"(?m)^ {6}matrix: \$.*\n {4}runs-on: .*\n {4}container: .*")


def generate(project: Project) -> dict[str, str]:
    """The text of each file of .github/workflows, by name. It writes nothing, and is the same in every clone."""
    site = find_site(project)
    refuse_expressions(site)
    return {name: _dump(document, site.config) for name, make in _DOCUMENTS.items() if (document := make(site))}


class _WorkflowDumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: _WorkflowDumper, text: str) -> yaml.Node:
    if "\n" in text:
        return dumper.represent_scalar("tag:yaml.org,2002:str", text.rstrip("\n") + "\n", "|")
    is_number_to_github = re.fullmatch(r"[-+.]?\d[\d.eEo+-]*", text)  # in its YAML 1.2, 1e3 is a number
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "'" if is_number_to_github else None)


def _list(dumper: _WorkflowDumper, items: list[Any]) -> yaml.Node:
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, all(isinstance(item, str) for item in items))


def _mapping(dumper: _WorkflowDumper, given: dict[str, Any]) -> yaml.Node:
    kept = [(key, value) for key, value in given.items() if value is not None]
    return dumper.represent_mapping("tag:yaml.org,2002:map", kept, isinstance(given, documents.OneLine))


_WorkflowDumper.add_representer(str, _text)
_WorkflowDumper.add_representer(list, _list)
_WorkflowDumper.add_multi_representer(dict, _mapping)
_WorkflowDumper.add_representer(dict, _mapping)


def _heading(config: str) -> str:
    return f"# Written by `kernelgate workflows` from {json.dumps(config)}. Edit that file, and run it again.\n"


def is_written_from(text: str, config: str) -> bool:
    return _heading(config) in text


def _dump(document: dict[str, Any], config: str) -> str:
    text = yaml.dump(document, Dumper=_WorkflowDumper, width=_NO_WRAPPING, allow_unicode=True)
    head, _, jobs = text.replace("\n'on':\n", "\non:\n", 1).partition("\njobs:\n")
    head = re.sub(r"(?m)^(?=on:|permissions:)", "\n", head)
    head = head.replace("on:\n  workflow_run:", f"on: # {_FOLLOWS_FORKS}\n  workflow_run:")
    jobs = re.sub(r"\n(?=  \w)", "\n\n", jobs)
    for action, (commit, version) in PINS.items():
        jobs = re.sub(rf"(?m)^ {{8}}uses: {action}@{commit}$", rf"\g<0> # {version}", jobs)
    jobs = _COMPUTED_IMAGE.sub(r"\g<0> # zizmor: ignore[unpinned-images] as in the GPU workflow", jobs)
    return f"{_heading(config)}{head}\n\njobs:\n{jobs}"


@dataclass(frozen=True)
class Change:
    file: Path
    old: str | None  # None: there is no such file
    new: str | None

    @property
    def diff(self) -> str:
        name = (FOLDER / self.file.name).as_posix()
        old, new = ((text or "").splitlines() for text in (self.old, self.new))
        return "\n".join(difflib.unified_diff(old, new, f"{name} (found)", f"{name} (expected)", lineterm=""))


def changes(site: Site, wanted: Mapping[str, str]) -> list[Change]:
    """A generated file that is no longer wanted is removed too, or its jobs would wait for a runner."""
    pending = []
    for name in _DOCUMENTS:
        file, new = site.top / FOLDER / name, wanted.get(name)
        old = file.read_text("utf-8-sig", errors="replace") if file.exists() else None
        if old != new and (new is not None or is_written_from(old or "", site.config)):
            pending.append(Change(file, old, new))
    return pending


def apply(pending: list[Change], config: str) -> None:
    for change in pending:
        if change.old and not is_written_from(change.old, config):
            raise UsageError(f"{change.file} was not written from {config}, so it is kept. Rename or delete it.")
    for change in pending:
        if change.new is None:
            change.file.unlink()
        else:
            write_text(change.file, change.new)
