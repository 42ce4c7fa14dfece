"""A wrapped suite with `simulate: true`."""

import pytest

# Each word is a case, whose output goes into its result, as CTest writes it.
JUNIT = """
    echo '<testsuite>' > "$KERNELGATE_RESULTS/a.xml"
    for name in %s; do
      "$KERNELGATE_BUILD/program" $name > out 2>&1 && failure= || failure='<failure/>'
      echo "<testcase name='$name'>$failure<system-out><![CDATA[$(cat out)]]></system-out></testcase>"
    done >> "$KERNELGATE_RESULTS/a.xml"
    echo '</testsuite>' >> "$KERNELGATE_RESULTS/a.xml"
    rm out
"""
EACH = '"$KERNELGATE_BUILD/program" $KERNELGATE_CASE'


@pytest.fixture
def run(wrapped, program):
    def stages(**more):
        build = {"sources": ["source"], "command": f'cp {program} "$KERNELGATE_BUILD"', "binaries": ["program"]}
        return wrapped.declare("sm_89", simulate=True, build=build, routes={"spinning": ["spins"]}, **more).run("sm_89")

    return stages


def test_the_build_keeps_what_the_simulator_needs(wrapped, nvcc):
    wrapped.write("a.cu", "__global__ void fill(int* x) {\n*x = 1; }\nint main() { fill<<<1, 1>>>(nullptr); }\n")
    command = 'nvcc -gencode=arch=compute_89,code=sm_89 a.cu -o "$KERNELGATE_BUILD/program"'
    build = {"sources": ["a.cu"], "command": command, "binaries": ["program"]}
    run = wrapped.declare("sm_89", simulate=True, build=build, correctness={"command": EACH, "each": ["a"]}).run(
        "sm_89"
    )
    assert run.code == 1
    assert "fill at a.cu:2" in run.messages
    assert list(wrapped.root.glob("evidence/**/libcudart.so.*"))


def test_evidence_is_simulated_and_proves_a_route(run, wrapped):
    launches = [{"kernel": "spins", "count": 1, "case": "spins"}]
    done = run(
        correctness={"command": EACH, "each": ["spins"], "trace": True, "route": "spinning", "launches": launches}
    )
    assert (done.code, done.stages["correctness"]) == (0, ("passed", "simulated"))
    assert wrapped.manifest("correctness-simulated")["simulator"] == "ptx"


def test_a_wrong_route_is_red(run):
    assert run(correctness={"command": EACH, "each": ["in_place"], "trace": True, "route": "spinning"}).codes == [
        "wrong-route"
    ]


@pytest.mark.parametrize(
    "stage",
    [
        {"correctness": {"command": JUNIT % "spins endless"}},
        {"correctness": {"command": EACH, "each": ["spins", "endless"]}},
        {"equivalence": {"commands": {"language": EACH, "endless": EACH}, "candidate": {}}},
    ],
    ids=["results", "each", "arms"],
)
def test_a_slow_case_is_not_measured(run, wrapped, stage):
    done = run(**{name: {**section, "case_seconds": 1} for name, section in stage.items()})
    assert (done.code, done.codes) == (0, [])
    assert "endless, beyond the simulator" in wrapped.report


@pytest.mark.parametrize(
    ("correctness", "code"),
    [
        ({"command": JUNIT % "spins division"}, "division-by-zero"),
        ({"command": f"{JUNIT % 'spins'}\n{EACH} division 2>/dev/null"}, "division-by-zero"),
        ({"command": f"{JUNIT % 'spins'}\n{EACH} endless || true", "case_seconds": 1}, "too-slow"),
        ({"command": JUNIT % "endless", "case_seconds": 1}, "no-cases"),
        ({"command": JUNIT % "nothing"}, "no-gpu-work"),
    ],
    ids=["in a case that exits 0", "in no case", "slow in no case", "all slow", "no launch"],
)
def test_it_goes_red(run, correctness, code):
    done = run(correctness=correctness)
    assert (done.code, done.codes) == (1, [code])
