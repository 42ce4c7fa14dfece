"""A real container engine of our own: podman's Docker API, on its own socket and with its own storage."""

import io
import json
import os
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import docker

IMAGE = "localhost/stand-in:1"
_CONF = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
volumes = {volumes}
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "{folder}/tmp"
[network]
network_config_dir = "{folder}/network"
"""


@dataclass
class Podman:
    address: str
    api: docker.APIClient

    def containers(self):
        return [container["Names"][0].lstrip("/") for container in self.api.containers(all=True)]

    def clear(self):
        for name in self.containers():
            self.api.remove_container(name, force=True)


@contextmanager
def started():
    # Not in pytest's folders, whose paths are too long for a socket.
    with tempfile.TemporaryDirectory(prefix="engine") as folder:
        Path(folder, "containers.conf").write_text(_CONF.format(folder=folder, volumes=json.dumps(_borrowed())))
        env, address = {**os.environ, "CONTAINERS_CONF": f"{folder}/containers.conf"}, f"unix://{folder}/socket"
        podman = ["podman", f"--root={folder}/root", f"--runroot={folder}/run", "--storage-driver=vfs"]
        path = "--change=ENV PATH=/opt/bin:/usr/bin"
        subprocess.run([*podman, "import", "-q", path, "-", IMAGE], input=_image(), env=env, check=True)
        with subprocess.Popen([*podman, "system", "service", "--time=0", address], env=env) as service:
            try:
                while not _listens(f"{folder}/socket"):
                    assert service.poll() is None, "podman did not start"
                    time.sleep(0.02)
                with closing(docker.APIClient(address)) as api:
                    yield Podman(address, api)
            finally:
                service.terminate()
                if os.geteuid():  # only podman can delete what its users own, and it keeps a process for them
                    for words in (["rmi", "--all", "--force"], ["system", "migrate"]):
                        subprocess.run([*podman, *words], env=env, check=True)


def _listens(path):
    """The file is there a moment before podman accepts connections."""
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(path) == 0


def _borrowed():
    """The image is a few files. Every container sees this machine's programs and Python, read-only."""
    packages = [folder for folder in sys.path if folder.endswith("-packages")]
    wanted = {Path(folder) for folder in ("/usr", "/etc/alternatives", sys.prefix, sys.base_prefix, *packages)}
    return [f"{path}:{path}:ro" for path in sorted(wanted) if path.exists() and wanted.isdisjoint(path.parents)]


def _image():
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

        add(".", type=tarfile.DIRTYPE)
        add("tmp", type=tarfile.DIRTYPE, mode=0o1777)
        add("home/runner", type=tarfile.DIRTYPE, uid=1001)
        for name in ("bin", "lib", "lib64"):
            add(name, type=tarfile.SYMTYPE, linkname=f"usr/{name}")
        for name, text in scripts.items():
            add(name, text.encode())
    return data.getvalue()
