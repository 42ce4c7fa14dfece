"""Builds all the mutants of a compiled suite into one set of simulator libraries, each behind a switch.

A mutated expression becomes `(kg_is_mutant(7) ? (mutated) : (original))`. The call also notes that a case got there.
"""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from kernelgate.binaries.containers import read_kernels
from kernelgate.builders import cache, simulator
from kernelgate.builders.base import describe_binary
from kernelgate.builders.compiler import CompilerBuilder
from kernelgate.builders.toolchains.base import ROLES, Unit
from kernelgate.config.project import Variant
from kernelgate.errors import GateError
from kernelgate.evidence.manifest import Binary, Build, Role
from kernelgate.mutate.cuda_source import SUFFIXES
from kernelgate.mutate.mutant import Mutant

# The simulator checks no access in another address space, and so the switches cost little.
_SWITCHES = """#pragma once
#define KG_SWITCH __attribute__((visibility("default"), address_space(1)))
extern "C" {{
KG_SWITCH int kg_mutant = -1;
KG_SWITCH char kg_reached[{count}];
}}
__attribute__((always_inline, nodebug, no_sanitize("undefined"))) constexpr bool kg_is_mutant(int number) {{
  if (__builtin_is_constant_evaluated()) return false;
  kg_reached[number] = 1;
  return __builtin_expect(kg_mutant == number, 0);
}}
"""
_USUAL_COUNT = 4096  # the same header in most runs, so that a source with no mutant comes from the cache
_MESSAGE = re.compile(r"(?m)^(.+?):(\d+):(\d+): (?:fatal )?(error|warning|note): ")
Spans = list[tuple[range, int]]  # the bytes of each switch, with its mutant's number


def in_parallel() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)))


class CompiledSuite:
    """Compiles changed copies of a suite's sources."""

    def __init__(self, variant: Variant, own_files: Iterable[Path], scratch: Path) -> None:
        self._builder, self._scratch = CompilerBuilder(variant), scratch
        self._toolchain = self._builder.toolchain
        self._neighbours = {file for file in own_files if file.suffix in SUFFIXES}  # the simulator may read more
        self._units = self._builder.units(self._toolchain.compiler.name, [])
        with in_parallel() as pool:
            self._read = list(pool.map(self._toolchain.dependencies, self._units))

    @cached_property
    def files(self) -> set[Path]:
        return {_plain(file) for read in self._read for file in read}

    @cached_property
    def _machine_code(self) -> list[Binary]:
        with in_parallel() as pool:
            return list(pool.map(self._compile, self._units, self._read))

    def _compile(self, unit: Unit, read: Sequence[Path]) -> Binary:
        folder, toolchain = Path(tempfile.mkdtemp(dir=self._scratch)), self._toolchain
        files = cache.compiled(unit, read, [str(toolchain.compiler)], toolchain.compile, folder)
        [file] = [file for file in files if ROLES[file.suffix] is Role.MACHINE_CODE]
        return describe_binary(folder, file, Role.MACHINE_CODE, read_kernels(file))

    def has_same_machine_code(self, mutant: Mutant) -> bool:
        """Raise GateError if the GPU's compiler refuses the mutant."""
        with tempfile.TemporaryDirectory() as scratch:
            copy = partial(_copied, Path(scratch))
            self._copy(Path(scratch), self.files, {mutant.file: mutant.mutated})
            return all(
                self._compile(_moved(unit, Path(scratch)), list(map(copy, read))).sha256 == unchanged.sha256
                for unit, read, unchanged in zip(self._units, self._read, self._machine_code, strict=True)
                if mutant.file in map(_plain, read)
            )

    def build(self, mutants: Sequence[Mutant]) -> tuple[Build, set[int]]:
        """The build in the scratch folder, and the numbers of the mutants that do not compile."""
        tree, refused, units = self._scratch / "tree", set[int](), self._builder.units("simulator", [])
        machine_code = self._machine_code
        with in_parallel() as pool:
            while True:
                texts, spans = _switched({n: mutant for n, mutant in enumerate(mutants) if n not in refused})
                self._copy(tree, self.files | self._neighbours, texts)
                (tree / "switches.h").write_text(_SWITCHES.format(count=max(len(mutants), _USUAL_COUNT)))
                moved = [_with_switches(_moved(unit, tree), tree / "switches.h") for unit in units]
                built = list(pool.map(self._simulated, moved, machine_code))
                errors = [result for result in built if isinstance(result, GateError)]
                if not errors:
                    libraries = [result for result in built if isinstance(result, Binary)]
                    return Build(compiler=self._toolchain.compiler, binaries=(*machine_code, *libraries)), refused
                blamed = {number for unit in moved for number in _blamed(unit, tree, texts, spans)}
                if not blamed:
                    list(pool.map(_require_simulator, units, machine_code))
                    raise GateError("mutants-do-not-build", f"its mutants cannot be built together: {errors[0]}")
                refused |= blamed

    def _simulated(self, unit: Unit, machine_code: Binary) -> Binary | GateError:
        try:
            library = simulator.build(unit, machine_code.kernels, self._scratch, set())
        except GateError as error:
            return error
        return describe_binary(self._scratch, library, Role.SIMULATOR, machine_code.kernels)

    @staticmethod
    def _copy(tree: Path, files: Iterable[Path], changed: Mapping[Path, bytes]) -> None:
        for file in files:
            _copied(tree, file).parent.mkdir(parents=True, exist_ok=True)
            _copied(tree, file).write_bytes(changed.get(file) or file.read_bytes())


