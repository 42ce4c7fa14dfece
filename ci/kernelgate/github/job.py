"""What a job shows on its page: the step summary and annotations."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelgate.evidence.cell import Problem
from kernelgate.formats.text import printable
from kernelgate.report import markdown
from kernelgate.report.page import Page

_MOST_ANNOTATIONS = 10  # of one kind in a step; GitHub drops the rest
_MESSAGE_CHARACTERS = 4000  # GitHub cuts a message at 4,096


def is_running() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def add_step_summary(page: Page) -> None:
    if name := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(name).open("ab") as file:  # the limit is for the step, which may have written to the file before
            file.write(markdown.render(page, markdown.MAX_BYTES - file.tell()).encode())


def annotations(problems: Sequence[Problem]) -> Iterator[str]:
    if not is_running():
        return
    shown = problems if len(problems) <= _MOST_ANNOTATIONS else problems[: _MOST_ANNOTATIONS - 1]
    for problem in shown:
        yield annotation("error", problem.code, problem.message)
    if len(problems) > len(shown):
        yield annotation("error", "more", f"{len(problems) - len(shown)} more problems are in the report.")


def annotation(severity: str, title: str, message: str, place: tuple[str, int] | None = None) -> str:
    where = f"file={_in_property(place[0])},line={place[1]}," if place else ""
    return f"::{severity} {where}title={_in_property(f'kernelgate: {title}')}::{_escape(message[:_MESSAGE_CHARACTERS])}"


def inert(text: str) -> str:
    """Escape workflow commands. The runner finds `::` after leading spaces, and `##[` anywhere."""
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", printable(text).replace("\r", "")).replace("##[", "## [")


def _in_property(text: str) -> str:
    return _escape(text).replace(":", "%3A").replace(",", "%2C")


def _escape(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A").replace("##[", "## [")
