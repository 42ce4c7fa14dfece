"""What users may have stored opens whole. The files in format_1, some from an H200, are never written again."""

import json
from pathlib import Path

import pytest
import yaml

from kernelgate.evidence.passes import Passes
from kernelgate.formats import lock_file, stage_folder
from kernelgate.history import files
from kernelgate.testing import TuningTable

STORED = Path(__file__).with_name("format_1")


def kept(record):
    return record.model_dump(mode="json", exclude_unset=True)


@pytest.mark.parametrize(("stage", "cases"), [("equivalence", 6), ("throughput", 4)])
def test_evidence(stage, cases):
    evidence, samples = stage_folder.read_folder(STORED / stage), STORED / stage / "samples.json"
    assert kept(evidence.manifest) == json.loads((STORED / stage / "manifest.json").read_text())
    assert list(map(kept, evidence.rows)) == (json.loads(samples.read_text())["rows"] if samples.exists() else [])
    assert len(evidence.cases) == cases


def test_a_lock_file():
    stored, read = (
        yaml.safe_load((STORED / "kernels.lock").read_text())["archs"],
        lock_file.read(STORED / "kernels.lock"),
    )
    assert json.loads(json.dumps(read, default=kept)) == stored


def test_a_tuned_table():
    assert kept(TuningTable.read(STORED / "table.json")) == json.loads((STORED / "table.json").read_text())


@pytest.mark.parametrize(("kind", "folder"), [(files.Entry, "runs"), (files.Acceptance, "accepted")])
def test_a_history(kind, folder):
    [record], [file] = files.read(STORED / "history", kind, pytest.fail), (STORED / "history" / folder).rglob("*.json")
    assert kept(record) == json.loads(file.read_text())


def test_the_passes_of_reuse():
    stored = (STORED / "passes.json").read_text()
    assert kept(Passes.model_validate_json(stored)) == json.loads(stored)
