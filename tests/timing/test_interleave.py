from itertools import count

import pytest

from kernelgate.evidence.rows import Row, Samples
from kernelgate.timing.interleave import interleave


def test_both_orders_alternate():
    order = []
    interleave(lambda: order.append("A"), lambda: order.append("B"), blocks=2, warm_ups=1)
    assert "".join(order) == "AB" + "ABBA" + "BAAB"


def test_a_steady_drift_cancels():
    clock = count(100, 5)
    a, b = interleave(lambda: next(clock), lambda: 0.5 * next(clock), blocks=4, warm_ups=0)
    row = Row(
        name="", baseline=Samples(arm="a", route=None, seconds=a), candidate=Samples(arm="b", route=None, seconds=b)
    )
    assert row.ratio == pytest.approx(0.5)
