"""All four stages on the HIP stand-in, and what the throughput stage needs of the others."""

import json

from tests.projects import Folder

PASSED = ("passed", "hardware")


def test_all_four_stages(tiny_on_hip):
    tiny_on_hip.edit("kernelgate.yml", "budget_seconds: 0.001\n      allow_inconclusive: true", "")
    run = tiny_on_hip.run("gfx1201", "--require", "hardware")
    assert run.stages == {
        "build": ("passed", "built"),
        "correctness": PASSED,
        "equivalence": PASSED,
        "throughput": PASSED,
    }
    assert [each["seconds"] for each in run.summary["benchmarks"]] == [0.002, 0.001]
    device = tiny_on_hip.manifest("throughput-hardware")["device"]
    assert (device["arch"], device["name"], device["driver"]) == ("gfx1201", "Stand-in Radeon", "HIP 6.3.42134")
    [row] = json.loads(tiny_on_hip.read("evidence/*/*/throughput-hardware/samples.json"))["rows"]
    assert (row["baseline"]["route"], row["candidate"]["route"]) == ("plain", "fast")
    assert (row["verdict"], row["unit"], len(row["candidate"]["rounds"]), row["ratio"]) == ("faster", "process", 6, 0.5)
    shown = "| 2 ms (plain) | 1 ms (fast) | 0.500 | 0.500 to 0.500 | 0.00% | ✅ faster | 1 TFLOP/s |"
    assert shown in tiny_on_hip.read("evidence/report/report.md")


def finished(project, stage):
    return project.manifest(stage)["finished"]


def test_a_needed_stage_runs_again_only_when_its_evidence_is_stale(tiny_on_hip):
    folders = {"build": "build-built", "correctness": "correctness-hardware"}
    tiny_on_hip.write("../unrelated.py", "")
    tiny_on_hip.run("gfx1201")

    def rerun_after(edited, comment):
        before = {stage: finished(tiny_on_hip, folder) for stage, folder in folders.items()}
        tiny_on_hip.append(edited, f"{comment} edited")
        assert tiny_on_hip.run("gfx1201", "--stage", "throughput").code == 0
        return [stage for stage, folder in folders.items() if finished(tiny_on_hip, folder) != before[stage]]

    assert rerun_after("../unrelated.py", "#") == []
    assert rerun_after("cases.py", "#") == ["correctness"]
    assert rerun_after("scale.cu", "//") == ["build", "correctness"]


def test_some_cases_prove_nothing_to_throughput(tiny_on_hip):
    assert tiny_on_hip.run("gfx1201", "-k", "fast or arms or speed").codes == ["unproven"]
    assert tiny_on_hip.run("gfx1201", "--stage", "throughput", "-k", "speed").code == 0
    assert tiny_on_hip.manifest("correctness-hardware")["selection"] is None


def test_timing_the_fallback_goes_red(tiny_on_hip):
    tiny_on_hip.edit("throughput.py", "candidate=ON", "candidate=type(ON)('on', 'fast', {'FATS': '1'})")
    run = tiny_on_hip.run("gfx1201")
    assert (run.codes, run.summary["benchmarks"]) == (["wrong-route"], [])


def test_simulated_evidence_never_replaces_a_hardware_result(tiny_on_hip):
    tiny_on_hip.run("gfx1201")
    before = [finished(tiny_on_hip, stage) for stage in ("correctness-hardware", "throughput-hardware")]
    assert Folder(tiny_on_hip.root).run("gfx1201").stages["correctness"] == ("passed", "simulated")
    assert [finished(tiny_on_hip, stage) for stage in ("correctness-hardware", "throughput-hardware")] == before


def test_what_the_simulator_cannot_run_still_builds_and_runs_on_a_gpu(tiny_on_hip):
    tiny_on_hip.edit("scale.cu", "if (i < count)", "__builtin_amdgcn_s_sleep(1);\nif (i < count)")
    assert tiny_on_hip.run("gfx1201").code == 0
    simulated = Folder(tiny_on_hip.root).run("gfx1201", "--stage", "correctness")
    assert (simulated.code, simulated.codes) == (1, ["unsupported"])
