"""Docker's own engine, with a socket, storage and /run of its own. It needs root, and a network namespace."""

import json
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.runner.image import IMAGE, SET_PATH, borrowed_folders, connected, image_archive

# Docker has no setting for a folder that every container sees. So this adds the mounts just before runc reads them.
_RUNTIME = """#!/bin/sh
for word; do
  [ "$last" = --bundle ] && sed -i 's|"mounts":\\[|&{mounts},|' "$word/config.json"
  last=$word
done
exec {runc} "$@"
"""
_NO_NETWORK = {"bridge": "none", "iptables": False, "ip-forward": False, "ip-masq": False}


@contextmanager
def started():
    # Even with no bridge of its own, dockerd removes the bridge of the machine's real engine.
    is_alone = not any(name.startswith(("docker", "e", "w")) for _, name in socket.if_nameindex())
    assert is_alone, "run these tests under `unshare --net`, as .ci/run does"
    with tempfile.TemporaryDirectory(prefix="engine") as folder:
        bound = [{"source": path, "destination": path, "options": ["rbind", "ro"]} for path in borrowed_folders()]
        runtime = Path(folder, "runtime")
        runtime.write_text(_RUNTIME.format(mounts=json.dumps(bound)[1:-1], runc=shutil.which("runc")))
        runtime.chmod(0o755)
        places = {"data-root": f"{folder}/data", "exec-root": f"{folder}/exec", "pidfile": f"{folder}/pid"}
        places |= {"hosts": [f"unix://{folder}/socket"]}
        runtimes = {"runtimes": {"borrowing": {"path": str(runtime)}}, "default-runtime": "borrowing"}
        settings = {**places, **runtimes, **_NO_NETWORK, "storage-driver": "vfs", "log-level": "error"}
        Path(folder, "daemon.json").write_text(json.dumps(settings))
        # With an empty /run it starts a containerd of its own. It writes a key into /etc/docker.
        hide = "mount -t tmpfs none /run && mount --mkdir -t tmpfs none /etc/docker"
        script = f"{hide} && exec dockerd --config-file {folder}/daemon.json"
        with subprocess.Popen(["unshare", "--mount", "sh", "-c", script]) as service:
            try:
                with connected(service, f"{folder}/socket") as engine:
                    engine.api.import_image_from_data(image_archive(), *IMAGE.split(":"), changes=[SET_PATH])
                    yield engine
            finally:
                service.terminate()
