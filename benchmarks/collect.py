"""Time and memory of `kernelgate collect` on 100 JUnit files, beside `junitparser merge` and a bare XML parse.

python benchmarks/collect.py     exits 1 if 500,000 cases take over 10 s or 300 MB, or growth is not linear
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

FILES, SIZES = 100, (50_000, 200_000, 500_000)
MOST_SECONDS, MOST_MEGABYTES, PATIENCE_SECONDS = 10, 300, 60
BARE_PARSE = "import sys, xml.etree.ElementTree as tree\nfor name in sys.argv[1:]: tree.parse(name)"


def write_files(folder: Path, cases: int) -> list[str]:
    """As pytest writes them. One case in 100 is skipped, and one in 1,000 fails with a traceback."""

    def case(number: int) -> str:
        skipped = '<skipped message="needs FP8"/>' if number % 100 == 1 else ""
        failure = (
            f'<failure message="assert 1 == 2">{"a line of traceback&#10;" * 20}</failure>'
            if number % 1000 == 0
            else ""
        )
        names = f'classname="tests.kernels.test_{number // 500}" name="test_attention[bf16-{number}-causal]"'
        return f'<testcase {names} time="0.{number % 997:03}">{skipped}{failure}</testcase>'

    each, files = cases // FILES, [folder / f"shard-{index}.xml" for index in range(FILES)]
    for index, file in enumerate(files):
        body = "".join(map(case, range(index * each, (index + 1) * each)))
        file.write_text(
            f'<?xml version="1.0"?><testsuites><testsuite name="pytest" tests="{each}">{body}</testsuite></testsuites>'
        )
    return [str(file) for file in files]


def measure(*words: str) -> tuple[float, float]:
    """Seconds, infinite past our patience, and peak megabytes."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL) as child:
        timer = threading.Timer(PATIENCE_SECONDS, child.kill)
        timer.start()
        _, status, usage = os.wait4(child.pid, 0)
        timer.cancel()
    return float("inf") if os.WIFSIGNALED(status) else time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def main() -> int:
    print("| cases | kernelgate collect | junitparser merge | bare XML parse |\n| --- | --- | --- | --- |")
    ours = {}
    for cases in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            files = write_files(Path(scratch), cases)
            ours[cases] = measure("-m", "kernelgate", "collect", *files, "--out", f"{scratch}/out")
            assert json.loads(Path(scratch, "out/summary.json").read_text())["tests"]["total"] == cases
            results = [
                ours[cases],
                measure("-m", "junitparser", "merge", *files, f"{scratch}/merged.xml"),
                measure("-c", BARE_PARSE, *files),
            ]
        cells = [
            f"{s:.1f} s, {mb:.0f} MB" if s < PATIENCE_SECONDS else f"over {PATIENCE_SECONDS} s" for s, mb in results
        ]
        print(f"| {cases:,} | {' | '.join(cells)} |", flush=True)
    (seconds, megabytes), middle = ours[SIZES[-1]], ours[SIZES[-2]][0]
    is_linear = seconds / middle <= 1.2 * SIZES[-1] / SIZES[-2]
    return 0 if seconds < MOST_SECONDS and megabytes < MOST_MEGABYTES and is_linear else 1


if __name__ == "__main__":
    sys.exit(main())
