"""Where a job runs: the combinations of its matrix, and whose machine each `runs-on` asks for."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import product
from typing import Any

from kernelgate.config.github import is_hosted
from kernelgate.config.section import matches
from kernelgate.github.audit.values import Chance, Either, Opaque, alternatives, as_text, chance_of, equal, over

_LIKE_A_LARGER_RUNNER = re.compile(r"(ubuntu|windows|macos)[-_].*\d+-?cores?\b.*", re.IGNORECASE)


class SelfHosted(StrEnum):
    NO = "no"
    UNKNOWN = "unknown"
    YES = "yes"

    @property
    def rank(self) -> int:
        return list(SelfHosted).index(self)


@dataclass(frozen=True)
class Runner:
    self_hosted: SelfHosted
    description: str


UNRESOLVED = Runner(SelfHosted.UNKNOWN, "a runner that is only chosen at run time")


def is_named(name: str, patterns: Sequence[str]) -> bool:
    return matches(name.lower(), [each.lower() for each in patterns])


def runners(runs_on: Any, hosted: Sequence[str]) -> Iterator[Runner]:
    """A runner must have all the labels, so one that GitHub's machines lack decides. None at all starts no job."""
    for each in alternatives(runs_on):
        keys = {key.lower(): value for key, value in each.items()} if isinstance(each, dict) else {"labels": each}
        groups, labels = list(_texts(keys.get("group"))), list(_texts(keys.get("labels")))
        names = list(dict.fromkeys(name for name in (*groups, *labels) if isinstance(name, str)))
        shown = ", ".join(f"group {name}" if name in groups else name for name in names)
        if groups and all(isinstance(name, str) and is_named(name, hosted) for name in groups):
            foreign = []
        else:
            foreign = [name for name in names if name in groups or not (is_hosted(name) or is_named(name, hosted))]
        if not all(_LIKE_A_LARGER_RUNNER.fullmatch(name) for name in foreign):
            yield Runner(SelfHosted.YES, f"a self-hosted runner ({shown})")
        elif foreign:
            yield Runner(SelfHosted.UNKNOWN, f"a runner that may or may not be one of GitHub's larger ones ({shown})")
        elif any(isinstance(name, Opaque) for name in (*groups, *labels)):
            yield UNRESOLVED
        elif names:
            yield Runner(SelfHosted.NO, shown)


def _texts(value: Any) -> Iterator[str | Opaque]:
    if isinstance(value, list | Either):
        for each in value if isinstance(value, list) else alternatives(value):
            yield from _texts(each)
    elif isinstance(value, dict):
        yield Opaque.UNKNOWN
    elif text := as_text(value):
        yield text


Row = dict[str, Any] | Opaque

_MOST_COMBINATIONS = 4096  # GitHub runs 256, but that is after the exclusions


def matrix_rows(matrix: Any) -> list[Row]:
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
