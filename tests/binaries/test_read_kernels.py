import pytest

from kernelgate.binaries.containers import read_kernels
from kernelgate.binaries.names import kernel_name
from kernelgate.builders import toolchains
from kernelgate.builders.toolchains.base import Unit
from kernelgate.config.archs import ARCHS

SOURCE = """
struct Pair { double a, b; };
__device__ __noinline__ float not_a_kernel(float x) { return x * x; }
namespace ops {
template <int N> __global__ void __launch_bounds__(96) stage(float* out, char c, Pair pair) {
  __shared__ float staged[N];
  staged[threadIdx.x] = not_a_kernel(out[c]) + pair.b;
  __syncthreads();
  out[threadIdx.x] = staged[N - 1 - threadIdx.x];
}
template __global__ void stage<64>(float*, char, Pair);
}
extern "C" __global__ void empty() {}
"""
NEIGHBOUR = "__global__ void zeta(float* out) { for (int i = 0; i < 200; ++i) out[i] += out[i + 7] * i; }"


@pytest.fixture(scope="module", params=["gfx1201", "gfx942", "sm_70", "sm_89", "sm_90", "sm_120"])
def binary(request, tmp_path_factory):
    return build(SOURCE, ARCHS[request.param], tmp_path_factory.mktemp(f"{request.param}-"))


def build(source, arch, folder, flags=()):
    (folder / "k.cu").write_text(source)
    toolchain = toolchains.choose(arch, "clang" if "gfx" in arch.name else "nvrtc")
    toolchain.compile(Unit(folder / "k.cu", arch, flags=flags), folder)
    return folder / ("k.hsaco" if "gfx" in arch.name else "k.cubin")


def test_names_resources_and_parameters(binary):
    found = [(each.name, each.shared_bytes, each.max_threads, each.parameter_bytes) for each in read_kernels(binary)]
    assert found == [("empty", 0, 1024, ()), ("ops::stage<64>", 256, 96, (8, 1, 16))]


def test_what_a_format_does_not_record_is_none(binary):
    kernel = read_kernels(binary)[1]
    assert kernel.arch == binary.parent.name.rpartition("-")[0].replace("sm_90", "sm_90a")
    assert kernel.registers > 0 < kernel.code_bytes
    assert kernel.spill_bytes == (0 if binary.suffix == ".hsaco" else None)


def test_the_hash_follows_the_code_and_not_its_place(binary, tmp_path):
    def hashed(source, *flags):
        return read_kernels(build(source, arch, tmp_path, flags))[1].code_sha256

    arch = ARCHS[binary.parent.name.rpartition("-")[0]]
    first, _, rest = SOURCE.partition("namespace ops")
    moved = f"// a comment\n{first}{NEIGHBOUR}\nnamespace ops{rest}"
    original = read_kernels(binary)[1].code_sha256
    assert hashed(moved, "-gline-tables-only" if "gfx" in arch.name else "-lineinfo") == original
    assert hashed(SOURCE.replace("x * x", "x + x")) != original  # a function that it calls


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("plain", "plain"),
        ("_Z4gemmPf", "gemm"),
        ("_Z4gemmILi64ELb1EEvPFvvE", "gemm<64, true>"),
        ("_ZN12_GLOBAL__N_14gemmEv", "gemm"),
        ("_Z1kIDF16_EvPT_", "k<_Float16>"),
        ("__nv_static_22__16dd639d_4_z_cu__Z1hv__Z4gemmPf", "gemm"),
        ("void k<a<b<int> > >(float*)", "k<a<b<int>>>"),
        ("f", "f"),
        ("_Z99broken", "_Z99broken"),
    ],
)
def test_kernel_names(symbol, name):
    assert kernel_name(symbol) == name
