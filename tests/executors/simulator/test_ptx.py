"""The PTX translator's decisions, and a compiled suite that needs it. tests/ptx has the tests that need nvcc."""

import numpy as np
import pytest

from kernelgate.errors import GateError
from kernelgate.executors.simulator.ptx import translate
from kernelgate.executors.simulator.ptx.module import Module
from tests.projects import Folder

HEAD = ".version 8.0\n.target sm_89\n.address_size 64\n"
INLINE = 'asm("mul.f32 %0, %1, %2;" : "=f"(out[i]) : "f"(factor), "f"(in[i]));'


def described(body, after=""):
    kernel = f".visible .entry k() {{\n.reg .b32 %r<4>;\n{body}\n}}\n"
    return translate(Module([HEAD + kernel + after]), ["k"])[1]


@pytest.mark.parametrize(
    "instruction",
    [
        "tex.1d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [%r0, {%r1}]",
        "add.oob.f32 %r0, %r1, %r2",
        "add.f32x2 %r0, %r1, %r2",
        "popc.f32 %r0, %r1",
        "max.f32 %r0, %r1, %r2, %r3",
        "mov.u32 %r0, %clusterid.x",
        "vadd4.u32.u32.u32 %r0.b10, %r1, %r2, %r3",
        "ld.shared::cluster.u32 %r0, [%r1]",
        "mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%r0, %r1}, {%r0, %r1}, {%r0, %r1}, {%r0, %r1}, %r2, 0",
        "call.uni malloc, ()",
    ],
)
def test_an_unknown_opcode_type_modifier_or_operand_is_never_guessed(instruction):
    assert list(described(f"add.s32 %r0, %r1, 1; {instruction};").unknown.values()) == [instruction]


def test_a_line_is_the_authors_and_not_a_vendors():
    body = """
        .loc 1 30 5
        .loc 2 12 3, function_name $L0, inlined_at 1 30 5
        .loc 3 449 9, function_name $L1, inlined_at 2 12 3
        trap;
    """
    files = '.file 1 "/a//norm.cu"\n.file 2 "/a/sum.cuh"\n.file 3 "/usr/local/cuda/include/cuda_fp16.hpp"\n'
    assert described(body, files).line_of(1) == "sum.cuh:12 (from norm.cu:30)"
    assert "-lineinfo" in described("trap;").line_of(1)


def test_variables_start_with_their_values_and_with_addresses():
    variables = ".const .f32 a[] = {0f3F800000, -2.0};\n.global .u64 b = generic(a)+4;\n"
    variables += ".global .u8 c[4] = {0xFF(generic(a)), 0xFF00(generic(a)), -1};"
    contents = list(Module([HEAD + variables]).contents([0x1234, 0, 0]))
    assert contents == [np.float32([1, -2]).tobytes(), (0x1238).to_bytes(8, "little"), b"\x34\x12\xff"]


def test_ptx_that_is_cut_off_is_refused():
    with pytest.raises(GateError, match="no end"):
        Module([f"{HEAD}.entry k() {{ ret;"])


def test_a_suite_with_inline_ptx_runs_with_the_same_checks(tiny):
    tiny.edit("scale.cu", "if (i < count) out[i] = factor * in[i];", f"if (i < count) {INLINE}")
    assert tiny.run("sm_70", "--stage", "correctness").code == 0
    assert tiny.manifest("correctness-simulated")["simulator"] == "ptx"
    tiny.edit("scale.cu", "if (i < count)", "if (i <= count)")
    run = tiny.run("sm_70", "--stage", "correctness")
    assert run.codes == ["out-of-bounds"]
    assert "scale_plain at scale.cu:4" in run.messages


@pytest.mark.parametrize(
    ("arch", "program", "words"), [("gfx942", "true", "like sm_89"), ("sm_89", "absent", "not a program")]
)
def test_simulate_refuses_what_it_cannot_run(tmp_path, arch, program, words):
    run = Folder(tmp_path).kernelgate("simulate", "--arch", arch, "--", program)
    assert (run.code, words in run.stderr) == (2, True)
