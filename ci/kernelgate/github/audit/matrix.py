"""The combinations of a matrix, after `exclude` and `include`."""

import math
from itertools import product
from typing import Any

from kernelgate.github.audit.values import Chance, Opaque, alternatives, chance_of, equal, over

Row = dict[str, Any] | Opaque

_MOST_COMBINATIONS = 4096  # GitHub runs 256, but that is after the exclusions


def rows(matrix: Any) -> list[Row]:
    """Every row that the matrix may have. Where it is in doubt whether a row is there, it is."""
    return [row for each in alternatives(matrix) for row in _rows(each)]


def _rows(matrix: Any) -> list[Row]:
    if not isinstance(matrix, dict):
        return [{} if matrix is None else Opaque.UNKNOWN]
    matrix = _lowered(matrix)
    axes = {key: _entries(value) for key, value in matrix.items() if key not in ("include", "exclude")}
    if math.prod(map(len, axes.values())) > _MOST_COMBINATIONS:
        return [Opaque.UNKNOWN]
    own = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())] if axes else []
    excluded = matrix["exclude"] if isinstance(matrix.get("exclude"), list) else []
    own = [row for row in own if not any(all(_matches(row, each)) for each in excluded)]
    added: list[Row] = []
    for entry in (each for given in _entries(matrix.get("include", [])) for each in alternatives(given)):
        if not isinstance(entry, dict):
            added.append(Opaque.UNKNOWN)
            continue
        entry = _lowered(entry)
        shared = {key: value for key, value in entry.items() if key in axes}
        fits = [_matches(row, shared) for row in own]
        # An entry extends each row whose own values it would not change, and is a new row if there is none.
        own = [
            row | entry | {key: row[key] for key in axes} if sure else row
            for row, (_, sure) in zip(own, fits, strict=True)
        ]
        own += [row | entry for row, (may, sure) in zip(own, fits, strict=True) if may and not sure]
        added += [] if any(sure for _, sure in fits) else [entry]
        if len(own) > _MOST_COMBINATIONS:
            return [Opaque.UNKNOWN]
    return [*own, *added]


def _lowered(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in mapping.items()}


def _entries(axis: Any) -> list[Any]:
    return [item for each in alternatives(axis) for item in (each if isinstance(each, list) else [Opaque.UNKNOWN])]


def _matches(value: Any, pattern: Any) -> tuple[bool, bool]:
    """Whether `value` may have all that `pattern` has, and whether it surely does."""
    if isinstance(value, dict) and isinstance(pattern, dict):
        parts = [_matches(_lowered(value).get(key.lower()), each) for key, each in pattern.items()]
    elif isinstance(value, list) and isinstance(pattern, list):
        parts = [_matches(*pair) for pair in zip(value, pattern, strict=False)] + [(True, len(value) == len(pattern))]
    else:
        same = over(equal, value, pattern)
        return chance_of(same) > Chance.NEVER, chance_of(same, False) is Chance.NEVER
    return all(may for may, _ in parts), all(sure for _, sure in parts)
