from types import SimpleNamespace

import pytest

from kernelgate.config.archs import ARCHS
from kernelgate.errors import MachineFault
from kernelgate.executors import cuda, hip
from kernelgate.executors.machine import find_cards, probe
from kernelgate.runner import health
from tests.projects import Folder

MODULE = "kernelgate.runner.health"


@pytest.fixture
def amd_host(tmp_path, monkeypatch):
    """A CPU, a whole card, and a card in two partitions."""
    monkeypatch.setattr(hip, "ROOT", tmp_path)
    root = Folder(tmp_path)
    for number, (version, location) in enumerate([(0, 0), (120001, 0xC300), (90402, 0x0500), (90402, 0x0501)]):
        properties = f"gfx_target_version {version}\nlocation_id {location}\ndomain 0\ndrm_render_minor {127 + number}"
        root.write(f"sys/class/kfd/kfd/topology/nodes/{number}/properties", properties)
        root.write(f"sys/class/kfd/kfd/topology/nodes/{number}/gpu_id", str(70 + number))
        root.write(f"dev/dri/renderD{127 + number}", "")
    root.write("dev/kfd", "")
    return root


def test_amd_cards_and_their_device_files(amd_host):
    listed = [(card.identity, card.arch, [node.path for node in card.nodes]) for card in hip.cards()]
    assert listed == [
        ("PCI-0000-05-00", "gfx942", ["/dev/kfd", "/dev/dri/renderD129", "/dev/dri/renderD130"]),
        ("PCI-0000-c3-00", "gfx1201", ["/dev/kfd", "/dev/dri/renderD128"]),
    ]
    assert hip.cards()[0].nodes[0].group == (amd_host.root / "dev/kfd").stat().st_gid
    (amd_host.root / "dev/dri/renderD128").unlink()
    assert [card.fault for card in hip.cards()] == ["", "/dev/dri/renderD128 is missing"]


@pytest.mark.parametrize(
    ("file", "number", "held"),
    [
        ("sys/bus/pci/devices/0000:c3:00.0/mem_info_vram_used", 3 << 30, "3,072 MiB and 0 process"),
        ("sys/class/kfd/kfd/proc/10/vram_71", 4096, "0 MiB and 1 process"),
    ],
)
def test_a_gpu_that_still_holds_memory_is_unfit(amd_host, file, number, held):
    amd_host.write(file, str(number))
    health.require_idle(hip.cards()[:1])
    with pytest.raises(MachineFault, match=f"PCI-0000-c3-00 should be idle, and holds {held}"):
        health.check(ARCHS["gfx1201"], ["PCI-0000-c3-00"])


def test_a_lost_nvidia_card_does_not_hide_the_others(monkeypatch, tmp_path):
    library = SimpleNamespace(
        NVMLError=KeyError,
        nvmlMemory_v2=2,
        nvmlDeviceGetCount=lambda: 2,
        nvmlDeviceGetHandleByIndex={1: "b"}.__getitem__,
        nvmlDeviceGetUUID="GPU-{}".format,
        nvmlDeviceGetName=str,
        nvmlDeviceGetCudaComputeCapability=lambda _: (12, 0),
        nvmlDeviceGetMemoryInfo=lambda _, version: SimpleNamespace(used=5),
        nvmlDeviceGetComputeRunningProcesses={}.__getitem__,
    )
    monkeypatch.setattr(cuda, "_library", lambda: library)
    listed = [(card.identity, card.arch, card.used_bytes, bool(card.fault)) for card in cuda.cards()]
    assert listed == [("nvidia0", "", 0, True), ("GPU-b", "sm_120", 5, False)]

    monkeypatch.setattr(cuda, "_library", lambda: None)
    monkeypatch.setattr(cuda, "_DEVICE_FILES", tmp_path)
    (tmp_path / "nvidia0").touch()
    assert ["does not answer" in card.fault for card in cuda.cards()] == [True]


def test_a_kernel_that_computes_nothing_or_another_gpu_is_unfit(tiny_on_hip):
    identity = f"PCI-{int(tiny_on_hip.env['STAND_IN_PCI_DOMAIN']):04x}-00-00"
    tiny_on_hip.env |= {"STAND_IN_GPUS": "2", "STAND_IN_PARTITIONS": "1"}  # which are one card
    other = tiny_on_hip.python("-m", MODULE, "gfx1201", "PCI-0000-01-00")
    assert (other.code, other.stderr) == (1, f"the container should see PCI-0000-01-00, and sees {identity}.\n")

    dead = f"from {MODULE} import *; BaseBackend.launch = print; check(ARCHS['gfx1201'], ['{identity}'])"
    assert "computed 262,144 of 262,144 values wrongly" in tiny_on_hip.python("-c", dead).stderr


def test_on_an_nvidia_gpu(tiny):
    cards = [card for card in find_cards() if card.arch.startswith("sm_") and card.arch in ARCHS]
    if not cards:
        pytest.skip("needs an NVIDIA GPU")
    card, arch = cards[0], ARCHS[cards[0].arch]
    assert probe(arch).gpu.identity in [card.identity for card in cards]
    tiny.env["CUDA_VISIBLE_DEVICES"] = card.identity
    fit = tiny.python("-m", MODULE, arch.name, card.identity)
    assert (fit.code, fit.stderr) == (0, "")

    gpu = f"VENDORS['nvidia'].survey(arch := ARCHS['{arch.name}']).gpus[0]"
    hog = f"from {MODULE} import *; gpu = {gpu}; open_backend(arch, gpu).allocate(2 << 30); check(arch, [gpu.identity])"
    assert "should be idle, and holds" in tiny.python("-c", hog).stderr
