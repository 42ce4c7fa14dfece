"""Readers of files, and how they say that one cannot be read. results.py recognises a result file's format."""

from pydantic import ValidationError

from kernelgate.errors import GateError


def unreadable(name: str, cause: str) -> GateError:
    return GateError("unreadable", f"{name} cannot be read: {cause}.")


def first_mistake(error: ValidationError) -> str:
    first = error.errors()[0]
    if first["loc"] == ("format",) and type(first["input"]) is int:
        return f"it has format {first['input']!r}, which a newer kernelgate may read"
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
