from collections import Counter

import pytest

from kernelgate.gates.routes import wrong_route

ROUTES = {"native": ["mma<*>", "gather"], "fallback": ["loop", "gather"]}


@pytest.mark.parametrize(
    ("expected", "launches", "proven"),
    [
        ({"native": None}, {"mma<64>": 2, "setup": 1}, True),
        ({"native": 3}, {"mma<64>": 1, "mma<128>": 1, "gather": 1}, True),
        ({"native": 1, "fallback": 2}, {"mma<64>": 1, "loop": 2}, True),
        ({"native": 1}, {"mma<64>": 2}, False),
        ({"native": None}, {"mma<64>": 1, "loop": 1}, False),
        ({"native": None}, {"gather": 1, "loop": 1}, False),
        ({"native": None}, {"setup": 1}, False),
        ({"native": None}, {}, False),
    ],
)
def test_what_proves_a_route(expected, launches, proven):
    assert (wrong_route(expected, Counter(launches), ROUTES) is None) == proven


def test_the_message_says_what_ran_instead():
    message = wrong_route({"native": None}, Counter(loop=2), ROUTES)
    assert message == "expected route native, but launched loop × 2 (route fallback)."
