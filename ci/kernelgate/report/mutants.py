"""What `kernelgate mutate` found, for the report and for changes.md."""

from collections.abc import Iterator, Sequence

from kernelgate.evidence.mutants import Fate, Mutation, line_ranges
from kernelgate.report.page import Block, Code, Items, Table


def section(mutations: Sequence[Mutation]) -> Iterator[Block]:
    if not mutations:
        return
    yield counts(mutations)
    if survivors := [mutant for mutation in mutations for mutant in mutation.survivors]:
        yield Code([f"{m.file}:{m.line}: {m.reproduce}\n- {m.before}\n+ {m.after}" for m in survivors])
    if lines := notes(mutations):
        yield Items(lines)


def counts(mutations: Sequence[Mutation]) -> Table:
    def row(mutation: Mutation) -> list[str]:
        lines = f"changed since {mutation.since}" if mutation.since else mutation.only or "all"
        return [mutation.title, lines, mutation.cell.level, *(f"{mutation.counts[fate]:,}" for fate in Fate)]

    return Table(["suite", "lines", "level", *Fate], list(map(row, mutations)))


def notes(mutations: Sequence[Mutation]) -> list[str]:
    lines = []
    for mutation in mutations:
        unexecuted = "; ".join(f"{file}:{line_ranges(numbers)}" for file, numbers in mutation.unexecuted.items())
        lines += [f"{mutation.title}: no case executes {unexecuted}."] * bool(unexecuted)
        lines += [f"{mutation.title}: not measured: {gap}." for gap in mutation.not_measured]
    return lines
