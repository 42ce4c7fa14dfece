"""What every section of kernelgate.yml is made of: checked keys, types of value, and patterns."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator
from pydantic_core import PydanticCustomError

from kernelgate.errors import unknown_name


def _number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


Place = tuple[str | int, ...]  # the keys and indices that lead to a value

NAME = r"^[A-Za-z0-9][A-Za-z0-9_-]*$"
Name = Annotated[str, Field(pattern=NAME)]
Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], Field(min_length=1)]
Value = Annotated[str, BeforeValidator(_number_as_text), WithJsonSchema({"type": ["string", "integer"]})]
# The loader keeps each value as it was typed, so `ON` and `1.10` are text here.
Env = dict[str, Annotated[Value, WithJsonSchema({"type": ["string", "number", "boolean"]})] | None]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def wrong_name(kind: str, name: str, valid: Iterable[str], *, key: str) -> PydanticCustomError:
    """An error that belongs on the line of `key`, one step below the section that raises it."""
    return PydanticCustomError("wrong_name", "{text}", {"key": key, "text": unknown_name(kind, name, valid)})


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, defer_build=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise wrong_name("key", str(key), cls.model_fields, key=str(key))
        return {} if given is None else given


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Only `*` is special in a pattern, because the names of kernels and cases are full of brackets."""
    return any(re.fullmatch(".*".join(map(re.escape, text.split("*"))), name, re.DOTALL) for text in patterns)


def names_case(pattern: str, full_name: str, name: str) -> bool:
    """A pattern matches a case's name. With `::` in it, it may also match CLASS::NAME."""
    return matches(name, [pattern]) or ("::" in pattern and matches(full_name, [pattern]))


def expand(folder: Path, patterns: Iterable[str]) -> list[Path]:
    """In a path, `*` stays within one name and `**` crosses folders. A path with neither stands for itself."""
    found: list[str] = []
    for pattern in patterns:
        escaped = "*".join(map(glob.escape, pattern.split("*")))
        found += sorted(glob.glob(escaped, root_dir=folder, recursive=True)) if "*" in pattern else [pattern]  # noqa: PTH207
    return [folder / name for name in dict.fromkeys(found)]
