"""report.md, ready to paste into a pull request or a step summary."""

import re
from collections.abc import Iterator, Sequence

from kernelgate.collect.gather import MERGED
from kernelgate.formats.text import printable
from kernelgate.report.page import Badge, Block, Code, Failures, Items, Page, Paragraph, Table

# GitHub drops a step summary of over 1 MiB without a word.
MAX_BYTES = 1_000_000
_MARKS = {"good": "✅", "bad": "❌", "fault": "🔧", "quiet": "➖", "warning": "⚠️"}  # noqa: RUF001
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
# GitHub makes mentions, references and links of these, even after a backslash.
_LINKED = re.compile(r"@(?=\w)|#(?=\d)|:(?=//)|(?<=www)\.")
_TEXT_CHARACTERS = 1000
_SCREEN_LINES, _UNFOLDED = 40, 20


def render(page: Page, max_bytes: int = MAX_BYTES) -> str:
    """Long lists are cut until it fits, so that every section keeps its place."""
    for most in (500, 100, 20, 4, 1):
        text = "\n\n".join(_parts(page, most)) + "\n"
        if len(text.encode()) <= max_bytes:
            return text
    lines = text.encode()[: max(0, max_bytes)].decode(errors="ignore")
    return lines.rpartition("\n")[0]


def render_on_one_screen(page: Page) -> str:
    for most in range(_SCREEN_LINES, 0, -1):
        text = re.sub(r"(?m)^(#.*\n)\n", r"\1", "\n\n".join(_parts(page, most)) + "\n")
        if text.count("\n") < _SCREEN_LINES:
            break
    return text


def _parts(page: Page, most: int) -> Iterator[str]:
    yield f"<!-- {MERGED} -->\n# kernelgate: {page.verdict.text}"
    yield " ".join(map(_text, page.facts[: 10 * most]))
    for title, blocks in page.sections.items():
        yield f"## {title}"
        for block in blocks[: 10 * most]:
            is_long = _length(block) > _UNFOLDED and most > _SCREEN_LINES
            yield from [f"<details><summary>{_length(block):,} lines</summary>"] * is_long
            yield from _block(block, most)
            yield from ["</details>"] * is_long
        yield from _more(len(blocks), 10 * most)


def _length(block: Block) -> int:
    return len(block.rows if isinstance(block, Table) else block.texts if isinstance(block, Items) else ())


def _block(block: Block, most: int) -> Iterator[str]:
    match block:
        case Paragraph(text, lead):
            yield f"**{_text(lead)}**: {_text(text)}" if lead else _text(text)
        case Table(header, rows):
            lines = [header, ["---"] * len(header), *([_cell(cell) for cell in row] for row in rows[:most])]
            yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
            yield from _more(len(rows), most)
        case Items(texts):
            # A number or sign at the start of an item would begin a heading or a list of its own.
            yield "\n".join("- " + re.sub(r"^(\d*)([-+#.)=])", r"\1\\\2", _text(text)) for text in texts[:most])
            yield from _more(len(texts), most)
        case Code(lines):
            yield _fenced("\n".join(_cut(line, 4 * _TEXT_CHARACTERS) for line in lines[:most]))
            yield from _more(len(lines), most)
        case Failures(first, total):
            shown = first[: max(1, most // 10)]
            for failure in shown:
                yield f"**{_text(failure.name or 'unnamed')}** in {_text(failure.where or 'an unnamed suite')}"
                yield _fenced(failure.log or "It gave no reason.")
            yield from _more(total, len(shown))


def _more(total: int, shown: int) -> Iterator[str]:
    if total > shown:
        yield f"… and {total - shown:,} more, in report.html, summary.json or junit.xml."


def _cell(cell: str | Sequence[Badge]) -> str:
    if isinstance(cell, str):
        return _text(cell)
    texts = ((badge, f" ({_text(badge.note)})" if badge.note else "") for badge in cell)
    return "<br>".join(f"{_MARKS[badge.tone]} {_text(badge.text)}{note}" for badge, note in texts)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def _text(value: str) -> str:
    """One line that Markdown shows as it is. An underscore inside a word is harmless, and stays readable."""
    escaped = _SPECIAL.sub(r"\\\g<0>", _cut(" ".join(printable(value).split()), _TEXT_CHARACTERS))
    return _LINKED.sub("\\g<0>\N{WORD JOINER}", escaped)


def _fenced(text: str) -> str:
    text = printable(text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
