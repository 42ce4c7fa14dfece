"""report.html: one file that needs no network."""

import base64
import hashlib
from pathlib import Path

from kernelgate.collect.gather import MERGED
from kernelgate.formats.text import printable
from kernelgate.report import plots, speed
from kernelgate.report.page import Page

_TEMPLATES = Path(__file__).with_name("templates")
_MOST_ROWS = 5000


def render(page: Page) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    script = (_TEMPLATES / "filter.js").read_text(encoding="utf-8")
    text = environment.get_template("report.html").render(
        page=page,
        marker=MERGED,
        most=_MOST_ROWS,
        plots=plots,
        tones=speed.TONES,
        script=script,
        script_sha256=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(text)
