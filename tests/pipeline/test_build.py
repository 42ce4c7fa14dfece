"""Faults planted in a real build."""

import pytest

from kernelgate.formats import lock_file

KERNELS = "kernels: [scale_plain, scale_fast]"
HUNGRY = """
__global__ void __launch_bounds__(1024) hungry(volatile float* x) {
  float held[HELD];
#pragma unroll
  for (int i = 0; i < HELD; ++i) held[i] = x[i + threadIdx.x];
#pragma unroll
  for (int i = 0; i < HELD; ++i) x[i] = held[HELD - 1 - i];
}
"""


def declare(project, *lines):
    project.edit("kernelgate.yml", "sources: [scale.cu]", "\n      ".join(["sources: [scale.cu]", *lines]))


def build(project, *words, arch="gfx1201"):
    return project.run(arch, "--stage", "build", *words)


def test_an_extra_instance_and_a_missing_one(tiny):
    tiny.append("scale.cu", "template <int N> __global__ void tile() {}\ntemplate __global__ void tile<32>();")
    tiny.write("gfx1201.default.txt", "\ufeff# instances\r\n\r\ntile<16>\r\n")
    declare(tiny, "kernels_file: '{arch}.{variant}.txt'")
    tiny.edit("kernelgate.yml", "archs: [gfx1201, sm_70, sm_90]", "archs: [gfx1201]")
    run = build(tiny)
    assert (run.code, run.codes) == (1, ["missing-kernel", "unexpected-kernel"])
    assert 'tile<16> is declared, but is in no binary. Did you mean "tile<32>"?' in run.messages


@pytest.mark.parametrize("arch", ["gfx1201", "sm_70"])
def test_a_forced_spill_is_red_until_it_is_locked(tiny, arch):
    tiny.append("scale.cu", f"#define HELD 4\n{HUNGRY}")
    tiny.edit("kernelgate.yml", KERNELS, "kernels: [scale_plain, scale_fast, hungry]")
    declare(tiny, "lock: kernels.lock")
    assert build(tiny, arch=arch).codes == ["no-lock"]
    assert tiny.kernelgate("lock", arch).stdout == "kernels.lock: updated\n"
    assert build(tiny, arch=arch).code == 0

    tiny.edit("scale.cu", "HELD 4", "HELD 300")
    run = build(tiny, arch=arch)
    assert (run.code, set(run.codes)) == (1, {"new-spill", "resource-growth"})
    assert "hungry now spills" in run.messages
    tiny.kernelgate("lock", arch)
    assert build(tiny, arch=arch).code == 0


def test_an_unknown_compiler_is_gated_on_names_alone(tiny):
    declare(tiny, "lock: kernels.lock")
    small = lock_file.Resources(registers=0, shared_bytes=0, code_bytes=1)
    known = {"scale_plain": small, "scale_fast": small}
    lock_file.write(tiny.root / "kernels.lock", {"gfx1201": {"default": {"hipcc 9": known}}})
    assert build(tiny).code == 0
    assert "kernels.lock knows hipcc 9, and has no figures of clang" in tiny.read("evidence/report/report.md")

    locked = {"gfx1201": {"default": {"hipcc 9": known | {"gone": small}}, "dropped": {"hipcc 9": known}}}
    lock_file.write(tiny.root / "kernels.lock", locked | {"sm_70": {"default": {"nvcc 9": known}}})
    assert build(tiny).codes == ["stale-lock"]
    tiny.kernelgate("lock", "gfx1201")
    locked = lock_file.read(tiny.root / "kernels.lock")
    assert (list(locked), list(locked["gfx1201"])) == (["gfx1201", "sm_70"], ["default"])
    assert locked["gfx1201"]["default"]["hipcc 9"] == known


def test_lock_leaves_a_file_that_it_cannot_read(tiny):
    declare(tiny, "lock: kernels.lock")
    tiny.write("kernels.lock", "<<<<<<< ours\n")
    assert (tiny.kernelgate("lock").code, tiny.read("kernels.lock")) == (1, "<<<<<<< ours\n")
    assert "the lock file kernels.lock" in build(tiny).messages


def test_generated_files_must_reproduce(tiny):
    tiny.write("make.py", "open('made/a.h', 'w').write('// one\\n// two\\n')")
    tiny.write("made/a.h", "// one\n// two\n")
    declare(tiny, "generated: {command: python make.py, sources: [make.py], files: [made/*.h]}")
    assert build(tiny).code == 0

    tiny.edit("made/a.h", "two", "mine")
    tiny.write("made/b.h", "")
    run = build(tiny)
    assert (run.code, run.codes) == (1, ["not-reproduced"] * 2)
    assert "made/a.h differs from what is generated, from line 2" in run.messages
    assert "made/b.h is no longer generated" in run.messages
    assert "mine" in tiny.read("made/a.h")


@pytest.mark.parametrize(
    ("size", "codes"),
    [
        ("{bytes: 100}", ["size-budget"] * 2),
        ("{base: bare, ratio: 1.01}", ["size-budget"]),
        ("{base: bare, ratio: 9}", []),
    ],
)
def test_size_budgets_and_the_table_of_variants(tiny, size, codes):
    tiny.write("bare.cu", "__global__ void nothing() {}")
    declare(tiny, f"size: {size}")
    bare = "bare: {stages: [build], build: {sources: [bare.cu], kernels: [nothing]}}"
    tiny.edit("kernelgate.yml", "    build:", f"    variants:\n      {bare}\n    build:")
    assert build(tiny).codes == codes
    report = tiny.read("evidence/report/report.md")
    assert "| gfx1201/tiny+bare | clang" in report
    assert ("%) over bare |" in report) == ("bare" in size)


def test_a_size_budget_against_a_commit(tiny):
    declare(tiny, "size: {ratio: 1.01}")
    commit = tiny.commit()
    tiny.append("scale.cu", "__global__ void more() {}")
    tiny.edit("kernelgate.yml", KERNELS, "kernels: [scale_plain, scale_fast, more]")
    assert build(tiny).code == 0
    assert "its size against a commit, which needs --against" in tiny.read("evidence/report/report.md")
    assert build(tiny, "--against", commit).codes == ["size-budget"]


def test_a_kernel_that_no_case_launches_is_listed_and_can_fail(tiny):
    tiny.append("scale.cu", "__global__ void idle() {}\n__global__ void spare() {}")
    tiny.edit("kernelgate.yml", KERNELS, "kernels: [scale_plain, scale_fast, idle, spare]")
    declare(tiny, "must_launch: [scale_*, idle]")
    run = tiny.run("gfx1201")
    assert (run.code, run.codes) == (1, ["unlaunched-kernel"])
    assert "no case launched idle at level simulated" in run.messages
    assert "- idle\n- spare\n" in tiny.read("evidence/report/report.md").partition("## Never launched")[2]
    assert tiny.kernelgate("collect", "evidence", "--out", "again").code == 1
