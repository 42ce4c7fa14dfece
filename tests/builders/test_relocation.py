import shutil

from kernelgate.builders.relocation import follow_move, note_places
from tests.projects import Folder

CMAKE = """
cmake_minimum_required(VERSION 3.21)
project(a C)
enable_testing()
add_executable(a a.c)
include(GoogleTest)
gtest_discover_tests(a)
add_test(NAME reads_data COMMAND a ${CMAKE_SOURCE_DIR}/data.txt)
configure_file(check.sh check.sh @ONLY)
add_test(NAME script COMMAND ${CMAKE_BINARY_DIR}/check.sh)
"""
PROGRAM = r"""
#include <stdio.h>
#include <string.h>
int main(int count, char** words) {
  if (!strcmp(words[1], "--gtest_list_tests")) return puts("Suite.\n  Case") < 0;
  return words[1][0] == '/' && !fopen(words[1], "r");
}
"""


def test_a_cmake_project_runs_as_written_after_its_build_has_moved(tmp_path, needs):
    needs(shutil.which("cmake"), "cmake")
    project, script = Folder(tmp_path / "here"), '#!/bin/sh\ncat "@CMAKE_SOURCE_DIR@/data.txt"'
    for name, text in {"CMakeLists.txt": CMAKE, "a.c": PROGRAM, "data.txt": "1", "check.sh": script}.items():
        project.write(name, text)
    (project.root / "check.sh").chmod(0o755)
    project.kernelgate("init")
    assert project.run("cpu", "--stage", "build").code == 0
    moved = Folder(project.root.rename(tmp_path / "over (there)"))
    run = moved.run("cpu", "--stage", "correctness")
    assert (run.code, run.summary["tests"]["passed"], "cmake -S" in run.stderr) == (0, 3, False), run.messages
    assert not list(moved.root.glob("evidence/**/.incremental"))


def test_only_whole_paths_in_text_files_and_links_change_and_only_once(tmp_path):
    old, new = tmp_path / "src", tmp_path / "src/inner"
    output, text = Folder(new / "out"), f"{old}/a {old}2/a /usr{old} {old}/build/b"
    for name, content in {"text": text, "declared": text, "object": f"\0{text}"}.items():
        output.write(name, content)
    (output.root / "link").symlink_to(old / "data")
    note_places(tmp_path, old / "build", old)
    assert [follow_move(tmp_path, output.root, new, [output.root / "declared"]) for _ in range(2)] == [True, False]
    assert output.read("text") == f"{new}/a {old}2/a /usr{old} {new}/out/b"
    assert (output.read("declared"), output.read("object")) == (text, f"\0{text}")
    assert (output.root / "link").readlink() == new / "data"
