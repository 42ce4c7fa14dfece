"""pytest-benchmark's JSON."""

from kernelgate.evidence.cases import Results
from kernelgate.formats.benchmarks import benchmark, told_apart
from kernelgate.formats.document import Document


def read(document: Document) -> Results | None:
    files = [record for record in document.records if "benchmarks" in record and "machine_info" in record]
    if not files:
        return None
    found, full_names = [], []
    for file in files:
        cpu = file["machine_info"].get("cpu") or {}
        for entry in file["benchmarks"]:
            stats = entry["stats"]
            data = stats.get("data") or ()
            found.append(
                benchmark(
                    entry["name"],
                    samples=data if len(data) == stats.get("rounds") else (),
                    centre=stats.get("median", stats.get("mean")),
                    deviation=stats.get("stddev"),
                    count=stats.get("rounds"),
                    device=cpu.get("brand_raw") or cpu.get("brand"),
                )
            )
            full_names.append(str(entry.get("fullname", entry["name"])))
    return Results(benchmarks=told_apart(found, full_names))
