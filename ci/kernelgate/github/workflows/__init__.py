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
from kernelgate.github.workflows.site import Site, find_site
from kernelgate.github.workflows.steps import PINS
from kernelgate.github.workflows.work import Flow


def generate(project: Project) -> dict[str, str]:
    """The text of each file of .github/workflows, by name. It writes nothing, and is the same in every clone."""
    return render(project, find_site(project))


def render(project: Project, site: Site) -> dict[str, str]:
    documents.refuse_expressions(project, site)
    made = {
        Flow.HOSTED: documents.hosted(project, site),
        Flow.GPU: documents.gpu(project, site),
        Flow.PERF: documents.perf(project, site),
    }
    return {flow.file_name: dump(document, site.config) for flow, document in made.items() if document}


_NO_WRAPPING = 1 << 20
# zizmor cannot see into a computed matrix. It checks the same images where they are written out.
_COMPUTED_IMAGE = re.compile(r"(?m)^ {6}matrix: \$.*\n {4}runs-on: .*\n {4}container: .*")


class _Row(dict[str, Any]):
    """Of a matrix, on one line."""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    if "\n" in text:
        return dumper.represent_scalar("tag:yaml.org,2002:str", text.rstrip("\n") + "\n", "|")
    is_number_to_github = re.fullmatch(r"[-+.]?\d[\d.eEo+-]*", text)  # it reads YAML 1.2, where 1e3 is one
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "'" if is_number_to_github else None)


def _list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, all(isinstance(each, str) for each in items))


def _mapping(dumper: _Dumper, given: dict[str, Any]) -> yaml.Node:
    pairs = [(key, [*map(_Row, value)] if key == "include" else value) for key, value in given.items()]
    kept = [pair for pair in pairs if pair[1] is not None]
    return dumper.represent_mapping("tag:yaml.org,2002:map", kept, isinstance(given, _Row))


_Dumper.add_representer(str, _text)
_Dumper.add_representer(list, _list)
_Dumper.add_multi_representer(dict, _mapping)
_Dumper.add_representer(dict, _mapping)


def heading(config: str) -> str:
    return f"# Written by `kernelgate workflows` from {json.dumps(config)}. Edit that file, and run it again.\n"


def dump(document: dict[str, Any], config: str) -> str:
    text = yaml.dump(document, Dumper=_Dumper, width=_NO_WRAPPING, allow_unicode=True)
    head, _, jobs = text.replace("\n'on':\n", "\non:\n", 1).partition("\njobs:\n")
    head = re.sub(r"(?m)^(?=on:|permissions:)", "\n", head)
    jobs = re.sub(r"\n(?=  \w)", "\n\n", jobs)
    for action, (commit, version) in PINS.items():
        jobs = re.sub(rf"(?m)^ {{8}}uses: {action}@{commit}$", rf"\g<0> # {version}", jobs)
    jobs = _COMPUTED_IMAGE.sub(r"\g<0> # zizmor: ignore[unpinned-images] as in the GPU workflow", jobs)
    return f"{heading(config)}{head}\n\njobs:\n{jobs}"


FOLDER = Path(".github/workflows")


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


def changes(top: Path, config: str, wanted: Mapping[str, str]) -> list[Change]:
    """What must change. A file of ours that is no longer wanted goes, or its jobs would wait for a runner."""
    found = []
    for flow in Flow:
        file, new = top / FOLDER / flow.file_name, wanted.get(flow.file_name)
        old = file.read_text("utf-8-sig", errors="replace") if file.exists() else None
        if old != new and (new is not None or _is_ours(old, config)):
            found.append(Change(file, old, new))
    return found


def apply(pending: list[Change], config: str) -> None:
    for change in pending:
        if change.old and not _is_ours(change.old, config):
            raise UsageError(f"{change.file} was not written from {config}, so it is kept. Rename or delete it.")
    for change in pending:
        if change.new is None:
            change.file.unlink()
        else:
            write_text(change.file, change.new)


def _is_ours(text: str | None, config: str) -> bool:
    return heading(config) in (text or "")
