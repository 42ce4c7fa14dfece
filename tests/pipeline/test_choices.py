"""Builder, harness and executor are chosen one by one."""

import pytest


def test_a_command_can_test_what_our_toolchain_built_but_not_on_the_simulator(tiny_on_hip, junit):
    command = f'test -e "$KERNELGATE_BUILD/scale.hsaco"; {junit("a")}'
    stage = "tests: [correctness.py]\n      routes: {plain: 1, fast: 1}"
    tiny_on_hip.edit("kernelgate.yml", stage, f"command: |\n        {command}")
    assert tiny_on_hip.run("gfx1201", "--stage", "correctness").stages["correctness"] == ("passed", "hardware")
    tiny_on_hip.env["HIP_VISIBLE_DEVICES"] = "-1"
    assert tiny_on_hip.run("gfx1201", "--stage", "correctness").code == 3


def test_pytest_files_can_test_what_a_command_built(wrapped):
    wrapped.write("t.py", "import os\ndef test_a(): assert os.listdir(os.environ['KERNELGATE_BUILD']) == ['a']")
    build = {"sources": ["source"], "command": 'touch "$KERNELGATE_BUILD/a"', "binaries": ["a"]}
    assert wrapped.declare(build=build, correctness={"tests": ["t.py"]}).run("cpu").summary["tests"]["passed"] == 1


@pytest.mark.parametrize("arch", ["gfx908", "sm_87"])
def test_an_arch_that_only_the_compiler_knows(tiny, arch):
    tiny.write("kernelgate.yml", tiny.read("kernelgate.yml").replace("sm_70", arch))
    assert tiny.run(arch, "--stage", "correctness").code == 0
    assert f"the limit of {arch} is not known" in tiny.read("evidence/report/report.md")


def test_one_that_it_does_not_know_is_refused_with_the_nearest(tiny):
    tiny.write("kernelgate.yml", tiny.read("kernelgate.yml").replace("gfx1201", "gfx1210"))
    run = tiny.run("gfx1210")
    assert (run.code, "cannot build gfx1210" in run.messages, 'Did you mean "gfx1' in run.messages) == (3, True, True)
