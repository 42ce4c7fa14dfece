"""Whether what two arms gave agrees: byte for byte, token by token, or as arrays within a bound."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import Any, TypeGuard

from kernelgate.config.stages import ComparedCommands
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Property
from kernelgate.files import digest
from kernelgate.formats import unreadable
from kernelgate.formats.document import Document, Malformed
from kernelgate.formats.text import decode

Outputs = Mapping[str, bytes]  # by name: each file, or standard output
_NPY, _NPZ = b"\x93NUMPY", b"PK\x03\x04"


def compared(command: str, baseline: Outputs, candidate: Outputs, declared: ComparedCommands) -> list[tuple[str, str]]:
    """The properties of a case whose arms agree. Raises GateError where they do not."""
    properties: list[tuple[str, str]] = [agreement(baseline, candidate, declared)]
    if declared.compare == "bytes":  # other outputs may hold times, or sums in another order
        pinned = digest({name: hashlib.sha256(data).hexdigest() for name, data in baseline.items()})
        properties.append((Property.PINNED, f"{digest(command)}:{pinned}"))
    return properties


def agreement(baseline: Outputs, candidate: Outputs, declared: ComparedCommands) -> tuple[Property, str]:
    """How much agrees, or how well. Raises GateError where something does not."""
    _require_same_names(baseline, candidate, "file")
    if not any(baseline.values()) and not any(candidate.values()):
        raise GateError("no-output", "neither arm gave any output, so nothing was compared.")
    triples = [(name, baseline[name], candidate[name]) for name in baseline]
    match declared.compare:
        case "bytes":
            return Property.IDENTICAL_BYTES, str(sum(_same_bytes(*triple) for triple in triples))
        case "tokens":
            return Property.EXACT_TOKENS, str(sum(_same_tokens(*triple) for triple in triples))
        case "arrays":
            return Property.ABSOLUTE_ERROR, f"{max(_worst_error(*triple, declared) for triple in triples):.4g}"


def require_fields(data: bytes, fields: Mapping[str, object], what: str) -> list[tuple[str, str]]:
    """Each JSON record or CSV row must have these values, and there must be one. Returns the case's properties."""
    if not fields:
        return []
    document = Document(decode(data))
    try:
        table = None if document.records else document.table(*(name.lower() for name in fields))
        inner = [entry for record in document.records for entry in record.get("benchmarks", [record])]
    except Malformed as error:
        raise unreadable(f"the output of {what}", str(error)) from None
    records = [{name: line.cells[name.lower()] for name in fields} for line in table.lines] if table else inner
    if not records:
        raise GateError("wrong-field", f"{what} gave no JSON record or CSV row with {', '.join(fields)}.")
    for number, record in enumerate(records, 1):
        for name, expected in fields.items():
            if not _is_equal(record.get(name), expected):
                found = _as_text(record[name]) if name in record else "no such field"
                message = f"{what}: expected {name} = {_as_text(expected)}, and record {number} has {found}."
                raise GateError("wrong-field", message)
    return [(Property.FIELD, f"{name} = {_as_text(value)}") for name, value in fields.items()]


def _is_equal(found: object, expected: object) -> bool:
    """A CSV cell is text, in which 0 may be written 0.0."""
    with suppress(ValueError):
        found = json.loads(found) if isinstance(found, str) and not isinstance(expected, str) else found
    return found == expected


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _require_same_names(baseline: Mapping[str, Any], candidate: Mapping[str, Any], kind: str) -> None:
    for name in sorted(baseline.keys() ^ candidate.keys()):
        side = "baseline" if name in baseline else "candidate"
        raise GateError("mismatch", f"only the {side} arm gave the {kind} {name}.")


