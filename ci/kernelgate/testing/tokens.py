"""Token-exact comparison of two greedy decodings."""

import numpy as np
from numpy.typing import ArrayLike

from kernelgate.evidence.cases import Property
from kernelgate.testing import record
from kernelgate.testing.compare import comparable
from kernelgate.testing.record import CheckFailed


def assert_same_tokens(actual: ArrayLike, expected: ArrayLike, *, min_margin: float = 0.0) -> None:
    """Both are logits, one row a position. Each row picks the same token.

    In every row of `expected` the best logit must lead by `min_margin`, so that no near-tie decides the result.
    """
    __tracebackhide__ = True
    x, y = (logits.astype(np.float64) for logits in comparable(actual, expected))
    if y.ndim != 2 or y.shape[1] < 2:
        raise ValueError(f"expected logits of shape [positions, vocabulary], and was given {y.shape}")
    second, best = np.partition(y, -2, axis=1)[:, -2:].T
    margins, picked, wanted = best - second, x.argmax(axis=1), y.argmax(axis=1)

    # What follows a divergence was decoded from another prefix, and means nothing.
    for position, margin in enumerate(margins):
        if not margin >= min_margin:
            message = f"the reference's logit margin at position {position} is {margin:.3g}, under {min_margin:g}."
            raise CheckFailed("near-tie", f"{message} Rounding could decide this token: choose another prompt or seed.")
        if picked[position] != wanted[position]:
            message = f"tokens diverge at position {position}: {picked[position]}, expected {wanted[position]}"
            raise CheckFailed("token-divergence", f"{message}, which leads by a logit margin of {margin:.3g}.")
    record.current().note_comparison(Property.EXACT_TOKENS, len(wanted))
    record.current().note(Property.LOGIT_MARGIN, float(margins.min()))
