"""Name patterns. Only `*` is special, because kernel and case names are full of brackets."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(re.fullmatch(".*".join(map(re.escape, each.split("*"))), name, re.DOTALL) for each in patterns)


def expand(folder: Path, patterns: Iterable[str]) -> list[Path]:
    """In a path, `*` stays within one name and `**` crosses folders. A path with neither stands for itself."""
    found: list[str] = []
    for pattern in patterns:
        escaped = "*".join(map(glob.escape, pattern.split("*")))
        found += sorted(glob.glob(escaped, root_dir=folder, recursive=True)) if "*" in pattern else [pattern]  # noqa: PTH207
    return [folder / name for name in dict.fromkeys(found)]
