"""Route proof for a program that we did not build: whether its launches are the declared ones."""

from collections.abc import Iterator, Mapping, Sequence

from kernelgate.config.commands import ArmEntry, Expected
from kernelgate.config.patterns import matches
from kernelgate.config.routes import wrong_route
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Property
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.launches import Launches, by_kernel
from kernelgate.suites.protocol import Job, Outcome

Routes = Mapping[str, Sequence[str]]
Properties = list[tuple[str, str]]

_NO_SOURCE = ' Nothing reported a launch: set "trace: true", or write to $KERNELGATE_COUNTERS.'


def require_route(route: str | None, launches: Sequence[Launches], routes: Routes, what: str) -> None:
    if route and (message := wrong_route({route: None}, by_kernel(launches), routes)):
        raise GateError("wrong-route", f"{what}: {message}{'' if launches else _NO_SOURCE}")


def properties(launches: Sequence[Launches], routes: Routes) -> Properties:
    """Of the case that made these launches."""
    counts = by_kernel(launches)
    taken = [route for route, patterns in routes.items() if any(matches(kernel, patterns) for kernel in counts)]
    return [
        *((Property.ROUTE, route) for route in taken),
        *((Property.LAUNCHES, f"{k}={n}") for k, n in counts.items()),
    ]


def prove(outcome: Outcome, job: Job, arm: str, entry: ArmEntry, routes: Routes) -> None:
    """Add to `outcome` what the arm's `launches` assert. A red case has its own problem, and no counts."""
    if any(case.is_red for case in outcome.cases) or outcome.problems:
        return
    own, is_part = [each for each in outcome.launches if each.arm == arm], bool(job.selection or job.shard)
    prefix = f"the {arm} arm: " if arm else ""
    for expected in entry.launches:
        cases = [case.name for case in outcome.cases if expected.case and matches(case.name, [expected.case])]
        if is_part and not cases:
            outcome.not_measured.append(f"{prefix}{_statement(expected)}, because only some cases ran")
            continue
        misses = list(_misses(expected, own, cases, routes))
        outcome.problems += [Problem(code="launch-count", message=f"{prefix}{miss}") for miss in misses[:5]]
        outcome.proofs += [] if misses else [f"{prefix}{_statement(expected)}"]


def _misses(expected: Expected, launches: Sequence[Launches], cases: Sequence[str], routes: Routes) -> Iterator[str]:
    if expected.case and not cases:
        yield f'launches are declared for the cases "{expected.case}", and there is no such case.'
    elif not launches:  # even a count of zero needs something that could have seen one
        yield f"expected {_statement(expected)}.{_NO_SOURCE}"
        return
    patterns = routes[expected.route] if expected.route else [expected.kernel or ""]
    fitting = [
        each for each in launches if matches(each.kernel, patterns) and expected.labels.items() <= each.labels.items()
    ]
    for case in cases if expected.case else [None]:
        for rank in range(expected.ranks) if expected.ranks else [None]:
            found = sum(each.count for each in fitting if case in (None, each.case) and rank in (None, each.rank))
            if found == 0 if expected.count is None else found != expected.count:
                where = "".join([f" in {case}" * bool(case), f" on rank {rank}" * (rank is not None)])
                yield f"expected {_statement(expected)}, and found {found}{where}."


def _statement(expected: Expected) -> str:
    labels = ", ".join(map("=".join, expected.labels.items()))
    parts = {
        "launches" if expected.count is None else f"{expected.count} launch{'es' * (expected.count != 1)}": True,
        f"of route {expected.route}" if expected.route else f"of {expected.kernel}": True,
        f"with {labels}": labels,
        f'in each case "{expected.case}"': expected.case,
        f"on each of {expected.ranks} ranks": expected.ranks,
    }
    return " ".join(part for part, applies in parts.items() if applies)
