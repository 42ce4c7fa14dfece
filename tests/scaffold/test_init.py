import json
import re
import shutil

import jsonschema
import pytest
import yaml

from kernelgate.config.load import load
from kernelgate.config.schema import json_schema
from kernelgate.git import git
from kernelgate.scaffold.layout import Layout, kernels_in
from tests.projects import REPOSITORY, Folder

LAUNCHERS = """
#include <cmath>
#include <cstdint>

extern "C" hipError_t launch(float* out, const float* x, const float* y, std::int32_t n, hipStream_t stream) {
  const dim3 grid((n + 255) / 256);
  saxpy<<<grid, 256,
          0, stream>>>(out, 2, x, y, n);
  hipLaunchKernelGGL(saxpy, grid, dim3(256), 0, stream, out, 2, x, y, n);
  return hipGetLastError();
}
"""


def unconfigured(example, folder):
    project = Folder.copy(f"examples/{example}", folder)
    (project.root / "kernelgate.yml").unlink()
    return project


@pytest.mark.parametrize(
    ("example", "kind", "archs"),
    [
        ("saxpy", "compiled", ["gfx942", "gfx1201"]),
        ("cmake_cuda", "wrapped", ["sm_90"]),
        ("triton_norm", "wrapped", ["sm_90"]),
        ("crc32", "wrapped", ["cpu"]),
    ],
)
def test_what_it_makes_of_each_example(tmp_path, example, kind, archs):
    project = unconfigured(example, tmp_path / "no: a name")
    assert project.kernelgate("init").code == 0
    [(name, suite)] = load(project.root / "kernelgate.yml").config.suites.items()
    assert (name, suite.kind, suite.archs) == ("no_a_name", kind, archs)
    assert project.kernelgate("workflows", "--check").code == 0
    jsonschema.validate(
        yaml.safe_load(project.read("kernelgate.yml")), json.loads(project.read(".kernelgate.schema.json"))
    )


def test_a_kernel_and_its_test_run_as_written_whatever_they_are_called(tmp_path):
    project = unconfigured("saxpy", tmp_path / "yes")
    (project.root / "saxpy.hip").rename(project.root / "a, b: #1.hip")
    project.kernelgate("init")
    assert project.run("gfx1201").summary["tests"]["passed"] == 3


def test_a_kernel_may_have_its_launcher_and_usual_headers(tmp_path):
    project = unconfigured("saxpy", tmp_path / "saxpy")
    project.append("saxpy.hip", LAUNCHERS)
    project.kernelgate("init")
    assert project.run("gfx1201").summary["tests"]["passed"] == 3


def test_headers_in_other_folders_are_found(tmp_path):
    project = Folder(tmp_path)
    project.write("src/a.hip", '#include "ops/b.h"\n#include "near.h"\n__global__ void a(int* x) { *x = kB; }')
    project.write("include/ops/b.h", "#include <c.h>\nconstexpr int kB = kC;")
    project.write("third/c.h", "constexpr int kC = 1;")
    project.write("src/near.h", "")
    project.kernelgate("init")
    assert "include: [include, third]" in project.read("kernelgate.yml")
    assert project.run("gfx1201", "--stage", "build").code == 0


def test_cmake_gets_the_back_end_of_each_arch_and_the_workflows_the_default_branch(tmp_path):
    project = Folder(tmp_path)
    names = ("A_CUDA", "A_HIP", "A_CUDA_GRAPHS", "A_NO_CUDA", "A_NATIVE", "A_NO_NATIVE")
    project.write("CMakeLists.txt", "".join(f'option({name} "use (it)" OFF)\n' for name in names))
    project.commit()
    git(tmp_path, "branch", "-M", "master")
    project.kernelgate("init", "--arch", "sm_90", "--arch", "gfx942")
    said = re.findall(r"-DA_\S+", project.read("kernelgate.yml"))
    assert said == ["-DA_NATIVE=OFF", '-DA_CUDA="${CMAKE_CUDA_ARCHITECTURES:+ON}"', '-DA_HIP="${GPU_TARGETS:+ON}"']
    assert "branches: [master]" in project.read(".github/workflows/kernelgate.yml")


def test_cuda_in_cpp_files_is_seen_and_neither_comments_nor_a_separate_project_count(tmp_path):
    project = Folder(tmp_path)
    project.write("CMakeLists.txt", 'message("#") enable_language(CUDA)\n# add_test(a a)\nadd_subdirectory(own)')
    for folder in ("own", "tool"):
        project.write(f"{folder}/CMakeLists.txt", f"project({folder})" + "\nadd_test(b b)" * (folder == "tool"))
        project.write(f"{folder}/test-it.cpp", "")
    layout = Layout.of(tmp_path)
    assert (layout.archs, layout.has_ctest, layout.test_folders) == (["sm_90"], False, ["own"])


def test_a_python_package_that_cmake_builds_keeps_its_pytest_files(tmp_path):
    project = Folder(tmp_path)
    for name in ("CMakeLists.txt", "setup.py", "csrc/a.cu", "tests/test_a.py"):
        project.write(name, "def test_a(): ..." * name.startswith("tests"))
    assert "has build, correctness, on sm_90" in project.kernelgate("init").stdout
    assert "pytest: []" in project.read("kernelgate.yml")


def test_a_pytest_project_runs_as_written(tmp_path):
    project = Folder(tmp_path)
    project.write("tests/test_a.py", "def test_a(): pass")
    project.kernelgate("init")
    assert project.run("cpu").summary["tests"]["passed"] == 1


