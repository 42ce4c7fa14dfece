"""Result files and evidence, made for a test."""

from datetime import UTC, datetime, timedelta

from kernelgate.evidence.cases import Case, Result
from kernelgate.evidence.cell import Cell, Problem
from kernelgate.evidence.manifest import Binary, Build, Evidence, Gpu, Manifest, Origin, Plan, Planned, evidence_digest
from kernelgate.formats import stage_folder
from kernelgate.formats.results import read_results
from kernelgate.report import write_reports
from kernelgate.report.outline import outline


def read(text, encoding="utf-8"):
    return read_results("file", text.encode(encoding))


def junit(*cases, name="suite"):
    return f'<testsuites><testsuite name="{name}">{"".join(cases)}</testsuite></testsuites>'


def write(collection, folder):
    write_reports(folder, collection, outline(collection))
    return folder


def evidence(
    folder, stage="correctness", status="passed", level="hardware", *, required=None, attempt=1, run="7", minute=0,
    inputs="now", binary="abc", selection=None, arch="sm_90", rows=(),
):  # fmt: skip
    level = "built" if stage == "build" or status in ("not-run", "machine-fault") else level
    build = Build(compiler=None, binaries=[Binary(file="k.cubin", role="machine-code", sha256=binary, size_bytes=1)])
    codes = {"failed": ["mismatch"], "machine-fault": ["machine-fault"]}.get(status, [])
    manifest = Manifest(
        kernelgate="0",
        cell=Cell(arch=arch, suite="s", stage=stage, level=level),
        status=status,
        required=required or ("hardware" if level == "hardware" else "simulated"),
        problems=[Problem(code=code, message="it went wrong") for code in codes],
        inputs=inputs,
        selection=selection,
        digest=evidence_digest(inputs, build, selection),
        origin=Origin(run=run, attempt=attempt),
        finished=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minute),
        seconds=1,
        device=Gpu(arch=arch, name="a card", driver="1", index=0, identity="x") if level == "hardware" else None,
        build=build,
        seed=1,
        reproduce="nox",
    )
    cases = [] if level == "built" else [Case("case", "file", Result.FAILED if codes else Result.PASSED)]
    stage_folder.write(folder, Evidence(manifest, cases, rows), "a log")
    return folder


def plan(file, *stages, level="hardware", run=None):
    cells = [Cell(arch="sm_90", suite="s", stage=each, level="built" if each == "build" else level) for each in stages]
    file.write_text(Plan(run=run, cells=[Planned(cell=cell, inputs="now") for cell in cells]).model_dump_json(indent=2))
    return file
