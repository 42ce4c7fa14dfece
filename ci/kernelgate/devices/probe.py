"""Which GPU serves an arch. A child process asks the driver, because a sick driver hangs or crashes its caller."""

import os
import sys
from dataclasses import dataclass

from kernelgate import processes
from kernelgate.config.archs import ARCHS, Arch, Vendor
from kernelgate.devices import VENDORS
from kernelgate.devices.base import Survey
from kernelgate.errors import KernelgateError, MachineFault
from kernelgate.evidence.manifest import Gpu

_SECONDS = 120


@dataclass(frozen=True)
class Reach:
    """A GPU of the arch, else one that can stand in for it. `lack` says why there is no GPU of the arch."""

    gpu: Gpu | None = None
    lack: str = ""


def probe(arch: Arch) -> Reach:
    if arch.vendor is Vendor.CPU:
        return Reach()
    hiding = VENDORS[arch.vendor].HIDING_VARIABLE
    if os.environ.get(hiding) == "-1":
        return Reach(lack=f"{hiding}=-1 hides every GPU")
    command = [sys.executable, "-P", "-m", __name__, arch.name]
    finished = processes.run(command, seconds=_SECONDS, env=processes.environment(processes.package_on_path()))
    if finished.status != 0:
        cause = finished.output.rpartition("\n")[2] if finished.status == 1 else f"asking the driver {finished.ending}."
        raise MachineFault(f"the GPU cannot be used: {cause}")
    return choose_gpu(arch, Survey.model_validate_json(finished.stdout.splitlines()[-1]))


def choose_gpu(arch: Arch, survey: Survey) -> Reach:
    for gpu in survey.gpus:
        if gpu.arch == arch.name:
            return Reach(gpu)
    others = ", ".join(sorted({f"{gpu.name} ({gpu.arch})" for gpu in survey.gpus}))
    stand_in = next((gpu for gpu in survey.gpus if arch.runs_as_ptx_on(gpu.arch)), None)
    return Reach(stand_in, f"this machine has only {others}" if others else survey.absence or "there is no GPU")


if __name__ == "__main__":
    asked = ARCHS[sys.argv[1]]
    try:
        print("\n" + VENDORS[asked.vendor].survey(asked).model_dump_json())
    except KernelgateError as error:
        sys.exit(str(error))
