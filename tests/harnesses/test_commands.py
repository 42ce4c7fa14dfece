"""What a wrapped suite's build and test commands are given, and what is taken from them."""

import json
import shutil

import pytest

from kernelgate.builders import toolchains
from kernelgate.builders.toolchains.base import Unit
from kernelgate.config.archs import ARCHS
from tests.projects import REPOSITORY


def with_cubins(wrapped, *archs, **build):
    """A build that copies the tiny suite's cubins, and notes what it was given."""
    wrapped.write("made/.keep", "")
    for arch in archs:
        source = shutil.copy(REPOSITORY / "tests/tiny/scale.cu", wrapped.root / f"made/{arch}.cu")
        toolchains.choose(ARCHS[arch], "nvrtc").compile(Unit(source, ARCHS[arch]), wrapped.root / "made")
    command = 'cp made/*.cubin "$KERNELGATE_BUILD"; echo "$CMAKE_CUDA_ARCHITECTURES $TORCH_CUDA_ARCH_LIST" >> .builds'
    return {"sources": ["made"], "command": command, "binaries": ["*.cubin"], **build}


def test_one_fat_build_serves_two_archs_and_each_is_gated_alone(wrapped):
    build = with_cubins(wrapped, "sm_86", "sm_120", fat=True, kernels=["scale_plain", "scale_fast"])
    wrapped.declare(archs=["sm_86", "sm_120", "sm_89"], build=build)
    assert [wrapped.run(arch).code for arch in ("sm_86", "sm_120")] == [0, 0]
    assert "no kernel for sm_89: found kernels for sm_86, sm_120" in wrapped.run("sm_89").messages
    assert wrapped.read(".builds") == "86;120;89 8.6;12.0;8.9\n"


def test_a_library_is_locked_by_the_compiler_that_it_names(wrapped):
    wrapped.declare("sm_120", build=with_cubins(wrapped, "sm_120", lock="kernels.lock", within=["*fast"]))
    assert wrapped.kernelgate("lock").code == wrapped.run("sm_120").code == 0
    assert "ptxas 12.9" in wrapped.read("kernels.lock")
    assert "scale_plain" not in wrapped.read("kernels.lock")


def test_amd_build_tools_get_their_forms_and_zero_kernels_must_be_declared(wrapped):
    build = {"sources": ["source"], "command": 'echo $GPU_TARGETS > "$KERNELGATE_BUILD/a"', "binaries": ["a"]}
    assert wrapped.declare("gfx942", build=build).run("gfx942").codes == ["no-kernels"]
    assert wrapped.declare("gfx942", build=build | {"counts": {"*": 0}}).run("gfx942").code == 0
    assert wrapped.read("evidence/*/*/*/bin/a") == "gfx942\n"


def test_with_no_gpu_it_builds_and_says_that_it_can_do_no_more(wrapped):
    wrapped.declare("sm_86", build=with_cubins(wrapped, "sm_86"), correctness={"command": "true"})
    run = wrapped.run("sm_86")
    assert (run.code, run.stages) == (3, {"build": ("passed", "built"), "correctness": ("machine-fault", "built")})
    assert "can only be built and inventoried" in run.messages


def test_a_result_file_of_an_earlier_run_is_never_accepted(wrapped, junit):
    wrapped.declare(
        correctness={"command": f"test -e .ran || {junit('a', to='out.xml')}; touch .ran", "results": ["*.xml"]}
    )
    assert wrapped.run("cpu").summary["tests"]["passed"] == 1
    run = wrapped.run("cpu")
    assert (run.code, run.codes) == (1, ["stale-result"])
    assert "out.xml is left from an earlier run" in run.messages


def test_package_versions_are_part_of_the_evidence(wrapped, junit):
    wrapped.declare(build={"sources": ["source"], "packages": ["pytest"]}, correctness={"command": junit("a")})
    wrapped.run("cpu")
    assert wrapped.manifest("correctness-hardware")["build"]["packages"] == [f"pytest=={pytest.__version__}"]
    wrapped.edit("kernelgate.yml", "- pytest", "- no-such-package")
    assert wrapped.run("cpu").code == 3


@pytest.mark.parametrize(
    ("cases", "other_command", "orphans"),
    [
        (["tests.test_a:x", "deep.test_a.TestIt:y", "GemmTest:Small"], "true", []),
        (["tests.test_a:x"], "true", ["tests/deep/test_a.py", "tests/gemm_test.cu"]),
        (["tests.test_a:x", "gemm"], "pytest tests/deep", []),
        (["tests.test_a:x", "gemm"], "pytest tests -m slow", ["tests/deep/test_a.py"]),
    ],
)
def test_a_test_file_that_nothing_runs_is_red(wrapped, junit, cases, other_command, orphans):
    for name in ("test_a.py", "deep/test_a.py", "gemm_test.cu", "conftest.py"):
        wrapped.write(f"tests/{name}", "")
    other = {"commands": {"c": other_command}, "baseline": {}, "candidate": {}}
    wrapped.declare(test_folders=["tests"], correctness={"command": junit(*cases)}, equivalence=other)
    problems = wrapped.run("cpu", "--stage", "correctness").summary["problems"]
    assert [(each["code"], each["message"].split()[5]) for each in problems] == [
        ("orphan-test", name) for name in orphans
    ]


