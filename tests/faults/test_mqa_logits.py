"""mqa_logits' planted faults."""

from tests.faults.planting import Fault, each_fault

NO_SUCH_VARIANT = ("tables/gfx950.json", "tuned<4, 2, 8>", "tuned<4, 2, 4>")
FAULTS = [
    Fault(
        "FNUZ read as OCP",
        ("dispatch.py", '"gfx942" else float8_e4m3fn', '"gfx950" else float8_e4m3fn'),
        *("correctness", "test_logits and m9-", "mismatch", "calc_diff"),
    ),
    Fault(
        "OCP read as FNUZ",
        ("dispatch.py", '"gfx942" else float8_e4m3fn', '"gfx950" else float8_e4m3fn'),
        *("correctness", "test_logits and m9-", "mismatch", "calc_diff", "gfx942"),
    ),
    Fault(
        "table row that names no compiled variant",
        NO_SUCH_VARIANT,
        *("correctness", "what_its_table_names", "case-failed", "tuned<4, 2, 4>, untuned names no compiled variant"),
    ),
    Fault(
        "launch of that row",
        NO_SUCH_VARIANT,
        *("correctness", "test_logits and m9-", "bad-launch", 'unknown kernel "tuned<4, 2, 4>"'),
    ),
    Fault(
        "backend that silently fails to import",
        ("dispatch.py", "from . import backend", "from . import back_end as backend"),
        *("correctness", "test_logits and m9-", "wrong-route", "expected route tuned × 1, but launched generic<128>"),
    ),
]


@each_fault(FAULTS)
def test_fault(copy, fault):
    fault.plant_and_see_red(copy, "mqa_logits", "gfx950")
