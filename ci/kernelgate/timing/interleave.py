"""A B B A blocks, in which a steady drift of clocks or temperature costs both arms the same."""

from collections.abc import Callable

Sampler = Callable[[], float]  # runs the arm once, and gives its seconds


def interleave(a: Sampler, b: Sampler, *, blocks: int, warm_ups: int) -> tuple[list[float], list[float]]:
    """Two samples of each arm a block. Every second block is B A A B, so that neither arm always goes first."""
    for _ in range(warm_ups):
        a()
        b()
    samples: tuple[list[float], list[float]] = [], []
    for block in range(blocks):
        for arm in (0, 1, 1, 0) if block % 2 == 0 else (1, 0, 0, 1):
            samples[arm].append((a, b)[arm]())
    return samples
