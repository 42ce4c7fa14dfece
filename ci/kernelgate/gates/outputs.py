"""Whether what two arms gave agrees: byte for byte, token by token, or as arrays within a bound."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import Any, TypeGuard

from kernelgate.config.stages import ComparedCommands
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Property
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.manifest import Outputs
from kernelgate.formats import unreadable
from kernelgate.formats.document import Document, Malformed
from kernelgate.formats.text import decode

_NPY, _NPZ = b"\x93NUMPY", b"PK\x03\x04"


_NOTHING = {b"", b"[]", b"{}", b"null"}
_DIGESTS_OF_NOTHING = [hashlib.new(name, usedforsecurity=False).hexdigest() for name in ("md5", "sha1", "sha256")]
_EXACT_FLOATS = 2**53  # past this, a float cannot hold every integer


def doubts_of(outputs: Outputs, declared: ComparedCommands) -> Iterator[Doubt]:
    """Ways in which any other arm might agree with these outputs."""
    for name, data in outputs.items():
        first_word = b"".join(data[:200].split()[:1]).decode(errors="replace")
        if data.strip() in _NOTHING or first_word in _DIGESTS_OF_NOTHING:
            what = "the digest of an empty input" if first_word in _DIGESTS_OF_NOTHING else "empty"
            yield Doubt(code=Kind.EMPTY_OUTPUT, message=f"{name} is {what}, so it shows nothing.")
        elif declared.compare == "arrays":
            for label, array in _arrays(name, data):
                if (abs(array) * (1 - (declared.rtol or 0)) <= (declared.atol or 0)).all():
                    yield Doubt(
                        code=Kind.WEAK_TOLERANCE, message=f"{label}: an array of zeros would be within the bound."
                    )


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
    document = Document(_lossless(data))
    try:
        records = document.records
    except Malformed as error:
        raise unreadable(name, str(error)) from None
    if not records:
        return {name: re.findall(r"\S+", document.text, re.ASCII)}
    found = {str(record.get("name", f"record {at}")): record.get("tokens") for at, record in enumerate(records, 1)}
    sequences = {label: tokens for label, tokens in found.items() if _is_tokens(tokens)}
    if len(sequences) != len(records):
        raise unreadable(
            name, 'each record needs a list of "tokens", as ids or texts, and a "name" of its own if it has one'
        )
    return sequences


def _lossless(data: bytes) -> str:
    """Text that differs wherever the bytes do."""
    return data.decode("utf-8-sig", errors="surrogateescape")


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
        with np.errstate(invalid="ignore"):
            error, size = np.where(x == y, 0, abs(x - y)).astype(float), abs(y).astype(float)
            beyond = ~((error == 0) | ((error <= atol + rtol * size) & np.isfinite(error)))  # so NaN always is
        if beyond.any():
            at = tuple(map(int, np.argwhere(beyond)[0]))
            count = f"{beyond.sum()} of {x.size} elements are beyond atol {atol:g} + rtol {rtol:g}"
            first = f"{list(at)} is {_shown(x[at])}, and the baseline's {_shown(y[at])}"
            raise GateError("mismatch", f"{label}: {count}. First: {first}.")
        worst = max(worst, float(error.max()))
    return worst


def _shown(value: Any) -> str:
    return str(value) if isinstance(value, int) else f"{value:.9g}"


def _arrays(name: str, data: bytes) -> Iterator[tuple[str, Any]]:
    """The arrays of a .npy or .npz file, or the numbers of a text. Large integers stay exact, as Python's own."""
    import numpy as np

    try:
        if data.startswith(_NPZ):
            found = {f"{name}: {key}": array for key, array in np.load(io.BytesIO(data)).items()}
        elif data.startswith(_NPY):
            found = {name: np.load(io.BytesIO(data))}
        else:
            words = re.findall(r"[^\s\[\],]+", _lossless(data), re.ASCII)
            found = {name: np.array(words, np.float64)}
            if (abs(found[name]) >= _EXACT_FLOATS).any():
                found[name] = np.array([int(w) if w.lstrip("+-").isdecimal() else float(w) for w in words], object)
        if not found or not all(array.size for array in found.values()):
            raise ValueError("it holds an empty array, or none")
        for label, array in found.items():
            is_large = array.dtype.kind in "iu" and abs(array.astype(float)).max() >= _EXACT_FLOATS
            wide = object if is_large else np.promote_types(array.dtype, float)
            if np.dtype(wide).kind not in "fcO":
                raise TypeError(f"its type is {array.dtype}")
            yield label, np.atleast_1d(array).astype(wide)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise unreadable(name, f"it is no .npy file, .npz file or list of numbers: {error}") from None
