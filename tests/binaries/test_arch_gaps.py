"""A library in which one object lacks the arch."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from kernelgate.binaries.code import Code
from kernelgate.binaries.containers import read_code
from kernelgate.binaries.inventory import Inventory, arch_gaps, take_inventory
from kernelgate.evidence.manifest import Kernel


def code(container, arch, *names):
    kernels = [
        Kernel(name=name, symbol=name, arch=arch, shared_bytes=0, max_threads=1, parameter_bytes=()) for name in names
    ]
    return Code(arch, 1, kernels=kernels, container=container)


def gaps(*codes, patterns=()):
    whole = [code(0, "sm_75", "norm"), code(0, "sm_90a", "norm")]
    found = Inventory([(Path("lib.so"), piece) for piece in (*whole, *codes)])
    return [problem.message for problem in arch_gaps(found, "sm_90", patterns)]


def test_the_object_and_its_kernels_are_named():
    assert gaps(replace(code(1, "sm_75", "gemm"), member="gemm.o")) == [
        "gemm.o in lib.so has no machine code for sm_90: found kernels for sm_75. Missing on sm_90: gemm."
    ]
    [message] = gaps(Code("sm_90", 1, "PTX", container=1, ptx_entries=["_Z4gemmPf"]))
    assert "found only PTX for sm_90. Missing on sm_90: gemm." in message


@pytest.mark.parametrize(
    "codes",
    [
        [code(1, "sm_75", "gemm"), code(2, "sm_90", "gemm")],
        [code(1, "sm_75", "gemm", "gemm_for_turing"), code(1, "sm_90", "gemm")],
        [code(1, "sm_75")],
        [code(1, "gfx942", "gemm")],
        [code(None, "sm_75", "gemm")],
    ],
    ids=["built apart", "compiled for both", "no kernels", "another vendor", "a lone cubin"],
)
def test_what_is_no_gap(codes):
    assert gaps(*codes) == []


def test_patterns_narrow_the_check_and_a_long_list_is_cut():
    many = [code(at, "sm_75", f"gemm<{at}>") for at in range(1, 31)]
    assert [len(gaps(*many, patterns=patterns)) for patterns in (["norm"], ["gemm<7>"], [])] == [0, 1, 11]


def test_archives_name_their_members(files, tmp_path):
    shutil.copy(files / "hip.o", tmp_path / "a_name_too_long_for_the_header.o")
    subprocess.run(["ar", "rc", "lib.a", "a_name_too_long_for_the_header.o"], cwd=tmp_path, check=True)
    found = read_code(tmp_path / "lib.a")
    assert {piece.member for piece in found} == {"a_name_too_long_for_the_header.o"}
    assert len({piece.container for piece in found}) == 2
    assert take_inventory([tmp_path / "lib.a"], ["gfx942", "gfx1201"], []).problems == []


def test_each_cubin_is_traced_to_its_fat_binary(fatbin, tmp_path):
    (tmp_path / "two.fatbin").write_bytes(fatbin.read_bytes() * 2)
    one = [(piece.arch, piece.form) for piece in read_code(fatbin)]
    found = read_code(tmp_path / "two.fatbin")
    for start in 0, fatbin.stat().st_size:
        assert [(piece.arch, piece.form) for piece in found if piece.container == start] == one
