"""--reuse on a CUDA program that nvcc builds."""

import platform
import subprocess

import pytest

from kernelgate.binaries.host_code import host_digest

PROGRAM = """
#include <cstdio>
#include <stdexcept>
#include <vector>
__global__ void one(int* x) { *x = 1; }
__global__ void two(int* x) { *x = 2; }
int wanted[] = {1, 2};
const char* names[] = {"one", "two"};
int main(int, char** words) try {
  int which = words[1][0] - '1', found, *x;
  cudaMalloc(&x, 4);
  if (which) two<<<1, 1>>>(x); else one<<<1, 1>>>(x);
  cudaMemcpy(&found, x, 4, cudaMemcpyDeviceToHost);
  puts(names[which]);
  return found != std::vector<int>(wanted, wanted + 2).at(which);
} catch (std::out_of_range&) { return 2; }
"""
MUCH_MORE_CODE = "".join(f"if (threadIdx.x == {n}) x[{n}] = x[0] / ({n} + x[1]);" for n in range(1, 60))
SCRIPT = 'echo "$KERNELGATE_CASE" >> "$TALLY"; "$KERNELGATE_BUILD/program" "$KERNELGATE_CASE"'
TESTS = f"""
    import os, subprocess, pytest

    @pytest.mark.parametrize("case", "12")
    def test(case):
        assert subprocess.run({SCRIPT!r}, shell=True, env=os.environ | {{"KERNELGATE_CASE": case}}).returncode == 0
"""
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="addresses are only taken out of x86-64 code")


@needs_x86
@pytest.mark.parametrize("stage", [{"each": ["1", "2"], "command": SCRIPT}, {"pytest": ["test_a.py"]}], ids=repr)
def test_only_the_cases_of_a_changed_kernel_run(wrapped, nvcc, tmp_path, stage):
    wrapped.write("a.cu", PROGRAM)
    wrapped.write("test_a.py", TESTS)
    wrapped.env["TALLY"] = str(tally := tmp_path / "tally")
    build = {"sources": ["a.cu"], "command": 'nvcc a.cu -arch=sm_89 -o "$KERNELGATE_BUILD/program"'}
    wrapped.declare("sm_89", simulate=True, build=build | {"binaries": ["program"]}, correctness=stage)

    def run():
        tally.write_text("")
        return wrapped.run("sm_89", "--reuse").code, tally.read_text().split()

    assert run() == (0, ["1", "2"])
    wrapped.edit("a.cu", "#include <cstdio>", "// A comment.\n#include <cstdio>")
    assert run() == (0, [])
    wrapped.edit("a.cu", "*x = 2;", f"*x = 3; {MUCH_MORE_CODE}")
    assert run() == (1, ["2"])


@needs_x86
def test_the_host_codes_digest_changes_with_the_host_code_alone(nvcc, tmp_path):
    def digest(old="", new=""):
        (tmp_path / "a.cu").write_text(PROGRAM.replace(old, new))
        flags = ["-arch=sm_89", "-cudart=shared", "-g", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run([nvcc, *flags, "a.cu", "-o", "a.so"], cwd=tmp_path, check=True)
        return host_digest(tmp_path / "a.so")

    before = digest()
    assert digest("*x = 2;", f"\n\n{MUCH_MORE_CODE}") == before
    edits = [("{1, 2}", "{1, 3}"), ("names[which]", "names[0]"), ("out_of_range", "logic_error")]
    assert before not in [digest(old, new) for old, new in edits]
