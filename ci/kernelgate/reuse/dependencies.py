"""What a case can depend on, and the digest that each such thing has now."""

import os
import platform
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from kernelgate import processes
from kernelgate.binaries import elf
from kernelgate.binaries.containers import DAMAGED
from kernelgate.binaries.digests import NO_KERNEL, is_gpu_code, kernel_digests
from kernelgate.binaries.host_code import host_digest
from kernelgate.config.section import expand
from kernelgate.evidence.cell import Simulator
from kernelgate.evidence.manifest import Binary, Role
from kernelgate.evidence.passes import EVERY_KERNEL
from kernelgate.files import PRIVATE, Stamp, digest, file_digest, files_digest, files_under, stamp
from kernelgate.harnesses.base import Job
from kernelgate.inputs import CHANGED, COMPILED_FILE, PACKAGE, Inputs
from kernelgate.plan import Task
from kernelgate.reuse import python_source
from kernelgate.reuse.opened import Opened

# Variables that only tell one terminal, login or CI run from another.
_IDLE = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|HOSTNAME|WINDOWID|STY|INVOCATION_ID|JOURNAL_STREAM|PYTEST_CURRENT_TEST|"
    r"(TERM|TMUX|SSH_|VSCODE_|XDG_SESSION_|SYSTEMD_|GITHUB_|RUNNER_|ACTIONS_|BUILDKITE_|CI_(JOB|PIPELINE|COMMIT)_).*"
)
# Such a tool looks at the times of files that it does not open.
_BUILD_TOOLS_FILE = re.compile(r"(GNU)?[Mm]akefile|.*\.(mk|ninja|bazel)|Cargo\.toml|SConstruct|WORKSPACE")
_JOB_FOLDER = "/$RUNNER_TEMP"
# Bytecode counts through its source. The others only say where a package was installed.
_NO_INPUT = re.compile(r".*(\.pyc|\.dist-info/(RECORD|direct_url\.json))")
_MOST_READ = 64 << 20  # bytes of a file outside the project. PyTorch alone loads gigabytes of libraries
_CACHES = {"__pycache__", ".pytest_cache"}


