"""The arch's best route against the generic kernel and other libraries, and a table against the best single variant."""

from functools import partial

import pytest

from kernelgate.testing import Arm

from . import backend
from .dispatch import generic_kernel
from .indexer import Indexer
from .shapes import FULL, best_route


@pytest.mark.full
@pytest.mark.parametrize("shape", FULL, ids=str)
def test_speed(device, rng, shape):
    indexer, route = Indexer(device, rng, shape, window=shape.keys), best_route(device.arch)
    time = partial(device.time, check=indexer.check_a_sample, candidate=Arm(route, route), flops=indexer.flops)
    generic = partial(indexer.launch, generic_kernel(shape))
    time(str(shape), indexer, baseline=Arm("generic", "generic"), baseline_work=generic, peers=indexer.peers)
    if route == "tuned":
        single = backend.table(device.arch).best_single
        arm = Arm(f"the best single variant, {single}", "tuned")
        time(f"{shape}-single", indexer, baseline=arm, baseline_work=partial(indexer.launch, single))