def _same_bytes(name: str, baseline: bytes, candidate: bytes) -> int:
    if baseline != candidate:
        at = next(index for index, (a, b) in enumerate(zip_longest(baseline, candidate)) if a != b)
        shown = f"baseline {baseline[at : at + 40]!r}, candidate {candidate[at : at + 40]!r}"
        raise GateError("not-identical", f"{name} differs between the arms from byte {at}: {shown}.")
    return len(baseline)


def _same_tokens(name: str, baseline: bytes, candidate: bytes) -> int:
    expected, actual = (_sequences(name, data) for data in (baseline, candidate))
    _require_same_names(expected, actual, "tokens of")
    for label, tokens in expected.items():
        if not tokens and not actual[label]:
            raise GateError("no-output", f"{label} has no tokens in either arm.")
        for at, pair in enumerate(zip_longest(tokens, actual[label])):
            if pair[0] != pair[1]:
                a, b = ("no more" if token is None else repr(token) for token in pair)
                message = f"{label}: tokens diverge at position {at}: baseline {a}, candidate {b}."
                raise GateError("token-divergence", message)
    return sum(map(len, expected.values()))


def _sequences(name: str, data: bytes) -> dict[str, list[Any]]:
    """JSON records of `tokens`, paired by `name` so that their order does not matter. Else the words of the text."""
    document = Document(decode(data))
    try:
        records = document.records
    except Malformed as error:
        raise unreadable(name, str(error)) from None
    if not records:
        return {name: document.text.split()}
    found = {str(record.get("name", f"record {at}")): record.get("tokens") for at, record in enumerate(records, 1)}
    sequences = {label: tokens for label, tokens in found.items() if _is_tokens(tokens)}
    if len(sequences) != len(records):
        raise unreadable(
            name, 'each record needs a list of "tokens", as ids or texts, and a "name" of its own if it has one'
        )
    return sequences


def _is_tokens(given: object) -> TypeGuard[list[int | str]]:
    return isinstance(given, list) and all(type(token) in (int, str) for token in given)


def _worst_error(name: str, baseline: bytes, candidate: bytes, declared: ComparedCommands) -> float:
    import numpy as np  # slow to import, and most runs never need it here

    expected, actual = (dict(_arrays(name, data)) for data in (baseline, candidate))
    _require_same_names(expected, actual, "array")
    worst, atol, rtol = 0.0, declared.atol or 0, declared.rtol or 0
    for label, y in expected.items():
        if (x := actual[label]).shape != y.shape:
            raise GateError("mismatch", f"{label}: the baseline has shape {y.shape}, and the candidate {x.shape}.")
        if (beyond := ~np.isclose(x, y, rtol, atol)).any():  # which NaN never is
            at = tuple(map(int, np.argwhere(beyond)[0]))
            count = f"{beyond.sum()} of {x.size} elements are beyond atol {atol:g} + rtol {rtol:g}"
            first = f"{list(at)} is {x[at]:.9g}, and the baseline's {y[at]:.9g}"
            raise GateError("mismatch", f"{label}: {count}. First: {first}.")
        worst = max(worst, float(np.abs(x[finite := np.isfinite(y)] - y[finite]).max(initial=0)))
    return worst


def _arrays(name: str, data: bytes) -> Iterator[tuple[str, Any]]:
    """The arrays of a .npy or .npz file, or the numbers of a text."""
    import numpy as np

    try:
        if data.startswith(_NPZ):
            found = {f"{name}: {key}": array for key, array in np.load(io.BytesIO(data)).items()}
        else:
            words = None if data.startswith(_NPY) else decode(data).translate(str.maketrans("[],", "   ")).split()
            found = {name: np.load(io.BytesIO(data)) if words is None else np.array(words, np.float64)}
        if not found or not all(array.size for array in found.values()):
            raise ValueError("it holds an empty array, or none")
        for label, array in found.items():
            yield label, np.atleast_1d(array).astype(complex if np.iscomplexobj(array) else float, casting="same_kind")
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise unreadable(name, f"it is no .npy file, .npz file or list of numbers: {error}") from None
