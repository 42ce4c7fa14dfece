"""paged_prefill's planted faults."""

from tests.faults.planting import Fault, assert_red, each_fault

SUITE = "paged_prefill"

ONE_CASE = "test_admitted and d512-key-edges and bc64"
FAULTS = [
    Fault(
        "sums that are never rescaled",
        ("bc64.cu", "if (slice == 0) rescale();", ""),
        *("equivalence", "test_greedy_tokens", "token-divergence", "logit margin"),
    ),
    Fault(
        "copy that is not awaited",
        ("../flash/feeders.h", "await_copies<0>", "await_copies<1>"),
        *("correctness", ONE_CASE, "unwritten-shared", "hopper.h:", "sm_90"),
    ),
    Fault(
        "tile that is not published",
        ("../flash/hopper.h", "warpgroup::publish();\n      warpgroup::meet();", "warpgroup::meet();"),
        *("correctness", ONE_CASE, "missing-fence", "feeders.h:", "sm_90"),
    ),
    Fault(
        "unwritten output",
        ("dispatch.py", "-(-most_queries * layer.group // tiles.rows)", "most_queries * layer.group // tiles.rows"),
        *("correctness", "test_admitted and d512-uneven and bc64", "unwritten-output", "never written"),
    ),
    Fault(
        "too much shared memory",
        ("dispatch.py", "width=64, ring=2", "width=64, ring=3"),
        *("correctness", ONE_CASE, "bad-launch", "gfx1201 has 65536"),
    ),
    Fault(
        "flag on by default",
        ("dispatch.py", 'flags.get(FLAG, "0")', 'flags.get(FLAG, "1")'),
        *(
            "equivalence",
            "test_off_by_default and one-token",
            "wrong-route",
            "expected route shared_k, but launched bc64<512>",
        ),
    ),
    Fault(
        "flag never read",
        ("prefill.py", "layer, os.environ)", "layer, {})"),
        *("correctness", ONE_CASE, "wrong-route", "expected route bc64, but launched shared_k<512>"),
    ),
    Fault(
        "filter that selects nothing",
        None,
        "equivalence",
        "bc_64",
        "no-cases",
        'The filter "-k bc_64" selected nothing',
    ),
    Fault(
        "case that was quietly dropped",
        ("test_equivalence.py", "def test_routes_agree", "def routes_agree"),
        *("equivalence", None, "route-count", "expected 10 cases on route bc64, ran 2"),
    ),
    Fault(
        "undeclared skip",
        (
            "test_correctness.py",
            "def test_declined(device, rng, shape):",
            "def test_declined(device, rng, shape):\n    pytest.skip('flaky')",
        ),
        *("correctness", f"({ONE_CASE}) or d128", "undeclared-skip", "was skipped (flaky)"),
    ),
    Fault(
        "hang",
        ("bc64.cu", "first_key < work.end_key; first_key += kKeys", "first_key < work.end_key; first_key += 0"),
        *("correctness", ONE_CASE, "hang", "no result within 4 s"),
    ),
    Fault(
        "crash",
        ("bc64.cu", "if (work.rows > 0)", "if (work.prefix == 124) __builtin_trap();\n  if (work.rows > 0)"),
        *("correctness", ONE_CASE, "crash", "was killed by signal"),
    ),
    Fault(
        "missing kernel",
        ("bc64.cu", "template __global__ void bc64<256>(Arguments);", ""),
        *("build", None, "missing-kernel", "bc64<256> is declared, but is in no binary"),
    ),
]


def test_the_copy_is_green_before_a_fault_is_planted(copy):
    assert copy.run("gfx1201", "--seed", "1", "--suite", SUITE).code == 0


@each_fault(FAULTS)
def test_fault(copy, fault):
    if fault.cause == "hang":
        copy.edit("kernelgate.yml", "cases: 37", "cases: 37\n      case_seconds: 4")
    fault.plant_and_see_red(copy, SUITE, "gfx1201")


def test_binary_changed_after_its_build(copy):
    assert copy.run("gfx1201", "--suite", SUITE, "--stage", "build").code == 0
    [binary] = copy.root.glob("evidence/gfx1201/*/*/bc64.hsaco")
    code = bytearray(binary.read_bytes())
    code[len(code) // 2] ^= 1
    binary.write_bytes(code)
    run = copy.run("gfx1201", "--suite", SUITE, "--stage", "correctness")
    assert_red(run, "correctness", "binary-changed", "bc64.hsaco changed after its build")
