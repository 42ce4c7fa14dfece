"""Values for the chart gha-runner-scale-set, of GitHub's Actions Runner Controller."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from kernelgate.config.archs import ARCHS, Vendor
from kernelgate.config.project import Project
from kernelgate.runner import guard
from kernelgate.runner.slots import setup_for_arch

_RESOURCES = {Vendor.NVIDIA: "nvidia.com/gpu", Vendor.AMD: "amd.com/gpu"}
_HEADER = (
    "# For gha-runner-scale-set 0.14. `kernelgate runner values` wrote this, and writes it again after a change.\n"
)


@dataclass(frozen=True)
class ScaleSet:
    host: str
    repository: str
    secret: str
    gpus: int  # of one runner
    nodes: Mapping[str, str]
    groups: Sequence[int]


def values(project: Project, arch: str, scale_set: ScaleSet) -> str:
    setup, resource = setup_for_arch(project, arch), _RESOURCES.get(ARCHS[arch].vendor)
    # The pod carries the guard as annotations, and Kubernetes mounts them as read-only files.
    files = guard.files(scale_set.repository, project.config.github.branches)
    items = [{"path": name, "fieldRef": {"fieldPath": f"metadata.annotations['kernelgate/{name}']"}} for name in files]
    container = {
        "name": "runner",
        "image": setup.image,
        "command": list(guard.COMMAND),
        "resources": {"limits": {resource: scale_set.gpus} if resource else {}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [
            {"name": "guard", "mountPath": guard.FOLDER, "readOnly": True},
            {"name": "shared-memory", "mountPath": "/dev/shm"},
        ],
    }
    user = {"runAsNonRoot": True, "runAsUser": guard.USER, "runAsGroup": guard.USER}
    pod = {
        "automountServiceAccountToken": False,
        "securityContext": {
            **user,
            "supplementalGroups": list(scale_set.groups),
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "nodeSelector": dict(scale_set.nodes),
        "tolerations": [{"key": resource, "operator": "Exists", "effect": "NoSchedule"}] if resource else [],
        "containers": [container],
        "volumes": [
            {"name": "guard", "downwardAPI": {"items": items}},
            {"name": "shared-memory", "emptyDir": {"medium": "Memory"}},
        ],
    }
    document = {
        "githubConfigUrl": f"https://{scale_set.host}/{scale_set.repository}",
        "githubConfigSecret": scale_set.secret,
        "runnerScaleSetName": f"kernelgate-{arch.replace('_', '-')}",
        "scaleSetLabels": list(setup.labels),
        "template": {
            "spec": {key: value for key, value in pod.items() if value not in ([], {})},
            "metadata": {"annotations": {f"kernelgate/{name}": text for name, text in files.items()}},
        },
    }
    return _HEADER + yaml.dump(document, Dumper=_HelmDumper, sort_keys=False, allow_unicode=True, width=120)


class _HelmDumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        """Write scripts as blocks. Quote y, n and 1e3, which Helm reads as booleans and numbers."""
        if tag.endswith(":str") and "\n" in value:
            style = "|"
        elif tag.endswith(":str") and (value in tuple("yYnN") or value[:1].isdecimal()):
            style = '"'
        return super().represent_scalar(tag, value, style)
