import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate import toolchains
from kernelgate.binaries import read_kernels
from kernelgate.binaries.names import kernel_name
from kernelgate.config.archs import ARCHS
from kernelgate.errors import GateError
from kernelgate.toolchains.base import Unit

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


@pytest.fixture(scope="module", params=["gfx1201", "gfx942", "sm_70", "sm_89", "sm_90", "sm_120"])
def binary(request, tmp_path_factory):
    folder, arch = tmp_path_factory.mktemp("binary"), ARCHS[request.param]
    (folder / "k.cu").write_text(SOURCE)
    toolchains.choose(arch, "clang" if "gfx" in arch.name else "nvrtc").compile(Unit(folder / "k.cu", arch), folder)
    return folder / ("k.hsaco" if "gfx" in arch.name else "k.cubin")


def test_names_resources_and_parameters(binary):
    found = [(each.name, each.shared_bytes, each.max_threads, each.parameter_bytes) for each in read_kernels(binary)]
    assert found == [("empty", 0, 1024, ()), ("ops::stage<64>", 256, 96, (8, 1, 16))]


@given(st.floats(0, 0.8))
def test_a_truncated_binary_is_a_clear_error(binary, share):
    data, damaged = binary.read_bytes(), binary.with_name("damaged")
    damaged.write_bytes(data[: int(len(data) * share)])
    with pytest.raises(GateError, match="damaged is not a readable cubin or AMD code object"):
        read_kernels(damaged)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("plain", "plain"),
        ("_Z4gemmPf", "gemm"),
        ("_Z4gemmILi64ELb1EEvPFvvE", "gemm<64, true>"),
        ("_ZN12_GLOBAL__N_14gemmEv", "gemm"),
        ("_Z99broken", "_Z99broken"),
    ],
)
def test_kernel_names(symbol, name):
    assert kernel_name(symbol) == name
