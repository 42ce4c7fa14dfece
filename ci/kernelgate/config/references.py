"""Checks of what one part of kernelgate.yml says about another part, or about the files beside it."""

from collections.abc import Collection, Iterator
from pathlib import Path

from kernelgate.config.archs import ARCHS, TOOLCHAINS, Vendor
from kernelgate.config.patterns import matches
from kernelgate.config.schema import CompiledEntry, Document, SuiteEntry, Tests, TimedStage
from kernelgate.errors import did_you_mean, unknown_name
from kernelgate.evidence.cell import Stage

Place = tuple[str | int, ...]
Mistakes = Iterator[tuple[Place, str]]


def broken_references(document: Document, root: Path) -> Mistakes:
    for name, entry in document.archs.items():
        yield from _one_of(("archs", name), "arch", name, ARCHS)
        if name in ARCHS and entry.toolchain is not None:
            valid = TOOLCHAINS[ARCHS[name].vendor]
            yield from _one_of(("archs", name, "toolchain"), "toolchain", entry.toolchain, valid)
    for name, suite in document.suites.items():
        for place, message in _suite(suite, document, root):
            yield ("suites", name, *place), message


def _suite(suite: SuiteEntry, document: Document, root: Path) -> Mistakes:
    for index, arch in enumerate(suite.archs):
        if arch in ARCHS and arch not in document.archs:
            yield ("archs", index), f'"{arch}" is not declared. Add it to the top-level "archs".'
        elif arch not in ARCHS:
            yield from _one_of(("archs", index), "arch", arch, document.archs)
        elif isinstance(suite, CompiledEntry) and ARCHS[arch].vendor is Vendor.CPU:
            yield ("archs", index), 'a compiled suite needs a GPU arch. For "cpu", use "kind: wrapped".'
    if not (suite.correctness or suite.equivalence) and suite.throughput:
        yield ("throughput",), "throughput needs a correctness or an equivalence stage: nothing is timed without proof."

    missing = list(_exists(("path",), root, suite.path))
    yield from missing
    if missing:
        return
    folder = root / suite.path
    yield from _all_exist(("inputs",), folder, suite.inputs)
    yield from _all_exist(("build", "sources"), folder, suite.build.sources)
    if isinstance(suite, CompiledEntry):
        yield from _sources(suite, folder)
    for stage in suite.stages:
        yield from _stage(suite, stage, folder)


def _sources(suite: CompiledEntry, folder: Path) -> Mistakes:
    yield from _all_exist(("build", "include"), folder, suite.build.include)
    toolchains = [name for names in TOOLCHAINS.values() for name in names] + ["simulator"]
    for name in suite.build.flags:
        yield from _one_of(("build", "flags", name), "toolchain", name, toolchains)
    for route, patterns in suite.routes.items():
        if not any(matches(kernel, patterns) for kernel in suite.build.kernels):
            yield ("routes", route), f"no declared kernel matches it.{did_you_mean(patterns[0], suite.build.kernels)}"
    stems = [Path(source).stem for source in suite.build.sources]
    for index, stem in enumerate(stems):
        if stem in stems[:index]:
            yield ("build", "sources", index), f'two sources would both build "{stem}". Rename one.'


def _stage(suite: SuiteEntry, stage: Stage, folder: Path) -> Mistakes:
    declared = suite.declared(stage)
    if declared is None:
        return
    if isinstance(declared, Tests):
        yield from _all_exist((stage.value, "tests"), folder, declared.tests)
    if isinstance(suite, CompiledEntry):
        for key, counts in (("routes", declared.routes), ("full_routes", declared.full_routes)):
            for route in counts:
                yield from _one_of((stage.value, key, route), "route", route, suite.routes)
    accepted = declared.accepted if isinstance(declared, TimedStage) else []
    for key, limits in (("skips", [e.archs for e in declared.skips]), ("accepted", [e.archs for e in accepted])):
        for index, archs in enumerate(limits):
            for arch in archs or ():
                yield from _one_of((stage.value, key, index, "archs"), "arch", arch, suite.archs)


def _one_of(place: Place, kind: str, name: str, valid: Collection[str]) -> Mistakes:
    if name not in valid:
        yield place, unknown_name(kind, name, valid)


def _all_exist(place: Place, folder: Path, names: list[str]) -> Mistakes:
    for index, name in enumerate(names):
        yield from _exists((*place, index), folder, name)


def _exists(place: Place, folder: Path, name: str) -> Mistakes:
    path = folder / name
    if not path.exists():
        beside = [other.name for other in path.parent.glob("[!.]*")]
        yield place, f"{path} does not exist.{did_you_mean(path.name, beside)}"
