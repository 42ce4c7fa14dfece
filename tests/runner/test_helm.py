"""The values of `kernelgate runner values`, as helm reads them.

KERNELGATE_CHART may name a folder with GitHub's chart gha-runner-scale-set. Otherwise a stand-in passes them through.
"""

import os
import shutil
import subprocess

import yaml

from kernelgate.runner import guard
from tests.projects import Folder

STAND_IN = """\
kind: AutoscalingRunnerSet
spec:
  githubConfigUrl: {{ required "it needs a repository" .Values.githubConfigUrl }}
  runnerScaleSetLabels: {{ toJson .Values.scaleSetLabels }}
  template: {{ toJson .Values.template }}
"""


def test_the_pod_that_helm_renders_has_its_gpu_its_node_and_the_guard(host, needs, tmp_path):
    needs(shutil.which("helm"), "helm")
    chart = Folder(tmp_path / "chart")
    chart.write("Chart.yaml", "apiVersion: v2\nname: stand-in\nversion: 0.14.2\n")
    chart.write("templates/set.yaml", STAND_IN)
    where = ["--repo", "acme/kernels", "--api-url", "https://git.example/api/v3"]
    values = host.kernelgate("runner", "values", "sm_90", *where, "--node", "nvlink=y", "--node", "rack=1e3").stdout
    controller = "controllerServiceAccount.name=arc,controllerServiceAccount.namespace=arc"  # or it asks a cluster
    words = ["helm", "template", "sm-90", os.environ.get("KERNELGATE_CHART", chart.root), "-f-", "--set", controller]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    rendered = subprocess.run(words, input=values, stdout=subprocess.PIPE, text=True, env=env, check=True).stdout
    documents = yaml.load_all(rendered, yaml.BaseLoader)
    [spec] = [document["spec"] for document in documents if document and document["kind"] == "AutoscalingRunnerSet"]
    pod, annotations = spec["template"]["spec"], spec["template"]["metadata"]["annotations"]
    [container] = pod["containers"]
    assert (spec["githubConfigUrl"], spec["runnerScaleSetLabels"]) == (
        "https://git.example/acme/kernels",
        ["self-hosted", "h100"],
    )
    assert (container["resources"], container["command"]) == ({"limits": {"nvidia.com/gpu": "1"}}, list(guard.COMMAND))
    assert pod["nodeSelector"] == {"nvlink": "y", "rack": "1e3"}
    for name, text in guard.files("acme/kernels", ["main", "ci/**"]).items():
        assert annotations[f"kernelgate/{name}"].strip() == text.strip()
