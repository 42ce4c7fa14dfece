"""What a container is given, and all that it is not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from docker.types import DeviceRequest
from docker.types import Mount as EngineMount

import kernelgate
from kernelgate.config.archs import Vendor
from kernelgate.executors.base import Card

PACKAGE = Path(kernelgate.__file__).resolve().parent
LIBRARY = "/opt/kernelgate/lib"
_SHARED_MEMORY = "16g"  # a ceiling. The engine's 64 MB is too little for PyTorch and NCCL


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    is_writable: bool = False


# With LIBRARY on PYTHONPATH, a container runs this very kernelgate, and its image supplies only the dependencies.
OWN_PACKAGE = Mount(PACKAGE, f"{LIBRARY}/kernelgate")


@dataclass(frozen=True)
class Spec:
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


def container_options(spec: Spec) -> dict[str, Any]:
    nvidia = ",".join(_nvidia(spec)) or "void"  # CUDA images say "all", which NVIDIA's runtime would obey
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


def host_options(spec: Spec) -> dict[str, Any]:
    nodes, nvidia = [node for card in spec.cards for node in card.nodes], _nvidia(spec)
    return {
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "device_requests": [DeviceRequest(device_ids=nvidia, capabilities=[["gpu"]])] if nvidia else None,
        "devices": [f"{path}:{path}:rw" for path in sorted({node.path for node in nodes})],
        "group_add": [str(group) for group in sorted({node.group for node in nodes})],
        "mounts": [
            EngineMount(each.target, str(each.source), "bind", read_only=not each.is_writable) for each in spec.mounts
        ],
        "network_mode": spec.network,
        "shm_size": _SHARED_MEMORY,
    }


def _nvidia(spec: Spec) -> list[str]:
    return [card.identity for card in spec.cards if card.vendor is Vendor.NVIDIA]
