import pytest

from kernelgate.binaries.code import Code
from kernelgate.binaries.inventory import Inventory, difference
from kernelgate.builders import toolchains
from kernelgate.builders.toolchains.base import Unit
from kernelgate.config.archs import ARCHS
from kernelgate.evidence.manifest import Kernel
from tests.projects import Folder

OLD = """
template <int N> __global__ void fill(float* out) { for (int i = 0; i < N; ++i) out[i * 3] = i; }
template __global__ void fill<1>(float*);
template __global__ void fill<2>(float*);
__global__ void stage(float* out) {
  __shared__ float s[32];
  s[out[0] > 0] = 1, __syncthreads(), out[1] = s[threadIdx.x];
}
"""
NEW = OLD.replace("fill<2>", "fill<9>").replace("s[32]", "s[64]")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("inventory"))
    for name, source in (("old.cu", OLD), ("new.cu", NEW)):
        folder.write(name, source)
        for arch, toolchain in (("gfx942", "clang"), ("sm_90", "nvrtc")):
            toolchains.choose(ARCHS[arch], toolchain).compile(Unit(folder.root / name, ARCHS[arch]), folder.root)
    return folder


def test_one_entry_for_each_kernel_and_arch(folder):
    run = folder.kernelgate("inventory", "old.hsaco", "old.cubin", "--json")
    found = {(each["name"], each["arch"]): each for each in run.summary["kernels"]}
    assert run.code == 0
    assert found.keys() == {(name, arch) for name in ("fill<1>", "fill<2>", "stage") for arch in ("gfx942", "sm_90a")}
    assert [
        (found["stage", arch]["shared_bytes"], found["stage", arch]["spill_bytes"]) for arch in ("gfx942", "sm_90a")
    ] == [(128, 0), (128, None)]


def test_the_overview(folder):
    words = " ".join(folder.kernelgate("inventory", "new.hsaco", "--top", "1").stdout.split())
    assert "3 kernels." in words
    assert "Templates by size, the first 1 of 2:" in words
    assert "Kernels by size, the first 1 of 3:" in words
    assert " fill 2 " in words
    assert " fill<9> gfx942 " in words
    assert "No kernel spills." in words


def test_what_changed(folder):
    run = folder.kernelgate("inventory", "new.cubin", "--against", "old.cubin", "--json")
    names = [[each["name"] for each in run.summary[key]] for key in ("added", "removed", "changed")]
    assert (run.code, names) == (0, [["fill<9>"], ["fill<2>"], ["stage"]])
    said = folder.kernelgate("inventory", "new.cubin", "--against", "old.cubin").stdout
    assert "1 added, 1 removed, 1 changed, 1 unchanged" in said
    assert "128 → 256" in said


@pytest.mark.parametrize(
    ("words", "cause", "kernels"),
    [
        (["old.cu", "old.cubin"], "old.cu holds no kernel: found no CUDA or HIP code", 3),
        (["old.ptx"], "old.ptx holds no kernel: found only PTX for sm_90a", 0),
        (["absent.so"], "absent.so cannot be read: No such file or directory", 0),
        (["."], ". is a folder. Name the binaries in it", 0),
        (["old.cubin", "--arch", "sm_90", "--arch", "sm_89"], "no machine code for sm_89: found kernels for sm_90a", 3),
        (["old.cubin", "--kernel", "gemm*"], "no kernel is named like gemm*", 0),
        (["old.cubin", "--against", "old.cu"], "--against: old.cu holds no kernel", 3),
    ],
)
def test_absence_is_red(folder, words, cause, kernels):
    run = folder.kernelgate("inventory", "--json", *words)
    assert (run.code, len(run.summary["kernels"])) == (1, kernels)
    assert cause in run.messages
    assert cause in run.stderr


def kernel(symbol, code="a", **more):
    return Kernel(name="k", symbol=symbol, shared_bytes=0, max_threads=1, parameter_bytes=(), code_sha256=code, **more)


def test_overloads_are_paired_by_signature():
    found = difference([kernel("_Z1kf", "a"), kernel("_Z1kd", "b")], [kernel("_Z1kd", "c"), kernel("_Z1kf", "d")])
    assert [(then.symbol, now.symbol) for then, now in found.changed] == [("_Z1kf", "_Z1kf"), ("_Z1kd", "_Z1kd")]


def test_ptx_only_archs_and_spills_are_listed_apart():
    kernels = [
        kernel("stack", stack_bytes=8),
        kernel("array", stack_bytes=8, spill_bytes=0),
        kernel("s", spill_bytes=64),
    ]
    codes = (
        Code("sm_90", 1, kernels=kernels),
        Code("sm_90", 1, "PTX"),
        Code("sm_120", 1, "PTX"),
        Code("sm_75", 1, "PTX"),
    )
    found = Inventory([("lib.so", code) for code in codes])
    assert found.only_as("PTX") == ["sm_75", "sm_120"]
    assert [each.symbol for each in found.spilling] == ["s", "stack"]
