"""Reading kernelgate.yml, so that every mistake comes with its file and line."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import yaml
from pydantic import ValidationError

from kernelgate.config.archs import ARCHS, Arch
from kernelgate.config.references import Mistakes, Place, broken_references
from kernelgate.config.schema import Document, SuiteEntry
from kernelgate.errors import UsageError, unknown_name
from kernelgate.evidence.cell import Stage

FILE_NAME = "kernelgate.yml"


@dataclass(frozen=True)
class Project:
    file: Path
    document: Document
    headers: Path | None = None  # another copy of kernelgate's headers to build with

    @property
    def root(self) -> Path:
        return self.file.parent

    @property
    def archs(self) -> list[Arch]:
        """The declared archs that have a suite."""
        return [ARCHS[name] for name in self.document.archs if self.suites(name)]

    def suites(self, arch: str) -> dict[str, SuiteEntry]:
        return {name: suite for name, suite in self.document.suites.items() if arch in suite.archs}

    def stages(self, arch: str, suite: str) -> list[Stage]:
        is_timed = not self.document.archs[arch].correctness_only
        return [stage for stage in self.document.suites[suite].stages if is_timed or stage is not Stage.THROUGHPUT]

    def arch(self, name: str) -> Arch:
        if name not in self.document.archs:
            raise UsageError(unknown_name("arch", name, [arch.name for arch in self.archs]))
        if not self.suites(name):
            raise UsageError(f'no suite in {self.file} names "{name}". Add it to the "archs" of a suite.')
        return ARCHS[name]


def find_file(start: Path) -> Path:
    for folder in (start, *start.parents):
        if (folder / FILE_NAME).is_file():
            return folder / FILE_NAME
    raise UsageError(f"no {FILE_NAME} in {start} or above it. Write one, or name it with --config.")


def load(file: Path | None = None) -> Project:
    file = (file or find_file(Path.cwd())).resolve()
    shown = os.path.relpath(file)
    try:
        data = file.read_bytes()
        tree, given = yaml.compose(data, yaml.SafeLoader), yaml.safe_load(data)
    except OSError as error:
        raise UsageError(f"{shown}: cannot be read: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UsageError(f"{shown}:{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{shown}: not valid YAML: {str(error).splitlines()[0]}.") from None

    _refuse(shown, tree, _repeated_keys(tree, (), set()))
    try:
        document = Document.model_validate(given)
    except ValidationError as error:
        _refuse(shown, tree, _explain(error))
        raise
    _refuse(shown, tree, broken_references(document, file.parent))
    return Project(file, document)


def _refuse(shown: str, tree: yaml.Node | None, mistakes: Iterable[tuple[Place, str]]) -> None:
    lines = [
        f"{shown}:{_line(tree, place)}: {'.'.join(map(str, place)) or 'top level'}: {message}"
        for place, message in mistakes
    ]
    if lines:
        raise UsageError("\n".join(lines))


def _explain(error: ValidationError) -> Mistakes:
    for detail in error.errors():
        place = tuple(step for step in detail["loc"] if step not in ("<compiled>", "<wrapped>", "[key]"))
        if detail["type"] == "wrong_name":
            yield (*place, *filter(None, [detail["ctx"]["key"]])), detail["msg"]
        elif detail["type"] == "missing":
            yield place[:-1], f'the key "{place[-1]}" is missing.'
        else:
            wanted = "Input should be a mapping" if detail["type"] in ("model_type", "dict_type") else detail["msg"]
            yield place, f"{wanted}; found {detail['input']!r:.80}."


def _repeated_keys(node: yaml.Node | None, place: Place, visited: set[int]) -> Mistakes:
    """YAML would keep the last of two equal keys, and silently drop a suite or a stage."""
    if id(node) in visited:
        return
    visited.add(id(node))
    seen = set()
    for step, _, child in _children(node):
        if step in seen:
            yield (*place, step), "this key is given twice."
        seen.add(step)
        yield from _repeated_keys(child, (*place, step), visited)


def _children(node: yaml.Node | None) -> list[tuple[str | int, int, yaml.Node]]:
    """Each child's key or index, its line, and the child."""
    if isinstance(node, yaml.MappingNode):
        return [(str(key.value), key.start_mark.line + 1, value) for key, value in node.value]
    if isinstance(node, yaml.SequenceNode):
        return [(index, item.start_mark.line + 1, item) for index, item in enumerate(node.value)]
    return []


def _line(node: yaml.Node | None, place: Place) -> int:
    line = 1
    for wanted in place:
        line, node = {step: (at, child) for step, at, child in _children(node)}.get(wanted, (line, None))
    return line
