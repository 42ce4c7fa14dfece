"""Route proof: whether the kernels that were launched are those of the declared routes, in the declared numbers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from kernelgate.config.section import matches
from kernelgate.config.stages import Expected
from kernelgate.evidence.cases import Launches
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.outcome import Outcome

Routes = Mapping[str, Sequence[str]]  # each route's kernels, as patterns

_MISSES_SHOWN = 5
NO_SOURCE = ' Nothing reported a launch: set "trace: true", or write to $KERNELGATE_COUNTERS.'


def routes_of(kernel: str, routes: Routes) -> list[str]:
    return [route for route, patterns in routes.items() if matches(kernel, patterns)]


def wrong_route(
    expected: Mapping[str, int | None], launches: Counter[str], routes: Routes, unseen: Sequence[str] = ()
) -> str | None:
    """Say why the launches do not prove the expected routes. A count of None means at least once.

    A kernel that belongs to no route may run beside them. A kernel that belongs only to other routes may not.
    Launches of the `unseen` routes cannot be observed, so they are not asked for.
    """
    taken = {kernel: routes_of(kernel, routes) for kernel in launches}
    has_stray = any(own and expected.keys().isdisjoint(own) for own in taken.values())
    counts = {route: sum(n for kernel, n in launches.items() if route in taken[kernel]) for route in expected}
    seen = {route: n for route, n in expected.items() if route not in unseen}
    if not has_stray and all(counts[route] > 0 if n is None else counts[route] == n for route, n in seen.items()):
        return None
    wanted = " and ".join(route if n is None else f"{route} × {n}" for route, n in expected.items())
    found = ", ".join(
        f"{kernel} × {n} ({'route ' + ', '.join(sorted(taken[kernel])) if taken[kernel] else 'no route'})"
        for kernel, n in launches.items()
    )
    return f"expected route {wanted}, but launched {found or 'nothing'}."


def beyond_triton(routes: Routes, functions: Sequence[str]) -> list[str]:
    """The routes of other kernels, such as PyTorch's own. A plain name that matches nothing is taken for a mistake."""
    return [
        route
        for route, patterns in routes.items()
        if all("*" in text or "::" in text for text in patterns) and not any(matches(f, patterns) for f in functions)
    ]


def prove_launches(outcome: Outcome, declared: Sequence[Expected], arm: str, routes: Routes, *, is_whole: bool) -> None:
    """Check an arm's `launches`. A red case has its own problem, and its counts mean nothing."""
    if outcome.has_red_case or outcome.problems:
        return
    own, lead = [seen for seen in outcome.launches if seen.arm == arm], f"the {arm} arm: " if arm else ""
    unmeasured = {case.name for case in outcome.cases if case.is_unmeasured}
    for expected in declared:
        named = [case.name for case in outcome.cases if expected.case and matches(case.name, [expected.case])]
        cases = [name for name in named if name not in unmeasured]
        if not (is_whole or named):
            outcome.not_measured.append(f"{lead}{statement(expected)}, because only some cases ran")
        elif unmeasured and not cases and (named or not expected.case):
            outcome.not_measured.append(f"{lead}{statement(expected)}, because a case was beyond the simulator")
        elif misses := list(islice(judge_launches(expected, own, cases, routes), _MISSES_SHOWN)):
            outcome.problems += [Problem(code="launch-count", message=f"{lead}{miss}") for miss in misses]
        else:
            outcome.proofs.append(f"{lead}{statement(expected)}")


def judge_launches(
    expected: Expected, launches: Sequence[Launches], cases: Sequence[str], routes: Routes
) -> Iterator[str]:
    """Say how the launches differ from one entry of an arm's `launches`. `cases` are those that the entry names."""
    if expected.case and not cases:
        yield f'launches are declared for the cases "{expected.case}", and there is no such case.'
    elif not launches:  # even a count of zero needs something that could have seen a launch
        yield f"expected {statement(expected)}.{NO_SOURCE}"
        return
    patterns = routes[expected.route] if expected.route else [expected.kernel or ""]
    fitting = [
        seen for seen in launches if matches(seen.kernel, patterns) and expected.labels.items() <= seen.labels.items()
    ]
    for case in cases if expected.case else [None]:
        for rank in range(expected.ranks) if expected.ranks else [None]:
            found = sum(seen.count for seen in fitting if case in (None, seen.case) and rank in (None, seen.rank))
            if found == 0 if expected.count is None else found != expected.count:
                where = "".join([f" in {case}" * bool(case), f" on rank {rank}" * (rank is not None)])
                yield f"expected {statement(expected)}, and found {found}{where}."


def statement(expected: Expected) -> str:
    labels = ", ".join(map("=".join, expected.labels.items()))
    parts = {
        "launches" if expected.count is None else f"{expected.count} launch{'es' * (expected.count != 1)}": True,
        f"of route {expected.route}" if expected.route else f"of {expected.kernel}": True,
        f"with {labels}": labels,
        f'in each case "{expected.case}"': expected.case,
        f"on each of {expected.ranks} ranks": expected.ranks,
    }
    return " ".join(part for part, applies in parts.items() if applies)
