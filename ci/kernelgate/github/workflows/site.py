"""A project's repository as CI sees it: where the project lies, where kernelgate comes from, and its own commits."""

import os
import re
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kernelgate.config.github import GitHub
from kernelgate.config.project import Project
from kernelgate.errors import UsageError
from kernelgate.git import git
from kernelgate.inputs import ProjectFiles

_SCRIPT_HEADER = re.compile(r"(?m)^# /// script\n((?:#.*\n)+?)# ///$")
_PINNED = re.compile(r"kernelgate\s*(?:\[.*?\])?\s*@\s*(\S+)", re.IGNORECASE)
_OWN_REFS = ("refs/heads", "refs/remotes/origin", "refs/tags")


@dataclass(frozen=True)
class Site:
    project: Project
    top: Path  # of the repository
    config: str  # kernelgate.yml, from the top of the repository
    source: str | None  # a URL, or a path from the top. None: the runners must have kernelgate already

    @property
    def github(self) -> GitHub:
        return self.project.config.github

    @property
    def holds_kernelgate(self) -> bool:
        return self.source is not None and "://" not in self.source

    @cached_property
    def has_ignored_inputs(self) -> bool:
        """Whether `inputs` names a file that no checkout has, such as a model. No plan can be made without it."""
        named = {(variant.folder, name) for variant in self.project.all_variants for name in variant.entry.inputs}
        if not (named and self.github.setup):
            return False
        files = ProjectFiles(self.project.root, self.project.root / "evidence")
        return not all(files.named(folder, [name], keep_ignored=False) for folder, name in named)

    @property
    def warning(self) -> str | None:
        if self.source and not self.source.startswith(("file:", "git+file:")):
            return None
        advice = f"Set github.source in {self.config} to its git URL, or to a wheel in this repository."
        return f"GitHub's runners cannot install kernelgate. {advice}"


def find_site(project: Project) -> Site:
    top = next((path for path in (project.root, *project.root.parents) if (path / ".git").exists()), project.root)
    source = project.config.github.source
    if source and "://" not in source:
        path = Path(os.path.normpath(project.root / source))
        if not (path.is_relative_to(top) and path.exists()):
            raise UsageError(f'github.source: the jobs cannot install "{source}", which is not in {top}. Give a URL.')
        source = "." if path == top else f"./{path.relative_to(top).as_posix()}"
    config = project.file.relative_to(top).as_posix()
    return Site(project, top, config, source or _pinned_by(project.root / "noxfile.py"))


def _pinned_by(noxfile: Path) -> str | None:
    """The URL in the noxfile's inline metadata, so that nox and the jobs run one version."""
    header = noxfile.is_file() and _SCRIPT_HEADER.search(noxfile.read_text("utf-8-sig", errors="replace"))
    try:
        dependencies = tomllib.loads(re.sub(r"(?m)^# ?", "", header[1])).get("dependencies", []) if header else []
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f'{noxfile}: its "# /// script" header is not valid TOML: {error}.') from None
    return next((match[1] for dependency in dependencies if (match := _PINNED.match(str(dependency)))), None)


def own_commit(checkout: Path, ref: str) -> str:
    for name in (ref, f"refs/remotes/origin/{ref.removeprefix('refs/heads/')}"):  # a job has one local branch
        commit = git(checkout, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        contains = ("for-each-ref", "--count=1", f"--contains={commit}", *_OWN_REFS)
        if commit and commit.isalnum() and git(checkout, *contains):
            return commit
    raise UsageError(
        f"no branch or tag of this repository contains {ref!r}, so it may be a fork's code. "
        "Check its spelling, or review the commit and push it to a branch."
    )


def refuse_expressions(site: Site) -> None:
    """Refuse `${{` in the user's text, because GitHub would evaluate it. The steps of `setup` may have it."""
    config = site.project.config
    texts = [("its path", site.config), ("github.source", site.source), ("github.tests", site.github.tests)]
    texts += [("github.requirements", requirement) for requirement in site.github.requirements]
    texts += [(f"archs.{name}.labels", label) for name, arch in config.archs.items() for label in arch.labels]
    for variant in site.project.all_variants:
        if builder := variant.entry.builder:
            texts += [(f"suites.{variant.suite}.builder", text) for text in (*(builder.labels or ()), builder.image)]
    for key, text in texts:
        if text and "${{" in text:
            raise UsageError(
                f'{site.config}: {key}: found "${{{{" in {text!r}. Expected plain text, not an expression.'
            )