def _require_simulator(unit: Unit, machine_code: Binary) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        simulator.build(unit, machine_code.kernels, Path(scratch), set())


def _plain(file: Path) -> Path:
    return Path(os.path.normpath(file))


def _copied(tree: Path, file: Path) -> Path:
    """With its whole path, so that ../ leads where it does here."""
    return Path(tree, *_plain(file).parts[1:])


def _moved(unit: Unit, tree: Path) -> Unit:
    include = [_copied(tree, folder) for folder in unit.include]
    return replace(unit, source=_copied(tree, unit.source), include=include, log=[])


def _with_switches(unit: Unit, header: Path) -> Unit:
    flags = ["-include", os.path.relpath(header, unit.source.parent), "-ferror-limit=0", "-w"]
    return replace(unit, flags=[*unit.flags, *flags])


def _switched(mutants: Mapping[int, Mutant]) -> tuple[dict[Path, bytes], dict[Path, Spans]]:
    by_file: dict[Path, dict[int, Mutant]] = defaultdict(dict)
    for number, mutant in mutants.items():
        by_file[mutant.file][number] = mutant
    both = {file: with_switches(own) for file, own in by_file.items()}
    return {file: text for file, (text, _) in both.items()}, {file: spans for file, (_, spans) in both.items()}


def with_switches(mutants: Mapping[int, Mutant]) -> tuple[bytes, Spans]:
    """The text of the mutants' file. Every line keeps its number."""
    source, text, position, spans = next(iter(mutants.values())).source, bytearray(), 0, Spans()
    unclosed: list[tuple[int, int, int]] = []  # each with its end in the source, and its start in the text

    def close(until: int) -> None:
        nonlocal position
        while unclosed and unclosed[-1][0] <= until:
            end, start, number = unclosed.pop()
            text.extend(source[position:end] + b"))")
            spans.append((range(start, len(text)), number))
            position = end
        text.extend(source[position:until])
        position = until

    for number, mutant in sorted(mutants.items(), key=lambda pair: (pair[1].start, -pair[1].end, not pair[1].cast)):
        close(mutant.start)
        unclosed.append((mutant.end, len(text), number))
        cast = f"({mutant.cast})".encode() if mutant.cast else b""
        text.extend(b"(kg_is_mutant(%d) ? %s(%s) : %s(" % (number, cast, mutant.replacement, cast))
    close(len(source))
    return bytes(text), spans


def _blamed(unit: Unit, tree: Path, texts: Mapping[Path, bytes], spans: Mapping[Path, Spans]) -> Iterator[int]:
    """For each of the compiler's errors, the innermost switch around it or around the first of its notes."""
    lines = {_copied(tree, file): (file, text.splitlines(keepends=True)) for file, text in texts.items()}
    is_open = False
    for name, line, column, severity in _MESSAGE.findall("\n".join(unit.log)):
        is_open = is_open if severity == "note" else severity == "error"
        if is_open and (found := lines.get(_plain(unit.source.parent / name))):
            offset = sum(map(len, found[1][: int(line) - 1])) + int(column) - 1
            around = [(len(span), number) for span, number in spans[found[0]] if offset in span]
            is_open = not around
            yield from [min(around)[1]] if around else []
