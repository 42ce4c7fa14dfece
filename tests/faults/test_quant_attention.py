"""quant_attention's planted faults."""

from tests.faults.planting import Fault, each_fault

STRAYS = """
#include "native.h"
template __global__ void native<256, 4, 8, q8_0, q4_0, false>(Arguments);
template __global__ void native<256, 4, 8, q4_0, q4_0, true>(Arguments);
template __global__ void native<256, 4, 8, q4_0, q4_0, false>(Arguments);
"""
FAULTS = [
    Fault(
        "GQA 8 admitted",
        ("table.py", "group > 4 and group != 8", "group > 4"),
        *("equivalence", "d256-gqa8", "wrong-route", "expected route native × 0 and f16 × 3, but launched native<256"),
    ),
    Fault(
        "silent fallback that gives the right values",
        ("attention.py", "if row is None:", "if row is None or shape.head_size == 512:"),
        *("equivalence", "d512-gqa8", "wrong-route", "expected route native × 1 and f16 × 0, but launched cast<q4_0>"),
    ),
    Fault(
        "table that was changed and not regenerated",
        ("table.py", "Tile(32, 2)", "Tile(64, 2)"),
        *("build", None, "not-reproduced", "generated/default/d256_h2_q4_0.cu differs"),
    ),
]


@each_fault(FAULTS)
def test_fault(copy, fault):
    fault.plant_and_see_red(copy, "quant_attention", "sm_75")


def test_mixed_softcap_duplicate_and_missing_kernels_fail_the_build(copy):
    copy.write("kernels/quant_attention/strays.cu", STRAYS)
    copy.edit("kernelgate.yml", "generated/default/*.cu]", "generated/default/d256*.cu, strays.cu]")
    run = copy.run("sm_75", "--suite", "quant_attention", "--variant", "default", "--stage", "build")
    said = {
        (problem["code"], problem["message"].partition("native")[2].partition(">")[0])
        for problem in run.summary["problems"]
    }
    assert said >= {
        ("unexpected-kernel", "<256, 4, 8, q8_0, q4_0, false"),
        ("forbidden-kernel", "<256, 4, 8, q4_0, q4_0, true"),
        ("duplicate-kernel", "<256, 4, 8, q4_0, q4_0, false"),
        ("missing-kernel", "<512, 4, 8, q8_0, q8_0, false"),
    }