class Dependencies:
    def __init__(self, task: Task, job: Job, inputs: Inputs) -> None:
        self._task, self._job, self._inputs = task, job, inputs
        self._root, self._top = inputs.files.root, inputs.files.top or inputs.files.root
        roles = {Role.MACHINE_CODE, Role.PTX, Role.PROGRAM, *[Role.SIMULATOR] * (job.simulator is Simulator.SOURCE)}
        self._binaries = {job.build_folder / binary.file: binary for binary in job.build.binaries}
        self._used = {file: binary for file, binary in self._binaries.items() if binary.role in roles}
        self._digest_at, self._module_at = cache(self._digest), cache(self._module)
        variables = {name: self._portable(value) for name, value in os.environ.items() if not _IDLE.fullmatch(name)}
        self.variable_marks = {name: digest(value)[:2] for name, value in sorted(variables.items())}
        self.settings = {"the environment": digest(variables), **self._settings()}

    # Settings.

    def _settings(self) -> dict[str, str]:
        """Digests, by the words for each in a message."""
        task, job, build = self._task, self._job, self._task.variant.entry.build
        cards = [(gpu.name, gpu.arch, gpu.driver) for gpu in job.gpus]
        features = re.findall(r"(?m)^(?:flags|Features)\s*:.*", Path("/proc/cpuinfo").read_text())[:1]
        is_out_of_sight = build.hidden_reader and not job.build.binaries  # only its sources tell what it has made
        return {
            "kernelgate": files_digest(PACKAGE, files_under(PACKAGE)),
            "the configuration": task.key,
            "the executor, device or driver": digest(job.level, job.simulator, cards, platform.machine(), features),
            "the filter of -k": "" if task.section.can_select_cases else task.selection or "",
            "a package's version": digest(job.build.packages),
            "the list of the project's files": digest(sorted(self._file_list())),
            "the list of inputs": digest(sorted(map(self.name_of, self._declared_inputs))),
            "the list of kernels": digest(sorted({k.name for b in self._programs.values() for k in b.kernels})),
            "the list of binaries": digest(sorted(binary.file for binary in self._programs.values())),
            "a source of the build": self._inputs.recipe(task.variant) if is_out_of_sight else "",
        }

    def _file_list(self) -> Iterator[tuple[str, str]]:
        """Nothing shows that a program has asked whether a file exists, or has followed a link."""
        for file in self._inputs.files.under(self._top):
            is_idle = file.suffix == ".md" or COMPILED_FILE.fullmatch(file.name) or file in self._inputs.no_sources
            if file.is_symlink() or (file.exists() and not is_idle):
                yield self.name_of(file), str(file.readlink()) if file.is_symlink() else ""

    # Files.

    @property
    def watched_folders(self) -> list[Path]:
        return [self._top, self._job.build_folder]

    def is_skipped(self, folder: Path) -> bool:
        """Whether a folder needs no watch. Python's processes tell us of the modules that they import."""
        is_ours = folder == self._task.checkout.out or os.path.lexists(folder / PRIVATE)
        is_environment = any(os.path.lexists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))
        return is_ours or is_environment or folder.name in _CACHES or folder.match(".git/objects")

    def name_of(self, file: Path) -> str:
        return os.path.relpath(file, self._root) if self._is_own(file) else self._portable(str(file))

    def path_of(self, name: str) -> Path:
        return Path(os.path.normpath(self._root / name.replace(_JOB_FOLDER, os.environ.get("RUNNER_TEMP", ""), 1)))

    def _portable(self, text: str) -> str:
        """The runners of one host each have their own folders, for the checkout and for the job's Python."""
        for folder, name in (os.environ.get("RUNNER_TEMP"), _JOB_FOLDER), (str(self._top), "/$TOP"):
            text = re.sub(rf"{re.escape(folder)}(?![^/:\s])", name, text) if folder else text
        return text

    def _is_own(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.watched_folders))

    def files(self, opened: Opened, read: Iterable[Path], started: int) -> dict[str, str | None]:
        """The digests of what a process opened or Python read. `started` is a change time from before it."""
        own, known = self._inputs.files, {binary.sha256 for binary in self._binaries.values()}
        certain = {*opened.read_only, *(Path(os.path.normpath(file)) for file in read), *self._declared_inputs}
        certain |= self._named_outside
        files = {*opened.files, *certain} - self._binaries.keys()
        files -= {file for file in files if _NO_INPUT.fullmatch(str(file))}
        files -= {file for file in files if self._is_program(file) and file_digest(file) in known}  # copies
        if any(_BUILD_TOOLS_FILE.fullmatch(file.name) or self._is_made_elsewhere(file, started) for file in files):
            certain.update(own.under(self._top))
            files.update(own.under(self._top))
        found: dict[str, str | None] = {}
        for file in sorted(files):
            if not (now := stamp(file)):
                found |= {self.name_of(file): None} if file in certain and file.parent.is_dir() else {}
            elif now[1] <= started:
                found[self.name_of(file)] = self.digest(file)
            elif file in certain and own.name_of(file) and file not in self._inputs.no_sources:
                found[self.name_of(file)] = CHANGED
        return found | {self.name_of(file): self.digest(file) for file in self._programs}

    @cached_property
    def _declared_inputs(self) -> set[Path]:
        """The suite's `inputs`. A C or CUDA file of the project counts through the binaries, unless it is opened."""
        variant, own = self._task.variant, self._inputs.files
        declared = (file for path in expand(variant.folder, variant.entry.inputs) for file in files_under(path))
        files = {Path(os.path.normpath(file)) for file in declared}
        return {file for file in files if not (COMPILED_FILE.fullmatch(file.name) and own.name_of(file))}

    @cached_property
    def _named_outside(self) -> set[Path]:
        """Files outside the project that a link leads to, or that the stage names by a path or by a variable."""
        variant, section, own = self._task.variant, self._task.section, self._inputs.files
        variables = processes.environment(self._job.env)
        named = (variables.get(name) for name in re.findall(r"\$\{?(\w+)", section.model_dump_json()))
        paths = [*expand(variant.folder, section.named_paths), *(variant.folder / value for value in named if value)]
        paths += [file for file in own.under(self._top) if file.is_symlink()]
        files = {path.resolve() for path in paths if os.path.isfile(path)}  # noqa: PTH113
        return {file for file in files if not self._is_own(file)}

    def _is_program(self, file: Path) -> bool:
        with suppress(OSError):
            if self._is_own(file) and file.is_file():
                with file.open("rb") as opened:
                    return opened.read(len(elf.MAGIC)) == elf.MAGIC
        return False

    def _is_made_elsewhere(self, file: Path, started: int) -> bool:
        """Whether it is a program among the sources, which a script may rebuild when it finds a source newer."""
        is_installed = file.is_relative_to(self._job.build_folder) or "-packages/" in str(file)
        return not is_installed and self._is_program(file) and file.stat().st_ctime_ns <= started

    def listings(self, folders: Iterable[Path]) -> dict[str, list[str]]:
        return {self.name_of(folder): sorted(self.listing(folder)) for folder in folders if self._is_own(folder)}

    def listing(self, folder: Path) -> set[str]:
        with suppress(OSError):
            return {entry.name for entry in folder.iterdir()} - _CACHES
        return set()

    def digest(self, file: Path) -> str | None:
        try:
            return self._digest_at(file, now) if (now := stamp(file)) else None
        except OSError:
            return "unreadable"

    def _digest(self, file: Path, version: Stamp) -> str:
        if not self._is_own(file):
            status = file.stat()
            return file_digest(file) if status.st_size <= _MOST_READ else digest(status.st_size, status.st_mtime_ns)
        content = module.host if (module := self._module_at(file, version)) else None
        with suppress(*DAMAGED):
            if file in self._code:
                content = "only kernels" if is_gpu_code(file) else host_digest(file)
            elif self._is_program(file) and not is_gpu_code(file):
                content = host_digest(file, with_gpu_code=True)
        return digest(content or file_digest(file), os.access(file, os.X_OK))

    def _module(self, file: Path, version: Stamp) -> python_source.Module | None:
        if file.suffix != ".py" or not version or not self._is_own(file) or "-packages/" in str(file):
            return None
        return python_source.read(
            file.read_bytes(), has_triton=bool(self._job.triton and self._task.section.is_in_process)
        )

    # Kernels.

    @cached_property
    def _programs(self) -> dict[Path, Binary]:
        return {file: binary for file, binary in self._used.items() if binary.role is Role.PROGRAM}

    @cached_property
    def _code(self) -> dict[Path, dict[str, str]]:
        """The digests of the kernels in each binary whose kernels can be told apart."""
        found = {}
        for file, binary in self._used.items():
            with suppress(*DAMAGED):
                if (own := kernel_digests(file)).keys() >= {kernel.name for kernel in binary.kernels}:
                    found[file] = own
        return found

    @cached_property
    def _built(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for file, binary in sorted(self._used.items()):
            whole = {kernel.name: binary.sha256 for kernel in binary.kernels}
            for name, own in self._code.get(file, whole).items():
                by_name[name].append(own)
        return dict(by_name)

    def kernels(self, files: Iterable[str]) -> "Kernels":
        """Those in the binaries, and Triton's in these files."""
        paths = (self.path_of(name) for name in files if name.endswith(".py"))
        return Kernels(self._built, [module for path in paths if (module := self._module_at(path, stamp(path)))])


class Kernels:
    def __init__(self, built: dict[str, list[str]], modules: Collection[python_source.Module]) -> None:
        self._built, self._bodies = built, defaultdict[str, list[python_source.Body]](list)
        for module in modules:
            for name, bodies in module.bodies.items():
                self._bodies[name] += bodies
        self.built = set(built)
        self.beyond_launches = {NO_KERNEL, *(name for module in modules for name in module.names & self._bodies.keys())}
        self.digest = cache(self._digest)

    def _digest(self, name: str) -> str:
        if name == EVERY_KERNEL:
            return digest({other: self.digest(other) for other in {*self._built, *self._bodies}})
        return digest(self._built.get(name), [body.digest for body in self._bodies.get(name, ())])

    def with_callees(self, names: Iterable[str]) -> dict[str, str]:
        """The digests of these kernels, and of the Triton functions that they call."""
        reached = list(dict.fromkeys(names))
        for name in reached:  # which grows
            used = {other for body in self._bodies.get(name, ()) for other in body.names & self._bodies.keys()}
            reached += used.difference(reached)
        return {name: self.digest(name) for name in sorted(reached)}
