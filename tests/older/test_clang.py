"""Our headers and AMD kernels with clang 19, as in ROCm 6.4. .ci/run puts its ziglang wheel on PYTHONPATH."""

import pytest

from kernelgate.binaries.containers import read_kernels
from kernelgate.builders.toolchains.amd import pip_clang
from kernelgate.builders.toolchains.base import Unit
from kernelgate.config.load import load
from tests.projects import REPOSITORY

PROJECT = load(REPOSITORY / "kernelgate.yml")


@pytest.mark.parametrize("arch", ["gfx1201", "gfx942"])  # clang 19 does not know gfx950
def test_every_suite_builds(arch, tmp_path):
    assert pip_clang().compiler.version.startswith("19.")
    kernels = []
    for variant in (variant for variant in PROJECT.all_variants if variant.arch.name == arch):
        build = variant.entry.build
        for source in variant.sources:
            unit = Unit(source, variant.arch, [variant.folder / name for name in build.include], build.defines)
            pip_clang().compile(unit, tmp_path)
            kernels += read_kernels(unit.output(tmp_path, ".hsaco"))
    assert {kernel.arch for kernel in kernels} == {arch}
