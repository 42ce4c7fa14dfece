import pytest

from kernelgate.errors import GateError
from kernelgate.testing import TuningTable
from kernelgate.testing.tuning import TuningRow, write_row

TUNE = """
from functools import partial
from pathlib import Path

import numpy as np

from kernelgate.testing import assert_identical

def test_tune(device, values):
    def launch(kernel):
        out = device.output(100, np.float32)
        device.launch(kernel, 2, 64, out, device.input(values), 2.0, 100)
        return out

    choices = {name: partial(launch, name) for name in ("scale_plain", "scale_fast")}
    device.tune(Path("table.json"), {"n": 100}, choices, check=lambda out: assert_identical(out, 2 * values))
"""


@pytest.fixture
def path(tmp_path):
    for m, small, large in [(8, 1.0, 3.0), (512, 5.0, 4.0), (8, 1.0, 2.0)]:
        write_row(tmp_path / "t.json", TuningRow.measured({"m": m}, {"small": [small], "large": [large]}, "a card"))
    return tmp_path / "t.json"


def test_a_new_measurement_replaces_the_row_of_its_shape(path):
    assert [(str(row), row.seconds["large"]) for row in TuningTable.read(path).rows] == [
        ("m=8: small, tuned on a card", 2),
        ("m=512: large, tuned on a card", 4),
    ]


def test_the_nearest_row_is_nearest_by_factor(path):
    table = TuningTable.read(path)
    assert [table.nearest(m=m).choice for m in (0, 63, 65, 10**9)] == ["small", "small", "large", "large"]
    with pytest.raises(GateError, match="no row has the sizes n"):
        table.nearest(n=1)


def test_the_best_single_choice_has_the_least_geomean(path):
    assert TuningTable.read(path).best_single == "small"


def test_defaults_say_that_they_are_untuned():
    rows = [TuningRow(shape={"m": m}, choice=choice, device=None) for m, choice in enumerate("abb", 1)]
    assert (str(rows[0]), TuningTable(format=1, rows=rows).best_single) == ("m=1: a, untuned", "b")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"format": 1', '"format": 2', "it has format 2"),
        ('"m": 8', '"m": 0', "rows.0.shape.m"),
        ("]}", "", "Invalid JSON"),
    ],
)
def test_a_damaged_table_is_refused_and_not_written_over(path, old, new, said):
    row = TuningTable.read(path).rows[0]
    path.write_text(damaged := path.read_text().replace(old, new))
    with pytest.raises(GateError, match=rf"is no tuning table \({said}"):
        write_row(path, row)
    assert path.read_text() == damaged


def test_a_tuning_run_writes_the_fastest_choice_and_needs_a_gpu(tiny_on_hip):
    tiny_on_hip.write("tune.py", TUNE)
    command = ["-m", "pytest", "-p", "kernelgate.testing.plugin", "--kernelgate-arch", "gfx1201", "tune.py"]
    assert "1 passed" in tiny_on_hip.python(*command).stdout
    [row] = TuningTable.read(tiny_on_hip.root / "table.json").rows
    assert (row.choice, len(row.seconds), bool(row.device)) == ("scale_fast", 2, True)
    tiny_on_hip.env["HIP_VISIBLE_DEVICES"] = "-1"
    assert "tuning needs a gfx1201 GPU, and only level simulated" in tiny_on_hip.python(*command).stdout
