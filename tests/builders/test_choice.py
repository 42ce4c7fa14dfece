import re
import shutil
import struct

import pytest
from elftools.elf.elffile import ELFFile

from kernelgate.binaries.containers import read_kernels
from kernelgate.builders import toolchains
from kernelgate.builders.toolchains.base import Unit
from kernelgate.config.archs import ARCHS, Vendor
from kernelgate.errors import GateError, MachineFault
from tests.projects import REPOSITORY, Folder

SCALE = REPOSITORY / "tests/tiny/scale.cu"


def built(toolchain, arch, folder, source=SCALE):
    toolchain.compile(Unit(source, ARCHS[arch]), folder)
    [binary] = [*folder.glob("*.hsaco"), *folder.glob("*.cubin")]
    return binary


@pytest.mark.parametrize("arch", [name for name, arch in ARCHS.items() if arch.vendor is not Vendor.CPU])
def test_pip_alone_builds_every_arch(arch, tmp_path):
    toolchain = toolchains.choose(ARCHS[arch], "clang" if "gfx" in arch else "nvrtc")
    assert [kernel.name for kernel in read_kernels(built(toolchain, arch, tmp_path))] == ["scale_fast", "scale_plain"]


@pytest.mark.parametrize(("program", "arch"), [("hipcc", "gfx90a"), ("nvcc", "sm_86")])
def test_an_installed_compiler_is_preferred(program, arch, tmp_path, needs):
    if program == "nvcc" and not shutil.which(program):
        pytest.skip("needs a CUDA toolkit")
    needs(shutil.which(program), program)
    toolchain = toolchains.choose(ARCHS[arch])
    assert toolchain.compiler.name == program
    assert re.match(r"\d+\.\d+", toolchain.compiler.version)
    assert len(read_kernels(built(toolchain, arch, tmp_path))) == 2


def test_one_that_cannot_build_the_arch_is_passed_over_unless_pinned(tmp_path, monkeypatch):
    nvcc = tmp_path / "nvcc"
    nvcc.write_text("""#!/bin/sh
[ "$1" = --version ] && echo 'release 13.0, V13.0.1' && exit
echo 'nvcc fatal: no compute_70' && exit 1""")
    nvcc.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert toolchains.choose(ARCHS["sm_70"]).compiler.name == "nvrtc"
    with pytest.raises(MachineFault, match=r"13\.0\.1 cannot build sm_70 \(nvcc fatal: no compute_70\)"):
        toolchains.choose(ARCHS["sm_70"], "nvcc")


@pytest.mark.parametrize(("arch", "name"), [("gfx1201", "clang"), ("sm_70", "nvrtc")])
def test_a_compile_error_shows_the_compilers_words(arch, name, tmp_path):
    (tmp_path / "bad.cu").write_text("__global__ void k() { undeclared_thing(); }")
    with pytest.raises(GateError, match=r"(?s)bad\.cu does not compile.*undeclared_thing"):
        built(toolchains.choose(ARCHS[arch], name), arch, tmp_path, tmp_path / "bad.cu")


def test_nvrtc_says_what_to_do_with_host_code(tmp_path):
    (tmp_path / "host.cu").write_text("void launch() {}")
    with pytest.raises(GateError, match="Move the host code to another file"):
        built(toolchains.choose(ARCHS["sm_70"], "nvrtc"), "sm_70", tmp_path, tmp_path / "host.cu")


@pytest.mark.parametrize("route", ["shared_k", "bc64"])
def test_every_paged_prefill_kernel_for_gfx1201_holds_wmma(route, tmp_path):
    wmma_f32_16x16x16_bf16 = 0xCC414000  # its first word, less the destination register
    source = REPOSITORY / f"kernels/paged_prefill/{route}.cu"
    binary = built(toolchains.choose(ARCHS["gfx1201"], "clang"), "gfx1201", tmp_path, source)
    with binary.open("rb") as file:
        elf = ELFFile(file)
        text, symbols = elf.get_section_by_name(".text"), elf.get_section_by_name(".symtab")
        assert elf.header["e_flags"] & 0xFF == 0x4E  # EF_AMDGPU_MACH_AMDGCN_GFX1201
        for kernel in read_kernels(binary):
            [symbol] = symbols.get_symbol_by_name(kernel.symbol)
            code = text.data()[symbol["st_value"] - text["sh_addr"] :][: symbol["st_size"]]
            assert sum(word & ~0xFF == wmma_f32_16x16x16_bf16 for [word] in struct.iter_unpack("<I", code)) >= 8


def test_what_only_the_compiler_from_pip_builds_is_red_and_says_how_to_choose(tiny, needs):
    needs(shutil.which("hipcc"), "hipcc")
    tiny.edit("kernelgate.yml", "gfx942", "gfx90a")
    tiny.edit("kernelgate.yml", "[gfx1201", "[gfx90a")
    tiny.append("scale.cu", "#ifndef KG_NO_VENDOR_HEADERS\n#error too old\n#endif")
    run = tiny.run("gfx90a", "--stage", "build")
    assert (run.code, run.codes) == (1, ["compile-error"])
    assert re.search(r'(?s)too old.*That was hipcc .* set "toolchain: clang" under archs\.gfx90a', run.messages)


STANDARD_HEADERS = """
#include <cfloat>
#include <climits>
#include <kernelgate/tile_fp8.h>
#ifndef __CUDACC_RTC__
#include <stdarg.h>
#endif
static_assert(__cplusplus == 201703 && FLT_MAX > 3.4e38f && 1 + FLT_EPSILON > 1 && INT_MIN + 1 == -INT_MAX);
"""


@pytest.mark.parametrize(("arch", "toolchain"), [("gfx1201", "clang"), ("sm_70", "nvrtc")])
def test_a_suite_can_set_its_standard_and_use_the_freestanding_headers(tmp_path, arch, toolchain):
    project = Folder(tmp_path)
    project.write("k.cu", STANDARD_HEADERS + "__global__ void k(int* out) { *out = 1; }")
    suite = f"{{path: ., archs: [{arch}], build: {{sources: [k.cu], kernels: [k], standard: c++17}}}}"
    project.write("kernelgate.yml", f"archs: {{{arch}: {{toolchain: {toolchain}}}}}\nsuites: {{s: {suite}}}")
    run = project.run(arch, "--stage", "build")
    assert (run.code, project.manifest("build-built")["build"].get("no_simulator")) == (0, None), run.stderr
