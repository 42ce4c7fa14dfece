"""A Triton suite from end to end with no GPU, on examples/triton_norm."""

import json

import pytest

from tests.projects import Folder


@pytest.fixture
def example(tmp_path):
    return Folder.copy("examples/triton_norm", tmp_path / "norm")


def test_the_example_passes_and_leaves_real_code_objects(example):
    run = example.run("gfx1201")
    assert run.stages == {
        "build": ("passed", "built"),
        "correctness": ("passed", "simulated"),
        "equivalence": ("passed", "simulated"),
        "throughput": ("not-run", "built"),
    }
    report = example.read("evidence/report/report.md")
    assert "Triton's interpreter ran its source" in report
    assert "route eager, whose kernels are not Triton's" in report
    listed = example.kernelgate("inventory", "--json", *example.root.glob("evidence/**/*.hsaco")).summary["kernels"]
    assert [(kernel["name"], kernel["arch"]) for kernel in listed] == [("fused_rms_norm", "gfx1201")] * 3


def test_a_fallback_and_a_kernel_that_nothing_launches_are_red(example):
    example.edit("kernelgate.yml", "env: {FUSED_NORM: 1}", "env: {FUSED_NORM: 0}")
    assert example.run("sm_90", "--stage", "correctness").codes == ["no-launch"]
    example.edit("kernelgate.yml", "env: {FUSED_NORM: 0}", "env: {FUSED_NORM: 1}")
    example.append("norm.py", "@triton.jit\ndef unused(x):\n    tl.store(x, 0)\n")
    run = example.run("sm_90")
    assert (run.codes, "no case launched unused" in run.messages) == (["unlaunched-kernel"], True)


def test_a_kernel_that_grows_is_red_by_the_lock_file_and_is_listed_against_the_base(example):
    example.edit("kernelgate.yml", 'must_launch: ["*"]', "lock: kernels.lock")
    assert example.kernelgate("lock", "sm_90").code == 0
    assert example.read("kernels.lock").count("fused_rms_norm(*bf16, block=") == 3
    base = example.commit()
    example.edit("norm.py", "row * scale *", "(row + tl.sin(row) * 1e-30) * scale *")
    run = example.run("sm_90", "--stage", "correctness", "--against", base)
    assert (run.summary["tests"]["passed"], "resource-growth" in run.codes) == (3, True)
    assert [(change["kind"], change["change"]) for change in run.summary["changes"]] == [("kernel", "changed")] * 3
    assert "block=4096" in example.read("evidence/report/changes.md")


def test_what_init_writes_runs_the_kernel(example):
    for name in ("kernelgate.yml", "noxfile.py", "test_arms.py", "test_speed.py", "arms.py"):
        (example.root / name).unlink()
    example.edit("norm.py", 'os.environ.get("FUSED_NORM") == "1" and ', "")
    example.edit("norm.py", "tl.load(weight + columns, inside)", "tl.load(weight + columns)")
    assert example.kernelgate("init", "--arch", "gfx950").code == 0
    run = example.run("gfx950")
    assert (run.codes, run.summary["tests"]["passed"]) == (["out-of-bounds"], 2)
    assert json.loads(example.read("evidence/*/*/correctness-*/manifest.json"))["simulator"] == "triton"


def test_reuse_keeps_the_cases_and_the_code_objects_of_an_unchanged_kernel(example):
    example.append("norm.py", "@triton.jit\ndef fill(x):\n    tl.store(x, 1.0)\n")
    example.append(
        "test_values.py",
        """
        def test_fill():
            import norm
            norm.fill[(1,)](x := torch.zeros(1, device="cuda"))
            assert x.item() > 0
        """,
    )
    words = "sm_90", "--stage", "correctness", "--reuse"
    assert example.run(*words).summary["tests"]["passed"] == 4
    example.edit("norm.py", "tl.store(x, 1.0)", "tl.store(x, -1.0)  # wrong")
    run = example.run(*words)
    assert (run.codes, run.summary["stages"][1]["reused"]) == (["case-failed"], {"no commit": 3})
    assert len(list(example.root.glob("evidence/sm_90/**/*.cubin"))) == 4
