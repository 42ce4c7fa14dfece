"""hyperfine's JSON."""

from kernelgate.evidence.cases import Results
from kernelgate.formats.benchmarks import benchmark
from kernelgate.formats.document import Document


def read(document: Document) -> Results | None:
    lists = [record["results"] for record in document.records if isinstance(record.get("results"), list)]
    entries = [entry for each in lists if any(isinstance(e, dict) and "command" in e for e in each) for entry in each]
    found = [
        benchmark(
            entry["command"],
            samples=entry.get("times") or (),
            centre=entry.get("median", entry.get("mean")),
            error="the command failed" if any(str(code) != "0" for code in entry.get("exit_codes", ())) else "",
        )
        for entry in entries
    ]
    return Results(benchmarks=found) if found else None
