"""The throughput stage and --against, on the HIP stand-in, whose kernels take the time that they are told to."""

import json
import subprocess

import pytest

from tests.projects import Folder

THROUGHPUT = ("gfx1201", "--stage", "throughput")


@pytest.fixture
def project(tiny_on_hip):
    """With one proof, and not two, to wait for."""
    tiny_on_hip.edit(
        "kernelgate.yml", "    correctness:\n      tests: [correctness.py]\n      routes: {plain: 1, fast: 1}\n", ""
    )
    return tiny_on_hip


def rows(project):
    return json.loads(project.read("evidence/*/*/throughput-hardware/samples.json"))["rows"]


def test_a_slower_route_goes_red_even_if_its_flag_is_read_once_a_process(project):
    project.edit("kernelgate.yml", "budget_seconds: 0.001", "warm_ups: 30\n      samples: 100")
    project.edit(
        "throughput.py",
        "def test_speed",
        "import cases, os, types\ncases.os = types.SimpleNamespace(environ=dict(os.environ))\ndef test_speed",
    )
    project.env["STAND_IN_FAST_MS"] = "2.04"
    run = project.run(*THROUGHPUT)
    assert (run.code, run.codes, run.stages["throughput"]) == (1, ["slower"], ("failed", "hardware"))
    assert "<error" in project.read("evidence/report/junit.xml")
    [row] = rows(project)
    assert [len(each) for each in row["candidate"]["rounds"]] == [100] * 6
    assert row["candidate"]["peak_bytes"] == 800


@pytest.mark.parametrize(
    ("file", "old", "new", "code"),
    [
        ("kernelgate.yml", "allow_inconclusive: true", "", "inconclusive"),
        (
            "kernelgate.yml",
            "allow_inconclusive: true",
            "allow_inconclusive: true\n      rows: [scale, gone]",
            "missing-row",
        ),
        (
            "throughput.py",
            "lambda: scale(device, values)",
            "lambda: scale(device, values, count=99)",
            "unwritten-output",
        ),
        ("throughput.py", "    def check(", "    values[:] = 0\n    def check(", "constant-inputs"),
        ("throughput.py", "    device.time(", "    for _ in 'ab': device.time(", "duplicate-row"),
    ],
)
def test_each_gate_goes_red(project, file, old, new, code):
    project.env["STAND_IN_FAST_MS"] = "1.5"  # against 2: with one round a side, a factor of two would be a verdict
    project.edit(file, old, new)
    assert project.run(*THROUGHPUT).codes == [code]


CHEATS = """
import functools, threading, time

def test_cached(device, values):
    work = functools.cache(lambda: scale(device, values))
    with device.arm(OFF):
        assert_identical(work(), 2 * values)
    device.time("cached", work, check=lambda out: assert_identical(out, 2 * values), candidate=Arm("any", None))

def test_on_a_thread(device, values):
    out, source, go = device.output(100, "f4"), device.input(values), threading.Event()
    later = threading.Thread(target=lambda: go.wait() and device.launch("scale_plain", 2, 64, out, source, 2.0, 100))
    later.daemon = True

    def work():
        later.start()
        return out

    def check(out):
        go.set()
        later.join()
        assert_identical(out, 2 * values)

    device.time("thread", work, check=check, candidate=Arm("any", None))

time.perf_counter = lambda: 0.0
"""


def test_work_that_the_call_does_not_launch_is_red_and_a_patched_clock_changes_no_time(project):
    project.edit("throughput.py", "import assert_identical", "import Arm, assert_identical")
    project.append("throughput.py", CHEATS)
    assert project.run(*THROUGHPUT).codes == ["escaped-work"] * 2
    assert [(row["name"], row["ratio"]) for row in rows(project)] == [("scale", 0.5)]


def test_a_host_that_cannot_keep_ahead_is_an_error_except_in_cold_mode(project):
    project.env |= {"STAND_IN_HOST_IS_LATE": "1", "STAND_IN_FAST_MS": "1.5"}
    assert project.run(*THROUGHPUT).codes == ["host-bound"]
    project.edit("kernelgate.yml", "budget_seconds", "mode: cold\n      budget_seconds")
    assert project.run(*THROUGHPUT).code == 0
    [row] = rows(project)
    assert (row["mode"], row["verdict"], row["candidate"]["rounds"], "interval" in row) == (
        "cold",
        "inconclusive",
        [[0.0015]],
        False,
    )


