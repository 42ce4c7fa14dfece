"""Which mutants a source has."""

import ast
import textwrap

import pytest

from kernelgate.errors import GateError
from kernelgate.mutate import cuda_source, triton_source
from kernelgate.mutate.one_build import with_switches


@pytest.fixture
def cuda(tmp_path):
    def parse(text, **options):
        (tmp_path / "k.cu").write_bytes(text if isinstance(text, bytes) else text.encode())
        return cuda_source.parse(tmp_path / "k.cu", **options)

    return parse


@pytest.fixture
def triton(tmp_path):
    def parse(body, head="@triton.jit\ndef k(x, x_stride, y_stride):\n"):
        (tmp_path / "k.py").write_bytes((head + textwrap.indent(body, "    ")).encode())
        return triton_source.parse(tmp_path / "k.py")

    return parse


def changes(parsed):
    return [mutant.change for mutant in parsed.mutants]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("if (i < n) return;", ["i < n -> i <= n", "i < n -> false"]),
        ("if (live(i)) x = y;", ["live(i) -> true"]),
        ("x = a && i >= n;", ["a && i >= n -> a", "i >= n -> i > n"]),
        ("__syncthreads(); __syncthreads();", ["drop __syncthreads()", "drop __syncthreads() (2)"]),
        ("x = fminf(a, b);", ["fminf(a, b) -> fmaxf(a, b)"]),
        ("x = n - 1;", ["n - 1 -> n"]),
        ("x = c * a * b;", ["c * a * b -> c * a + b", "c * a -> (c + a)"]),
        ("x = t[a - b][2];", ["t[a - b][2] -> t[2][a - b]", "a - b -> a + b", "t[a - b][2] -> t[a - b][3]"]),
        ("x = f(k_stride, v_stride);", [f"f(k_stride, v_stride) -> f({s}_stride, {s}_stride)" for s in "vk"]),
        ("x = blockIdx.z;", ["x = blockIdx.z -> x = blockIdx.x"]),
        ("x = 0.5f; y = 1e-9f;", ["x = 0.5f -> x = 1.0f"]),
        ("for (; more; i += a - b) {}", ["i += a - b -> i += 2 * (a - b)"]),
        # These would survive every test, or belong to the compiler.
        ("float a; x = a < b; x = i < j ? i : j; x = i + 0;", ["i < j -> true", "i < j -> false", "i + 0 -> i + 1"]),
        ("if (lane == 0) x = y;", []),
        ("constexpr int k = 2 * 3; T t[k + 1]; g<k - 1> v; static_assert(k > 1); if constexpr (k < 2) {}", []),
        ('assert(i < n); printf("%d", i + 1); TABLE_ROW(1, 2); /* a + b */ // a + b\n', []),
    ],
)
def test_the_faults_of_device_code(cuda, code, expected):
    assert sorted(changes(cuda(f"__global__ void k() {{ {code} }}"))) == sorted(expected)


def test_host_code_is_left_alone_and_macros_may_stand_for_keywords(cuda):
    text = """#define ON_GPU __device__ inline
    int before() { return a + b; }
    ON_GPU int own() { return a + b; }
    struct Tile { int at = a + b; static LIB_HOST_DEVICE int known(int* LIB_RESTRICT p) { return a + b; } };
    void launch() { run([=] __device__ (int i) { x = a + b; }, a + b); }
    """
    parsed = cuda(text)
    assert ([mutant.function for mutant in parsed.mutants], parsed.unread_lines) == (
        ["own", "Tile", "known", "lambda"],
        [],
    )
    assert "before" in {mutant.function for mutant in cuda(text, is_all_device_code=True).mutants}


def test_what_the_parser_cannot_read_is_named(cuda):
    parsed = cuda("__global__ void k() {\n  x = a + b;\n  y = @ 3;\n}")
    assert ("a + b -> a - b" in changes(parsed), parsed.unread_lines) == (True, [3])


SPLIT = "__global__ void k() {\n  x = a *  // größer\n    f(b) < n;\n  y = n - 1;\n}\n"


@pytest.mark.parametrize(
    "saved",
    [SPLIT.encode("utf-8-sig"), SPLIT.encode("cp1252"), *(SPLIT.replace("\n", end).encode() for end in ("\r\n", "\r"))],
    ids=["bom", "cp1252", "crlf", "cr"],
)
def test_a_file_gives_the_same_mutants_however_it_was_saved(cuda, saved):
    clean = [(mutant.line, mutant.change) for mutant in cuda(SPLIT).mutants]
    assert [(mutant.line, mutant.change) for mutant in cuda(saved).mutants] == clean
    assert [line for line, _ in clean] == [3, 2, 4]


def test_mutants_and_switches_keep_the_numbers_of_later_lines(cuda):
    mutants = cuda(SPLIT).mutants
    switched, spans = with_switches(dict(enumerate(mutants)))
    assert all(b" y = " in text.splitlines()[3] for text in (switched, *(mutant.mutated for mutant in mutants)))
    [last] = [switched[span.start : span.stop] for span, number in spans if number == 2]
    assert last == b"(kg_is_mutant(2) ? (n) : (n - 1))"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("v = tl.load(x, mask=m, other=0.0)", ["mask=m -> mask=True"]),
        ("v = tl.load(x, m, 0.0)", ["tl.load(x, m, 0.0) -> tl.load(x, True, 0.0)"]),
        ("m = mask & (i < n)", ["mask & (i < n) -> mask", "mask & (i < n) -> i < n", "i < n -> i <= n"]),
        ("tl.debug_barrier()", ["drop tl.debug_barrier()"]),
        ("v = tl.max(v, 0)", ["tl.max(v, 0) -> tl.min(v, 0)"]),
        ("v = tl.program_id(axis=0)", ["axis=0 -> axis=1"]),
        ("v = f(x_stride)", ["f(x_stride) -> f(y_stride)"]),
        ("v = c / a * b", ["c / a * b -> c / a + b", "c / a -> c * a"]),
        ("for i in range(a, n, B):\n    pass", ["range(a, n, B) -> range(a, n, 2 * B)"]),
        ("if i >= n:\n    return", ["i >= n -> False", "i >= n -> i > n"]),
        ("v = tl.arange(0, B // 2)[:, None]\nK: tl.constexpr = B // 2\ntl.static_assert(B > 1)", []),
    ],
)
def test_the_faults_of_a_triton_kernel(triton, code, expected):
    parsed = triton(code)
    assert sorted(changes(parsed)) == sorted(expected)
    assert all(ast.dump(ast.parse(mutant.mutated)) != ast.dump(ast.parse(mutant.source)) for mutant in parsed.mutants)


def test_python_is_mutated_only_in_kernels_and_at_the_right_bytes(triton):
    assert changes(triton("return a + b", head="@numba.jit\ndef f():\n")) == []
    [mutant] = triton('"größer"; v = a + b\r\n', head="\ufeff@triton.jit\r\ndef k():\r\n").mutants
    assert mutant.diff[1] == '"größer"; v = a - b'
    with pytest.raises(GateError, match="not valid Python"):
        triton("v = (")
