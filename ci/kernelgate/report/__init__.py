"""The files that people read."""

from collections.abc import Sequence
from pathlib import Path

from kernelgate.collect.summary import Summary
from kernelgate.evidence.files import write_text
from kernelgate.evidence.stage import Evidence
from kernelgate.formats import junit
from kernelgate.report import markdown


def write_reports(folder: Path, summary: Summary, evidence: Sequence[Evidence]) -> Path:
    """Gives the path of the one to read first."""
    junit.write(folder / "junit.xml", [(str(each.manifest.cell), each.cases) for each in evidence if each.cases])
    write_text(folder / "summary.json", summary.model_dump_json(indent=2) + "\n")
    write_text(folder / "report.md", markdown.render(summary, evidence))
    return folder / "report.md"
