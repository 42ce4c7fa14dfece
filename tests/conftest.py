import compileall
import os
import subprocess
import time
import zlib

import pytest
from hypothesis import settings

from tests.projects import REPOSITORY, Folder, Wrapped

# Each core has a worker already. OpenBLAS's own threads would only spin, in every process that imports NumPy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
collect_ignore = ["tiny", "triton/project"]
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """One build cache for the whole run and all its workers, and not the developer's. .ci/run has one for all runs."""
    base = tmp_path_factory.getbasetemp()
    own = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", os.environ.get("KERNELGATE_TESTS_CACHE", str(own)))
        yield


@pytest.fixture(scope="session", autouse=True)
def _bytecode():
    """Tests start the command hundreds of times, also where Python is told to write no bytecode."""
    compileall.compile_dir(REPOSITORY / "ci", quiet=1)


@pytest.fixture
def needs():
    """Skip for want of a program that .ci/run installs. Under .ci/run, fail."""

    def check(found, what):
        if not found:
            (pytest.fail if os.environ.get("KERNELGATE_TESTS_COMPLETE") else pytest.skip)(f"needs {what}")

    return check


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.02)

    return wait


@pytest.fixture
def tiny(tmp_path):
    return Folder.copy("tests/tiny", tmp_path / "tiny")


@pytest.fixture(scope="session")
def _hip_stand_in(tmp_path_factory):
    rocm = tmp_path_factory.mktemp("rocm")
    (rocm / "lib").mkdir()
    source = REPOSITORY / "tests/executors/hip_stand_in.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-O1", source, "-o", rocm / "lib/libamdhip64.so"], check=True)
    return rocm


@pytest.fixture
def tiny_on_hip(tiny, _hip_stand_in):
    """The tiny suite on a machine whose HIP runtime is the stand-in."""
    pytest.importorskip("hip", reason="hip-python has wheels for x86-64 only")
    domain = 0x10000 + zlib.crc32(bytes(tiny.root)) % 64
    tiny.env |= {"ROCM_PATH": str(_hip_stand_in), "LD_LIBRARY_PATH": str(_hip_stand_in / "lib")}
    tiny.env |= {"HIP_VISIBLE_DEVICES": None, "CUDA_VISIBLE_DEVICES": None, "STAND_IN_PCI_DOMAIN": str(domain)}
    return tiny


@pytest.fixture
def wrapped(tmp_path):
    return Wrapped(tmp_path / "wrapped")


@pytest.fixture
def junit():
    """A command that reports these cases as passed."""

    def command(*names, to='"$KERNELGATE_RESULTS/a.xml"'):
        cases = "".join('<testcase classname="{}" name="{}"/>'.format(*name.rpartition(":")[::2]) for name in names)
        return f"echo '<testsuite>{cases}</testsuite>' > {to}"

    return command
