"""The tracer against a stand-in for CUPTI, and the traces of a stand-in for rocprofv3."""

import subprocess
from pathlib import Path

import pytest

from kernelgate import bash, processes
from kernelgate.builders.tracer import build_tracer
from kernelgate.config.archs import Vendor
from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cases import by_kernel
from kernelgate.harnesses.tracing import Watch, read_rocprof
from tests.projects import REPOSITORY

SOURCE = Path(__file__).with_name("cupti_stand_in.c")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracer")
    build_tracer(folder)
    subprocess.run(["cc", "-shared", "-fPIC", SOURCE, "-o", folder / "libcupti.so"], check=True)
    subprocess.run(["cc", "-DPROGRAM", SOURCE, "-ldl", "-o", folder / "program"], check=True)
    return folder


@pytest.fixture
def watch(built, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELGATE_CUPTI", str(built / "libcupti.so"))
    return Watch(tmp_path, Vendor.NVIDIA, built)


def run(watch, command):
    bash.run(command, seconds=60, cwd=watch.build_folder, env=watch.variables).require_success(command)


def test_a_process_and_its_children_by_case_and_rank(watch):
    run(watch, "./program _Z4gemmILi64EEvPf; KERNELGATE_CASE='a \"b\"' RANK=5 sh -c './program copy'")
    launches = watch.take()
    found = {(each.kernel, each.case, each.rank) for each in launches}
    assert found == {("gemm<64>", None, 0), ("gemm<64>", None, 1), ("copy", 'a "b"', 5)}
    assert by_kernel(launches) == {"gemm<64>": 1000, "copy": 1000}
    assert watch.take() == []


def test_a_server_is_read_while_it_runs(watch, built):
    env = processes.environment(watch.variables)
    with subprocess.Popen([built / "program", "gemm", "wait"], env=env, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            assert by_kernel(watch.take()) == {"gemm": 1000}
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("change", "said"), [("STAND_IN_REFUSES=1", "CUPTI refused to trace"), ("KERNELGATE_CUPTI=/none", "/none")]
)
def test_a_trace_that_failed_is_no_empty_trace(watch, change, said):
    run(watch, f"{change} ./program")
    with pytest.raises(MachineFault, match=said):
        watch.take()


def test_the_record_lies_as_in_cuptis_own_header(tmp_path):
    if not (header := Path("/usr/local/cuda/include/cupti.h")).exists():
        pytest.skip("needs a CUDA toolkit")
    checks = (
        f'_Static_assert(offsetof(struct Record, {ours}) == offsetof(CUpti_ActivityKernel{version}, {theirs}), "");'
        for version in (4, 9)
        for ours, theirs in (("device", "deviceId"), ("name", "name"))
    )
    (tmp_path / "a.c").write_text("\n".join(['#include "tracer.c"', "#include <cupti.h>", *checks]))
    includes = [f"-I{header.parent}", f"-I{REPOSITORY / 'ci/kernelgate/builders'}"]
    assert subprocess.run(["cc", "-fsyntax-only", *includes, tmp_path / "a.c"], check=False).returncode == 0


TRACE = """\
"Kind","Agent_Id","Queue_Id","Kernel_Id","Kernel_Name","Correlation_Id"
"KERNEL_DISPATCH","Agent 4",1,10,"_Z4gemmILi64EEvPf.kd",1
"KERNEL_DISPATCH","Agent 4",1,10,"void gemm<64>(float*, int) [clone .kd]",2
"KERNEL_DISPATCH",6,1,11,"copy",3
"""


def test_rocprofv3_runs_the_command_and_its_trace_is_read(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "trace").write_text(TRACE)
    program = tmp_path / "bin/rocprofv3"
    program.write_text('#!/bin/sh\nmkdir "$6/host"; cp trace "$6/host/1_kernel_trace.csv"; shift 7; exec "$@"')
    program.chmod(0o755)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    watch = Watch(tmp_path, Vendor.AMD, tmp_path)
    assert processes.run([*watch.prefix, "echo", "ran"], seconds=60, cwd=tmp_path).stdout == b"ran\n"
    assert [(each.kernel, each.rank) for each in watch.take()] == [("gemm<64>", 0), ("gemm<64>", 0), ("copy", 1)]


@pytest.mark.parametrize(
    "text",
    ["", TRACE[:-12], TRACE.replace("Agent 4", "CPU"), TRACE.replace("copy", "")],
    ids=["empty", "cut", "agent", "nameless"],
)
def test_a_damaged_trace_is_a_clear_error(text):
    with pytest.raises(GateError, match=r"t\.csv cannot be read"):
        read_rocprof("t.csv", text.encode())
