"""The build's gates: exactly the declared kernels, within the lock file and the size budget, from generated sources
that can be made again.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from kernelgate.binaries.names import kernel_name, signature
from kernelgate.config.build import BuildStage, Generated, Size, Slack
from kernelgate.config.project import Variant
from kernelgate.config.section import matches
from kernelgate.errors import did_you_mean
from kernelgate.evidence.cell import Problem, Stage
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.manifest import Build, ByCompiler, ByKernel, Kernel, Resources, SizeBase
from kernelgate.evidence.outcome import Expectations, Findings


def judge_build(variant: Variant, build: Build, expected: Expectations, base: SizeBase | None) -> Findings:
    gates = variant.entry.build
    has_binaries = not variant.triton_limits  # gates/compiled.py judges what Triton compiles later
    yield from (
        judge_kernels(build, gates, expected.kernels) if has_binaries else _judge_names(build, gates, expected.kernels)
    )
    yield from _judge_patterns(build.kernel_names, variant)
    if build.kernel_names and expected.kernels is None and not gates.lock:
        yield 'whether it has the right kernels: it declares neither "kernels" nor "lock"'
    if has_binaries and variant.lock_file and expected.locked is not None:
        yield from _judge_resources(variant, variant.lock_file.name, build, expected.locked)
    if gates.generated and expected.regenerated is not None:
        yield from judge_generated(gates.generated, expected.committed, expected.regenerated)
    for stage in (stage for stage in Stage if stage not in variant.stages):
        is_declared = stage in variant.entry.stages
        why = "because the arch is correctness-only" if is_declared else "which the suite does not declare"
        yield f"{stage}, {why}"
    if has_binaries and gates.size:
        yield from judge_size(build.size_bytes, gates.size, base, is_base=gates.size.base == variant.name)


def _judge_patterns(names: Sequence[str], variant: Variant) -> Iterator[Problem]:
    """A pattern that matches no kernel would gate nothing."""
    gates = variant.entry.build
    for key, patterns in (("within", gates.within), ("must_launch", gates.must_launch)):
        for pattern in patterns:
            if pattern != "*" and not any(matches(name, [pattern]) for name in names):
                message = f'"{key}" names "{pattern}", and no kernel matches.{did_you_mean(pattern.strip("*"), names)}'
                yield Problem(code="unused-pattern", message=message)


SERIALISED = re.compile(r"wgmma\S* instructions are serialized (.*?) (?:in|for) (?:the )?function '([^']+)'")


def judge_log(log: str) -> Iterator[Doubt]:
    """ptxas only warns where it gives up overlapping `wgmma` instructions, which can halve a kernel's speed."""
    for cause, symbol in SERIALISED.findall(log):
        message = f"ptxas has serialised the wgmma instructions of {kernel_name(symbol)}, {cause}."
        yield Doubt(code=Kind.SERIALISED_WGMMA, message=message)


def no_lock(variant: Variant, file_name: str) -> Problem:
    message = f"{file_name} has no entry for this build. Run `kernelgate lock {variant.arch.name}`."
    return Problem(code="no-lock", message=message)


def _judge_resources(variant: Variant, file_name: str, build: Build, locked: ByCompiler) -> Findings:
    if not locked:
        yield no_lock(variant, file_name)
        return
    gates, compiler = variant.entry.build, compiler_key(build)
    found = resources_of(build.kernels, gates.within)
    yield from judge_lock(found, compiler, locked, gates.slack)
    if ungated := len(found.keys() - locked.get(compiler, {}).keys()):
        yield (
            f"growth in registers, spills and size: {file_name} knows {', '.join(sorted(locked))}, "
            f"and has no figures of {compiler} for {ungated} of {len(found)} kernels. Their names are still gated"
        )


