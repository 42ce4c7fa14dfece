"""How the time of `kernelgate plan` and `collect --plan` grows with the number of suites.

python benchmarks/plan.py     exits 1 if four times the suites take over five times as long
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

SIZES = 100, 400, 1600
PASS = """echo '<testsuite><testcase name="a"/></testsuite>' > "$KERNELGATE_RESULTS/a.xml" """


def write_project(folder: Path, suites: int) -> None:
    entries = {}
    for number in range(suites):
        (folder / f"s{number}").mkdir()
        (folder / f"s{number}/source").write_text(str(number))
        stages = {"build": {"sources": ["source"]}, "correctness": {"command": PASS}}
        entries[f"s{number}"] = {"kind": "wrapped", "path": f"s{number}", "archs": ["cpu"], "inputs": [], **stages}
    (folder / "kernelgate.yml").write_text(yaml.safe_dump({"archs": {"cpu": None}, "suites": entries}))
    subprocess.run("git init -q && git add .", shell=True, cwd=folder, check=True)


def seconds(folder: Path, *words: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "kernelgate", *words], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - started


def main() -> int:
    print("| suites | run | plan | collect --plan |\n| --- | --- | --- | --- |")
    times = []
    for suites in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            write_project(folder := Path(scratch), suites)
            collect = "collect", "evidence/cpu", "--plan", "evidence/plan.json", "--out", "evidence/merged"
            commands = ("run", "cpu"), ("plan", "--out", "evidence/plan.json"), collect
            times.append([seconds(folder, *words) for words in commands])
        print(f"| {suites:,} | {' | '.join(f'{taken:.1f} s' for taken in times[-1])} |", flush=True)
    return int(any(large > 5 * small for small, large in zip(times[-2], times[-1], strict=True)))


if __name__ == "__main__":
    sys.exit(main())
