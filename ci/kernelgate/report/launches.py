"""What wrapped programs launched, and what was asserted of it."""

from collections.abc import Iterator, Sequence

from kernelgate.evidence.stage import Evidence
from kernelgate.report.figures import plural
from kernelgate.report.page import Block, Items, Paragraph, Table

_SHOWN = 20  # of a stage; its manifest has them all


def section(evidence: Sequence[Evidence]) -> Iterator[Block]:
    for each in (each for each in evidence if each.manifest.launches or each.manifest.proofs):
        launches, proofs = each.manifest.launches, each.manifest.proofs
        shown = sorted(launches, key=lambda found: (not found.labels, -found.count))[:_SHOWN]
        said = plural(sum(found.count for found in launches), "launch")
        said += f". These are the {_SHOWN} commonest of {len(launches):,} lines." if len(launches) > _SHOWN else "."
        yield Paragraph(said, lead=each.title)
        yield from [Items(proofs)] if proofs else []
        rows = [
            [
                found.kernel,
                found.arm,
                str(found.rank),
                f"{found.count:,}",
                ", ".join(map("=".join, found.labels.items())),
            ]
            for found in launches
            if found in shown
        ]
        yield from [Table(["kernel", "arm", "rank", "launches", "labels"], rows)] if rows else []
