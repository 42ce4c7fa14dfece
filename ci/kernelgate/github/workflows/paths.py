"""`github.paths_ignore`: whether a pull request changes anything that its suites could depend on.

The list names what does not matter. So a new folder or a misspelled pattern costs a run, and never hides a change.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernelgate.config.project import Variant
from kernelgate.errors import GateError
from kernelgate.git import ask
from kernelgate.github.workflows.site import Site

_OWN_WORKFLOWS = ".github/workflows/kernelgate*.yml"
_PROSE = ("**/*.md", "**/*.rst")


def can_skip(site: Site, base: str) -> bool:
    """Whether every file that differs from `base` is ignored. A file that the configuration names never is."""
    variants = site.project.all_variants
    inputs = [variant.folder / name for variant in variants for name in variant.entry.inputs]
    code = [path for variant in variants for path in _code_of(variant)]
    always = [_OWN_WORKFLOWS, *_patterns(site, [site.project.file, *inputs])]
    return not (
        _differs(site, base, ["**"], site.github.paths_ignore)
        or _differs(site, base, always)
        or _differs(site, base, [_OWN_WORKFLOWS, *_patterns(site, code)], _PROSE)
    )


def _code_of(variant: Variant) -> Iterator[Path]:
    entry, generated = variant.entry, variant.entry.build.generated
    names = [*variant.source_patterns, *getattr(entry.build, "include", ()), *entry.test_folders]
    names += [name for section in entry.case_stages.values() for name in section.named_paths]
    names += [*generated.sources, *generated.files] if generated else []
    yield from (variant.folder / name for name in names)
    yield from filter(None, [variant.kernels_file, variant.lock_file])


def _patterns(site: Site, paths: Iterable[Path]) -> Iterator[str]:
    """As git reads them: from the top, with all that lies below, and with no special character but `*`."""
    for path in (Path(os.path.normpath(path)) for path in paths):
        if path.is_relative_to(site.top):
            relative = path.relative_to(site.top)
            yield from (re.sub(r"[\\?\[]", r"\\\g<0>", place.as_posix()) for place in (relative, relative / "**"))


def _differs(site: Site, base: str, patterns: Iterable[str], without: Iterable[str] = ()) -> bool:
    pathspecs = [*(f":(glob){text}" for text in patterns), *(f":(glob,exclude){text}" for text in without)]
    names = ask(site.top, "diff", "--name-only", "--no-renames", "--end-of-options", base, "HEAD", "--", *pathspecs)
    if names is None:
        raise GateError("ref-failed", f'git cannot list the files that differ from "{base}". Is that commit fetched?')
    return bool(names)
