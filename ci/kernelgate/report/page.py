"""A report before it is Markdown or HTML. All its strings are plain text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kernelgate.evidence.rows import Row

Tone = Literal["good", "bad", "fault", "quiet", "warning"]


@dataclass(frozen=True)
class Badge:
    text: str
    tone: Tone
    note: str = ""


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""  # in bold before it


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Sequence[Badge]]]


@dataclass(frozen=True)
class Items:
    texts: Sequence[str]


@dataclass(frozen=True)
class Code:
    lines: Sequence[str]


@dataclass(frozen=True)
class Failure:
    where: str
    name: str
    log: str


@dataclass(frozen=True)
class Failures:
    first: Sequence[Failure]
    total: int


@dataclass(frozen=True)
class Plots:
    """Only HTML shows them."""

    rows: Sequence[Row]


Block = Paragraph | Table | Items | Code | Failures | Plots


@dataclass(frozen=True)
class Page:
    verdict: Badge
    facts: Sequence[str]
    sections: dict[str, Sequence[Block]]
