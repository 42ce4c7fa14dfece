"""The build's gate on resources: no kernel has outgrown its entry in the lock file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kernelgate.binaries.names import signature
from kernelgate.config.section import matches
from kernelgate.config.stages import Slack
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.manifest import Build, ByCompiler, ByKernel, Kernel, Resources

UPDATE = "If that is meant, run `kernelgate lock`."


def compiler_key(build: Build) -> str:
    return str(build.compiler or "unknown compiler")


def resources_of(kernels: Sequence[Kernel], within: Sequence[str]) -> ByKernel:
    """By name, or by signature where a name is overloaded. Of several copies, the largest figures count."""
    by_name: dict[str, dict[str, list[Kernel]]] = defaultdict(lambda: defaultdict(list))
    for kernel in (kernel for kernel in kernels if matches(kernel.name, within)):
        by_name[kernel.name][signature(kernel.symbol)].append(kernel)
    return {
        name if len(overloads) == 1 else whole: _most(copies)
        for name, overloads in by_name.items()
        for whole, copies in overloads.items()
    }


def _most(copies: Sequence[Kernel]) -> Resources:
    known = {
        field: [n for copy in copies if (n := getattr(copy, field)) is not None] for field in Resources.model_fields
    }
    return Resources(**{field: max(values) for field, values in known.items() if values})


def judge_lock(found: ByKernel, compiler: str, locked: ByCompiler, slack: Slack) -> Iterator[Problem]:
    """Names are checked against all compilers' entries, and resources against this compiler's, if it has one."""
    names = {name for kernels in locked.values() for name in kernels}
    for name in sorted(names - found.keys()):
        yield Problem(code="stale-lock", message=f"{name} is in the lock file, but in no binary. {UPDATE}")
    for name, now in found.items():
        if name not in names:
            yield Problem(code="unlocked-kernel", message=f"{name} is not in the lock file. {UPDATE}")
        elif entry := locked.get(compiler, {}).get(name):
            for code, growth in _growth(entry, now, slack):
                yield Problem(code=code, message=f"{name} {growth}. {UPDATE}")


def _growth(entry: Resources, now: Resources, slack: Slack) -> Iterator[tuple[str, str]]:
    allowed = slack.model_dump() | {"code_bytes": int(entry.code_bytes * slack.code_share)}
    for field in Resources.model_fields:
        before, after = getattr(entry, field) or 0, getattr(now, field) or 0
        # NVIDIA records no spills apart from the stack that holds them.
        is_spill = field == ("stack_bytes" if now.spill_bytes is None else "spill_bytes")
        if is_spill and after and not before:
            yield "new-spill", f"now spills, or keeps an array in memory: {field} went from 0 to {after}"
        elif after > before + allowed[field]:
            yield "resource-growth", f"grew: {field} went from {before} to {after}, and the slack is {allowed[field]}"
