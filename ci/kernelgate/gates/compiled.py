"""The build's gates on binaries, for the specializations that Triton compiled while a stage's cases ran.

Which ones those are depends on the cases. Only a simulated run of all the cases gives the same set on every machine,
so only such a run is held to exact lists and counts.
"""

from collections import defaultdict

from kernelgate.config.project import Variant
from kernelgate.evidence.cell import Level
from kernelgate.evidence.manifest import Build, ByCompiler, ByKernel
from kernelgate.evidence.outcome import Findings, Outcome
from kernelgate.gates.build import (
    compiler_key,
    judge_kernel_counts,
    judge_lock,
    judge_size,
    most_of,
    no_lock,
    resources_of,
)


def judge_compiled(variant: Variant, compiled: Build, outcome: Outcome, *, is_whole: bool) -> Findings:
    gates, is_simulated = variant.entry.build, outcome.level is Level.SIMULATED
    is_complete = is_whole and is_simulated and not (outcome.is_cut_short or outcome.has_red_case)
    if is_complete:
        yield from judge_kernel_counts(compiled.kernels, gates)
        yield from judge_size(compiled.size_bytes, gates.size, outcome.size_base, is_base=False) if gates.size else ()
    elif gates.counts or gates.size:
        yield "the counts and the size of Triton's kernels, which only a simulated run of all the cases can tell"
    if not (variant.lock_file and outcome.expectations and (locked := outcome.expectations.locked) is not None):
        return
    if not locked:
        yield no_lock(variant, variant.lock_file.name)
        return
    found, compiler = resources_of(compiled.kernels, gates.within), compiler_key(compiled)
    if compiler not in locked:
        yield f"growth in registers, spills and size: {variant.lock_file.name} has no figures of {compiler}"
    if not is_simulated or compiler not in locked:
        locked = _by_function(locked, found)
    yield from (p for p in judge_lock(found, compiler, locked, gates.slack) if is_complete or p.code != "stale-lock")


def _by_function(locked: ByCompiler, found: ByKernel) -> ByCompiler:
    """An entry for each specialization that was found. One that has none gets its function's largest figures."""
    widened: ByCompiler = {}
    for compiler, entries in locked.items():
        of_function = defaultdict(list)
        for symbol, resources in entries.items():
            of_function[symbol.partition("(")[0]].append(resources)
        siblings = {symbol: of_function[symbol.partition("(")[0]] for symbol in found}
        widened[compiler] = {symbol: entries.get(symbol) or most_of(own) for symbol, own in siblings.items() if own}
    return widened
