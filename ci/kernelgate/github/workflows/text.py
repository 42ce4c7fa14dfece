"""A workflow as the YAML that a person would have written."""

import json
import re
from typing import Any

import yaml

from kernelgate.github.workflows.steps import PINS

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
