"""A loaded kernelgate.yml, and its suites as `per_arch` and `variants` make them on each arch."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from kernelgate.config.archs import ARCHS, Arch, Vendor, is_arch
from kernelgate.config.schema import ArchEntry, ConfigFile, SuiteEntry, WrappedEntry
from kernelgate.config.section import Place, expand, matches
from kernelgate.config.stages import InterpreterLimits, OwnPytest
from kernelgate.errors import UsageError, did_you_mean, unknown_name
from kernelgate.evidence.cell import DEFAULT_VARIANT, Simulator, Stage

FIXED_KEYS = ("kind", "path", "archs", "builder", "shards")  # they say which suite it is, and where CI runs it


@dataclass(frozen=True)
class Layered:
    """An entry's keys, and the overlays that made them, each with its place in the entry."""

    keys: Mapping[str, Any]
    overlays: tuple[tuple[Place, Mapping[str, Any]], ...] = ()

    def source(self, place: Place) -> Place:
        """Where `place` is written."""
        for at, overlay in reversed(self.overlays):
            if _holds(overlay, place):
                return (*at, *place)
        return place


def variants_on(entry: Mapping[str, Any], arch: str) -> Iterator[tuple[str, Layered]]:
    """The entry as it is on `arch`, and then as each of its variants is."""
    base = _on_arch(Layered(entry), arch, ())
    variants = base.keys.get("variants") or {}
    plain = Layered(_without(base.keys, "variants"), base.overlays)
    yield DEFAULT_VARIANT, plain
    for name, overlay in variants.items():
        at = base.source(("variants", name))
        yield name, _on_arch(_lay(plain, at, overlay), arch, at)


def _on_arch(layered: Layered, arch: str, at: Place) -> Layered:
    for pattern, overlay in (layered.keys.get("per_arch") or {}).items():
        if matches(arch, [pattern]):
            layered = _lay(layered, (*at, "per_arch", pattern), overlay)
    return Layered(_without(layered.keys, "per_arch"), layered.overlays)


def _lay(layered: Layered, at: Place, overlay: Mapping[str, Any]) -> Layered:
    left_out = [stage for stage in Stage if stage is not Stage.BUILD and stage not in overlay.get("stages", Stage)]
    keys = _without(_merged(layered.keys, overlay), "stages", *left_out)
    return Layered(keys, (*layered.overlays, (at, overlay)))


def _merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge, null removes a key, and anything else replaces. Under `env`, null keeps its meaning."""
    merged = dict(below)
    for key, value in above.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(below.get(key), dict):
            merged[key] = below[key] | value if key == "env" else _merged(below[key], value)
        else:
            merged[key] = value
    return merged


def _without(keys: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key not in names}


def _holds(given: object, place: Place) -> bool:
    """A list is replaced whole, so the overlay that has it has every index."""
    if not place or isinstance(given, list):
        return True
    return isinstance(given, dict) and place[0] in given and _holds(given[place[0]], place[1:])


FILE_NAME = "kernelgate.yml"


@dataclass(frozen=True, eq=False)
class Variant:
    """One suite on one arch, in one of its variants: the unit that goes through the stages."""

    arch: Arch
    suite: str
    name: str
    entry: SuiteEntry  # with its overlays applied
    arch_entry: ArchEntry
    folder: Path
    headers: Path | None = None  # another copy of kernelgate's headers to build with
    borrowed: Collection[Stage] = ()  # at the base commit: the stages that have today's configuration

    @property
    def stages(self) -> list[Stage]:
        is_timed = not self.arch_entry.correctness_only
        return [stage for stage in self.entry.stages if is_timed or stage is not Stage.THROUGHPUT]

    def seconds(self, stage: Stage) -> float:
        """The stage's time limit."""
        return (self.entry.case_stages.get(stage) or self.entry.build).stage_seconds

    def simulator(self, stage: Stage) -> Simulator | None:
        """What can run the stage with no GPU of the arch, if anything can."""
        entry = self.entry
        if stage is Stage.THROUGHPUT:  # nothing is timed then, so its own harness does not matter
            return self.simulator(entry.stages[1]) if entry.stages[1] is not stage else None
        if entry.build.is_ours:
            return Simulator.SOURCE if entry.case_stages[stage].is_in_process else None
        if self.triton_limits:
            return Simulator.TRITON if entry.case_stages[stage].is_in_process else None
        return Simulator.PTX if self.runs_as_ptx else None

    @property
    def triton_limits(self) -> InterpreterLimits | None:
        """Set for a Triton suite: one whose own pytest run compiles its kernels, and can run them with no GPU."""
        section, is_tritons = self.entry.correctness, self.entry.build.is_tritons and self.arch.vendor is not Vendor.CPU
        return section.interpreter if isinstance(section, OwnPytest) and is_tritons else None

    @property
    def runs_as_ptx(self) -> bool:
        """Whether its own CUDA programs are built so that the simulator can run them."""
        return isinstance(self.entry, WrappedEntry) and self.entry.simulate and self.arch.vendor is Vendor.NVIDIA

    def filled(self, path: str) -> str:
        return path.replace("{arch}", self.arch.name).replace("{variant}", self.name)

    @property
    def source_patterns(self) -> list[str]:
        return [self.filled(pattern) for pattern in self.entry.build.sources]

    @property
    def sources(self) -> list[Path]:
        return expand(self.folder, self.source_patterns)

    @property
    def built_archs(self) -> list[Arch]:
        """The archs that its build is for. A fat build is for all the suite's archs of this vendor."""
        archs = map(ARCHS.__getitem__, self.entry.archs) if self.entry.build.is_fat else [self.arch]
        return [arch for arch in archs if arch.vendor is self.arch.vendor]

    @property
    def is_traced(self) -> bool:
        return any(section.is_traced for section in self.entry.case_stages.values())

    @property
    def kernels_file(self) -> Path | None:
        return self.folder / self.filled(name) if (name := self.entry.build.kernels_file) else None

    @property
    def lock_file(self) -> Path | None:
        return self.folder / self.filled(name) if (name := self.entry.build.lock) else None

    @property
    def size_base(self) -> str | None:
        """The variant that its size is measured against. That variant inherits the key, but has no base itself."""
        size = self.entry.build.size
        return size.base if size and size.base != self.name else None

    @property
    def declared_kernels(self) -> list[str] | None:
        """None where the suite does not say which kernels it has."""
        if self.kernels_file is None:
            return self.entry.build.kernels
        lines = map(str.strip, self.kernels_file.read_text(encoding="utf-8-sig", errors="replace").splitlines())
        return [*(self.entry.build.kernels or ()), *(line for line in lines if line and not line.startswith("#"))]


