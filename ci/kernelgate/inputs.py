"""What a task's result depends on, beside its configuration: the files that it names, and the files that it read.

docs/running.md states the rules. The named files go into one digest, which `kernelgate plan` can compute in any
checkout. The files that were read are listed in the manifest, and checked one by one.
"""

import bisect
import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from kernelgate import __version__, builders
from kernelgate.config.project import Variant
from kernelgate.config.section import expand
from kernelgate.config.stages import paths_in
from kernelgate.errors import UsageError
from kernelgate.evidence.cell import Level, Problem, Stage
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.manifest import Plan, Planned, Reads, Snapshot
from kernelgate.evidence.outcome import Outcome
from kernelgate.files import PRIVATE, digest, file_digest, files_digest, files_under, holds_no_sources, stamp
from kernelgate.git import listed_files, top_of
from kernelgate.plan import Checkout, Task, recipe_key

PACKAGE = Path(__file__).resolve().parent
CHANGED = "changed while the stage ran"  # in place of a digest, so that it matches no file
TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|(test[-_].*|.*[-_]tests?)\.(c|cc|cpp|cu|hip)")
# A build may compile these although only a test stage names their folder.
COMPILED_FILE = re.compile(r"CMakeLists\.txt|Makefile|.*\.(c|cc|cpp|cxx|cu|cuh|hip|h|hh|hpp|inc|inl|cmake|mk)")


class ProjectFiles(Snapshot):
    """The files that git does not ignore, or with no git those beside kernelgate.yml. Evidence is left out."""

    def __init__(self, root: Path, out: Path) -> None:
        self.root, self.top = root, top_of(root)
        self._evidence_folders = out, root / "evidence"
        self._kinds: dict[Path, tuple[bool, bool]] = {}
        listed = list(listed_files(self.top) if self.top else ((file, False) for file in files_under(root)))
        self._tracked_folders = {file.parent for file, is_tracked in listed if is_tracked}
        self._is_tracked = {file: is_tracked for file, is_tracked in listed if self._counts(file, is_tracked)}
        self._sorted = sorted(map(str, self._is_tracked))
        self._names = {file: os.path.relpath(file, root) for file in self._is_tracked}
        super().__init__(dict.fromkeys(self._names.values(), ""))

    def digest(self, name: str) -> str | None:
        return file_digest(file) if (file := Path(os.path.normpath(self.root / name))).is_file() else None

    def all_digests(self) -> dict[str, str]:
        return {name: file_digest(file) for file, name in sorted(self._names.items()) if os.access(file, os.R_OK)}

    def name_of(self, file: Path) -> str | None:
        """Its path from kernelgate.yml. None if it is ignored, or lies outside the project."""
        return self._names.get(file)

    def is_in_every_checkout(self, file: Path) -> bool:
        return self._is_tracked[file] or not self.top

    def under(self, path: Path) -> list[Path]:
        """The project's files at or below a path."""
        path = Path(os.path.normpath(path))
        start, end = (bisect.bisect(self._sorted, str(path) + mark) for mark in "/0")  # "0" follows "/"
        return [path] if path in self._names else [Path(name) for name in self._sorted[start:end]]

    def named(self, folder: Path, patterns: Iterable[str], *, keep_ignored: bool = True) -> set[Path]:
        """The files that these patterns stand for. An ignored file counts only where a pattern names it alone."""
        files: set[Path] = set()
        for pattern in patterns:
            paths = [Path(os.path.normpath(path)) for path in expand(folder, [pattern])]
            listed = [file for path in paths for file in self.under(path)]
            files.update(listed or (file for path in paths if keep_ignored for file in files_under(path)))
        return files

    def tracked_digest(self, without: Collection[Path]) -> int:
        """A digest of git's tracked files as they were at the first call. It is a sum, so that suites can share it."""
        terms, total = self._tracked_terms
        return total - sum(terms.get(file, 0) for file in without)

    @cached_property
    def _tracked_terms(self) -> tuple[dict[Path, int], int]:
        tracked = (file for file, is_tracked in self._is_tracked.items() if is_tracked)
        terms = {file: int(digest(self._names[file], self.digest(self._names[file])), 16) for file in tracked}
        return terms, sum(terms.values())

    def _counts(self, file: Path, is_tracked: bool) -> bool:
        is_evidence, is_generated = self._kind(file.parent)
        return not is_evidence and (is_tracked or not (is_generated or file.name.startswith(".")))

    def _kind(self, folder: Path) -> tuple[bool, bool]:
        """Whether the folder lies in evidence, and whether it lies in any folder that holds no sources."""
        if folder not in self._kinds:
            if self.root.is_relative_to(folder):
                self._kinds[folder] = False, False
            else:
                is_evidence, is_generated = self._kind(folder.parent)
                is_evidence = is_evidence or folder in self._evidence_folders or os.path.lexists(folder / PRIVATE)
                is_generated = (is_generated or holds_no_sources(folder)) and folder not in self._tracked_folders
                self._kinds[folder] = is_evidence, is_generated
        return self._kinds[folder]


