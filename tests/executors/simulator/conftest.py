from functools import cache
from pathlib import Path

import pytest

from kernelgate.builders import builder_for
from kernelgate.builders.base import BuildJob
from kernelgate.config.archs import ARCHS
from kernelgate.config.project import Variant
from kernelgate.config.schema import ArchEntry, CompiledEntry
from kernelgate.evidence.outcome import Outcome
from kernelgate.executors import open_backend
from kernelgate.executors.machine import probe
from kernelgate.harnesses.base import Job
from kernelgate.harnesses.journal import Assignment
from kernelgate.testing import Device


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """A device with the kernels of one source file: the simulator, or with `on_gpu` the real thing."""
    loaded, best = {}, cache(probe)

    def device(source, arch, *, on_gpu=False):
        source = Path(__file__).parent / source
        if (key := (source, arch, on_gpu)) not in loaded:
            gpu = best(ARCHS[arch]).gpu if on_gpu else None
            if on_gpu and gpu is None:
                pytest.skip(f"needs a {arch} GPU")
            entry = {"path": ".", "archs": [arch], "build": {"sources": [source.name], "kernels": ["any"]}}
            pinned = None if on_gpu else "clang" if arch.startswith("gfx") else "nvrtc"
            entry = CompiledEntry.model_validate(entry)
            variant = Variant(ARCHS[arch], "models", "default", entry, ArchEntry(toolchain=pinned), source.parent)
            folder = tmp_path_factory.mktemp("build")
            build = builder_for(variant).build(BuildJob(folder, Outcome(), lambda _: None))
            if build.no_simulator and not on_gpu:
                raise build.no_simulator.as_error()
            loaded[key] = open_backend(ARCHS[arch], gpu)
            loaded[key].load(folder, build)
        return Device(loaded[key], Assignment.model_construct(job=Job.model_construct(arch=arch, routes={})))

    return device
