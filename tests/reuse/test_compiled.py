"""--reuse on a compiled suite in the simulator."""

import json

import pytest

from kernelgate.collect import collect
from kernelgate.formats import stage_folder

BOTH = ["test_plain", "test_fast"]
RUN = "gfx1201", "--stage", "correctness", "--reuse"


@pytest.fixture
def suite(tiny, tally):
    hook = f"def pytest_runtest_call(item):\n    print(item.name, file=open({str(tally.file)!r}, 'a'), flush=True)\n"
    tiny.append("conftest.py", hook)
    return tiny


def test_only_the_cases_of_a_changed_kernel_run_and_the_collector_checks_the_rest(suite, tally, tmp_path):
    def properties():
        stored = stage_folder.read_folder(suite.root / "evidence/gfx1201/tiny/correctness-simulated")
        return [[pair for pair in case.properties if pair[0] not in ("reused", "seed")] for case in stored.cases]

    suite.edit("cases.py", "2 * values)", "2 * values)\n        assert_identical(scale(device, values), 2 * values)")
    commit = suite.commit()
    assert (suite.run(*RUN).code, tally()) == (0, BOTH)
    first = properties()
    assert (suite.run(*RUN).code, tally(), properties()) == (0, [], first)
    assert not list(suite.root.glob("evidence/*/*/correctness-*/log.txt")), "pytest did not start"
    suite.edit("scale.cu", "// The smallest", "// A comment.\n// The smallest")
    suite.edit("cases.py", "import os\n", "import os  # another comment\n")
    suite.edit("scale.cu", "in[i] * factor;", "in[i] + in[i];")
    run = suite.run(*RUN)
    assert (run.code, run.summary["tests"]["passed"], tally()) == (0, 2, ["test_fast"])
    assert run.summary["stages"][1]["reused"] == {commit: 1}
    assert "ran 1 case because kernel scale_fast changed" in run.stderr
    assert f"1 pass from {commit[:12]}" in suite.read("evidence/report/report.md")

    plan = tmp_path / "plan.json"
    suite.kernelgate("plan", "gfx1201", "--stage", "correctness", "--out", plan)
    assert collect([suite.root / "evidence"], plan_file=plan).problems == []
    # Evidence in which the other case's pass stands for this one.
    file = suite.root / "evidence/gfx1201/tiny/correctness-simulated" / stage_folder.MANIFEST
    manifest = json.loads(file.read_text())
    manifest["reused"]["correctness::test_plain"]["kernels"] = ["scale_fast"]
    file.write_text(json.dumps(manifest))
    assert [problem.code for problem in collect([suite.root / "evidence"], plan_file=plan).problems] == ["wrong-reuse"]

    # The machine code is the same, but the simulator sees the load.
    suite.edit(
        "scale.cu", "  if (i < count) out", "#ifdef KG_SIMULATED\n  out[i] = in[i];\n#endif\n  if (i < count) out"
    )
    assert (suite.run(*RUN).codes, tally()) == (["out-of-bounds"], ["test_plain"])


def test_a_case_depends_on_the_kernels_that_it_cannot_be_shown_to_do_without(suite, tally):
    suite.append(
        "correctness.py",
        """
        import subprocess

        def test_no_launch():
            assert True

        def test_other_process(device, values):
            check(device, values)
            subprocess.run(["true"])

        def test_refused(device, values):
            check(device, values)
            import pytest
            with pytest.raises(Exception, match="takes 4 arguments"):
                device.launch("scale_fast", 1, 1)
        """,
    )
    suite.edit("kernelgate.yml", "{plain: 1, fast: 1}", "{plain: 3, fast: 1}")
    assert (suite.run(*RUN).code, len(tally())) == (0, 5)
    suite.edit("scale.cu", "in[i] * factor;", "in[i] + in[i];")
    assert (suite.run(*RUN).code, tally()) == (0, ["test_fast", "test_no_launch", "test_other_process", "test_refused"])
