"""Parses workflow files as GitHub does, with the line of each key, and the `${{ }}` expressions in them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

import yaml

from kernelgate.formats.text import decode

# GitHub reads YAML 1.2, in which `on`, `yes` and `no` are text.
_YAML_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_MOST_NODES = 200_000  # with every alias written out
_STRING = r"'(?:[^']|'')*'"
_TOKEN = re.compile(rf"{_STRING}|[-+]?\d+\.\d+|[-+]?\w[\w-]*|[<>=!]=|&&|\|\||\S")
_EMBEDDED = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
_BY_PRECEDENCE = (("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="))
_WORDS = {"true": True, "false": False, "null": None}
_MOST_DEPTH = 50  # as on GitHub


class Unreadable(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class YamlMapping(dict[str, Any]):
    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


@dataclass(frozen=True)
class WorkflowJob:
    key: str
    line: int  # of its `uses` or `runs-on`
    needs: tuple[str, ...]
    keys: Mapping[str, Any]


@dataclass(frozen=True)
class Workflow:
    file: str
    name: str
    events: Mapping[str, Mapping[str, Any]]
    jobs: Mapping[str, WorkflowJob]  # by key in lower case, each job after the jobs that it needs


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def as_mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def read_workflow(file: str, data: bytes) -> Workflow:
    top = _document(data)
    if not isinstance(top, YamlMapping):
        raise Unreadable(1, 'expected a mapping with the keys "on" and "jobs"')
    on, jobs = top.get("on"), top.get("jobs")
    names = list(on) if isinstance(on, dict) else as_list(on)
    if not names or not all(isinstance(name, str) for name in names):
        raise Unreadable(top.lines.get("on", 1), 'expected the names of events under "on"')
    if not (isinstance(jobs, YamlMapping) and jobs):
        raise Unreadable(top.lines.get("jobs", 1), 'expected a mapping of jobs under "jobs"')
    events = {name.lower(): as_mapping(as_mapping(on).get(name)) for name in names}
    return Workflow(file, str(top.get("name") or f".github/workflows/{file}"), events, _jobs(jobs))


def _jobs(given: YamlMapping) -> dict[str, WorkflowJob]:
    jobs = {}
    for key, keys in given.items():
        if not isinstance(keys, YamlMapping):
            raise Unreadable(given.lines[key], f'expected a mapping for the job "{key}"')
        if key.lower() in jobs:
            raise Unreadable(given.lines[key], f'the job "{key}" is given twice')
        line = keys.lines.get("uses") or keys.lines.get("runs-on") or given.lines[key]
        jobs[key.lower()] = WorkflowJob(
            key, line, tuple(str(needed).lower() for needed in as_list(keys.get("needs"))), keys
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
        return _YamlReader().value(node) if node else None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Unreadable(line, f"not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise Unreadable(1, f"not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise Unreadable(1, "it is nested too deeply, or an anchor holds itself") from None


@dataclass
class _YamlReader:
    nodes: int = 0

    def value(self, node: yaml.Node) -> Any:
        self.nodes += 1
        if self.nodes > _MOST_NODES:
            raise Unreadable(1, f"it holds over {_MOST_NODES:,} values")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item) for item in node.value]
        if getattr(node, "style", None):
            return node.value
        return float(node.value) if _NUMBER.fullmatch(node.value) else _YAML_WORDS.get(node.value.lower(), node.value)

    def _mapping(self, node: yaml.MappingNode) -> YamlMapping:
        keys = YamlMapping()
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise Unreadable(line, "expected text as a key")
            if key in keys:
                raise Unreadable(line, f'the key "{key}" is given twice')
            keys[key], keys.lines[key] = self.value(value_node), line
        for inherited in as_list(keys.pop("<<", None)):
            for key in as_mapping(inherited).keys() - keys.keys():
                keys[key], keys.lines[key] = inherited[key], inherited.lines[key]
        return keys


@dataclass(frozen=True)
class Constant:
    value: str | float | bool | None


@dataclass(frozen=True)
class ContextName:
    text: str


@dataclass(frozen=True)
class Call:
    """A function or an operator. `[]` is an index or a property, and `*` is the filter `.*`."""

    name: str
    arguments: tuple["Expression", ...]


Expression = Constant | ContextName | Call
UNPARSED = ContextName("")  # no context has this name, so its value is unknown


@lru_cache(maxsize=4096)
def template(text: str) -> Expression:
    """Text with `${{ }}` in it. Unless one expression is the whole of it, the result is text."""
    parts = [parse(part) if index % 2 else Constant(part) for index, part in enumerate(_EMBEDDED.split(text))]
    if any(isinstance(part, Constant) and "${{" in str(part.value) for part in parts[::2]):
        return UNPARSED
    if len(parts) == 3 and parts[0] == parts[2] == Constant(""):
        return parts[1]
    return parts[0] if len(parts) == 1 else Call("+", tuple(parts))


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    tokens = _Tokens(_TOKEN.findall(text)[::-1])
    try:
        node = tokens.expression()
        return UNPARSED if tokens.left or _depth(node) > _MOST_DEPTH else node
    except (IndexError, ValueError, OverflowError, RecursionError):
        return UNPARSED


def _depth(node: Expression) -> int:
    return 1 + max(map(_depth, node.arguments), default=0) if isinstance(node, Call) else 0


def calls(node: Expression) -> set[str]:
    return {node.name}.union(*map(calls, node.arguments)) if isinstance(node, Call) else set()


@dataclass
class _Tokens:
    left: list[str]  # the next one is last

    def expression(self, level: int = 0) -> Expression:
        if level == len(_BY_PRECEDENCE):
            return self._unary()
        node = self.expression(level + 1)
        while operator := self._take(*_BY_PRECEDENCE[level]):
            right = self.expression(level + 1)
            if isinstance(node, Call) and node.name == operator and operator in ("&&", "||"):
                node = Call(operator, (*node.arguments, right))  # a long list of names is not deep
            else:
                node = Call(operator, (node, right))
        return node

    def _unary(self) -> Expression:
        return Call("!", (self._unary(),)) if self._take("!") else self._steps(self._primary())

    def _steps(self, node: Expression) -> Expression:
        while opening := self._take(".", "["):
            if self._take("*"):
                node = Call("*", (node,))
            else:
                node = Call("[]", (node, Constant(self.left.pop()) if opening == "." else self.expression()))
            if opening == "[":
                self._expect("]")
        return node

    def _primary(self) -> Expression:
        token = self.left.pop()
        if token == "(":
            node = self.expression()
            self._expect(")")
            return node
        if re.fullmatch(_STRING, token):
            return Constant(token[1:-1].replace("''", "'"))
        if token in _WORDS:
            return Constant(_WORDS[token])
        if not (token[0].isalpha() or token[0] == "_"):
            return Constant(float(int(token, 16) if token.startswith("0x") else token))
        return Call(token.lower(), self._arguments()) if self._take("(") else ContextName(token.lower())

    def _arguments(self) -> tuple[Expression, ...]:
        arguments: list[Expression] = []
        while not self._take(")"):
            if arguments:
                self._expect(",")
            arguments.append(self.expression())
        return tuple(arguments)

    def _take(self, *wanted: str) -> str | None:
        return self.left.pop() if self.left and self.left[-1] in wanted else None

    def _expect(self, wanted: str) -> None:
        if not self._take(wanted):
            raise ValueError(f"expected {wanted}")
