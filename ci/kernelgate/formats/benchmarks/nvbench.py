"""nvbench's JSON: one benchmark for each state that was measured."""

from typing import Any

from kernelgate.evidence.cases import Benchmark, Results
from kernelgate.formats.benchmarks import benchmark
from kernelgate.formats.document import Document

# In order of preference. "cold" is nvbench's word for single launches with flushed caches.
_TIMERS = ("nv/cold/time/gpu", "nv/cpu_only/time/cpu", "nv/batch/time/gpu")


def read(document: Document) -> Results | None:
    files = [record for record in document.records if "benchmarks" in record and "devices" in record]
    if not files:
        return None
    results = Results()
    for file in files:
        devices = {device["id"]: device["name"] for device in file["devices"] or ()}
        for family in file["benchmarks"]:
            measured = [state for state in family["states"] if not state.get("is_skipped")]
            results.benchmarks += [
                _state(family["name"], state, devices.get(state.get("device"), "")) for state in measured
            ]
            for state in (state for state in family["states"] if state.get("is_skipped")):
                # nvbench turns an exception into a skip.
                if "Unexpected error" in (reason := state.get("skip_reason") or ""):
                    results.benchmarks.append(benchmark(f"{family['name']} {state['name']}", error=reason))
            if skipped := len(family["states"]) - len(measured):
                results.not_measured.append(f"{skipped} skipped states of {family['name']}")
    return results


def _state(family: str, state: dict[str, Any], device: str) -> Benchmark:
    values = {
        summary["tag"]: item["value"]
        for summary in state.get("summaries") or ()
        for item in summary.get("data") or ()
        if item["name"] == "value"
    }
    timer = next((timer for timer in _TIMERS if f"{timer}/mean" in values), _TIMERS[0])
    centre, relative = values.get(f"{timer}/median", values.get(f"{timer}/mean")), values.get(f"{timer}/stdev/relative")
    return benchmark(
        f"{family} {state['name']}",
        centre=centre,
        deviation=float(centre) * float(relative) if centre and relative else None,
        count=values.get(f"{timer.partition('/time')[0]}/sample_size"),
        device=device,
    )