@dataclass(frozen=True, eq=False)
class Project:
    file: Path
    config: ConfigFile
    written: Mapping[str, Mapping[str, Any]]  # each suite as YAML gave it, for the overlays
    headers: Path | None = None  # another copy of kernelgate's headers to build with
    _variants: dict[tuple[str, str], dict[str, Variant]] = field(default_factory=dict, init=False, repr=False)

    @property
    def root(self) -> Path:
        return self.file.parent

    @property
    def archs(self) -> list[Arch]:
        """The declared archs that have a suite."""
        return [ARCHS[name] for name in self.config.archs if self.suites(name)]

    def suites(self, arch: str) -> dict[str, SuiteEntry]:
        return {name: suite for name, suite in self.config.suites.items() if arch in suite.archs}

    def variants(self, arch: str, suite: str) -> dict[str, Variant]:
        """By name. Empty where the suite does not exist, or not on this arch."""
        if (arch, suite) not in self._variants:
            is_declared = suite in self.config.suites and arch in self.config.suites[suite].archs
            layers = self.layers(arch, suite).items() if is_declared else ()
            self._variants[arch, suite] = {name: self.variant(arch, suite, name, layered) for name, layered in layers}
        return self._variants[arch, suite]

    def layers(self, arch: str, suite: str) -> dict[str, Layered]:
        return dict(variants_on(self.written[suite], arch))

    def variant(self, arch: str, suite: str, name: str, layered: Layered) -> Variant:
        entry = type(self.config.suites[suite]).model_validate(layered.keys)
        folder = (self.root / entry.path).resolve()
        return Variant(ARCHS[arch], suite, name, entry, self.config.archs[arch], folder, self.headers)

    @cached_property
    def all_variants(self) -> list[Variant]:
        pairs = ((arch.name, suite) for arch in self.archs for suite in self.suites(arch.name))
        return [variant for pair in pairs for variant in self.variants(*pair).values()]

    def chosen(self, archs: Sequence[Arch], suites: Collection[str], names: Collection[str] = ()) -> list[Variant]:
        """The variants with these names in these suites. No names, or no suites, means all."""
        found = [variant for arch in archs for variant in self.all_variants if variant.arch == arch]
        where = ", ".join(arch.name for arch in archs)
        for unknown in set(suites) - (valid := {variant.suite for variant in found}):
            if entry := self.config.suites.get(unknown):
                raise UsageError(f'the suite "{unknown}" runs on {", ".join(entry.archs)}, and not on {where}.')
            raise UsageError(unknown_name(f"{where} suite", unknown, valid))
        found = [variant for variant in found if not suites or variant.suite in suites]
        for unknown in set(names) - (valid := {variant.name for variant in found}):
            raise UsageError(unknown_name(f"{where} variant", unknown, valid))
        return [variant for variant in found if not names or variant.name in names]

    def arch(self, name: str) -> Arch:
        declared = [arch.name for arch in self.archs]
        if is_arch(name) and name not in self.config.archs:
            found = f"{self.file.name} has {', '.join(declared)}, and not {name}"
            advice = "" if name in ARCHS else did_you_mean(name, declared)
            raise UsageError(f'{found}. Add it to the top-level "archs", and to those of a suite.{advice}')
        if name not in self.config.archs:
            raise UsageError(unknown_name("arch", name, declared))
        if name not in declared:
            raise UsageError(f'no suite in {self.file} names "{name}". Add it to the "archs" of a suite.')
        return ARCHS[name]

    def named_archs(self, names: Sequence[str] | None) -> list[Arch]:
        """No names means all."""
        return [self.arch(name) for name in names or ()] or self.archs
