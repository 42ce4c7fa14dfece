"""A CUDA program that nvcc built, on the stand-in for its runtime."""

import signal
import subprocess

import pytest

from kernelgate import processes
from kernelgate.config.archs import ARCHS
from kernelgate.simulation import simulating
from tests.projects import Folder
from tests.ptx.conftest import SOURCE

PRINTED = "7| 0.50|text|1099511627776|c|%\n"


@pytest.fixture(scope="module")
def simulate(program):
    errors = []
    with simulating(ARCHS["sm_89"], [program], lambda error: errors.append(error) or "") as simulation:

        def run(*command):
            errors.clear()
            env = processes.environment(simulation.variables({}))
            return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120), list(errors)

        yield run


def line_of(mark):
    [number] = (at for at, line in enumerate(SOURCE.read_text().splitlines(), 1) if line.endswith(f"// {mark}"))
    return f"program.cu:{number}"


@pytest.mark.parametrize(
    "action",
    [
        "handover",
        "spins",
        "mbarrier",
        "in_place",
        "limits_and_errors",
        "repeats",
        "padding",
        "cublas",
        "unknown_not_reached",
    ],
)
def test_what_is_right_passes(simulate, program, action):
    done, errors = simulate(program, action)
    assert (done.returncode, done.stdout, errors) == (0, "", [])


@pytest.mark.parametrize("flags", [None, ["-G", "-rdc=true", "-default-stream=per-thread"]], ids=["optimised", "debug"])
def test_calls_variables_and_printf(simulate, program, build, flags):
    done, errors = simulate(build("-arch=sm_80", "-cudart=shared", *flags) if flags else program, "language")
    assert (done.returncode, done.stdout, errors) == (0, PRINTED, [])


@pytest.mark.parametrize(
    ("action", "code", "mark", "words"),
    [
        ("overrun", "out-of-bounds", "pick", "offset 256 of the buffer in argument 2 (256 bytes)"),
        ("use_after_free", "out-of-bounds", "pick", "a buffer that was freed"),
        ("unwritten", "unwritten-global", "pick", "never written"),
        ("padding_is_used", "unwritten-global", "add", "never written"),
        ("shared_overrun", "out-of-bounds", "shared_overrun", "offset 256 of shared array first"),
        ("local_overrun", "out-of-bounds", "local_overrun", "offset 160 of its local memory"),
        ("missing_barrier", "missing-barrier", "missing_barrier", "__syncwarp()"),
        ("missing_barrier_of_waves", "missing-barrier", "missing_barrier", "(wave 0) reads"),
        ("workgroup_race", "workgroup-race", "workgroup_race", "of workgroup (0, 0, 0) writes"),
        ("misaligned", "misaligned", "misaligned", "not aligned to 8 bytes"),
        ("assertion", "trap", "assertion", '"x[1] == 0"'),
        ("division", "division-by-zero", "division", "divides"),
        ("unknown", "unsupported", "unknown", '"pmevent 7"'),
        ("absent_lane", "divergent-wave", "absent_lane", "thread 16"),
        ("divergent_barrier", "divergent-barrier", "divergent_barrier", "thread 16"),
    ],
)
def test_a_finding_has_its_line(simulate, program, action, code, mark, words):
    done, [error] = simulate(program, action)
    assert (error.code, done.stdout) == (code, "")
    assert f"at {line_of(mark)}" in str(error)
    assert words in str(error)


@pytest.mark.parametrize(
    ("action", "words"), [("graph", "cudaStreamBeginCapture"), ("cublas_overrun", "out of bounds")]
)
def test_a_call_that_cannot_be_served_ends_the_program(simulate, program, action, words):
    done, [error] = simulate(program, action)
    assert done.returncode == 1
    assert words in str(error)


def test_the_host_cannot_read_device_memory(simulate, program):
    assert simulate(program, "host_reads_device")[0].returncode == -signal.SIGSEGV


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["-arch=sm_89"], "-cudart shared"),
        (
            ["-cudart=shared", "-gencode=arch=compute_89,code=sm_89", "-gencode=arch=compute_80,code=compute_80"],
            "code=compute_89",
        ),
    ],
    ids=["static", "other PTX"],
)
def test_a_program_out_of_reach_is_explained(simulate, build, tmp_path, flags, advice):
    (source := tmp_path / "empty.cu").write_text("__global__ void empty() {}\nint main() { empty<<<1, 1>>>(); }\n")
    _, [error] = simulate(build(*flags, source=source))
    assert error.exit_code == 2
    assert advice in str(error)


@pytest.mark.parametrize(
    ("script", "code", "words"),
    [
        ("$0 language", 0, "no finding"),
        ("$0 division >/dev/null 2>&1; true", 1, "divides an integer by zero"),
        ("$0 language; exit 7", 1, "status 7"),
        ("$0 nothing", 1, "launched no kernel"),
    ],
)
def test_the_command(program, tmp_path, script, code, words):
    run = Folder(tmp_path).python("-m", "kernelgate", "simulate", "--arch", "sm_89", "--", "sh", "-c", script, program)
    assert (run.code, run.stdout) == (code, PRINTED * ("language" in script))
    assert words in run.stderr
