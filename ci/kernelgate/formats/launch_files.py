"""Files that say what was launched: our counter lines, and the kernel traces of rocprofv3."""

import json
from collections import Counter
from collections.abc import Iterator

from pydantic import ValidationError

from kernelgate.evidence.launches import Launches
from kernelgate.formats import first_mistake, unreadable
from kernelgate.formats.document import Document, Malformed
from kernelgate.formats.text import decode

_KEYS = ("kernel", "count", "case", "rank", "labels")


def read_counters(name: str, data: bytes) -> Iterator[Launches]:
    for line in filter(str.strip, decode(data).split("\n")):
        try:
            given = json.loads(line)
            if not isinstance(given, dict) or given.keys() - set(_KEYS):
                raise ValueError(f"a line is an object with any of the keys {', '.join(_KEYS)}")
            if isinstance(labels := given.get("labels"), dict):
                given["labels"] = {
                    key: each if isinstance(each, str) else json.dumps(each) for key, each in labels.items()
                }
            yield Launches.model_validate(given)
        except ValueError as error:
            cause = first_mistake(error) if isinstance(error, ValidationError) else str(error)
            raise unreadable(name, f"{cause}, in {line.strip():.120}") from None


def read_rocprof(name: str, data: bytes) -> Counter[tuple[int, str]]:
    """Launches by agent and kernel. Newer versions write "Agent 4" where older ones write 4."""
    try:
        table = Document(decode(data)).table("agent_id", "kernel_name")
        if table is None:
            raise Malformed("it has no columns Agent_Id and Kernel_Name")
        for number in (*table.strays, *(each.number for each in table.lines if not each.cells["kernel_name"])):
            raise Malformed(f"line {number} is cut off, names no kernel, or has other columns than the header")
        return Counter(
            (int(each.cells["agent_id"].rpartition(" ")[2]), each.cells["kernel_name"]) for each in table.lines
        )
    except (Malformed, ValueError) as error:
        raise unreadable(name, str(error)) from None
