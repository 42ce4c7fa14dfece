"""`kernelgate inventory` beside `cuobjdump -res-usage` on a large library. docs/inventory.md has the figures.

pip install --no-deps --target /tmp/cublas nvidia-cublas
python benchmarks/inventory.py /tmp/cublas/nvidia/cu13/lib/libcublasLt.so.13
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median

from kernelgate.binaries.fatbin import cuobjdump


def resident_bytes(pid: int) -> int:
    """Of a process and all below it."""
    with suppress(OSError, TypeError):
        own = int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024  # type: ignore[index]
        children = (
            child for each in Path(f"/proc/{pid}/task").glob("*/children") for child in each.read_text().split()
        )
        return own + sum(resident_bytes(int(child)) for child in children)
    return 0


def measure(command: list[str]) -> tuple[float, int, str]:
    """Seconds, peak memory and output."""
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen(command, stdout=output)
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        assert process.returncode == 0, command
        output.seek(0)
        return seconds, peak, output.read()


def listed_by_cuobjdump(text: str) -> Counter[tuple[str, str, int, int]]:
    found, arch = Counter[tuple[str, str, int, int]](), ""
    for line in re.finditer(r"arch = (\w+)|Function (\S+):\s+REG:(\d+) STACK:(\d+)", text):
        arch = line[1] or arch
        found.update([(arch, line[2], int(line[3]), int(line[4]))] if line[2] else [])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    commands = {
        "cuobjdump -res-usage": [cuobjdump(), "-res-usage", options.library],
        "kernelgate inventory --json": [sys.executable, "-m", "kernelgate", "inventory", "--json", options.library],
    }
    runs = [[measure(command) for command in commands.values()] for _ in range(options.runs)]
    print("| command | median time | range | peak memory |\n| --- | --- | --- | --- |")
    for name, own in zip(commands, zip(*runs, strict=True), strict=True):
        times, peak = [each[0] for each in own], max(each[1] for each in own)
        print(f"| `{name}` | {median(times):.1f} s | {min(times):.1f} to {max(times):.1f} s | {peak / 1e6:,.0f} MB |")
    theirs, kernels = listed_by_cuobjdump(runs[0][0][2]), json.loads(runs[0][1][2])["kernels"]
    ours = Counter((each["arch"], each["symbol"], each["registers"], each["stack_bytes"]) for each in kernels)
    size = Path(options.library).stat().st_size
    print(f"\n{size / 1e6:.0f} MB, {ours.total():,} kernels. Arch, symbol, registers and stack agree: {ours == theirs}")


if __name__ == "__main__":
    main()
