"""What kind of project a folder holds, and where its tests and benchmarks are, judged from the text of its files."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from kernelgate.builders import cmake
from kernelgate.errors import UsageError
from kernelgate.files import files_under
from kernelgate.git import git
from kernelgate.inputs import TEST_FILE, ProjectFiles

_DEFAULT_ARCHS = {"amd": ["gfx942", "gfx1201"], "nvidia": ["sm_90"]}
_COMMENTS = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_INCLUDE = re.compile(r'(?m)^\s*#\s*include\s*["<]([^">\n]+)')
_HIP_IN_CMAKE = r"(?i)(LANGUAGES[^)]*|enable_language\s*\(|find_package\s*\()\bHIP\b"
_CUDA_IN_CMAKE = r"(?i)(LANGUAGES[^)]*|enable_language\s*\(\s*)\bCUDA\b"
_CMAKE_COMMENTS = re.compile(r'("(?:\\.|[^"\\])*")|#[^\n]*')  # the group keeps a string that holds a #
_CUDA_IN_PYTHON = r"\.cuda\b|[\"']cuda[\"':]"
_EXECUTABLE = re.compile(r"(?i)\b(?:cuda_|hip_)?add_executable\s*\(\s*([\w.-]+)\s")
_BENCHMARK = re.compile(r"(?i)bench|(?<![a-z])perf(?![a-z])")
_OTHERS_CODE = {"third_party", "third-party", "3rdparty", "external", "extern", "vendor"}
_NEGATIONS = {"NO", "DISABLE", "WITHOUT", "SKIP"}
_QUALIFIERS = r'(?:(?:extern\s*"C"|static|void|__launch_bounds__\s*\([^)]*\))\s*)*'
_KERNEL = re.compile(
    rf"""(?P<open> (?:namespace\s* (?P<space>[\w:]*) \s*)? \{{ )
       | (?P<close> \}} )
       | (?:template\s* (?P<parameters><[^;{{]*?>)? \s*)? {_QUALIFIERS} __global__\s* {_QUALIFIERS}
         (?P<name> [\w:]+ (?:\s*<[^(]*>)? ) \s*\(""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Layout:
    """Nothing is built or imported."""

    folder: Path
    files: Sequence[Path]  # relative to `folder`

    @classmethod
    def of(cls, folder: Path) -> "Layout":
        not_ignored = ProjectFiles(folder, folder / "evidence").under(folder)
        return cls(folder, sorted(file.relative_to(folder) for file in set(files_under(folder)) & set(not_ignored)))

    @property
    def kind(self) -> Literal["cmake", "kernels", "pytest"]:
        is_extension = self._is_package and self.tests and not self.has_ctest  # pip drives its CMake
        if Path("CMakeLists.txt") in self.files and not is_extension:
            return "cmake"
        launches_them = self._any_matches(self.tests, r"kernelgate\.testing|device\.launch")
        if self.gpu_sources and (launches_them or not self.tests):
            return "kernels"
        if self.tests:
            return "pytest"
        raise UsageError(
            f"found no CMakeLists.txt, no .cu or .hip file and no pytest file in {self.folder}. "
            "Start from one of the examples, or write a wrapped suite by hand."
        )

    @cached_property
    def gpu_sources(self) -> list[Path]:
        return [file for file in self.files if file.suffix in (".cu", ".hip")]

    @cached_property
    def tests(self) -> list[Path]:
        return [file for file in self.files if re.fullmatch(r"test_.*\.py|.*_test\.py", file.name)]

    @property
    def test_patterns(self) -> list[str]:
        return sorted(
            {str(file.with_name("test_*.py" if file.match("test_*") else "*_test.py")) for file in self.tests}
        )

    @property
    def has_scripts_as_tests(self) -> bool:
        """Whether most test files do their work when they are run, so that pytest would find nothing or break."""
        with_cases = [file for file in self.tests if self._any_matches([file], r"def test|TestCase")]
        safe = [file for file in with_cases if not self._any_matches([file], r"(?m)^\w.*\.parse_args\(")]
        return 2 * len(safe) < len(self.tests)

    @property
    def test_folders(self) -> list[str]:
        """The top folders of the test files that the suite's command should run."""
        native = [file for file in self.files if TEST_FILE.fullmatch(file.name) and file.suffix != ".py"]
        files = [file for file in native if self._is_built(file)] if self.kind == "cmake" else self.tests
        folders = {file.parts[0] if len(file.parts) > 1 else file.name for file in files}
        return sorted(folders - _OTHERS_CODE)

    @cached_property
    def benchmarks(self) -> dict[str, str]:
        """The command of each program that is named like a benchmark."""
        if self.kind == "cmake":
            targets = (name for file in self._cmake_files for name in _EXECUTABLE.findall(self._text(file)))
            return {name: f'"$KERNELGATE_BUILD/{cmake.LINKS}/{name}"' for name in targets if _BENCHMARK.search(name)}
        named = (file for file in self._python_files if _BENCHMARK.search(str(file)) and file not in self.tests)
        scripts = (file for file in named if self._any_matches([file], r"__main__|(?m:^(print|[\w.]+\.run)\()"))
        return {file.stem: shlex.join(["python", str(file)]) for file in scripts if file.parts[0] not in _OTHERS_CODE}

    @property
    def archs(self) -> list[str]:
        hip = [file for file in self.gpu_sources if file.suffix == ".hip" or self._any_matches([file], "hip_runtime")]
        is_hip = hip or self._any_matches(self._cmake_files, _HIP_IN_CMAKE)
        is_cuda = len(hip) < len(self.gpu_sources) or "triton" in self.packages
        is_cuda |= self._any_matches(self._cmake_files, _CUDA_IN_CMAKE)  # its kernels may be in .cpp files
        is_cuda |= self.kind == "pytest" and not is_hip and self._any_matches(self._python_files, _CUDA_IN_PYTHON)
        if self.kind == "kernels" and is_hip:  # one suite builds every source for each of its archs
            return _DEFAULT_ARCHS["amd"]
        return _DEFAULT_ARCHS["amd"] * bool(is_hip) + _DEFAULT_ARCHS["nvidia"] * is_cuda or ["cpu"]

    @cached_property
    def packages(self) -> list[str]:
        """The imported packages that compile or hold kernels."""
        imports = r"(?m)^\s*(import|from) {}\b"
        return [name for name in ("torch", "triton") if self._any_matches(self._python_files, imports.format(name))]

    @property
    def requirements(self) -> list[str]:
        """The arguments for `pip install`."""
        own = ["-rrequirements.txt"] * (Path("requirements.txt") in self.files)
        if self.kind == "pytest":
            return [*own, *["-e."] * self._is_package, *self.packages]
        return own * (self.kind == "kernels")

    @property
    def branch(self) -> str:
        """The repository's default branch."""
        remote = git(self.folder, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
        local = git(self.folder, "branch", "--list", "--format=%(refname:short)", "main", "master")
        return (remote or local or "main").removeprefix("origin/").split()[0]

    def switches(self, backend: str) -> list[str]:
        """CMake's options that turn on a back end which is off by default, such as GGML_CUDA."""
        option = re.compile(rf'(?i:option)\s*\(\s*((?:\w+_)?(?:{backend}))\s+"[^"]*"\s*(?i:OFF)?\s*\)')
        names = (name for file in self._cmake_files for name in option.findall(self._text(file)))
        return [name for name in dict.fromkeys(names) if not _NEGATIONS.intersection(name.split("_"))]

    @property
    def native_switches(self) -> list[str]:
        """CMake's options that build for this very CPU, such as GGML_NATIVE. The tests may run on another."""
        option = re.compile(r"(?i:option)\s*\(\s*((?:\w+_)?NATIVE(?:_ARCH|_CPU)?)\s")
        names = (name for file in self._cmake_files for name in option.findall(self._text(file)))
        return [name for name in dict.fromkeys(names) if not _NEGATIONS.intersection(name.split("_"))]

    @property
    def include(self) -> list[Path]:
        """The include folders, for headers that are not beside the file that includes them."""
        headers = [file for file in self.files if file.suffix in (".h", ".hpp", ".cuh")]
        named = {
            Path(name)
            for file in (*self.gpu_sources, *headers)
            for name in _INCLUDE.findall(self._text(file))
            if not (self.folder / file.parent / name).exists()
        }
        return sorted({top for file in headers for top in file.parents if file.relative_to(top) in named})

    @property
    def has_ctest(self) -> bool:
        return self._any_matches(self._cmake_files, r"(?i)\b(add_test|\w+_discover_tests)\s*\(")

    @property
    def top_level(self) -> list[str]:
        """The files and folders that hold anything but documentation."""
        code = (file for file in self.files if file.suffix not in (".md", ".rst", ".png", ".svg", ".pdf"))
        return sorted({file.parts[0] for file in code} - {"LICENSE", "noxfile.py", "kernelgate.yml"})

    @property
    def python_sources(self) -> list[str]:
        """Without the tests, unless they are all that there is."""
        only_tests = [name for name in self.test_folders if re.search("(?i)test", name)]
        return [name for name in self.top_level if name not in only_tests] or self.top_level

    @property
    def kernels(self) -> list[str]:
        return [name for file in self.gpu_sources for name in kernels_in(self._text(file))]

    @property
    def _is_package(self) -> bool:
        return Path("setup.py") in self.files or self._any_matches([Path("pyproject.toml")], r"(?m)^\[project\]")

    @cached_property
    def _cmake_files(self) -> list[Path]:
        return [file for file in self.files if _is_cmake(file) and self._is_built(file)]

    def _is_built(self, file: Path) -> bool:
        return self._separate_projects.isdisjoint(file.parents)

    @cached_property
    def _separate_projects(self) -> set[Path]:
        """Top folders that hold a CMake project of their own, and that no CMake file outside them names."""
        texts = {file: self._text(file) for file in self.files if _is_cmake(file) and (self.folder / file).is_file()}
        lists = [file for file in texts if file.name == "CMakeLists.txt" and len(file.parts) == 2]
        return {
            file.parent
            for file in lists
            if re.search(r"(?im)^\s*project\s*\(", texts[file])
            and not any(file.parent.name in text for other, text in texts.items() if file.parent not in other.parents)
        }

    @cached_property
    def _python_files(self) -> list[Path]:
        return [file for file in self.files if file.suffix == ".py"]

    def _any_matches(self, files: Sequence[Path], pattern: str) -> bool:
        return any(re.search(pattern, self._text(file)) for file in files if (self.folder / file).is_file())

    def _text(self, file: Path) -> str:
        text = (self.folder / file).read_text(encoding="utf-8", errors="replace")
        return _CMAKE_COMMENTS.sub(r"\1", text) if _is_cmake(file) else text


def _is_cmake(file: Path) -> bool:
    return file.name == "CMakeLists.txt" or file.suffix == ".cmake"


def kernels_in(source: str) -> list[str]:
    """Plain kernels and explicit instances, as far as the text shows. The first build reports kernels in macros."""
    scopes: list[str | None] = []
    names = []
    for match in _KERNEL.finditer(_COMMENTS.sub("", source)):
        if match["open"]:
            scopes.append(match["space"])
        elif match["close"]:
            scopes = scopes[:-1]
        elif match["parameters"] in (None, "<>"):
            name = re.sub(r"\s*,\s*", ", ", re.sub(r"\s*([<>])\s*", r"\1", match["name"]))
            names.append("::".join([*filter(None, scopes), name]))
    return list(dict.fromkeys(names))