def test_so_it_is_in_a_compiled_suite(tiny):
    tiny.write("test_forgotten.py", "def test_it(): pass")
    tiny.edit("kernelgate.yml", "    path: .", "    path: .\n    test_folders: [.]")
    assert tiny.run("gfx1201", "--stage", "correctness").codes == ["orphan-test"]


def test_a_command_that_ignores_its_shard_is_caught(wrapped, junit):
    wrapped.declare(correctness={"command": junit("a", "b")})
    assert [wrapped.run("cpu", "--shard", shard).code for shard in ("1/2", "2/2")] == [0, 0]
    assert wrapped.kernelgate("collect", "evidence/cpu", "--out", "../report", "--json").codes == ["repeated-case"]


def test_several_gpus_are_locked_together_and_no_other_is_visible(wrapped, junit, tiny_on_hip):
    locks = "for lock in /tmp/kernelgate-locks/*; do flock -n $lock true || echo $lock >> .held; done"
    command = f"{junit('a')}; echo $HIP_VISIBLE_DEVICES > .visible; {locks}"
    wrapped.env = tiny_on_hip.env | {"STAND_IN_GPUS": "3"}
    assert wrapped.declare("gfx1201", gpus=2, correctness={"command": command}).run("gfx1201").code == 0
    assert wrapped.read(".visible") == "0,1\n"
    domain = wrapped.manifest("correctness-hardware")["device"]["identity"][:-6]
    assert wrapped.read(".held").count(domain) == 2
    run = wrapped.declare("gfx1201", gpus=4, correctness={"command": command}).run("gfx1201")
    assert (run.code, "needs 4 gfx1201 GPUs, and there are 3" in run.messages) == (3, True)


def counting(*lines):
    return "; ".join(f"echo '{json.dumps(line)}' >> \"$KERNELGATE_COUNTERS\"" for line in lines) or "true"


FAST = {"kernel": "fast<1>", "case": "a", "count": 2, "labels": {"row": 7}}


@pytest.mark.parametrize(
    ("lines", "declared", "said"),
    [
        ([FAST, FAST | {"rank": 1}], {"launches": [{"route": "fast", "count": 2, "ranks": 2, "case": "a"}]}, None),
        ([FAST], {"launches": [{"route": "fast", "count": 2, "ranks": 2}]}, "found 0 on rank 1"),
        ([FAST], {"launches": [{"route": "fast", "case": "*"}]}, "found 0 in b"),
        ([FAST], {"launches": [{"route": "fast", "case": "c"}]}, "there is no such case"),
        ([FAST], {"launches": [{"kernel": "fast*", "labels": {"row": 7}}, {"route": "slow", "count": 0}]}, None),
        ([FAST], {"launches": [{"kernel": "fast*", "labels": {"row": 8}}]}, "with row=8, and found 0"),
        ([], {"launches": [{"route": "slow", "count": 0}]}, "Nothing reported a launch"),
        ([FAST], {"route": "fast"}, None),
        ([FAST, {"kernel": "slow"}], {"route": "fast"}, "but launched fast<1> × 2 (route fast), slow × 1"),
        ([FAST, {"kernel": "slow", "case": "b"}], {"routes": {"fast": 2}}, "expected 2 cases on route fast, ran 1"),
        ([{"kernal": "fast"}], {}, "$KERNELGATE_COUNTERS cannot be read"),
    ],
)
def test_a_programs_own_counters_prove_its_routes(wrapped, junit, lines, declared, said):
    stage = {"command": f"{junit('a', 'b')}; {counting(*lines)}", **declared}
    run = wrapped.declare(routes={"fast": ["fast<*>"], "slow": ["slow"]}, correctness=stage).run("cpu")
    assert run.code == bool(said)
    assert said in run.messages if said else "route not proven" not in wrapped.report
    assert said or "| fast\\<1\\> | 0 | 2 | row=7 |" in wrapped.report


def test_an_incremental_build_keeps_a_warning_of_ptxas_until_the_kernel_changes(wrapped):
    warning = "wgmma.mma_async instructions are serialized due to ill formed pipeline stage in the function 'k'"
    command = 'cp k.cubin "$KERNELGATE_BUILD"; cat printed'
    build = {"sources": ["k.cu", "printed"], "command": command, "binaries": ["k.cubin"], "incremental": True}
    wrapped.declare("sm_90", build=build)

    def doubts_after(value, printed):
        wrapped.write("k.cu", f'extern "C" __global__ void k(int* x) {{ *x = {value}; }}')
        wrapped.write("printed", printed)
        toolchains.choose(ARCHS["sm_90"], "nvrtc").compile(Unit(wrapped.root / "k.cu", ARCHS["sm_90"]), wrapped.root)
        return [doubt["code"] for doubt in wrapped.run("sm_90").summary["doubts"]]

    assert doubts_after(1, warning) == doubts_after(1, "nothing to compile") == ["serialised-wgmma"]
    assert doubts_after(2, "compiled again") == []
