"""Values for the chart gha-runner-scale-set, of GitHub's Actions Runner Controller."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from kernelgate.config.archs import ARCHS, Vendor
from kernelgate.config.project import Project
from kernelgate.runner import guard
from kernelgate.runner.slots import outfit_of

_RESOURCES = {Vendor.NVIDIA: "nvidia.com/gpu", Vendor.AMD: "amd.com/gpu"}
_HEADER = (
    "# For gha-runner-scale-set 0.14. `kernelgate runner values` wrote this, and writes it again after a change.\n"
)


@dataclass(frozen=True)
class Fleet:
    site: str
    repository: str
    secret: str
    gpus: int  # of one runner
    nodes: Mapping[str, str]
    groups: Sequence[int]


def values(project: Project, arch: str, fleet: Fleet) -> str:
    outfit, resource = outfit_of(project, arch), _RESOURCES.get(ARCHS[arch].vendor)
    # The pod carries the guard as annotations, which Kubernetes shows it as read-only files: nothing else to install.
    files = guard.files(fleet.repository, project.config.github.branches)
    items = [{"path": name, "fieldRef": {"fieldPath": f"metadata.annotations['kernelgate/{name}']"}} for name in files]
    container = {
        "name": "runner",
        "image": outfit.image,
        "command": list(guard.COMMAND),
        "resources": {"limits": {resource: fleet.gpus} if resource else {}},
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
            "supplementalGroups": list(fleet.groups),
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "nodeSelector": dict(fleet.nodes),
        "tolerations": [{"key": resource, "operator": "Exists", "effect": "NoSchedule"}] if resource else [],
        "containers": [container],
        "volumes": [
            {"name": "guard", "downwardAPI": {"items": items}},
            {"name": "shared-memory", "emptyDir": {"medium": "Memory"}},
        ],
    }
    document = {
        "githubConfigUrl": f"https://{fleet.site}/{fleet.repository}",
        "githubConfigSecret": fleet.secret,
        "runnerScaleSetName": f"kernelgate-{arch.replace('_', '-')}",
        "scaleSetLabels": list(outfit.labels),
        "template": {
            "spec": {key: value for key, value in pod.items() if value not in ([], {})},
            "metadata": {"annotations": {f"kernelgate/{name}": text for name, text in files.items()}},
        },
    }
    return _HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        """Scripts stay readable. Helm takes y, n and 1e3 for other than text, where PyYAML does not."""
        if tag.endswith(":str") and "\n" in value:
            style = "|"
        elif tag.endswith(":str") and (value in tuple("yYnN") or value[:1].isdecimal()):
            style = '"'
        return super().represent_scalar(tag, value, style)
