"""Containers on any engine that serves the Docker API: their options, and a lifetime bound to a `with` block."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.types import DeviceRequest
from docker.types import Mount as EngineMount

import kernelgate
from kernelgate.config.archs import Vendor
from kernelgate.errors import MachineFault, UsageError
from kernelgate.executors.base import Card

PACKAGE = Path(kernelgate.__file__).resolve().parent
LIBRARY = "/opt/kernelgate/lib"
_SHARED_MEMORY = "16g"  # an upper limit. The engine's 64 MB is too little for PyTorch and NCCL
DEFAULT_ADDRESS = "unix:///var/run/docker.sock"
_SECONDS = 120  # for one request
_REMOVALS = 4  # a removal fails if the container is exiting at that moment


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    is_writable: bool = False


# With LIBRARY on PYTHONPATH, a container runs the host's kernelgate. Its image supplies only the dependencies.
OWN_PACKAGE = Mount(PACKAGE, f"{LIBRARY}/kernelgate")


@dataclass(frozen=True)
class ContainerSpec:
    name: str
    image: str
    command: Sequence[str]
    user: str  # UID:GID
    folder: str
    cards: Sequence[Card] = ()
    mounts: Sequence[Mount] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    labels: Mapping[str, str] = field(default_factory=dict)
    network: str | None = None


def container_options(spec: ContainerSpec) -> dict[str, Any]:
    nvidia = ",".join(_nvidia_ids(spec)) or "void"  # CUDA images say "all", which NVIDIA's runtime would obey
    return {
        "name": spec.name,
        "image": spec.image,
        "entrypoint": list(spec.command[:1]),
        "command": list(spec.command[1:]),
        "user": spec.user,
        "working_dir": spec.folder,
        "environment": {**spec.env, "NVIDIA_VISIBLE_DEVICES": nvidia},
        "labels": dict(spec.labels),
        "stop_signal": "SIGKILL",  # podman would wait 10 s before a forced removal
    }


def host_options(spec: ContainerSpec) -> dict[str, Any]:
    nodes, nvidia = [node for card in spec.cards for node in card.nodes], _nvidia_ids(spec)
    return {
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "device_requests": [DeviceRequest(device_ids=nvidia, capabilities=[["gpu"]])] if nvidia else None,
        "devices": [f"{path}:{path}:rw" for path in sorted({node.path for node in nodes})],
        "group_add": [str(group) for group in sorted({node.group for node in nodes})],
        "mounts": [
            EngineMount(mount.target, str(mount.source), "bind", read_only=not mount.is_writable)
            for mount in spec.mounts
        ],
        "network_mode": spec.network,
        "shm_size": _SHARED_MEMORY,
    }


def _nvidia_ids(spec: ContainerSpec) -> list[str]:
    return [card.identity for card in spec.cards if card.vendor is Vendor.NVIDIA]


OnOutput = Callable[[bytes, bytes], None]  # what has just come on standard output, and on standard error


class Container:
    def __init__(self, api: docker.APIClient, name: str, reader: threading.Thread) -> None:
        self._api, self._name, self._reader = api, name, reader

    def wait(self, seconds: float) -> int | None:
        """Return the exit status once all output is delivered, or None if that takes over about `seconds`."""
        self._reader.join(seconds)
        if self._reader.is_alive():
            return None
        with _as_machine_fault(f"inspect {self._name}"):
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
        with _as_machine_fault(f"be reached at {address}"):
            self._api = docker.APIClient(address, timeout=_SECONDS)

    def close(self) -> None:
        self._api.close()

    def is_rootless(self) -> bool:
        with _as_machine_fault("describe itself"):
            info = self._api.info()
        return bool(info.get("Rootless")) or "name=rootless" in (info.get("SecurityOptions") or ())  # podman; Docker

    def require_image(self, image: str) -> None:
        """Never pull the image: in a registry, someone else may own the name of a local build."""
        with _as_machine_fault(f"look for {image}"):
            try:
                self._api.inspect_image(image)  # type: ignore[no-untyped-call]
            except NotFound:
                raise MachineFault(f"the engine has no image {image}. Build it, or pull it.") from None

    @contextmanager
    def running(self, spec: ContainerSpec, on_output: OnOutput) -> Iterator[Container]:
        reader = None
        try:
            with _as_machine_fault(f"start {spec.image}"):
                host = self._api.create_host_config(**host_options(spec))
                self._api.create_container(**container_options(spec), host_config=host)
                stream = self._api.attach(spec.name, stream=True, demux=True)
                reader = threading.Thread(target=_read, args=(stream, on_output), daemon=True)
                reader.start()
                self._api.start(spec.name)
            yield Container(self._api, spec.name, reader)
        finally:
            self._remove(spec.name)  # by name, since the reply with the container's id may be lost
            if reader:
                reader.join(1)

    def remove_all(self, labels: Mapping[str, str]) -> int:
        """Remove the containers that have all of `labels`, and count them."""
        with _as_machine_fault("list its containers"):
            containers = self._api.containers(all=True, filters={"label": [f"{key}={labels[key]}" for key in labels]})
        for container in containers:
            self._remove(container["Id"])
        return len(containers)

    def _remove(self, name: str) -> None:
        with _as_machine_fault(f"remove {name}"):
            for tries_left in reversed(range(_REMOVALS)):
                try:
                    with suppress(NotFound):
                        self._api.remove_container(name, v=True, force=True)
                    return
                except APIError:
                    if not tries_left:
                        raise
                    time.sleep(0.2)


def _read(stream: Any, on_output: OnOutput) -> None:
    with suppress(OSError, DockerException), closing(stream), closing(stream._response):
        for stdout, stderr in stream:
            on_output(stdout or b"", stderr or b"")


@contextmanager
def _as_machine_fault(action: str) -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:
        cause = error.explanation if isinstance(error, APIError) else error
        raise MachineFault(f"the container engine could not {action}: {str(cause).strip().rstrip('.')}.") from None
