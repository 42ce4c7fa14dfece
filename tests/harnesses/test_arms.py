"""Two arms of a command, with and without a service."""

import json
import signal
import subprocess
import sys

import pytest

from tests.projects import is_running

# A service with a cache: a request is cached unless a reset came before it.
SERVICE = {
    "start": "sleep 600 & echo $! >> .pids; echo $KERNELGATE_PORT > .port; wait",
    "ready": 'test "$(cat .port)" = $KERNELGATE_PORT',
    "reset": "echo 0 > .cache",
    "stop": "echo >> .stops; rm .port",
}
CLIENT = """\
echo '{"name": "p", "tokens": [1, '$TOKEN'], "cached": '$(cat .cache)',' \\
  '"value": '$MS', "unit": "ms", "first_token_seconds": 0.5}'
echo 7 > .cache
echo "${KERNELGATE_COUNTERS:+watched}" >> .runs
echo '{"kernel": "'$KERNEL'"}' >> "${KERNELGATE_COUNTERS:-/dev/null}"
"""


def arms(service=SERVICE, **candidate):
    return {
        "commands": {"one": CLIENT, "two": CLIENT},
        "fields": {"cached": 0},
        "baseline": {"env": {"TOKEN": 2, "MS": 4, "KERNEL": "old"}, "route": "old", "service": service},
        "candidate": {"env": {"TOKEN": 2, "MS": 2, "KERNEL": "new"} | candidate, "route": "new", "service": service},
    }


def declare(wrapped, equivalence, throughput=None):
    routes = {"old": ["old"], "new": ["new"]}
    return wrapped.declare(routes=routes, equivalence=equivalence | {"compare": "tokens"}, throughput=throughput)


def left_running(wrapped):
    return [pid for pid in wrapped.read(".pids").split() if is_running(pid)]


def test_a_service_is_checked_token_exact_and_then_timed_unwatched(wrapped):
    floors = [{"row": "one: p", "device": "cpu", "speedup": 1.9}]
    run = declare(wrapped, arms(), arms() | {"floors": floors}).run("cpu")
    assert run.code == 0
    rows = json.loads(wrapped.read("evidence/*/*/throughput-hardware/samples.json"))["rows"]
    assert [(row["name"], row["verdict"], row["candidate"]["route"]) for row in rows[:2]] == [
        ("one: p", "faster", "new"),
        ("one: p, to first token", "same", "new"),
    ]
    assert "| in every record | 2 | cached = 0 |" in wrapped.report
    # Two cases of two arms in equivalence, and again as the proof for 18 turns, each with a service and a warm-up.
    assert wrapped.read(".runs").split("\n")[:-1] == ["watched"] * 8 + [""] * 18 * 2 * 2
    assert (wrapped.read(".stops").count("\n"), left_running(wrapped)) == (2 + 2 + 18, [])


@pytest.mark.parametrize(
    ("stage", "code"),
    [
        (arms(TOKEN=3), "token-divergence"),
        (arms(KERNEL="old"), "wrong-route"),
        (arms(SERVICE | {"reset": "test -e .cache || echo 0 > .cache"}), "wrong-field"),
        (arms(SERVICE | {"reset": "false"}), "command-failed"),
        (arms(SERVICE | {"stop": "echo >> .stops; false"}), "command-failed"),
        (arms(SERVICE | {"ready": "test -e .port && false", "ready_seconds": 1.0}), "service-not-ready"),
        (arms(SERVICE | {"start": "sleep 600 & echo $! >> .pids; touch .port; echo no model; exit 4"}), "service-died"),
        (arms() | {"commands": {"one": "sleep 600"}, "case_seconds": 0.3}, "hang"),
        (
            arms(SERVICE | {"start": f"trap '' TERM; {SERVICE['start']}", "stop_seconds": 0.3}, TOKEN=3),
            "token-divergence",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_whatever_goes_red_the_service_is_stopped(wrapped, stage, code):
    run = declare(wrapped, stage).run("cpu")
    assert (run.code, set(run.codes), left_running(wrapped)) == (1, {code}, [])
    assert wrapped.read(".stops")


def test_and_so_it_is_when_the_run_is_cancelled(wrapped, eventually):
    declare(wrapped, arms() | {"commands": {"one": "touch .started; sleep 600"}})
    command = [sys.executable, "-m", "kernelgate", "run", "cpu"]
    with subprocess.Popen(command, cwd=wrapped.root, env=wrapped.environment) as process:
        eventually((wrapped.root / ".started").exists)
        process.send_signal(signal.SIGTERM)
    assert (wrapped.read(".stops"), left_running(wrapped)) == ("\n", [])


@pytest.mark.parametrize(
    ("timed", "code"),
    [(arms(KERNEL="old"), "wrong-route"), (arms(SERVICE | {"reset": "true"}), "wrong-field")],
    ids=["fallback", "cached"],
)
def test_timing_the_fallback_or_a_cache_is_red(wrapped, timed, code):
    run = declare(wrapped, arms(), timed).run("cpu")
    assert (run.stages["throughput"][0], set(run.codes), run.summary["benchmarks"]) == ("failed", {code}, [])


@pytest.mark.parametrize(("candidate", "codes"), [("a", []), ("b", ["mismatch"])])
def test_files_as_the_output(wrapped, candidate, codes):
    stage = {"commands": {"c": 'date +%N; echo 1 > "$KERNELGATE_RESULTS/$NAME"'}, "output": "files"}
    wrapped.declare(equivalence=stage | {"baseline": {"env": {"NAME": "a"}}, "candidate": {"env": {"NAME": candidate}}})
    assert wrapped.run("cpu").codes == codes
