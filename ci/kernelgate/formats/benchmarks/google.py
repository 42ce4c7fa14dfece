"""Google Benchmark's JSON. Repetitions and aggregates fold into one benchmark."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from kernelgate.evidence.cases import Benchmark, Results
from kernelgate.formats.benchmarks import benchmark
from kernelgate.formats.document import Document, to_seconds

_SUFFIX = re.compile(r"(.*)_(mean|median|stddev|cv|BigO|RMS)", re.DOTALL)
Entry = dict[str, Any]


def read(document: Document) -> Results | None:
    files = [record for record in document.records if "benchmarks" in record and _is_ours(record)]
    if not files:
        return None
    results = Results()
    for file in files:
        device = file.get("context", {}).get("gpu_name", "")
        for name, kinds in _by_name(file["benchmarks"]).items():
            if any(entry.get("skipped") for entry in kinds[""]):
                results.not_measured.append(f"the skipped benchmark {name}")
            elif kinds[""] or kinds["median"] or kinds["mean"]:  # a complexity fit is no timing
                results.benchmarks.append(_fold(name, kinds, device))
    return results


def _is_ours(record: Entry) -> bool:
    return "context" in record or any("real_time" in entry for entry in record["benchmarks"])


def _by_name(entries: Sequence[Entry]) -> dict[str, dict[str, list[Entry]]]:
    """Each benchmark's entries by aggregate, with "" for its repetitions."""
    names = {entry["name"] for entry in entries}
    found: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        name, kind, suffixed = entry["name"], "", _SUFFIX.fullmatch(entry["name"])
        if kind := entry.get("aggregate_name", ""):
            name = entry.get("run_name") or name.removesuffix(f"_{kind}")
        elif suffixed and entry.get("run_type") != "iteration":
            # Old versions mark an aggregate by its name alone, and a benchmark of its own may end in _mean too.
            has_kin = suffixed[1] in names or f"{suffixed[1]}_stddev" in names
            if has_kin or suffixed[2] not in ("mean", "median"):
                name, kind = suffixed.groups()
        found[name][kind].append(entry)
    return found


def _fold(name: str, kinds: dict[str, list[Entry]], device: str) -> Benchmark:
    def seconds(entries: Sequence[Entry]) -> list[float]:
        return [to_seconds(float(entry["real_time"]), entry.get("time_unit", "ns"))[0] for entry in entries]

    for entry in kinds[""]:
        if entry.get("error_occurred"):
            return benchmark(name, error=entry.get("error_message") or "it reported an error", device=device)
    if kinds[""]:
        return benchmark(name, samples=seconds(kinds[""]), device=device)
    central = kinds["median"] or kinds["mean"]
    deviation = next(iter(seconds(kinds["stddev"])), None)
    return benchmark(
        name, centre=seconds(central)[0], deviation=deviation, count=central[0].get("repetitions"), device=device
    )
