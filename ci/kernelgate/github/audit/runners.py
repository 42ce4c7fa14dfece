"""Whose machine a `runs-on` asks for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from kernelgate.config.github import is_hosted
from kernelgate.config.patterns import matches
from kernelgate.github.audit.values import Either, Opaque, alternatives, as_text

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
