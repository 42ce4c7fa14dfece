"""Failed requests in the results of `vllm bench serve`, which exits 0 and finishes sooner when its server is dead.

The timings of a sound run are left to the other readers.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from kernelgate.evidence.cases import Results
from kernelgate.evidence.cell import Problem
from kernelgate.formats.document import Document

_KEYS = ("completed", "request_throughput")
_COUNT = re.compile(r"(Successful requests|Failed requests|num_prompts)(?::[ \t]+|=)(\d+)")


def read(document: Document) -> Results | None:
    """None unless requests failed."""
    for runs in _console_runs, _saved_runs:
        if failures := [said for run in runs(document) if (said := _failure(run))]:
            advice = "Its times are not those of a working server."
            problems = [Problem(code="requests-failed", message=f"vllm bench: {said}. {advice}") for said in failures]
            return Results(problems=problems)
    return None


def _console_runs(document: Document) -> list[dict[str, Any]]:
    """Each summary, with the keys of a saved result. Older versions print no failures, but echo their arguments."""
    runs: list[dict[str, Any]] = []
    prompts = None
    for label, count in _COUNT.findall(document.text) if "Successful requests:" in document.text else ():
        if label == "num_prompts":
            prompts = count
        elif label == "Successful requests":
            runs.append({"completed": count, "num_prompts": prompts})
            prompts = None
        elif runs:
            runs[-1]["failed"] = count
    return runs


def _saved_runs(document: Document) -> Iterator[Mapping[str, Any]]:
    """A result's JSON, several appended to one file, or the JSON or CSV summary of a sweep."""
    if _KEYS[1] in document.text.lower():
        yield from (record for record in document.records if record.keys() >= set(_KEYS))
        if table := document.table(*_KEYS):
            yield from (line.cells for line in table.lines)


def _failure(run: Mapping[str, Any]) -> str:
    completed = _count(run["completed"]) or 0
    errors = [str(error).strip() for error in run["errors"] if error] if isinstance(run.get("errors"), list) else []
    if (failed := _count(run.get("failed"))) is None:
        failed = len(errors) or (_count(run.get("num_prompts")) or 0) - completed
    if failed > 0:
        cause = "".join(f' (the first with "{line[:200]}")' for error in errors[:1] for line in error.split("\n")[-1:])
        return f"{failed:,} of {completed + failed:,} requests failed{cause}"
    return "" if completed else "every request failed"


def _count(value: Any) -> int | None:
    return None if value in (None, "") else int(float(value))
