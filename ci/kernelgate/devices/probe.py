"""Which GPUs there are. A child process asks the driver, because a sick driver hangs or crashes its caller."""

import json
import os
import sys
from dataclasses import dataclass

from kernelgate import processes
from kernelgate.config.archs import ARCHS, Arch, Vendor
from kernelgate.devices import VENDORS, amd_sysfs, nvml
from kernelgate.devices.base import Survey
from kernelgate.devices.card import Card
from kernelgate.errors import KernelgateError, MachineFault
from kernelgate.evidence.manifest import Gpu

_SECONDS = 120


@dataclass(frozen=True)
class Reach:
    """A GPU of the arch, else one that can stand in for it. `lack` says why there is no GPU of the arch."""

    gpu: Gpu | None = None
    lack: str = ""
    alike: tuple[Gpu, ...] = ()  # the other GPUs of the arch


def probe(arch: Arch) -> Reach:
    if arch.vendor is Vendor.CPU:
        return Reach()
    hiding = VENDORS[arch.vendor].HIDING_VARIABLE
    if os.environ.get(hiding) == "-1":
        return Reach(lack=f"{hiding}=-1 hides every GPU")
    return choose_gpu(arch, Survey.model_validate_json(_ask(arch.name)))


def find_cards() -> list[Card]:
    """Every GPU of this machine, whatever the environment hides."""
    return [Card.model_validate(card) for card in json.loads(_ask())]


def _ask(*arch: str) -> bytes:
    command = [sys.executable, "-P", "-m", __name__, *arch]
    finished = processes.run(command, seconds=_SECONDS, env=processes.environment(processes.package_on_path()))
    if finished.status != 0:
        cause = finished.output.rpartition("\n")[2] if finished.status == 1 else f"asking the driver {finished.ending}."
        raise MachineFault(f"the GPU cannot be used: {cause}")
    return finished.stdout.splitlines()[-1]


def choose_gpu(arch: Arch, survey: Survey) -> Reach:
    if own := [gpu for gpu in survey.gpus if gpu.arch == arch.name]:
        return Reach(own[0], alike=tuple(own[1:]))
    others = ", ".join(sorted({f"{gpu.name} ({gpu.arch})" for gpu in survey.gpus}))
    stand_in = next((gpu for gpu in survey.gpus if arch.runs_as_ptx_on(gpu.arch)), None)
    return Reach(stand_in, f"this machine has only {others}" if others else survey.absence or "there is no GPU")


def _answer(arch: str | None = None) -> str:
    if arch is None:
        return json.dumps([card.model_dump() for card in (*nvml.cards(), *amd_sysfs.cards())])
    survey: Survey = VENDORS[ARCHS[arch].vendor].survey(ARCHS[arch])
    return survey.model_dump_json()


if __name__ == "__main__":
    try:
        print("\n" + _answer(*sys.argv[1:]))
    except KernelgateError as error:
        sys.exit(str(error))
