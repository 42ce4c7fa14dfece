"""Route proof: which routes a set of launches belongs to."""

from collections import Counter
from collections.abc import Mapping, Sequence

from kernelgate.config.patterns import matches


def wrong_route(
    expected: Mapping[str, int | None], launches: Counter[str], routes: Mapping[str, Sequence[str]]
) -> str | None:
    """Why `launches` do not prove the expected routes, each with its count or at least once.

    A kernel of no route may run beside them. One that only other routes have may not.
    """

    def routes_of(kernel: str) -> set[str]:
        return {route for route, patterns in routes.items() if matches(kernel, patterns)}

    strays = [kernel for kernel in launches if routes_of(kernel) and routes_of(kernel).isdisjoint(expected)]
    counts = {route: sum(n for kernel, n in launches.items() if route in routes_of(kernel)) for route in expected}
    if not strays and all(counts[route] > 0 if n is None else counts[route] == n for route, n in expected.items()):
        return None
    wanted = " and ".join(route if n is None else f"{route} × {n}" for route, n in expected.items())
    found = ", ".join(
        f"{kernel} × {n} ({'route ' + ', '.join(sorted(routes_of(kernel))) if routes_of(kernel) else 'no route'})"
        for kernel, n in launches.items()
    )
    return f"expected route {wanted}, but launched {found or 'nothing'}."
