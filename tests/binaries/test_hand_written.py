"""AMD code objects that clang's HIP front end did not make."""

import subprocess
import sys

import pytest

from kernelgate.binaries.amdgpu_targets import arch_in
from kernelgate.binaries.containers import read_kernels

DESCRIPTOR = """
.rodata
.p2align 6
.amdhsa_kernel NAME
.amdhsa_next_free_vgpr 8
.amdhsa_next_free_sgpr 8
.amdhsa_accum_offset 8
.end_amdhsa_kernel
"""
METADATA = (
    "- {.name: NAME, .symbol: NAME.kd, .kernarg_segment_size: 0, .kernarg_segment_align: 8, .wavefront_size: 64,"
    " .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .sgpr_count: 8, .vgpr_count: 8,"
    " .max_flat_workgroup_size: 256}\n"
)


def assembled(folder, bodies, *flags):
    text = "".join(f".text\n.globl {name}\n.p2align 8\n{name}:\n{body}\ns_endpgm\n" for name, body in bodies.items())
    text += "".join(DESCRIPTOR.replace("NAME", name) for name in bodies)
    text += ".amdgpu_metadata\namdhsa.version: [1, 0]\namdhsa.kernels:\n"
    text += "".join(METADATA.replace("NAME", name) for name in bodies) + ".end_amdgpu_metadata\n"
    (folder / "k.s").write_text(text)
    clang = [sys.executable, "-m", "ziglang", "clang", "-target", "amdgcn-amd-amdhsa"]
    subprocess.run([*clang, *flags, "-c", "k.s"], cwd=folder, check=True)
    return {kernel.name: kernel for kernel in read_kernels(folder / "k.o")}


def test_a_kernel_with_no_size_type_or_target(tmp_path):
    old = assembled(tmp_path, {"a": "s_sleep 1", "b": "s_sleep 2\nloop:\ns_sleep 3"}, "-mcpu=gfx942")
    new = assembled(tmp_path, {"b": "s_sleep 2\nloop:\ns_sleep 4", "a": "s_sleep 1"}, "-mcpu=gfx950:xnack-")
    assert (old["a"].arch, new["a"].arch) == ("gfx942", "gfx950:xnack-")
    assert (old["a"].code_bytes, old["b"].code_bytes) == (8, 12)
    assert old["a"].code_sha256 == new["a"].code_sha256
    assert old["b"].code_sha256 != new["b"].code_sha256


@pytest.mark.parametrize(
    ("target", "arch"),
    [
        ("amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack-"),
        ("amdgcn-amd-amdhsa--gfx10-3-generic", "gfx10-3-generic"),
        ("amdgpu9.42-amd-amdhsa-unknown-gfx942", "gfx942"),
        ("", None),
    ],
)
def test_target_strings(target, arch):
    assert arch_in(target) == arch