class Inputs:
    """The inputs of one checkout's tasks. Each digest is taken once, before its task runs."""

    def __init__(self, checkout: Checkout) -> None:
        self._project = checkout.project
        self.files = ProjectFiles(checkout.project.root, checkout.out)
        self.recipe, self.declared = cache(self._recipe), cache(self._declared)

    def _recipe(self, variant: Variant) -> str:
        """A digest of what decides a variant's binaries."""
        sources = self.files.named(variant.folder, variant.source_patterns) - self.no_sources
        command = variant.entry.build.hidden_reader
        tracked = command and self.files.tracked_digest(self.no_sources | self._test_only(variant, command) - sources)
        ours = __version__, builders.builder_for(variant).own_digest()
        return digest(recipe_key(variant), files_digest(variant.folder, sources), tracked, ours)

    def _declared(self, task: Task) -> str:
        """A digest of the task's configuration, and of the files that the configuration names."""
        variant, entry = task.variant, task.variant.entry
        more: object
        if task.stage is Stage.BUILD:
            generated = entry.build.generated
            files = self.files.named(variant.folder, [*generated.sources, *generated.files] if generated else [])
            files |= {file for file in (variant.kernels_file, variant.lock_file) if file and file.is_file()}
            more = task.size_base and variant.size_base and self.declared(task.size_base)
        else:
            is_seen = task.section.is_in_process
            own = [".", *task.section.named_paths] if is_seen else []
            files = self.files.named(variant.folder, [*own, *entry.inputs, *entry.test_folders]) - self.no_sources
            files |= {file for file in [variant.lock_file] if task.compiles and file and file.is_file()}
            more = self.test_files(task), is_seen or self.files.tracked_digest(self.no_sources)
        return digest(task.key, self.recipe(variant), files_digest(variant.folder, files), more)

    @cached_property
    def no_sources(self) -> set[Path]:
        """kernelgate.yml and the gates' files, which count in other ways, and the result files that stages write."""
        files = {self._project.file}
        for variant in self._project.all_variants:
            written = [path for section in variant.entry.case_stages.values() for path in section.written_paths]
            files.update(filter(None, [variant.kernels_file, variant.lock_file, *expand(variant.folder, written)]))
        return {Path(os.path.normpath(file)) for file in files}

    def _test_only(self, variant: Variant, build_command: str) -> set[Path]:
        """The files that only the stages after the build name."""

        def named(patterns: Iterable[str]) -> set[Path]:
            folder = variant.folder
            parts = [part for part in patterns if not folder.is_relative_to(os.path.normpath(folder / part))]
            return self.files.named(variant.folder, parts, keep_ignored=False)

        entry = variant.entry
        later = [path for section in entry.case_stages.values() for path in section.named_paths]
        files = named([*later, *entry.inputs, *entry.test_folders]) - named(paths_in(build_command))
        return {file for file in files if not COMPILED_FILE.fullmatch(file.name)}

    def observed(self, task: Task, outcome: Outcome, started: int) -> tuple[Reads, set[Path]]:
        """Sort what the task read into the project's files, and files that only this machine has.

        `started` is a change time from before the task.
        """
        tracked, untracked, local = {}, {}, set()
        real_folder = cache(Path.resolve)  # Python's modules are thousands of files in few folders
        for path in outcome.read:
            if (now := stamp(path)) is None:
                continue
            file = _simplest(path, self.files, real_folder)
            name, has_changed = self.files.name_of(file), now[1] > started
            if name and self.files.is_in_every_checkout(file):
                tracked[name] = CHANGED if has_changed else file_digest(file)
            elif name:
                untracked[name] = CHANGED if has_changed else file_digest(file)
            elif not has_changed:
                local.add(file)
        folders = (os.path.relpath(folder, self.files.root) for folder in outcome.listed)
        patterns = [f"{folder}/*" for folder in folders if self.files.like(f"{folder}/*")]
        if task.stage is Stage.BUILD:
            headers = (tracked.keys() | untracked.keys()) - set(map(self.files.name_of, task.variant.sources))
            patterns += [f"**/{Path(name).name}" for name in headers]
        listings = {pattern: self.files.like(pattern) for pattern in sorted(patterns)}
        return Reads(tracked=dict(sorted(tracked.items())), untracked=untracked, listings=listings), local

    def judge_reads(self, task: Task, read: Collection[Path]) -> Iterator[Problem | Doubt]:
        """A stage must run its own checkout's code: not the working tree's, and no installed copy that differs."""
        if task.checkout.ref and task.base:
            top, tree = task.base.tops
            for file in sorted(file for file in read if file.is_relative_to(top) and not file.is_relative_to(tree)):
                own = tree / file.relative_to(top)
                if not file.is_relative_to(PACKAGE) and own.is_file() and not filecmp.cmp(file, own, shallow=False):
                    message = f"it read {file}, which is the working tree's. Name that file by a relative path."
                    yield Problem(code="other-checkout", message=message)
                    return
        sources = defaultdict(list)
        for source in self.files.named(task.variant.folder, task.variant.source_patterns):
            sources[source.name].append(source)
        for file in sorted(file for file in read if file.suffix == ".py" and file.name in sources):
            _, is_installed, module = str(file).rpartition("-packages/")
            own_copies = [own for own in sources[file.name] if is_installed and _is_module(own, module)]
            if own_copies and not any(filecmp.cmp(file, own, shallow=False) for own in own_copies):
                message = (
                    f"it imported {file}, an installed copy that differs from this checkout's. Use `pip install -e`."
                )
                yield (Problem if task.checkout.ref else Doubt)(code=Kind.INSTALLED_COPY, message=message)
                return

    def test_files(self, task: Task) -> tuple[str, ...]:
        """The files in `test_folders` that must give a case: those that no other stage or suite runs.

        Only the suite's first stage after the build answers for them.
        """
        variant = task.variant
        if task.stage not in variant.stages[1:2] or not variant.entry.test_folders:
            return ()
        folders = [Path(os.path.normpath(folder)) for folder in expand(variant.folder, variant.entry.test_folders)]
        is_seen = task.section.is_in_process

        def is_run(path: Path) -> bool:
            """Files named in another stage's command count as run. So do files in a pytest stage, which we watch."""
            # A command that names the whole folder may run any part of it, so that excuses no file.
            if not is_seen and any(folder.is_relative_to(path) for folder in folders):
                return False
            return any(is_seen or stage != (variant.suite, task.stage) for stage in self._stages_naming.get(path, ()))

        files = self.files.named(variant.folder, variant.entry.test_folders)
        tests = (file for file in files if TEST_FILE.fullmatch(file.name))
        left = (file for file in tests if not any(map(is_run, (file, *file.parents))))
        return tuple(sorted(os.path.relpath(file, variant.folder) for file in left))

    @cached_property
    def _stages_naming(self) -> dict[Path, set[tuple[str, Stage]]]:
        """For each path, the suites and stages that name it."""
        naming = defaultdict(set)
        for variant in self._project.all_variants:
            for stage in variant.stages[1:]:
                for path in expand(variant.folder, variant.entry.case_stages[stage].named_paths):
                    naming[Path(os.path.normpath(path))].add((variant.suite, stage))
        return naming


