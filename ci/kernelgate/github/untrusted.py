"""Reads a report that a stranger may have written, and keeps only its plain text and its tables.

The report's own renderer then escapes that text. So no link, image, HTML, mention or reference gets through.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from kernelgate.report.page import Block, Items, Paragraph, Table

_JOINER = "\N{WORD JOINER}"  # it shows nothing, and ends whatever GitHub or a bot would read into the text
_TITLE_CHARACTERS = 40


def read(markdown: str) -> tuple[list[str], dict[str, list[Block]]]:
    """The sentences before the first section, and the sections by their titles."""
    sections: dict[str, list[Block]] = defaultdict(list)
    facts, title = [], ""
    for node in SyntaxTreeNode(MarkdownIt().enable("table").parse(markdown)).children:
        if node.type == "heading" and node.tag == "h2":
            title = _title(node) or "More"
        elif title:
            sections[title] += _blocks(node)
        elif node.type == "paragraph":
            facts.append(_line(node))
    return facts, {title: blocks for title, blocks in sections.items() if blocks}


def _blocks(node: SyntaxTreeNode) -> Iterator[Block]:
    if node.type == "table":
        header, *rows = (row for part in node.children for row in part.children)
        yield Table([*map(_title, header.children)], [[*map(_text, row.children)] for row in rows])
    elif node.type == "bullet_list":
        yield Items([*map(_line, node.children)])
    elif node.type == "fence":
        yield Items([_JOINER + _unlinked(line) for line in node.content.splitlines()])
    elif text := _line(node):
        yield Paragraph(text)


def _title(node: SyntaxTreeNode) -> str:
    """The renderer does not escape titles and headers, so they keep only letters, digits and spaces."""
    return re.sub(r"[^A-Za-z0-9]+", " ", _text(node)).strip()[:_TITLE_CHARACTERS]


def _line(node: SyntaxTreeNode) -> str:
    """A sign at the start of a line could make a heading, or a command for a bot."""
    text = _text(node)
    return text if not text or text[0].isalpha() else _JOINER + text


def _text(node: SyntaxTreeNode) -> str:
    gaps = ("softbreak", "hardbreak", "html_inline")
    parts = (part for part in node.walk() if part.type in ("text", "code_inline", *gaps))
    return _unlinked("".join(" " if part.type in gaps else part.content for part in parts).strip())


def _unlinked(text: str) -> str:
    return re.sub(r"(?i)(?<=\bGH)(?=-\d)|(?<=\bwww)(?=\.)", _JOINER, text)
