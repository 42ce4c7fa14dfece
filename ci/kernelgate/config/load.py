"""Reads kernelgate.yml and checks what its parts say about each other. Every mistake comes with its file and line."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from kernelgate.config.archs import ARCHS, TOOLCHAINS, is_arch, unknown_arch
from kernelgate.config.project import FILE_NAME, FIXED_KEYS, Project, Variant
from kernelgate.config.schema import CompiledEntry, ConfigFile, SuiteEntry
from kernelgate.config.section import NAME, Place, expand, matches
from kernelgate.config.stages import ArmsCommands, ArmSection, CaseStage, OwnPytest, TestCommand, Tests
from kernelgate.config.waivers import Waiver
from kernelgate.errors import UsageError, did_you_mean, unknown_name
from kernelgate.evidence.cell import DEFAULT_VARIANT, Stage

Mistakes = Iterator[tuple[Place, str]]


def in_file(config: ConfigFile, root: Path) -> Mistakes:
    """What must hold before overlays can be applied."""
    for name, entry in config.archs.items():
        if not is_arch(name):
            yield ("archs", name), unknown_arch(name)
        elif entry.toolchain is not None:
            valid = TOOLCHAINS[ARCHS[name].vendor]
            yield from _one_of(("archs", name, "toolchain"), "toolchain", entry.toolchain, valid)
    for name, suite in config.suites.items():
        yield from _archs(("suites", name, "archs"), suite, config)
        yield from _exists(("suites", name, "path"), root, suite.path)
        yield from _overlays(("suites", name), {"per_arch": suite.per_arch, "variants": suite.variants}, suite.archs)
    for name, arch in config.github.mutate.items():
        yield from _one_of(("github", "mutate", name), "suite", name, config.suites)
        if name in config.suites:
            yield from _one_of(("github", "mutate", name), f"{name} arch", arch, config.suites[name].archs)


def _archs(place: Place, suite: SuiteEntry, config: ConfigFile) -> Mistakes:
    for index, arch in enumerate(suite.archs):
        if arch in ARCHS and arch not in config.archs:
            yield (*place, index), f'"{arch}" is not declared. Add it to the top-level "archs".'
        elif arch not in config.archs:
            yield from _one_of((*place, index), "arch", arch, config.archs)
        elif isinstance(suite, CompiledEntry) and arch == "cpu":
            yield (*place, index), 'a compiled suite needs a GPU arch. For "cpu", use "kind: wrapped".'


def _overlays(place: Place, owner: Mapping[str, Any], archs: Sequence[str]) -> Mistakes:
    for kind in ("per_arch", "variants"):
        if owner.get(kind) and kind in place[2::2]:
            yield (*place, kind), f'"{kind}" cannot stand inside "{kind}".'
        elif not isinstance(overlays := owner.get(kind) or {}, dict):
            yield (*place, kind), f"Input should be a mapping; found {overlays!r:.80}."
        else:
            for name, overlay in overlays.items():
                yield from _overlay((*place, kind, name), overlay, archs)


def _overlay(place: Place, overlay: object, archs: Sequence[str]) -> Mistakes:
    kind, name = place[-2], str(place[-1])
    if kind == "per_arch" and not any(matches(arch, [name]) for arch in archs):
        yield place, f"it matches no arch of the suite.{did_you_mean(name, archs)}"
    if (kind, name) == ("variants", DEFAULT_VARIANT):
        yield place, f'"{name}" is the name of the suite as it stands. Choose another.'
    if kind == "variants" and not re.fullmatch(NAME, name):
        yield place, "a variant's name has letters, digits, - and _ only."
    if isinstance(overlay, dict):
        yield from (((*place, key), "it cannot differ by arch or variant.") for key in FIXED_KEYS if key in overlay)
        if "builder" in overlay and "variants" in place[2::2]:
            yield (*place, "builder"), "it cannot differ by variant, because one job builds all variants of an arch."
        stages = overlay.get("stages", [])
        for stage in stages if isinstance(stages, list) else [f"{stages}, in no list"]:
            yield from _one_of((*place, "stages"), "stage", str(stage), list(Stage))
        yield from _overlays(place, overlay, archs)
    elif not (overlay is None and "per_arch" in place and kind == "variants"):  # which drops that variant
        yield place, f"Input should be a mapping; found {overlay!r:.80}."


def in_variant(variant: Variant, siblings: Mapping[str, Variant]) -> Mistakes:
    suite, folder = variant.entry, variant.folder
    if not (suite.correctness or suite.equivalence) and suite.throughput:
        yield ("throughput",), "throughput needs a correctness or an equivalence stage: nothing is timed without proof."
    yield from _all_exist(("inputs",), folder, suite.inputs)
    yield from _all_exist(("test_folders",), folder, suite.test_folders)
    yield from _all_exist(("mutate", "files"), folder, suite.mutate.files or ())
    for index, accepted in enumerate(suite.mutate.accepted):
        for arch in accepted.archs or ():
            yield from _one_of(("mutate", "accepted", index, "archs"), "arch", arch, suite.archs)
    missing = list(_build_files(variant))
    yield from missing
    if base := variant.size_base:
        yield from _one_of(("build", "size", "base"), "variant", base, siblings)
        if base in siblings and siblings[base].size_base:
            yield ("build", "size", "base"), f'"{base}" has a base of its own. Name that one.'
    if isinstance(suite, CompiledEntry) and not missing:
        yield from _compiled(variant, suite)
    for stage, declared in suite.case_stages.items():
        yield from _stage(suite, stage, declared, folder)


def _build_files(variant: Variant) -> Mistakes:
    build = variant.entry.build
    yield from _all_exist(("build", "sources"), variant.folder, variant.source_patterns)
    if build.kernels_file:
        yield from _exists(("build", "kernels_file"), variant.folder, variant.filled(build.kernels_file))
    if build.generated:
        yield from _all_exist(("build", "generated", "sources"), variant.folder, build.generated.sources)


def _compiled(variant: Variant, suite: CompiledEntry) -> Mistakes:
    yield from _all_exist(("build", "include"), variant.folder, suite.build.include)
    toolchains = [name for names in TOOLCHAINS.values() for name in names] + ["simulator"]
    for name in suite.build.flags:
        yield from _one_of(("build", "flags", name), "toolchain", name, toolchains)
    if (kernels := variant.declared_kernels) is None:
        yield ("build",), 'the key "kernels" is missing.'
    elif suite.build.within == ["*"]:
        for route, patterns in _routes_in_use(suite).items():
            if not any(matches(kernel, patterns) for kernel in kernels):
                yield ("routes", route), f"no declared kernel matches it.{did_you_mean(patterns[0], kernels)}"
    stems = [source.stem for source in variant.sources]
    for stem in dict.fromkeys(stem for stem in stems if stems.count(stem) > 1):
        yield ("build", "sources"), f'two sources would both build "{stem}". Rename one.'


def _routes_in_use(suite: CompiledEntry) -> dict[str, list[str]]:
    """The routes that this variant's cases take. The others may belong to another arch or variant."""
    stages = suite.case_stages.values()
    counts = [count for stage in stages for count in (*stage.routes.items(), *stage.full_routes.items())]
    used = {route for route, number in counts if number}
    return {route: patterns for route, patterns in suite.routes.items() if route in used}


