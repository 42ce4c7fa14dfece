"""What the tests' two container engines share: one small image, and a client."""

import io
import socket
import sys
import tarfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import docker

IMAGE = "localhost/stand-in:1"
SET_PATH = "ENV PATH=/opt/bin:/usr/bin"


@dataclass
class RunningEngine:
    address: str
    api: docker.APIClient

    def containers(self):
        return [container["Names"][0].lstrip("/") for container in self.api.containers(all=True)]

    def clear(self):
        for name in self.containers():
            self.api.remove_container(name, force=True)


@contextmanager
def connected(service, path):
    while not _listens(path):
        assert service.poll() is None, "the engine did not start"
        time.sleep(0.02)
    with closing(docker.APIClient(address := f"unix://{path}")) as api:
        yield RunningEngine(address, api)


def _listens(path):
    """The file is there a moment before the engine accepts connections."""
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(path) == 0


def borrowed_folders():
    """The image is a few files. Every container sees this machine's programs and Python, read-only."""
    packages = [folder for folder in sys.path if folder.endswith("-packages")]
    wanted = {Path(folder) for folder in ("/usr", "/etc/alternatives", sys.prefix, sys.base_prefix, *packages)}
    return [str(path) for path in sorted(wanted) if path.exists() and wanted.isdisjoint(path.parents)]


def image_archive():
    # The HIP stand-in is used where a test mounts it.
    hip = "ROCM_PATH=/opt/rocm LD_LIBRARY_PATH=/opt/rocm/lib STAND_IN_PCI_DOMAIN=7"
    scripts = {
        "home/runner/run.sh": Path(__file__).with_name("run.sh").read_text(),
        "opt/bin/python3": f'#!/bin/sh\n{hip} exec "{sys.executable}" "$@"\n',
    }
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:

        def add(name, content=b"", **fields):
            entry = tarfile.TarInfo(name)
            for key, value in {"size": len(content), "mode": 0o755, **fields}.items():
                setattr(entry, key, value)
            archive.addfile(entry, io.BytesIO(content))

        for name in (".", "home", "opt", "opt/bin"):
            add(name, type=tarfile.DIRTYPE)
        add("tmp", type=tarfile.DIRTYPE, mode=0o1777)
        add("home/runner", type=tarfile.DIRTYPE, uid=1001)
        for name in ("bin", "lib", "lib64"):
            add(name, type=tarfile.SYMTYPE, linkname=f"usr/{name}")
        for name, text in scripts.items():
            add(name, text.encode())
    return data.getvalue()
