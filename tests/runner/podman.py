"""A real container engine of our own: podman's Docker API, on its own socket and with its own storage."""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.runner.image import IMAGE, SET_PATH, borrowed_folders, connected, image_archive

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


@contextmanager
def started():
    # Not in pytest's folders, whose paths are too long for a socket.
    with tempfile.TemporaryDirectory(prefix="engine") as folder:
        volumes = [f"{path}:{path}:ro" for path in borrowed_folders()]
        Path(folder, "containers.conf").write_text(_CONF.format(folder=folder, volumes=json.dumps(volumes)))
        env, address = {**os.environ, "CONTAINERS_CONF": f"{folder}/containers.conf"}, f"unix://{folder}/socket"
        podman = ["podman", f"--root={folder}/root", f"--runroot={folder}/run", "--storage-driver=vfs"]
        load = [*podman, "import", "-q", f"--change={SET_PATH}", "-", IMAGE]
        subprocess.run(load, input=image_archive(), env=env, check=True)
        with subprocess.Popen([*podman, "system", "service", "--time=0", address], env=env) as service:
            try:
                with connected(service, f"{folder}/socket") as engine:
                    yield engine
            finally:
                service.terminate()
                if os.geteuid():  # only podman can delete what its users own, and it keeps a process for them
                    for words in (["rmi", "--all", "--force"], ["system", "migrate"]):
                        subprocess.run([*podman, *words], env=env, check=True)
