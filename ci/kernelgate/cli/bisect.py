"""`kernelgate bisect`."""

import json as json_module
from typing import TYPE_CHECKING, Annotated

import typer

from kernelgate.cli import options, terminal
from kernelgate.config.load import load
from kernelgate.errors import UsageError
from kernelgate.evidence.cell import Level, Stage
from kernelgate.git import ask, find_commit

if TYPE_CHECKING:
    from kernelgate.history.bisection import Answer, Bisection, Comparison
    from kernelgate.history.comparison import Ratio


def bisect(
    arch: Annotated[str, typer.Argument(help="An arch of kernelgate.yml, such as sm_90.", show_default=False)],
    good: Annotated[str, typer.Option(metavar="REF", help="A commit that is fast.")],
    bad: Annotated[str, typer.Option(metavar="REF", help="A later commit that is slower.")],
    row: Annotated[str, typer.Option(metavar="PATTERN", help="Of these rows, follow the one that lost most.")] = "*",
    suite: options.Suites = None,
    variant: options.Variants = None,
    selection: Annotated[
        str | None, typer.Option("-k", metavar="FILTER", help="Time only these cases, which is quicker.")
    ] = None,
    threshold: options.Threshold = 0.01,
    seconds: Annotated[
        float | None,
        typer.Option(callback=options.positive, help="For each comparison. Default: the stage's budget_seconds."),
    ] = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Find the commit that made a row slower. Your working tree is not touched."""
    from kernelgate.builders import cache
    from kernelgate.executors.machine import Machine
    from kernelgate.history.bisection import Bisection
    from kernelgate.history.comparison import Bench

    project, cache_bytes = load(config), cache.size_limit()
    chosen = project.chosen([project.arch(arch)], suite or (), variant or ())
    if not (timed := [own for own in chosen if Stage.THROUGHPUT in own.stages]):
        names = ", ".join(dict.fromkeys(own.suite for own in chosen))
        raise UsageError(f"throughput is not declared for {names} on {arch}, so there is nothing to time.")
    (top, first), (_, last) = find_commit(project.root, good, "--good"), find_commit(project.root, bad, "--bad")
    Machine(timed[0].arch).executor(timed[0], Stage.THROUGHPUT).require(Level.HARDWARE)  # before anything is built
    screen = terminal.console(stderr=json)

    def say(text: str) -> None:
        screen.print(terminal.plain(text), soft_wrap=True)

    with terminal.progress() as progress:
        bench = Bench(project, timed, selection or None, progress)
        budget = seconds or bench.budget_seconds
        search = Bisection(top, bench.batch, threshold, budget, row, lambda comparison: say(_line(comparison)))
        answer = search.run(first, last)
    cache.prune(cache_bytes)
    say("\n" + "\n".join(_conclusion(search, answer)))
    if json:
        print(json_module.dumps(_summary(search, answer), indent=2))
    raise typer.Exit(1 if answer.problem else 0)


def _line(comparison: "Comparison") -> str:
    ratio = f"{comparison.ratio} in {comparison.ratio.rounds} rounds, " if comparison.ratio else ""
    return f"{comparison.commit[:12]} against {comparison.base[:12]}: {ratio}{comparison.verdict.splitlines()[0]}"


def _conclusion(search: "Bisection", answer: "Answer") -> list[str]:
    def titled(commit: str) -> str:
        return f"{commit[:12]} {ask(search.top, 'log', '-1', '--no-show-signature', '--format=%s', commit, '--')}"

    if answer.problem:
        lines = [f"No single commit was found: {answer.problem.message}", *map(titled, answer.suspects)]
    else:
        lines = [f"The culprit is {titled(answer.suspects[0])}", f"{search.row}: {answer.ratio} against its parent."]
    lines += [f"It came in with {titled(merge)}" for merge in reversed(answer.merges)]
    ends, ratio = search.ends, answer.ratio
    if answer.culprit and ends and ratio and ends.interval[0] > ratio.interval[1] * (1 + search.threshold):
        lines.append(f"The two ends differ by more: {ends}. Bisect the commits before it and after it for the rest.")
    return lines


def _summary(search: "Bisection", answer: "Answer") -> dict[str, object]:
    def figures(ratio: "Ratio | None") -> dict[str, object]:
        return {"ratio": ratio and ratio.value, "interval": ratio and ratio.interval, "rounds": ratio and ratio.rounds}

    return {
        "format": 1,
        "commit": answer.culprit,
        **figures(answer.ratio),
        "suite": search.row and search.row.subject,
        "row": search.row and search.row.name,
        "suspects": answer.suspects,
        "merges": answer.merges,
        "ends": figures(search.ends),
        "comparisons": [
            {"commit": own.commit, "against": own.base, **figures(own.ratio), "verdict": own.verdict}
            for own in search.comparisons
        ],
        "problems": [answer.problem.model_dump()] if answer.problem else [],
    }
