"""Reads kernelgate.yml, so that every mistake comes with its file and line."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import yaml
from pydantic import ValidationError

from kernelgate.config.project import FILE_NAME, Project
from kernelgate.config.references import Mistakes, in_file, in_variant
from kernelgate.config.schema import ConfigFile
from kernelgate.config.section import Place
from kernelgate.errors import UsageError

_REST_OF_A_NAME = re.compile(r"[\w:]+>+\*?$")


def find_file(start: Path) -> Path:
    for folder in (start, *start.parents):
        if (folder / FILE_NAME).is_file():
            return folder / FILE_NAME
    near = start / "kernelgate.yaml"
    advice = f"Rename {near.name}" if near.exists() else "`kernelgate init` writes one"
    raise UsageError(f"no {FILE_NAME} in {start} or above it. {advice}, or name another with --config.")


def load_if_any(file: Path | None) -> Project | None:
    with suppress(UsageError):
        file = file or find_file(Path.cwd())
    return load(file) if file else None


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
        advice = " Quote a value that starts with *." if "alias" in f"{error.context} {error.problem}" else ""
        raise UsageError(f"{shown}:{line}: not valid YAML: {error.problem}.{advice}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{shown}: not valid YAML: {str(error).splitlines()[0]}.") from None

    _refuse(shown, tree, _misread(tree, (), set()))
    try:
        config = ConfigFile.model_validate(given)
    except ValidationError as error:
        _refuse(shown, tree, _explain(error))
        raise
    _refuse(shown, tree, in_file(config, file.parent))
    project = Project(file, config, given["suites"])
    pairs = [(arch, name) for name, suite in config.suites.items() for arch in suite.archs]
    _refuse(shown, tree, dict.fromkeys(mistake for pair in pairs for mistake in _mistakes_in_variants(project, *pair)))
    return project


def _refuse(shown: str, tree: yaml.Node | None, mistakes: Iterable[tuple[Place, str]]) -> None:
    lines = [
        f"{shown}:{_line(tree, place)}: {'.'.join(map(str, place)) or 'top level'}: {message}"
        for place, message in mistakes
    ]
    if lines:
        raise UsageError("\n".join(lines))


def _explain(error: ValidationError) -> Mistakes:
    for detail in error.errors():
        place = tuple(step for step in detail["loc"] if not re.fullmatch(r"\[key]|<[a-z]+>", str(step)))
        if detail["type"] == "wrong_name":
            yield (*place, *filter(None, [detail["ctx"]["key"]])), detail["msg"]
        elif detail["type"] == "threshold":
            yield place, f"{detail['msg']}."
        elif detail["type"] == "missing":
            either = ' It may name a "command" instead, or "commands" for two arms.' * (place[-1] == "tests")
            yield place[:-1], f'the key "{place[-1]}" is missing.{either}'
        else:
            wanted = "Input should be a mapping" if detail["type"] in ("model_type", "dict_type") else detail["msg"]
            yield place, f"{wanted}; found {detail['input']!r:.80}."


def _misread(node: yaml.Node | None, place: Place, visited: set[int]) -> Mistakes:
    """Find what YAML reads differently than it was meant, which would lose a suite, a stage or a gate in silence."""
    if id(node) in visited:
        return
    visited.add(id(node))
    seen = set()
    for step, _, child in _children(node):
        if step in seen:
            yield (*place, step), "this key is given twice."
        seen.add(step)
        yield from _misread(child, (*place, step), visited)
    if isinstance(node, yaml.SequenceNode) and node.flow_style:
        bare = [item.value for item in node.value if isinstance(item, yaml.ScalarNode) and not item.style]
        for rest in [text for text in bare if _REST_OF_A_NAME.match(text)][:1]:
            yield place, f'"{rest}" is a part of a name that YAML split at its comma. Quote it, as in "gemm<64, 8>".'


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


def _mistakes_in_variants(project: Project, arch: str, suite: str) -> Mistakes:
    layers, variants = project.layers(arch, suite), {}
    found: list[tuple[str, Iterable[tuple[Place, str]]]] = []
    for name, layered in layers.items():
        try:
            variants[name] = project.variant(arch, suite, name, layered)
        except ValidationError as error:
            found.append((name, _explain(error)))
    for name, mistakes in found or [(name, in_variant(variant, variants)) for name, variant in variants.items()]:
        yield from ((("suites", suite, *layers[name].source(place)), message) for place, message in mistakes)
