"""Reading kernelgate.yml, so that every mistake comes with its file and line."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from pydantic import ValidationError

from kernelgate.config.archs import ARCHS, Arch
from kernelgate.config.overlays import Layered, variants_on
from kernelgate.config.references import Mistakes, in_document, in_variant
from kernelgate.config.schema import KINDS, Document, SuiteEntry
from kernelgate.config.section import Place
from kernelgate.config.variant import Variant
from kernelgate.errors import UsageError, unknown_name
from kernelgate.evidence.cell import Stage

FILE_NAME = "kernelgate.yml"
_REST_OF_A_NAME = re.compile(r"[\w:]+>+\*?$")


@dataclass(frozen=True)
class Project:
    file: Path
    document: Document
    headers: Path | None = None  # another copy of kernelgate's headers to build with
    _resolved: dict[tuple[str, str], dict[str, Variant]] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @property
    def root(self) -> Path:
        return self.file.parent

    @property
    def archs(self) -> list[Arch]:
        """The declared archs that have a suite."""
        return [ARCHS[name] for name in self.document.archs if self.suites(name)]

    def suites(self, arch: str) -> dict[str, SuiteEntry]:
        return {name: suite for name, suite in self.document.suites.items() if arch in suite.archs}

    def variants(self, arch: str, suite: str) -> dict[str, Variant]:
        if (arch, suite) not in self._resolved:
            layers = self._layered(arch, suite).items()
            self._resolved[arch, suite] = {name: self._variant(arch, suite, name, each) for name, each in layers}
        return self._resolved[arch, suite]

    def stages(self, arch: str, suite: str) -> list[Stage]:
        """Those that any of its variants has."""
        variants = self.variants(arch, suite).values()
        return [stage for stage in Stage if any(stage in variant.stages for variant in variants)]

    def chosen(self, archs: Sequence[Arch], suites: Collection[str], names: Collection[str] = ()) -> list[Variant]:
        """The variants of these names, of these suites. No names, or no suites, means all."""
        found = [
            each
            for arch in archs
            for name in self.suites(arch.name)
            for each in self.variants(arch.name, name).values()
        ]
        where = ", ".join(arch.name for arch in archs)
        for unknown in set(suites) - (valid := {each.suite for each in found}):
            if entry := self.document.suites.get(unknown):
                raise UsageError(f'the suite "{unknown}" runs on {", ".join(entry.archs)}, and not on {where}.')
            raise UsageError(unknown_name(f"{where} suite", unknown, valid))
        found = [each for each in found if not suites or each.suite in suites]
        for unknown in set(names) - (valid := {each.name for each in found}):
            raise UsageError(unknown_name(f"{where} variant", unknown, valid))
        return [each for each in found if not names or each.name in names]

    def arch(self, name: str) -> Arch:
        if name in ARCHS and name not in self.document.archs:
            found = f"{self.file.name} has {', '.join(arch.name for arch in self.archs)}, and not {name}"
            raise UsageError(f'{found}. Add it to the top-level "archs", and to those of a suite.')
        if name not in self.document.archs:
            raise UsageError(unknown_name("arch", name, [arch.name for arch in self.archs]))
        if not self.suites(name):
            raise UsageError(f'no suite in {self.file} names "{name}". Add it to the "archs" of a suite.')
        return ARCHS[name]

    def named_archs(self, names: Sequence[str] | None) -> list[Arch]:
        """No names means all."""
        return [self.arch(name) for name in names or ()] or self.archs

    def _layered(self, arch: str, suite: str) -> dict[str, Layered]:
        return dict(variants_on(self.document.suites[suite].model_dump(exclude_unset=True), arch))

    def _variant(self, arch: str, suite: str, name: str, layered: Layered) -> Variant:
        entry = type(self.document.suites[suite]).model_validate(layered.keys)
        folder = (self.root / entry.path).resolve()
        return Variant(ARCHS[arch], suite, name, entry, self.document.archs[arch], folder, self.headers)

    def _mistakes_in_variants(self, arch: str, suite: str) -> Mistakes:
        layers, variants = self._layered(arch, suite), {}
        found: list[tuple[str, Iterable[tuple[Place, str]]]] = []
        for name, layered in layers.items():
            try:
                variants[name] = self._variant(arch, suite, name, layered)
            except ValidationError as error:
                found.append((name, _explain(error)))
        for name, mistakes in found or [(name, in_variant(each, variants)) for name, each in variants.items()]:
            yield from ((("suites", suite, *layers[name].source(place)), message) for place, message in mistakes)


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
        document = Document.model_validate(given)
    except ValidationError as error:
        _refuse(shown, tree, _explain(error))
        raise
    _refuse(shown, tree, in_document(document, file.parent))
    project = Project(file, document)
    pairs = [(arch, name) for name, suite in document.suites.items() for arch in suite.archs]
    _refuse(shown, tree, dict.fromkeys(mistake for pair in pairs for mistake in project._mistakes_in_variants(*pair)))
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
        place = tuple(step for step in detail["loc"] if step not in ("[key]", *(f"<{kind}>" for kind in KINDS)))
        if detail["type"] == "wrong_name":
            yield (*place, *filter(None, [detail["ctx"]["key"]])), detail["msg"]
        elif detail["type"] == "threshold":
            yield place, f"{detail['msg']}."
        elif detail["type"] == "missing":
            yield place[:-1], f'the key "{place[-1]}" is missing.'
        else:
            wanted = "Input should be a mapping" if detail["type"] in ("model_type", "dict_type") else detail["msg"]
            yield place, f"{wanted}; found {detail['input']!r:.80}."


def _misread(node: yaml.Node | None, place: Place, visited: set[int]) -> Mistakes:
    """What YAML takes otherwise than it was meant, so that a suite, a stage or a gate would silently be lost."""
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
