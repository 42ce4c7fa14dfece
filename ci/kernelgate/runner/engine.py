"""Containers that end with their `with` block, on any engine that serves the Docker API."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound

from kernelgate.errors import MachineFault, UsageError
from kernelgate.runner.spec import Spec, container_options, host_options

DEFAULT_ADDRESS = "unix:///var/run/docker.sock"
_SECONDS = 120  # for one request
_REMOVALS = 4  # one fails if the container happens to be ending by itself

Output = Callable[[bytes, bytes], None]  # what has just come on standard output, and on standard error


class Container:
    def __init__(self, api: docker.APIClient, name: str, reader: threading.Thread) -> None:
        self._api, self._name, self._reader = api, name, reader

    def wait(self, seconds: float) -> int | None:
        """Give the exit status once all output is delivered, or None if there is none within about `seconds`."""
        self._reader.join(seconds)
        if self._reader.is_alive():
            return None
        with _asking(f"inspect {self._name}"):
            state = self._api.inspect_container(self._name)["State"]
        if state["Status"] in ("exited", "stopped", "dead"):
            return int(state["ExitCode"])
        time.sleep(min(seconds, 0.1))
        return None


class Engine:
    def __init__(self, address: str | None) -> None:
        address = address or DEFAULT_ADDRESS
        if not address.startswith("unix:///"):
            raise UsageError(
                f'the engine is at "{address}"; expected unix:///PATH, since it mounts this host\'s files.'
            )
        self.socket = Path(address.removeprefix("unix://"))
        if not os.access(self.socket, os.W_OK):
            raise MachineFault(
                f"{self.socket} is absent or closed to us. Start Docker and join its group, or set DOCKER_HOST."
            )
        with _asking(f"be reached at {address}"):
            self._api = docker.APIClient(address, timeout=_SECONDS)

    def close(self) -> None:
        self._api.close()

    def is_rootless(self) -> bool:
        with _asking("describe itself"):
            info = self._api.info()
        return bool(info.get("Rootless")) or "name=rootless" in (info.get("SecurityOptions") or ())  # podman; Docker

    def require_image(self, image: str) -> None:
        """It is never pulled: the name of a local build may be a stranger's in a registry."""
        with _asking(f"look for {image}"):
            try:
                self._api.inspect_image(image)  # type: ignore[no-untyped-call]
            except NotFound:
                raise MachineFault(f"the engine has no image {image}. Build it, or pull it.") from None

    @contextmanager
    def running(self, spec: Spec, on_output: Output) -> Iterator[Container]:
        reader = None
        try:
            with _asking(f"start {spec.image}"):
                host = self._api.create_host_config(**host_options(spec))
                self._api.create_container(**container_options(spec), host_config=host)
                stream = self._api.attach(spec.name, stream=True, demux=True)
                reader = threading.Thread(target=_read, args=(stream, on_output), daemon=True)
                reader.start()
                self._api.start(spec.name)
            yield Container(self._api, spec.name, reader)
        finally:
            self._remove(spec.name)  # by name, since the reply that held its id may be lost
            if reader:
                reader.join(1)

    def remove_all(self, labels: Mapping[str, str]) -> int:
        """Remove the containers that have all of `labels`, and count them."""
        with _asking("list its containers"):
            found = self._api.containers(all=True, filters={"label": [f"{key}={labels[key]}" for key in labels]})
        for container in found:
            self._remove(container["Id"])
        return len(found)

    def _remove(self, name: str) -> None:
        with _asking(f"remove {name}"):
            for tries_left in reversed(range(_REMOVALS)):
                try:
                    with suppress(NotFound):
                        self._api.remove_container(name, v=True, force=True)
                    return
                except APIError:
                    if not tries_left:
                        raise
                    time.sleep(0.2)


def _read(stream: Any, on_output: Output) -> None:
    with suppress(OSError, DockerException), closing(stream), closing(stream._response):
        for stdout, stderr in stream:
            on_output(stdout or b"", stderr or b"")


@contextmanager
def _asking(action: str) -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:
        cause = error.explanation if isinstance(error, APIError) else error
        raise MachineFault(f"the container engine could not {action}: {str(cause).strip().rstrip('.')}.") from None