def test_an_arch_can_be_correctness_only(project):
    project.edit("kernelgate.yml", "toolchain: clang", "toolchain: clang, correctness_only: true")
    assert list(project.run("gfx1201").stages) == ["build", "equivalence"]
    assert "throughput, because the arch is correctness-only" in project.read("evidence/report/report.md")
    assert '"throughput"' not in project.kernelgate("plan", "gfx1201").stdout


def test_against_times_that_commits_own_binary_and_code(project):
    commit = project.commit()
    project.edit("cases.py", "    return out", "    device.launch(kernel, 1, 64, out, out, 1.0, 0)\n    return out")
    project.edit("scale.cu", "in[i] * factor", "in[i] * factor + 0.0f")
    assert project.run("gfx1201", "--against", "HEAD").codes == ["slower"]
    assert [(row.get("against"), row["ratio"]) for row in rows(project)] == [(None, 0.5), ("HEAD", 2)]
    manifest = project.manifest("throughput-hardware")
    assert manifest["against"]["commit"] == commit
    assert manifest["against"]["build"] != manifest["build"]
    assert "to the outputs of HEAD" in project.read("evidence/report/report.md")
    assert subprocess.check_output(["git", "worktree", "list"], cwd=project.root).count(b"\n") == 1


def test_bisect_times_each_commits_own_pytest_files(project):
    good = project.commit()
    project.edit("cases.py", "    return out", "    device.launch(kernel, 1, 64, out, out, 1.0, 0)\n    return out")
    bad = project.commit()
    project.write("cases.py", "not Python")
    run = project.kernelgate("bisect", "gfx1201", "--good", good, "--bad", bad, "-k", "speed", "--json")
    assert (run.summary["commit"], run.summary["ratio"]) == (bad, pytest.approx(2)), run.stderr


@pytest.mark.parametrize(
    ("file", "old", "new", "code"),
    [
        ("cases.py", "2.0, count", "2.5, count", "changed-output"),
        ("conftest.py", "normal(100", "normal(101", "other-inputs"),
        ("equivalence.py", "def test_arms", "def test_renamed", "missing-case"),
    ],
)
def test_against_finds_a_change_that_both_arms_share(tiny, file, old, new, code):
    tiny.commit()
    tiny.edit(file, old, new)
    assert tiny.run("gfx1201", "--stage", "equivalence", "--against", "HEAD").codes == [code]


def test_a_ref_that_is_unknown_broken_or_older_than_the_suite(tiny):
    config = (tiny.root / "kernelgate.yml").rename(tiny.root / "later.yml")
    source = (tiny.root / "scale.cu").rename(tiny.root / "later.cu")
    without_sources = tiny.commit()
    source.rename(tiny.root / "scale.cu")
    without_configuration = tiny.commit()
    config.rename(tiny.root / "kernelgate.yml")
    tiny.append("scale.cu", "broken")
    broken = tiny.commit()
    tiny.edit("scale.cu", "broken", "")
    words = ("run", "gfx1201", "--stage", "equivalence", "--json")
    assert tiny.kernelgate(*words, "--against=--help").code == 2
    assert tiny.kernelgate(*words, "--against", broken).codes == ["ref-failed"]
    assert tiny.kernelgate(*words, "--against", without_configuration).code == 0
    assert "with today's configuration" in tiny.read("evidence/report/report.md")
    assert tiny.kernelgate(*words, "--against", without_sources).code == 0
    assert f"anything against {without_sources}, which has no such stage" in tiny.read("evidence/report/report.md")


def test_a_wrapped_suites_printed_rows_against_a_commit(tmp_path):
    project = Folder.copy("examples/crc32", tmp_path / "crc32")
    project.edit(
        "kernelgate.yml", '7-megabytes: seq 1000000 | "$KERNELGATE_BUILD/crc32"', "bench: cat times-$CRC_TABLE.csv"
    )
    project.write("times-0.csv", "name,value,unit\nsum,10,GB/s\nold,1,ms")
    project.write("times-1.csv", "name,value,unit\nsum,40,GB/s\nold,1,ms")
    project.commit()
    project.write("times-0.csv", "name,value,unit\nsum,10,GB/s")
    project.write("times-1.csv", "name,value,unit\nsum,20,GB/s")
    assert project.run("cpu", "--against", "HEAD").codes == ["slower", "missing-row"]
    assert [(row["name"], row["verdict"]) for row in rows(project)] == [
        ("bench: sum", "faster"), ("bench: sum", "slower"), ("bench: old", "missing")
    ]  # fmt: skip