def _is_module(source: Path, module: str) -> bool:
    """Whether Python would know this file by that path, given the packages that it lies in."""
    if not str(source).endswith(f"/{module}"):
        return False
    return not (source.parents[module.count("/")] / "__init__.py").exists()


def _simplest(path: Path, files: ProjectFiles, real_folder: Callable[[Path], Path]) -> Path:
    """The path as the project knows it. A link keeps its own name, so that pointing it elsewhere is a change."""
    plain = Path(os.path.normpath(path))
    if files.name_of(plain) and plain.exists() and plain.samefile(path):
        return plain
    return path.resolve() if path.is_symlink() else real_folder(path.parent) / path.name


def expected_evidence(tasks: Sequence[Task], require: Level, not_measured: Iterable[str]) -> Plan:
    """plan.json: the evidence that these tasks of one checkout must leave."""
    if not tasks:
        raise UsageError("no declared stage matches, so the plan would be empty.")
    inputs = Inputs(tasks[0].checkout)
    levels = dict.fromkeys(Stage, require) | {Stage.BUILD: Level.BUILT}
    cells = [Planned(cell=task.cell(levels[task.stage]), inputs=inputs.declared(task)) for task in tasks]
    run = os.environ.get("GITHUB_RUN_ID") or None
    return Plan(run=run, cells=tuple(cells), not_measured=tuple(not_measured), files=inputs.files.all_digests())
