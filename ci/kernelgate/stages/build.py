"""From a build to whether the build stage passed."""

from collections.abc import Iterator

from kernelgate.config.build import Size
from kernelgate.config.variant import Variant
from kernelgate.errors import GateError
from kernelgate.evidence.cell import Problem, Stage, Status
from kernelgate.evidence.manifest import Build, SizeBase
from kernelgate.formats import lock_file
from kernelgate.stages.generated import judge_generated
from kernelgate.stages.judgement import Judgement
from kernelgate.stages.kernels import judge_kernels
from kernelgate.stages.lock import compiler_key, judge_lock, resources_of

Findings = Iterator[Problem | str]  # a text is something that was not measured


def judge_build(variant: Variant, build: Build, base: SizeBase | None) -> Judgement:
    gates = variant.entry.build
    findings = [*_names(variant, build), *_resources(variant, build), *_generated(variant), *_absent_stages(variant)]
    if gates.size:
        findings += _size(build.size_bytes, gates.size, base, is_base=gates.size.base == variant.name)
    problems = [each for each in findings if isinstance(each, Problem)]
    return Judgement(
        Status.FAILED if problems else Status.PASSED,
        problems=problems,
        not_measured=[each for each in findings if isinstance(each, str)],
        build=build,
        size_base=base,
    )


def _names(variant: Variant, build: Build) -> Findings:
    gates, declared = variant.entry.build, variant.declared_kernels
    yield from judge_kernels(build.kernels, gates, declared)
    if build.kernels and declared is None and not gates.lock:
        yield 'whether it has the right kernels: it declares neither "kernels" nor "lock"'


def _resources(variant: Variant, build: Build) -> Findings:
    if (file := variant.lock_file) is None:
        return
    gates, compiler = variant.entry.build, compiler_key(build)
    try:
        locked = (lock_file.read(file) if file.exists() else {}).get(variant.arch.name, {}).get(variant.name)
    except GateError as error:
        yield Problem.of(error)
        return
    if not locked:
        lack = "has no entry for this build" if file.exists() else "does not exist"
        yield Problem(code="no-lock", message=f"{file.name} {lack}. Run `kernelgate lock {variant.arch.name}`.")
        return
    found = resources_of(build.kernels, gates.within)
    yield from judge_lock(found, compiler, locked, gates.slack)
    if ungated := len(found.keys() - locked.get(compiler, {}).keys()):
        yield (
            f"growth in registers, spills and size: {file.name} knows {', '.join(sorted(locked))}, "
            f"and has no figures of {compiler} for {ungated} of {len(found)} kernels. Their names are still gated"
        )


def _size(size: int, budget: Size, base: SizeBase | None, *, is_base: bool) -> Findings:
    if budget.bytes and size > budget.bytes:
        yield Problem(
            code="size-budget", message=f"its binaries have {size:,} bytes, and the budget is {budget.bytes:,}."
        )
    if budget.ratio and base and size > budget.ratio * base.size_bytes:
        message = (
            f"its binaries have {size:,} bytes and those of {base.name} {base.size_bytes:,}. "
            f"The budget is {budget.ratio:g} times that."
        )
        yield Problem(code="size-budget", message=message)
    if budget.ratio and not base and not is_base:
        yield f"its size against {budget.base or 'a commit, which needs --against'}"


def _generated(variant: Variant) -> Findings:
    gates = variant.entry.build
    try:
        yield from judge_generated(variant.folder, gates.generated, gates.stage_seconds) if gates.generated else ()
    except GateError as error:
        yield Problem.of(error)


def _absent_stages(variant: Variant) -> Findings:
    for stage in (stage for stage in Stage if stage not in variant.stages):
        is_declared = variant.entry.declared(stage)
        why = "because the arch is correctness-only" if is_declared else "which the suite does not declare"
        yield f"{stage}, {why}"