def judge_generated(
    declared: Generated, committed: Mapping[str, bytes], fresh: Mapping[str, bytes]
) -> Iterator[Problem]:
    """The generator must make the committed files again, byte for byte."""
    if not fresh:
        yield Problem(code="not-reproduced", message=f"`{declared.command}` made none of {', '.join(declared.files)}.")
        return
    for name in sorted(committed.keys() | fresh.keys()):
        if name not in committed:
            difference = "is generated, but is not in the checkout"
        elif name not in fresh:
            difference = "is no longer generated"
        elif committed[name] != fresh[name]:
            pairs = zip_longest(committed[name].splitlines(keepends=True), fresh[name].splitlines(keepends=True))
            line = next(number for number, (old, new) in enumerate(pairs, 1) if old != new)
            difference = f"differs from what is generated, from line {line}"
        else:
            continue
        message = f"{name} {difference}. Change the generator and not its files, then run `{declared.command}`."
        yield Problem(code="not-reproduced", message=message)


def judge_size(size: int, budget: Size, base: SizeBase | None, *, is_base: bool) -> Findings:
    if budget.bytes and size > budget.bytes:
        message = f"its binaries have {size:,} bytes, and the budget is {budget.bytes:,}."
        yield Problem(code="size-budget", message=message)
    if budget.ratio and base and size > budget.ratio * base.size_bytes:
        message = f"its binaries have {size:,} bytes and those of {base.name} {base.size_bytes:,}. "
        message += f"The budget is {budget.ratio:g} times that."
        yield Problem(code="size-budget", message=message)
    if budget.ratio and not base and not is_base:
        yield f"its size against {budget.base or 'a commit, which needs --against'}"


def judge_kernels(build: Build, gates: BuildStage, declared: Sequence[str] | None) -> Iterator[Problem]:
    yield from _judge_names(build, gates, declared)
    yield from judge_kernel_counts(build.kernels, gates)
    # One arch can have several code objects, such as gfx90a:xnack+ and gfx90a:xnack-, each with every kernel.
    copies = Counter((kernel.name, signature(kernel.symbol), kernel.arch) for kernel in build.kernels)
    repeated = {name: times for (name, _, _), times in copies.items() if times > 1 and matches(name, gates.within)}
    for name, times in repeated.items() if declared is not None else ():
        yield Problem(code="duplicate-kernel", message=f"{name} is in the binaries {times} times. Keep one.")


def judge_kernel_counts(kernels: Sequence[Kernel], gates: BuildStage) -> Iterator[Problem]:
    for pattern, expected in gates.counts.items():
        found = len({signature(kernel.symbol) for kernel in kernels if matches(kernel.name, [pattern])})
        if found != expected:
            yield Problem(code="kernel-count", message=f'expected {expected} kernels like "{pattern}", found {found}.')


def _judge_names(build: Build, gates: BuildStage, declared: Sequence[str] | None) -> Iterator[Problem]:
    names, place = dict.fromkeys(build.kernel_names), "source file" if build.functions else "binary"
    for name in (name for name in names if matches(name, gates.forbidden)):
        yield Problem(code="forbidden-kernel", message=f'{name} is in a {place}, and "forbidden" rules it out.')
    if declared is None:
        return
    gated = [name for name in names if matches(name, gates.within) and not matches(name, gates.forbidden)]
    wanted = set(declared)
    unexpected = [name for name in gated if name not in wanted]
    for name in (name for name in declared if name not in names):
        message = f"{name} is declared, but is in no {place}.{did_you_mean(name, unexpected)}"
        yield Problem(code="missing-kernel", message=message)
    for name in unexpected:
        message = f'{name} is in a {place}, but is not declared. Remove it, or add it to "kernels".'
        yield Problem(code="unexpected-kernel", message=message)


UPDATE = "If that is meant, run `kernelgate lock`."


def compiler_key(build: Build) -> str:
    return str(build.compiler or "unknown compiler")


def resources_of(kernels: Sequence[Kernel], within: Sequence[str]) -> ByKernel:
    """By name, or by signature where a name is overloaded. Of several copies, the largest figures count."""
    by_name: dict[str, dict[str, list[Kernel]]] = defaultdict(lambda: defaultdict(list))
    for kernel in (kernel for kernel in kernels if matches(kernel.name, within)):
        by_name[kernel.name][signature(kernel.symbol)].append(kernel)
    return {
        copies[0].title if len(overloads) == 1 else whole: most_of(copies)
        for name, overloads in by_name.items()
        for whole, copies in overloads.items()
    }


def most_of(copies: Sequence[Kernel | Resources]) -> Resources:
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
