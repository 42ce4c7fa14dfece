"""The plugin as a suite's author meets it."""

import json

import pytest
from junitparser import JUnitXml, Properties


def cases(project):
    return {
        case.name: case
        for suite in JUnitXml.fromstring(project.read("evidence/report/junit.xml").encode())
        for case in suite
    }


def test_errors_and_routes_go_into_the_junit_properties(tiny):
    assert tiny.run("gfx1201", "--stage", "correctness").code == 0
    properties = {each.name: each.value for each in cases(tiny)["test_fast"].child(Properties)}
    assert properties == {"identical_bytes": "400", "route": "fast", "launches": "scale_fast=1"}


def test_a_case_that_launches_must_prove_its_route_and_compare(tiny):
    tiny.append(
        "correctness.py",
        """
        from cases import OFF, assert_identical, scale

        def test_no_route(device, values):
            assert_identical(scale(device, values), 2 * values)

        def test_no_comparison(device, values):
            with device.arm(OFF):
                scale(device, values)

        def test_unknown_route(device):
            with device.route("plane"):
                pass

        def test_counted(device, values):
            with device.route(plain=2):
                scale(device, values)

        def test_timed_work_that_nothing_checks(device, values):
            device.time("row", lambda: scale(device, values), check=lambda out: None, baseline=OFF, candidate=ON)
        """,
    )
    run = tiny.run("gfx1201", "--stage", "correctness")
    assert run.codes == ["no-route-check", "no-comparison", "unknown-route", "wrong-route", "no-comparison"]


def test_an_arm_sets_and_unsets_and_then_restores(tiny):
    tiny.env["FAST"] = "from outside"
    tiny.append(
        "correctness.py", "def test_restored():\n    import os\n    assert os.environ['FAST'] == 'from outside'"
    )
    assert tiny.run("gfx1201", "--stage", "correctness").summary["tests"]["passed"] == 3


def test_inputs_follow_the_seed_and_the_case_alone(tiny):
    tiny.append("correctness.py", "def test_a(rng): print(rng.random())\ndef test_b(rng): print(rng.random())")

    def drawn(*words):
        assert tiny.run("gfx1201", "--stage", "correctness", *words).code == 0
        return {name: case.system_out for name, case in cases(tiny).items()}

    first = drawn("--seed", "7")
    assert first["test_a"] != first["test_b"]
    assert drawn("--seed", "7", "-k", "test_b") == {"test_b": first["test_b"]}
    assert drawn("--seed", "8")["test_b"] != first["test_b"]


def test_full_size_cases_are_left_out_of_the_simulator_and_counted_on_a_gpu(tiny_on_hip):
    tiny_on_hip.append(
        "correctness.py", "import pytest\n@pytest.mark.full\ndef test_big(device, values): check(device, values)"
    )
    assert (
        "expected 0 full-size cases on route plain, ran 1"
        in tiny_on_hip.run("gfx1201", "--stage", "correctness").messages
    )
    tiny_on_hip.env |= {"ROCM_PATH": None, "LD_LIBRARY_PATH": None, "HIP_VISIBLE_DEVICES": "-1"}
    assert tiny_on_hip.run("gfx1201", "--stage", "correctness").summary["tests"]["passed"] == 2
    assert "1 full-size cases, which need a GPU" in tiny_on_hip.read("evidence/report/report.md")


def test_plain_pytest_builds_and_runs_and_leaves_no_evidence(tiny):
    pytest = ["-m", "pytest", "-p", "kernelgate.testing.plugin", "correctness.py"]
    assert "2 passed" in tiny.python(*pytest, "--kernelgate-arch", "gfx1201").stdout
    assert not (tiny.root / "evidence").exists()
    without = tiny.python(*pytest)
    assert without.code == 1
    assert "--kernelgate-arch ARCH" in without.stdout


def test_the_report_gathers_each_claims_cases_and_shows_one_that_failed(tiny):
    tiny.append(
        "correctness.py",
        """
        import pytest
        from cases import assert_identical, scale

        @pytest.mark.parametrize("rows", [[0, 96], [-4]])
        def test_written_rows(device, values, rows):
            device.claim("The first rows are doubled.")
            with device.route(plain=1):
                assert_identical(scale(device, values, count=97).read(rows=rows), 2 * values[rows])

        def test_last_row(device, values):
            device.claim("So is the last.")
            scale(device, values, count=97).read(rows=[0, -1])
        """,
    )
    assert "first at [99] of shape [100]" in tiny.run("gfx1201", "--stage", "correctness").messages
    report = tiny.read("evidence/report/report.md")
    assert "| The first rows are doubled. | ✅ holds (2 cases) | 12 bytes identical; launches: plain 2 |" in report
    assert "| So is the last. | ❌ failed (1 of 1 case) |" in report


def test_a_second_baseline_gets_its_own_work_table_and_peak_memory(tiny_on_hip):
    second_row = """flops=1e9)
    from cases import Arm
    once, peer = lambda: scale(device, values), Arm("a peer", "plain", OFF.env)
    device.time("peer", once, check=check, baseline=peer, baseline_work=lambda: once() and once(), candidate=ON)"""
    tiny_on_hip.edit("throughput.py", "flops=1e9)", second_row)
    tiny_on_hip.edit("kernelgate.yml", "budget_seconds", "warm_ups: 1\n      samples: 2\n      budget_seconds")
    tiny_on_hip.edit(
        "kernelgate.yml", "    correctness:\n      tests: [correctness.py]\n      routes: {plain: 1, fast: 1}\n", ""
    )
    assert tiny_on_hip.run("gfx1201", "--stage", "throughput").code == 0
    rows = json.loads(tiny_on_hip.read("evidence/*/*/throughput-hardware/samples.json"))["rows"]
    assert [(row["baseline"]["peak_bytes"], row["candidate"]["peak_bytes"]) for row in rows] == [
        (800, 800),
        (1600, 800),
    ]
    assert rows[1]["ratio"] == pytest.approx(rows[0]["ratio"] / 2)
    report = tiny_on_hip.read("evidence/report/report.md")
    assert all(
        said in report for said in ("on against off**", "on against a peer**", "1 warm-up and 2 samples a process")
    )


def test_the_plugin_costs_other_projects_nothing(tiny):
    script = "import sys, pytest; old = {*sys.modules}; import kernelgate.testing.plugin; "
    script += "print(*{*sys.modules} - old)"
    assert set(tiny.python("-c", script).stdout.split()) == {
        "kernelgate",
        "kernelgate.testing",
        "kernelgate.testing.plugin",
    }