def _stage(suite: SuiteEntry, stage: Stage, declared: CaseStage, folder: Path) -> Mistakes:
    if isinstance(declared, Tests):
        yield from _all_exist((stage.value, "tests"), folder, declared.tests)
    for key, counts in (("routes", declared.routes), ("full_routes", declared.full_routes)):
        for route in counts:
            yield from _one_of((stage.value, key, route), "route", route, suite.routes)
    if isinstance(declared, TestCommand | OwnPytest):
        yield from _arm((stage.value,), declared, suite)
    if isinstance(declared, TestCommand):
        yield from _all_exist((stage.value, "each"), folder, declared.test_paths)
        if declared.each and declared.results:
            yield (stage.value, "results"), 'with "each", every file is one case. Write results to $KERNELGATE_RESULTS.'
    for side, arm in declared.arms.items() if isinstance(declared, ArmsCommands) else ():
        yield from _arm((stage.value, side), arm, suite)
    for key in ("retries", "sanitize") if stage is not Stage.CORRECTNESS else ():
        yield from [((stage.value, key), "only a correctness stage can have it.")] if getattr(declared, key) else []
    if stage is Stage.THROUGHPUT and declared.known_failures:
        yield (stage.value, "known_failures"), "a case that fails cannot be timed. Leave it out of this stage."
    for key, value in declared:
        for index, waiver in enumerate(value) if isinstance(value, list) else ():
            for arch in (waiver.archs or ()) if isinstance(waiver, Waiver) else ():
                yield from _one_of((stage.value, key, index, "archs"), "arch", arch, suite.archs)


def _arm(place: Place, arm: ArmSection | OwnPytest, suite: SuiteEntry) -> Mistakes:
    named = [(place, arm.route)]
    named += [((*place, "launches", index), expected.route) for index, expected in enumerate(arm.launches)]
    for within, route in named:
        yield from _one_of((*within, "route"), "route", route, suite.routes) if route else ()


def _one_of(place: Place, kind: str, name: str, valid: Collection[str]) -> Mistakes:
    if name not in valid:
        yield place, unknown_name(kind, name, valid)


def _all_exist(place: Place, folder: Path, names: Sequence[str]) -> Mistakes:
    for index, name in enumerate(names):
        yield from _exists((*place, index), folder, name)


def _exists(place: Place, folder: Path, name: str) -> Mistakes:
    path = folder / name
    if not any(found.exists() for found in expand(folder, [name])):
        beside = [other.name for other in path.parent.glob("[!.]*")]
        absence = "matches no file" if "*" in name else "does not exist"
        yield place, f"{path} {absence}.{did_you_mean(path.name, beside)}"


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
        tree, given = yaml.compose(data, yaml.SafeLoader), _values(data)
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


def _values(data: bytes) -> Any:
    """The file's content, with values under `env` and `with` as typed. YAML would make `ON` true and `010` eight."""
    loader = yaml.SafeLoader(data)
    tree = loader.get_single_node()
    sections, seen = [("", tree)], set()
    while sections:
        name, node = sections.pop()
        if not isinstance(node, yaml.CollectionNode) or (name, node) in seen:
            continue
        seen.add((name, node))
        if not isinstance(node, yaml.MappingNode):
            sections += [("", item) for item in node.value]
            continue
        loader.flatten_mapping(node)
        for index, (key, value) in enumerate(node.value):
            if name in ("env", "with") and isinstance(value, yaml.ScalarNode) and not value.tag.endswith(":null"):
                node.value[index] = key, yaml.ScalarNode("tag:yaml.org,2002:str", value.value)
            sections.append(("" if name in ("suites", "variants") else str(key.value), value))
    return tree and loader.construct_document(tree)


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
            either = ' It may name a "command" instead, or "commands".' * (place[-1] == "tests")
            yield place[:-1], f'the key "{place[-1]}" is missing.{either}'
        else:
            wanted = "Input should be a mapping" if detail["type"] in ("model_type", "dict_type") else detail["msg"]
            is_unquoted = detail["type"] == "string_type" and isinstance(detail["input"], int | float)
            yield place, f"{wanted}; found {detail['input']!r:.80}.{' Put it in quotes.' * is_unquoted}"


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
