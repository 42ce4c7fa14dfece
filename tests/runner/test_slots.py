"""Which GPUs a runner gets, and what its container and its pod are given."""

import pytest
import yaml
from typer.testing import CliRunner

from kernelgate.cli import application
from kernelgate.config.archs import Vendor
from kernelgate.config.load import load
from kernelgate.errors import GateError, MachineFault, UsageError
from kernelgate.executors.base import Card, Node
from kernelgate.runner import guard
from kernelgate.runner.engine import ContainerSpec, Mount, container_options, host_options
from kernelgate.runner.slots import choose_slots, parse_mount, setup_for_slot
from kernelgate.runner.state import read_status


def amd(minor):
    nodes = [Node(path="/dev/kfd", group=110), Node(path=f"/dev/dri/renderD{minor}", group=44)]
    return Card(vendor=Vendor.AMD, identity=f"PCI-0000-{minor:x}-00", arch="gfx1201", nodes=nodes)


CARDS = [
    *(
        Card(vendor=Vendor.NVIDIA, identity=f"GPU-{name}", arch=arch)
        for name, arch in zip("abc", ["sm_90", "sm_90", "sm_70"], strict=True)
    ),
    Card(vendor=Vendor.NVIDIA, identity="nvidia3", fault="GPU is lost"),
    amd(128),
]


@pytest.fixture
def project(host):
    return load(host.root / "kernelgate.yml")


def test_a_runner_for_each_gpu_with_labels_or_for_each_set(project):
    assert choose_slots(project, CARDS, []) == [("GPU-a",), ("GPU-b",), ("nvidia3",), ("PCI-0000-80-00",)]
    assert choose_slots(project, CARDS, ["1, 0", "PCI-0000-80-00", "none"]) == [
        ("GPU-b", "GPU-a"),
        ("PCI-0000-80-00",),
        (),
    ]
    with pytest.raises(MachineFault, match="nvidia3 cannot be used: GPU is lost"):
        setup_for_slot(project, CARDS, ("nvidia3",))
    with pytest.raises(UsageError, match=r"gives labels to cpu, gfx1201, sm_90, and this host has 0: GPU-c \(sm_70\)"):
        choose_slots(project, CARDS[2:3], [])


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (["0,1", "1"], "names GPU-b 2 times"),
        (["0,4"], "puts gfx1201 and sm_90 into one set"),
        (["2"], "needs archs.sm_70.labels and archs.sm_70.image"),
        (["5"], '"5" is neither'),
        (["0,"], '"" is neither'),
    ],
)
def test_a_wrong_set(project, sets, message):
    with pytest.raises(UsageError, match=message):
        choose_slots(project, CARDS, sets)


def options(*cards):
    spec = ContainerSpec("name", "image", ["true"], "1:1", "/", cards)
    return container_options(spec) | host_options(spec)


def test_a_container_sees_only_its_own_gpus():
    given = options(CARDS[1])
    [request] = given["device_requests"]
    assert (request["DeviceIDs"], request["Count"], request["Capabilities"]) == (["GPU-b"], 0, [["gpu"]])
    assert (given["environment"], given["devices"]) == ({"NVIDIA_VISIBLE_DEVICES": "GPU-b"}, [])

    given = options(amd(129), amd(131))
    assert [device.split(":")[0] for device in given["devices"]] == [
        "/dev/dri/renderD129",
        "/dev/dri/renderD131",
        "/dev/kfd",
    ]
    assert (given["group_add"], given["device_requests"]) == (["44", "110"], None)
    assert given["environment"] == {"NVIDIA_VISIBLE_DEVICES": "void"}


def test_a_mount_is_read_only_unless_it_says_otherwise(tmp_path):
    assert parse_mount(f"{tmp_path}:/models", []) == Mount(tmp_path, "/models", is_writable=False)
    assert parse_mount(f"{tmp_path}:/cache:rw", []).is_writable


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models", "expected HOST:CONTAINER"),
        ("models:/models:z", "expected HOST:CONTAINER"),
        ("absent:/models", "is no file or folder"),
        ("run:/run", "would let jobs reach .*engine.sock"),
        ("state/guard:/x:rw", "would let jobs reach .*state"),
        ("models:/opt", "over the guard"),
        ("models:/x/../opt/kernelgate/guard/policy", "over the guard"),
    ],
)
def test_a_mount_that_is_refused(tmp_path, text, message):
    for name in ("models", "run", "state/guard"):
        (tmp_path / name).mkdir(parents=True)
    with pytest.raises(UsageError, match=message):
        parse_mount(f"{tmp_path}/{text}", [tmp_path / "run/engine.sock", tmp_path / "state"])


def test_a_status_that_is_absent_or_of_another_format(tmp_path):
    with pytest.raises(UsageError, match="no runner has served"):
        read_status(tmp_path)
    (tmp_path / "status.json").write_text('{"format": 2, "repository": "a/b", "runners": []}')
    with pytest.raises(GateError, match="is not in format 1"):
        read_status(tmp_path)


@pytest.fixture
def values(host):
    def run(*words):
        where = ["--repo", "acme/kernels", "--api-url", "https://git.example/api/v3"]
        words = ["runner", "values", *where, "--config", str(host.root / "kernelgate.yml"), *words]
        return CliRunner().invoke(application(), words, catch_exceptions=False).stdout

    return run


def test_a_pod_gets_the_gpus_the_labels_and_the_same_guard(values):
    text = values("sm_90", "--gpus", "2", "--node", "has-nvlink=y", "--node", "rack=1e3")
    document = yaml.safe_load(text)
    pod = document["template"]["spec"]
    [container] = pod["containers"]
    assert document["githubConfigUrl"] == "https://git.example/acme/kernels"
    assert (document["runnerScaleSetName"], document["scaleSetLabels"]) == ("kernelgate-sm-90", ["self-hosted", "h100"])
    assert (container["resources"], container["command"]) == ({"limits": {"nvidia.com/gpu": 2}}, list(guard.COMMAND))
    assert 'has-nvlink: "y"\n      rack: "1e3"' in text

    [mount] = [mount for mount in container["volumeMounts"] if mount["mountPath"] == guard.FOLDER and mount["readOnly"]]
    [volume] = [volume["downwardAPI"] for volume in pod["volumes"] if volume["name"] == mount["name"]]
    annotations = document["template"]["metadata"]["annotations"]
    files = {item["path"]: annotations[item["fieldRef"]["fieldPath"].split("'")[1]] for item in volume["items"]}
    assert files == guard.files("acme/kernels", ["main", "ci/**"])


def test_an_amd_pod_needs_the_group_of_its_device_files(values):
    with pytest.raises(UsageError, match="needs --group"):
        values("gfx1201")
    with pytest.raises(UsageError, match="expected KEY=VALUE"):
        values("sm_90", "--node", "h100")
    pod = yaml.safe_load(values("gfx1201", "--group", "110"))["template"]["spec"]
    assert pod["securityContext"]["supplementalGroups"] == [110]
    assert pod["containers"][0]["resources"] == {"limits": {"amd.com/gpu": 1}}
