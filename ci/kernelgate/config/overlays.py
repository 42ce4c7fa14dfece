"""`per_arch` and `variants`: parts of a suite's entry that are laid over the rest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kernelgate.config.section import Place, matches
from kernelgate.evidence.cell import DEFAULT_VARIANT, Stage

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
