"""Workflow files, read as GitHub reads them, with the line of each key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import yaml

from kernelgate.formats.text import decode

# GitHub reads YAML 1.2, in which `on`, `yes` and `no` are text.
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_MOST_NODES = 200_000  # with every alias written out


class Unreadable(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class Keys(dict[str, Any]):
    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


@dataclass(frozen=True)
class WorkflowJob:
    key: str
    line: int  # of what chooses its runner
    needs: tuple[str, ...]
    keys: Mapping[str, Any]


@dataclass(frozen=True)
class Workflow:
    file: str
    name: str
    events: Mapping[str, Mapping[str, Any]]
    jobs: Mapping[str, WorkflowJob]  # each after those that it needs, by its key in lower case


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def as_mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def read_workflow(file: str, data: bytes) -> Workflow:
    top = _document(data)
    if not isinstance(top, Keys):
        raise Unreadable(1, 'expected a mapping with the keys "on" and "jobs"')
    on, jobs = top.get("on"), top.get("jobs")
    names = list(on) if isinstance(on, dict) else as_list(on)
    if not names or not all(isinstance(name, str) for name in names):
        raise Unreadable(top.lines.get("on", 1), 'expected the names of events under "on"')
    if not (isinstance(jobs, Keys) and jobs):
        raise Unreadable(top.lines.get("jobs", 1), 'expected a mapping of jobs under "jobs"')
    events = {name.lower(): as_mapping(as_mapping(on).get(name)) for name in names}
    return Workflow(file, str(top.get("name") or f".github/workflows/{file}"), events, _jobs(jobs))


def _jobs(given: Keys) -> dict[str, WorkflowJob]:
    jobs = {}
    for key, keys in given.items():
        if not isinstance(keys, Keys):
            raise Unreadable(given.lines[key], f'expected a mapping for the job "{key}"')
        if key.lower() in jobs:
            raise Unreadable(given.lines[key], f'the job "{key}" is given twice')
        line = keys.lines.get("uses") or keys.lines.get("runs-on") or given.lines[key]
        jobs[key.lower()] = WorkflowJob(
            key, line, tuple(str(each).lower() for each in as_list(keys.get("needs"))), keys
        )
    for job in jobs.values():
        for name in sorted(set(job.needs) - jobs.keys()):
            raise Unreadable(given[job.key].lines["needs"], f'"{job.key}" needs "{name}", which is no job')
    try:
        return {key: jobs[key] for key in TopologicalSorter({k: job.needs for k, job in jobs.items()}).static_order()}
    except CycleError as error:
        raise Unreadable(jobs[error.args[1][0]].line, f"jobs need each other: {', '.join(error.args[1])}") from None


def _document(data: bytes) -> Any:
    try:
        # PyYAML refuses tabs between words, which YAML allows.
        node = yaml.compose(decode(data).replace("\t", " "), yaml.BaseLoader)
        return _Builder().value(node) if node else None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Unreadable(line, f"not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise Unreadable(1, f"not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise Unreadable(1, "it is nested too deeply, or an anchor holds itself") from None


@dataclass
class _Builder:
    nodes: int = 0

    def value(self, node: yaml.Node) -> Any:
        self.nodes += 1
        if self.nodes > _MOST_NODES:
            raise Unreadable(1, f"it holds over {_MOST_NODES:,} values")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(each) for each in node.value]
        if getattr(node, "style", None):
            return node.value
        return float(node.value) if _NUMBER.fullmatch(node.value) else _WORDS.get(node.value.lower(), node.value)

    def _mapping(self, node: yaml.MappingNode) -> Keys:
        keys = Keys()
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise Unreadable(line, "expected text as a key")
            if key in keys:
                raise Unreadable(line, f'the key "{key}" is given twice')
            keys[key], keys.lines[key] = self.value(value_node), line
        for merged in as_list(keys.pop("<<", None)):
            for key in as_mapping(merged).keys() - keys.keys():
                keys[key], keys.lines[key] = merged[key], merged.lines[key]
        return keys
