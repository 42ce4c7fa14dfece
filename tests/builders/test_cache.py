import os
import shutil
from dataclasses import replace

import pytest

from kernelgate.builders import cache, simulator, toolchains
from kernelgate.builders.toolchains.base import ROLES, Unit
from kernelgate.config.archs import ARCHS
from kernelgate.errors import GateError, UsageError
from kernelgate.evidence.manifest import Kernel
from kernelgate.files import digest
from tests.projects import Folder

TOOLCHAINS = [("gfx1201", "clang"), ("gfx90a", "hipcc"), ("sm_70", "nvrtc"), ("sm_86", "nvcc")]
SOURCE = """
#include "near.h"
#if __CUDA_ARCH__ || __HIP_DEVICE_COMPILE__ || defined(KG_SIMULATED)
#include <far/away.h>
#else
#include "unused.h"
#endif
namespace { template <int N> __global__ void k(int* out) { *out = N; } template __global__ void k<2>(int*); }
"""


def unit(root, arch="gfx1201"):
    folder = Folder(root)
    folder.write("k.cu", SOURCE)
    for name in ("near.h", "inc/far/away.h", "inc/far/a #1.h", "unused.h"):
        folder.write(name, '#include "a #1.h"\n' if "away" in name else "")
    return Unit(root / "k.cu", ARCHS[arch], [root / "inc"])


@pytest.mark.parametrize(("arch", "name"), TOOLCHAINS)
def test_the_compiler_lists_the_headers_and_gives_the_same_bytes_anywhere(arch, name, tmp_path):
    if name.endswith("cc") and not shutil.which(name):
        pytest.skip(f"needs {name}")
    toolchain, folders = toolchains.choose(ARCHS[arch], name), [tmp_path / "a", tmp_path / "b [1] é"]
    for folder in folders:
        toolchain.compile(unit(folder, arch), folder)
    read = toolchain.dependencies(unit(folders[1], arch))
    assert [file.name for file in read if file.is_relative_to(tmp_path)] == ["k.cu", "near.h", "away.h", "a #1.h"]
    first, second = (
        [file.read_bytes() for file in sorted(folder.glob("k.*")) if file.suffix in ROLES] for folder in folders
    )
    assert first == second != []


def test_so_does_the_simulators_build(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "unit_key", lambda unit, *_: digest(str(unit.source)))  # so that both are compiled
    kernels = [Kernel(name="k<2>", symbol="k", shared_bytes=0, max_threads=1, parameter_bytes=(8,))]
    first, second = (simulator.build(unit(tmp_path / name), kernels, tmp_path / name, set()) for name in ("a", "bb"))
    assert first.read_bytes() == second.read_bytes()


def test_the_key_follows_files_flags_variables_arch_and_compiler_but_not_the_path(tmp_path):
    def key(built, compiler="clang 1"):
        return cache.unit_key(built, [built.source, built.source.with_name("near.h")], compiler)

    base, moved = unit(tmp_path / "a"), unit(tmp_path / "b")
    assert key(base) == key(moved)
    (tmp_path / "b/near.h").write_text("// changed")
    changes = [{"flags": ["-O1"]}, {"defines": {"N": "1"}}, {"arch": ARCHS["gfx942"]}, {"env": {"CPATH": "x"}}]
    assert (
        len({key(base), key(moved), key(base, "clang 2"), *(key(replace(base, **change)) for change in changes)}) == 7
    )


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return cache.root()


def test_an_entry_is_made_once_and_again_if_damaged(own_cache):
    made = []

    def make(folder):
        made.append((folder / "k.cubin").write_text("code"))
        (folder / "k.o").write_text("dropped")

    def content():
        with cache.cached("key", make, [".cubin"]) as [file]:
            return file.read_text()

    assert (content(), content(), len(made)) == ("code", "code", 1)
    (own_cache / "key/k.cubin").write_text("rot")
    assert (content(), len(made)) == ("code", 2)


def test_a_header_that_changes_during_the_build_is_not_cached(own_cache, tmp_path):
    header = unit(tmp_path / "a").source.with_name("near.h")
    with pytest.raises(GateError, match="changed while it was compiled"):
        cache.compiled(unit(tmp_path / "a"), [header], "", lambda *_: header.write_text("edited"), tmp_path)


def test_the_entries_used_longest_ago_are_pruned_unless_they_are_in_use(own_cache):
    with cache.entry("in use"):
        for age, name in enumerate(["new", "old", "older", "in use"]):
            Folder(own_cache).write(f"{name}/file", "x" * 100)
            os.utime(own_cache / name, (100 - age, 100 - age))
        cache.prune(250)
    assert sorted(folder.name for folder in own_cache.iterdir()) == ["in use", "new"]


def test_a_size_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv(cache.SIZE_VARIABLE, "10G")
    with pytest.raises(UsageError, match="number of gigabytes"):
        cache.size_limit()
