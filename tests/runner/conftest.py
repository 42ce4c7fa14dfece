import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from kernelgate.config.load import load
from kernelgate.runner.serve import Intervals, RunnerService
from kernelgate.runner.state import read_status
from tests.github.stand_in import TOKEN, listening
from tests.projects import Folder
from tests.runner import dockerd, podman
from tests.runner.actions import Actions
from tests.runner.image import IMAGE

ENGINE = os.environ.get("KERNELGATE_TESTS_ENGINE", "podman")
QUICK = {"poll": 0.02, "first_retry": 0.02, "last_retry": 0.1}


@pytest.fixture(scope="session")
def _engine():
    engine = {"podman": podman, "dockerd": dockerd}[ENGINE]
    with ExitStack() as stack:
        yield stack.enter_context(engine.started()) if shutil.which(ENGINE) and shutil.which("runc") else None


@pytest.fixture
def engine(_engine, needs):
    needs(_engine, f"a container engine ({ENGINE} and runc)")
    yield _engine
    _engine.clear()


@pytest.fixture
def github():
    with listening(Actions()) as github:
        yield github
        github.rejects_listeners = True
        github.release()


@pytest.fixture
def host(tmp_path):
    """A folder whose kernelgate.yml has runners."""
    folder = Folder(tmp_path / "host")
    folder.env |= {"GH_TOKEN": TOKEN}
    folder.write(
        "kernelgate.yml",
        f"""
        archs:
          cpu: {{labels: [self-hosted, plain], image: "{IMAGE}"}}
          gfx1201: {{labels: [self-hosted, gfx1201], image: "{IMAGE}"}}
          sm_90: {{labels: [self-hosted, h100], image: "{IMAGE}"}}
          sm_70:
        github: {{branches: [main, "ci/**"]}}
        suites:
          echo:
            kind: wrapped
            path: .
            archs: [cpu, gfx1201, sm_90]
            inputs: []
            build: {{sources: [build.sh], command: sh build.sh, binaries: [program]}}
        """,
    )
    folder.write("build.sh", 'id -u > "$KERNELGATE_BUILD/program"; touch made-inside')
    return folder


@pytest.fixture
def serving(host, github, engine, tmp_path):
    """`serve` in this process, with short waits. It yields the service, and a function that reads its status."""

    @contextmanager
    def serve(*sets, cards=(), intervals=None, log=None, **options):
        service = RunnerService(
            project=load(host.root / "kernelgate.yml"),
            access=github.access,
            engine=engine.address,
            folder=tmp_path / "state",
            log=(log if log is not None else []).append,
            sets=sets,
            network="host",
            intervals=Intervals(**QUICK | (intervals or {})),
            find_cards=lambda: list(cards),
            **options,
        )
        with ThreadPoolExecutor() as pool:
            running = pool.submit(service.run)
            try:
                while not (service.folder / "status.json").exists() and not running.done():
                    time.sleep(0.01)
                if running.done():
                    running.result()
                yield service, lambda: read_status(service.folder).runners
            finally:
                service.stop()
                service.stop()
            running.result()

    return serve
