"""Every form of every instruction on the simulator, against exact arithmetic and against a GPU.

With no GPU, KERNELGATE_GPU_RESULTS may name a file that on_gpu.py wrote on another machine.
"""

import os
import subprocess

import ml_dtypes
import numpy as np
import pytest

from kernelgate.builders.ptx import build_library
from kernelgate.evidence.manifest import Kernel
from kernelgate.executors.base import Launch
from kernelgate.executors.simulator.findings import Region
from kernelgate.executors.simulator.libraries import PtxLibrary
from tests.ptx import exact, on_gpu
from tests.ptx.form import LANES, THREADS, module
from tests.ptx.on_gpu import FORMS

_REFERENCED_THREADS = 256  # exact arithmetic is slow
OPCODES = sorted({form.name.partition(".")[0] for form in FORMS})


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    path, symbols = tmp_path_factory.mktemp("forms") / "forms.so", [f"form{at}" for at in range(len(FORMS))]
    build_library(module(FORMS), symbols, path)
    library, results = PtxLibrary(path, LANES), []
    for form, symbol in zip(FORMS, symbols, strict=True):
        arrays = form.inputs, np.zeros((len(form.results), THREADS), np.uint64)
        regions = [Region("", array.ctypes.data, array.nbytes, shared=False) for array in arrays]
        kernel = Kernel(name=form.name, symbol=symbol, shared_bytes=0, max_threads=LANES, parameter_bytes=(8, 8))
        arguments = [region.start.to_bytes(8, "little") for region in regions]
        library.run(Launch(kernel, (THREADS // LANES, 1, 1), (LANES, 1, 1), 0, arguments), regions)
        results.append((form, arrays[1]))
    return results


@pytest.fixture(scope="module")
def of_gpu():
    if file := os.environ.get("KERNELGATE_GPU_RESULTS"):
        with np.load(file) as kept:
            return dict(kept)
    try:
        return on_gpu.run(FORMS)
    except on_gpu.NoGpu:
        pytest.skip("needs an NVIDIA GPU of sm_89 or later")


def agree(kind, ours, theirs, error):
    """Bit for bit, except that one NaN is as good as another."""
    if kind.endswith("x2"):
        halves = (divmod(bits, 1 << exact.width(kind) // 2) for bits in (ours, theirs))
        return all(agree(kind[:-2], *pair, error) for pair in zip(*halves, strict=True))
    if ours == theirs or kind not in exact.FORMATS:
        return ours == theirs
    x, y, (relative, absolute) = exact.value(kind, ours), exact.value(kind, theirs), error
    is_near = abs(ours - theirs) == 1 or abs(x - y) <= relative * abs(y) + absolute  # the first: our own rounding
    return (x != x and y != y) or (any(error) and is_near)


def mismatches(form, ours, theirs):
    theirs = np.asarray(theirs, np.uint64)
    wrong = [
        f"{form.name}: {[hex(own) for own in form.inputs[:, thread]]} gave {x:#x} in d{at}, and not {y:#x}"
        for at, thread in np.argwhere(ours != theirs)
        if not agree(form.results[at], x := int(ours[at, thread]), y := int(theirs[at, thread]), form.error)
    ]
    return [f"{wrong[0]} ({len(wrong)} in all)"] if wrong else []


def reference(form):
    threads = form.inputs[:, :_REFERENCED_THREADS].T.tolist()
    if form.is_by_wave:
        results = [own for first in range(0, len(threads), LANES) for own in form.reference(threads[first:][:LANES])]
    else:
        results = [form.reference(*sources) for sources in threads]
    rows = [own if isinstance(own, tuple | list) else [own] for own in results]
    return [[int(row[at]) % (1 << exact.width(kind)) for row in rows] for at, kind in enumerate(form.results)]


@pytest.mark.parametrize("opcode", OPCODES)
def test_against_exact_arithmetic(simulated, opcode):
    own = [
        (form, results[:, :_REFERENCED_THREADS]) for form, results in simulated if form.name.startswith(f"{opcode}.")
    ]
    wrong = [line for form, results in own for line in mismatches(form, results, reference(form))]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("opcode", OPCODES)
def test_against_a_gpu(of_gpu, simulated, opcode):
    own = [(form, results) for form, results in simulated if form.name.startswith(f"{opcode}.")]
    assert [form.name for form, _ in own if on_gpu.key(form) not in of_gpu] == []
    wrong = [line for form, results in own for line in mismatches(form, results, of_gpu[on_gpu.key(form)])]
    assert not wrong, "\n".join(wrong)


def test_a_wrong_last_bit_is_a_mismatch(simulated):
    form, results = next(pair for pair in simulated if pair[0].name == "add.rz.f32")
    assert mismatches(form, results, results ^ np.uint64(1))


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        ("f16", np.float16),
        ("bf16", ml_dtypes.bfloat16),
        ("e5m2", ml_dtypes.float8_e5m2),
        ("e4m3", ml_dtypes.float8_e4m3fn),
    ],
)
def test_the_exact_arithmetic_rounds_as_numpy_does(kind, dtype):
    numbers = np.ldexp(np.arange(-2100, 2100, 3), np.arange(1400) % 33 - 35).astype(np.float32)
    narrow = numbers.astype(dtype)
    bits = [exact.rounded(kind, float(number)) for number in numbers]
    assert bits == narrow.view(f"u{narrow.itemsize}").tolist()
    assert [exact.value(kind, own) for own in bits] == narrow.astype(float).tolist()


def test_nvidias_assembler_accepts_every_form(nvcc, tmp_path):
    (tmp_path / "forms.ptx").write_text(module(FORMS))
    subprocess.run([nvcc, "-arch=sm_89", "-cubin", "-Xptxas=-O0", "forms.ptx"], cwd=tmp_path, check=True)