def test_its_workflows_go_beside_the_repositorys_own(wrapped):
    wrapped.write("k.hip", "__global__ void k() {}")
    wrapped.write(".github/workflows/ci.yaml", "# mine")
    said = wrapped.kernelgate("init").stdout
    assert 'Your 1 other workflow will run as before. On GitHub, make "kernelgate" a required check' in said
    jobs = yaml.safe_load(wrapped.read(".github/workflows/kernelgate.yml"))["jobs"]
    assert (jobs["collect"]["name"], wrapped.read(".github/workflows/ci.yaml")) == ("kernelgate", "# mine")


def test_it_writes_over_nothing(tmp_path):
    project = Folder.copy("examples/saxpy", tmp_path / "saxpy")
    for name in ("noxfile.py", ".github/workflows/kernelgate.yml"):
        project.write(name, "# mine")
    before = {file: file.read_bytes() for file in project.root.rglob("*") if file.is_file()}
    said = project.kernelgate("init", "--arch", "sm_80").stdout
    assert ("To add sm_80" in said, "Rename it, and run" in said, "required check" in said) == (True, True, False)
    assert {file: file.read_bytes() for file in before} == before
    assert (said.count("Kept"), said.count("Wrote"), "Add to noxfile.py" in said) == (3, 1, True)


@pytest.mark.parametrize(
    ("words", "said"), [([], "found no CMakeLists.txt"), (["--arch", "sm90"], 'Did you mean "sm_90"')]
)
def test_where_it_cannot_start_it_writes_nothing(tmp_path, words, said):
    run = Folder(tmp_path).kernelgate("init", *words)
    assert (run.code, said in run.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_the_kernels_that_a_source_shows():
    source = """
    // __global__ void commented();
    extern "C" __global__ void __launch_bounds__(256, 2) plain(float* x) { if (x) {} }
    namespace ops { namespace {
    template <int N, class T = A<int>> __launch_bounds__(64) __global__ void tile(T* x) {}
    template __global__ void tile<4,float>(float*);
    } }
    static __global__ void last() {}
    """
    assert kernels_in(source) == ["plain", "ops::tile<4, float>", "last"]


@pytest.mark.parametrize(
    "file",
    [REPOSITORY / "kernelgate.yml", *REPOSITORY.glob("examples/*/kernelgate.yml")],
    ids=lambda file: file.parent.name,
)
def test_the_schema_takes_our_own_files_and_no_typo(file):
    given = yaml.safe_load(file.read_text())
    jsonschema.validate(given, json_schema())
    next(iter(given["suites"].values()))["corectness"] = {}
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(given, json_schema())


def test_a_project_with_no_tests_is_red(wrapped):
    wrapped.write("k.hip", "__global__ void k(float* x) { *x = 1; }")
    assert wrapped.kernelgate("init", "--arch", "gfx1201").code == 0
    assert wrapped.run("gfx1201").codes == ["no-cases"]


def test_it_finds_scripts_and_a_benchmark_and_is_strict(wrapped):
    wrapped.write("op_tests/test_add.py", "assert 1 + 1 == 2")
    wrapped.write("benchmarks/bench_add.py", "print('name,value,unit\\nadd,1,ms')")
    wrapped.kernelgate("init")
    assert load(wrapped.root / "kernelgate.yml").config.strict
    run = wrapped.run("cpu")
    assert (run.code, run.summary["benchmarks"][0]["seconds"]) == (0, 0.001)
    wrapped.write("op_tests/more/test_sub.py", "assert 1 - 1 == 0")
    assert wrapped.run("cpu").codes == ["orphan-test"]


def test_doctor_promises_no_simulation_of_a_wrapped_suite(wrapped):
    said = wrapped.declare("sm_90", correctness={"command": "true"}).kernelgate("doctor").stdout
    assert "simulated" not in said
    assert "Only the build of s can run here" in said


OWN_LAYOUT = """
cmake_minimum_required(VERSION 3.21)
project(a C)
enable_testing()
add_library(value SHARED value.c)
set_target_properties(value PROPERTIES VERSION 1.2)
link_libraries(value)
add_executable(on_request EXCLUDE_FROM_ALL main.c)
add_executable(here main.c)
add_executable(bench main.c)
set_target_properties(bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY tools OUTPUT_NAME timer)
add_executable(outside main.c)
set_target_properties(outside PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin)
add_test(NAME relative COMMAND ./here)
add_test(NAME absolute COMMAND ${CMAKE_SOURCE_DIR}/bin/outside)
"""


def test_a_cmake_project_keeps_its_own_layout_and_no_old_program(tmp_path, needs):
    needs(shutil.which("cmake"), "cmake")
    project = Folder(tmp_path)
    project.write("CMakeLists.txt", OWN_LAYOUT)
    project.write("value.c", r'const char* value(void) { return "name,value,unit\nadd,1,ms"; }')
    project.write("main.c", "#include <stdio.h>\nconst char* value(void);\nint main() { return puts(value()) < 0; }")
    project.kernelgate("init")
    run = project.run("cpu")
    assert (run.code, run.summary["tests"]["passed"], len(run.summary["benchmarks"])) == (0, 3, 1), run.messages
    files = {binary["file"] for binary in project.manifest("build-built")["build"]["binaries"]}
    assert files == {"bin/here", "bin/libvalue.so.1.2", "bin/tools/timer", "bin/cmake-targets/outside"}

    project.edit("CMakeLists.txt", "add_executable(here main.c)", "")
    assert "relative" in project.run("cpu", "--stage", "correctness").messages