PEERS = """
from kernelgate.testing import Peer

def peers(device, values, check):
    out, source = device.output(values.shape, values.dtype), device.input(values)

    def plain():
        device.launch("scale_plain", 2, 64, out, source, 2.0, len(values))
        return out

    def absent():
        import not_installed.kernels

    yield Peer("absent", absent, check)
    yield Peer("outside", plain, check)
    yield Peer("own", plain, check, route="plain")
"""


@pytest.fixture
def with_peers(project):
    project.edit("throughput.py", "def test_speed", PEERS + "def test_speed")
    project.edit("throughput.py", "flops=1e9", "flops=1e9, peers=lambda: peers(device, values, check)")
    project.edit("kernelgate.yml", "budget_s", "optional_peers: [not_installed]\n      budget_s")
    return project


def with_floors(project, **speedups):
    floors = [{"row": "scale", "device": "*", "peer": peer, "speedup": least} for peer, least in speedups.items()]
    project.edit("kernelgate.yml", "budget_s", f"floors: {json.dumps(floors)}\n      budget_s")


def test_peers_are_timed_beside_the_candidate_and_what_was_not_measured_is_named(with_peers):
    with_floors(with_peers, outside=1.9, absent=1)
    with_peers.edit("kernelgate.yml", "budget_s", "precision: 2%\n      budget_s")
    run = with_peers.kernelgate("run", *THROUGHPUT)
    assert run.code == 0
    *timed, lost = rows(with_peers)
    found = [(row.get("peer"), row["unit"], row["baseline"].get("route"), row["ratio"]) for row in timed]
    assert found == [(None, "process", "plain", 0.5), ("outside", "block", None, 0.5), ("own", "block", "plain", 0.5)]
    assert ([row["precision"] for row in timed], lost["lost"]["module"]) == ([0.02] * 3, "not_installed")
    report = with_peers.read("evidence/report/report.md").replace("\\", "")
    assert "on against outside" in report
    for text in (report, run.stdout, " ".join(with_peers.manifest("throughput-hardware")["not_measured"])):
        assert "scale against absent: the peer cannot be imported" in text
        assert "scale: ±2% was asked for, and the budget gave no interval" in text


def test_only_a_peer_that_is_a_route_must_not_be_faster(with_peers):
    with_peers.env["STAND_IN_FAST_MS"] = "3"
    run = with_peers.run(*THROUGHPUT)
    assert run.codes == ["slower"]
    assert "scale against own: slower" in with_peers.read("evidence/report/summary.json")


def test_a_lost_peer_is_named_and_excuses_no_other_floor(with_peers):
    lost = """
    yield Peer("needed", lambda: __import__("nor_this"), check)
    yield Peer("broken", lambda: 1 / 0, check)
    yield Peer("wrong", plain, lambda out: assert_identical(out, 3 * values))
    yield Peer("absent","""
    with_peers.edit("throughput.py", '\n    yield Peer("absent",', lost)
    with_floors(with_peers, outside=2.1, gone=1)
    run = with_peers.run(*THROUGHPUT)
    assert run.codes == ["missing-peer", "failed-peer", "not-identical", "floor", "missing-row"]
    peers = ["needed", "broken", "wrong", "outside", "gone"]
    assert all(f"against {peer}" in seen["message"] for peer, seen in zip(peers, run.summary["problems"], strict=True))
    assert not run.summary["doubts"]


def test_a_floor_of_a_peer_that_could_not_be_listed_is_a_doubt(with_peers):
    with_peers.edit("throughput.py", '    yield Peer("own"', '    import not_installed\n    yield Peer("own"')
    with_floors(with_peers, outside=1.9, own=1)
    run = with_peers.run(*THROUGHPUT)
    assert (run.code, [doubt["code"] for doubt in run.summary["doubts"]]) == (0, ["unchecked-floor"])


def test_a_peer_that_is_a_route_must_take_it(with_peers):
    with_peers.edit("throughput.py", 'route="plain"', 'route="fast"')
    assert with_peers.run(*THROUGHPUT).codes == ["wrong-route"]
