"""long_prefill's planted faults."""

from tests.faults.planting import Fault, each_fault

ADMITS_8 = ("dispatch.py", "keys % KEY_BLOCK == 0", "keys % 8 == 0")
Q_PLUS_8 = "test_keys_beyond_the_chunk and 8-general and short"
FAULTS = [
    Fault(
        "KV of Q plus 8 admitted",
        ADMITS_8,
        *("correctness", Q_PLUS_8, "wrong-route", "expected route general × 1, but launched gather<fp16> × 1"),
    ),
    Fault(
        "planner that picks 1024",
        ("dispatch.py", "_MOST_FOR_BATCHED_FP8 = 256", "_MOST_FOR_BATCHED_FP8 = 1024"),
        *("correctness", "at_most_256", "case-failed", "1024"),
    ),
    Fault(
        "chunk that reads another sequence's pages",
        ("engine.py", "+ chunk.sequence * self._cache", "+ 0 * self._cache"),
        *("correctness", "test_mixed_batch and fp16", "mismatch", "relative_l2"),
    ),
]


@each_fault(FAULTS)
def test_fault(copy, fault):
    fault.plant_and_see_red(copy, "long_prefill", "sm_70")


def test_where_the_test_admits_it_too_the_dropped_keys_give_finite_but_wrong_values(copy):
    copy.edit("kernels/long_prefill/test_correctness.py", '(8, "general"), (16', '(8, "native"), (16')
    fault = Fault("", ADMITS_8, "correctness", Q_PLUS_8.replace("general", "native"), "mismatch", "relative_l2")
    fault.plant_and_see_red(copy, "long_prefill", "sm_70")
