import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelgate import processes
from kernelgate.binaries.containers import read_code, read_kernels
from kernelgate.binaries.fatbin import cuobjdump
from kernelgate.errors import GateError
from tests.projects import REPOSITORY

AMD = ["plain.bundle", "v1.bundle", "v2.bundle", "v3.bundle", "hip.o", "libhip.so", "libhip.a", "hip.whl"]
ALL = [*AMD, "scale.hsaco", "scale.cubin"]


def listed(path):
    return sorted((kernel.arch, kernel.name) for kernel in read_kernels(path))


@pytest.mark.parametrize("name", AMD)
def test_every_container_gives_the_same_kernels(files, name):
    assert listed(files / name) == [
        (arch, f"scale_{way}") for arch in ("gfx1201", "gfx942") for way in ("fast", "plain")
    ]


def test_curand_has_the_kernels_that_cuobjdump_lists(curand):
    said, arch, theirs = subprocess.check_output([cuobjdump(), "-res-usage", curand], text=True), "", Counter()
    for line in re.finditer(r"arch = (\w+)|Function (\S+):\s+REG:(\d+) STACK:(\d+)", said):
        arch = line[1] or arch
        theirs.update([(arch, line[2], int(line[3]), int(line[4]))] if line[2] else [])
    assert theirs.total() == 243
    assert Counter((k.arch, k.symbol, k.registers, k.stack_bytes) for k in read_kernels(curand)) == theirs


def test_where_cuobjdump_refuses_a_library_it_is_read_all_the_same(curand, monkeypatch):
    expected = read_kernels(curand)
    monkeypatch.setattr("kernelgate.binaries.fatbin.cuobjdump", lambda: "false")
    assert read_kernels(curand) == expected


def test_rocrand_has_the_kernels_that_llvm_lists(needs, tmp_path):
    [library] = list(Path("/usr/lib").glob("*/librocrand.so.1")) or [None]
    [bundler, *_] = [*Path("/usr/bin").glob("clang-offload-bundler-*"), None]
    needs(library and bundler, "librocrand1 and hipcc")
    subprocess.run(["objcopy", "-O", "binary", "--only-section=.hip_fatbin", library, tmp_path / "all"], check=True)
    theirs, magic = Counter(), b"__CLANG_OFFLOAD_BUNDLE__"
    for part in (tmp_path / "all").read_bytes().split(magic)[1:]:
        (tmp_path / "bundle").write_bytes(magic + part)
        command = [bundler, "--type=o", f"--input={tmp_path / 'bundle'}"]
        for target in re.findall(r"hip\S+", subprocess.check_output([*command, "--list"], text=True)):
            subprocess.run([*command, "--unbundle", f"--targets={target}", f"--output={tmp_path / 'one'}"], check=True)
            readelf = str(bundler).replace("clang-offload-bundler", "llvm-readelf")
            notes = subprocess.check_output([readelf, "--notes", tmp_path / "one"], text=True)
            theirs.update((target.partition("--")[2], name) for name in re.findall(r"\.symbol: +(\S+)\.kd", notes))
    assert theirs.total() > 100
    assert Counter((kernel.arch, kernel.symbol) for kernel in read_kernels(library)) == theirs


@pytest.mark.parametrize(
    "flags", [["-shared", "-Xcompiler=-fPIC"], ["-dc"], ["-lib"], ["-fatbin", "-Xfatbin=-compress-all"]]
)
def test_what_nvcc_writes(tmp_path, flags):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    targets = ["-gencode=arch=compute_90a,code=sm_90a", "-gencode=arch=compute_80,code=compute_80"]
    subprocess.run(["nvcc", *flags, *targets, REPOSITORY / "tests/tiny/scale.cu", "-o", tmp_path / "made"], check=True)
    assert listed(tmp_path / "made") == [("sm_90a", "scale_fast"), ("sm_90a", "scale_plain")]
    assert [code.arch for code in read_code(tmp_path / "made") if code.form == "PTX"] == ["sm_80"]


def test_line_information_and_two_sources_of_one_name_lose_no_kernel(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "my k.cu").write_text(f"__global__ void {name}() {{}}")
    command = ["nvcc", "-shared", "-Xcompiler=-fPIC", "-lineinfo", "-arch=sm_90", "a/my k.cu", "b/my k.cu", "-o", "lib"]
    subprocess.run([*command, "-Xfatbin=-compress-all", "--compress-mode=speed"], cwd=tmp_path, check=True)
    assert listed(tmp_path / "lib") == [("sm_90", "a"), ("sm_90", "b")]


def test_what_hipcc_writes(needs, tmp_path):
    needs(shutil.which("hipcc"), "hipcc")
    (tmp_path / "k.hip").write_text("__attribute__((global)) void k(int* out) { *out = 1; }")
    command = ["hipcc", "-include", "hip/hip_runtime.h", "--offload-arch=gfx90a:xnack-", "-c", "k.hip", "-o", "k.o"]
    subprocess.run(command, cwd=tmp_path, env=processes.environment({"HIP_PLATFORM": "amd"}), check=True)
    assert listed(tmp_path / "k.o") == [("gfx90a:xnack-", "k")]


def test_a_damaged_member_is_named(files, tmp_path):
    (tmp_path / "lib.a").write_bytes((files / "libhip.a").read_bytes().replace(b"CCOB\x01", b"CCOB\x09"))
    with pytest.raises(GateError, match=r"lib.a cannot be read: in hip.o, a compressed offload bundle has version 9"):
        read_code(tmp_path / "lib.a")


@pytest.mark.parametrize("name", ALL)
@settings(max_examples=25)
@given(share=st.floats(0, 0.999))
def test_a_truncated_file_never_gives_kernels(files, name, share):
    data, damaged = (files / name).read_bytes(), files / "truncated"
    damaged.write_bytes(data[: int(len(data) * share)])
    assert not kernels_or_clear_error(damaged)


@pytest.mark.parametrize("name", ALL)
@given(random=st.randoms(use_true_random=True))
def test_an_altered_file_gives_kernels_or_a_clear_error(files, name, random):
    (files / "altered").write_bytes(altered((files / name).read_bytes(), random))
    assert len(kernels_or_clear_error(files / "altered")) <= 8


@settings(max_examples=25)
@given(random=st.randoms(use_true_random=True))
def test_a_damaged_fat_binary_gives_kernels_or_a_clear_error(fatbin, random):
    data, damaged = fatbin.read_bytes(), fatbin.with_name("damaged")
    damaged.write_bytes(data[: random.randrange(len(data))])
    assert not kernels_or_clear_error(damaged)
    damaged.write_bytes(altered(data, random))
    assert len(kernels_or_clear_error(damaged)) <= 2 * len(read_kernels(fatbin))


def altered(data, random):
    """Mostly near the ends, where the headers and tables are."""
    data = bytearray(data)
    for _ in range(random.randint(1, 6)):
        at = random.choice([random.randrange(200), -random.randrange(1, 1500), random.randrange(len(data))]) % len(data)
        data[at] = random.choice([0, 0xFF, random.randrange(256)])
    return data


def kernels_or_clear_error(path):
    try:
        return read_kernels(path)
    except GateError as error:
        message = str(error)
    assert re.fullmatch(rf"{path.name} cannot be read: .+\.", message)
    return []
