"""Whether `--reuse` and a full run agree on mutants of the example kernels: python benchmarks/reuse.py ARCH SUITE N.

Each mutant is built in a copy of the repository, and runs twice: with the passes of the unchanged code, and in full.
Both runs stop at their first failure, and must name the same case. A run that reuses nothing is a full one.
"""

import random
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import yaml

from kernelgate import pipeline
from kernelgate.config.load import load
from kernelgate.evidence.cell import Stage
from kernelgate.evidence.manifest import Evidence
from kernelgate.files import PASSES
from kernelgate.mutate import cuda_source
from kernelgate.plan import Request

REPOSITORY = Path(__file__).resolve().parents[1]


def copy_suite(root: Path, name: str) -> None:
    """Without the gates on binaries, which would stop a mutant before its cases run."""
    shutil.copytree(REPOSITORY / "kernels", root / "kernels", ignore=shutil.ignore_patterns("__pycache__"))
    document = yaml.safe_load((REPOSITORY / "kernelgate.yml").read_text())
    suite = document["suites"][name]
    suite["build"] |= {"lock": None, "size": None}
    suite |= {"variants": {}} | {stage: suite[stage] | {"case_seconds": 30} for stage in ("correctness", "equivalence")}
    (root / "kernelgate.yml").write_text(yaml.safe_dump({"archs": document["archs"], "suites": {name: suite}}))


def verdict(stages: list[Evidence]) -> list[tuple[str, str, list[str]]]:
    return [(s.manifest.cell.stage, s.manifest.status, [c.full_name for c in s.cases if c.is_red][:1]) for s in stages]


def main(arch_name: str, suite: str, number: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        copy_suite(root := Path(scratch, "project"), suite)
        project, store, kept = load(root / "kernelgate.yml"), root / "evidence" / PASSES, Path(scratch, "passes")
        arch = project.arch(arch_name)
        full = Request(project.chosen([arch], ()), [Stage.CORRECTNESS, Stage.EQUIVALENCE], fails_fast=True)
        reusing = replace(full, reuses=True)
        unchanged = pipeline.run(project, arch, reusing, lambda *_: None)
        assert not any(stage.manifest.problems for stage in unchanged), verdict(unchanged)
        shutil.copytree(store, kept)

        files = [root / name for name in unchanged[0].manifest.reads.tracked]
        mutants = [mutant for file in files for mutant in cuda_source.parse(file).mutants]
        totals = Counter[str]()
        for mutant in random.Random(0).sample(mutants, len(mutants)):
            if totals["mutants"] == int(number):
                break
            shutil.rmtree(store)
            shutil.copytree(kept, store)
            mutant.file.write_bytes(mutant.mutated)
            with_reuse = pipeline.run(project, arch, reusing, lambda *_: None)
            reused = sum(stage.reused_from.total() for stage in with_reuse)
            in_full = pipeline.run(project, arch, full, lambda *_: None) if reused else with_reuse
            mutant.file.write_bytes(mutant.source)
            if in_full[0].manifest.problems:
                totals["left out, since they do not build"] += 1
                continue
            is_red = bool(in_full[-1].manifest.problems)
            totals.update({"mutants": 1, "red": is_red, "with a reused case": bool(reused), "reused cases": reused})
            if verdict(with_reuse) != verdict(in_full):
                totals["DISAGREEMENTS"] += 1
                print(mutant.name(root), verdict(with_reuse), verdict(in_full), sep="\n  ")
            print(f"{arch_name} / {suite}: {dict(totals)}", flush=True)
    return int(totals["DISAGREEMENTS"] > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
