import shutil
from dataclasses import replace

import pytest

from kernelgate.config.archs import ARCHS
from kernelgate.evidence.manifest import Compiler
from kernelgate.toolchains import cache
from kernelgate.toolchains.base import Unit
from tests.projects import Folder

COMPILER = Compiler(name="clang", version="1")


@pytest.fixture
def sources(tmp_path):
    folder = Folder(tmp_path / "a")
    folder.write("k.cu", '#include "near.h"\n#if 0\n  #  include <far/away.h>\n#endif\n#include <flagged.h>\n')
    for name in ("near.h", "inc/far/away.h", "inc/far/deep.h", "extra/flagged.h", "unused.h"):
        folder.write(name, '#include "deep.h"\n' if "away" in name else "")
    return folder


def unit(root):
    return Unit(root / "k.cu", ARCHS["gfx1201"], [root / "inc"], flags=["-Iextra"])


@pytest.mark.parametrize("name", ["k.cu", "near.h", "inc/far/away.h", "inc/far/deep.h", "extra/flagged.h", "unused.h"])
def test_the_key_follows_the_files_that_the_source_may_include(sources, name):
    before = cache.unit_key(unit(sources.root), COMPILER)
    sources.append(name, "// changed")
    assert (cache.unit_key(unit(sources.root), COMPILER) == before) == (name == "unused.h")


def test_a_header_named_by_a_macro_may_be_any(sources):
    sources.append("k.cu", "#include CHOSEN")
    before = cache.unit_key(unit(sources.root), COMPILER)
    sources.append("unused.h", "// changed")
    assert cache.unit_key(unit(sources.root), COMPILER) != before


def test_the_key_follows_flags_arch_and_compiler_but_not_the_path(sources, tmp_path):
    base = unit(sources.root)
    others = [
        replace(base, flags=["-Iextra", "-O1"]),
        replace(base, defines={"N": "1"}),
        replace(base, arch=ARCHS["gfx942"]),
    ]
    keys = [cache.unit_key(each, COMPILER) for each in [base, *others]]
    assert len({*keys, cache.unit_key(base, Compiler(name="clang", version="2"))}) == 5
    assert cache.unit_key(unit(shutil.copytree(sources.root, tmp_path / "b")), COMPILER) == keys[0]


def test_an_entry_is_made_once_and_again_if_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    made = []

    def make(folder):
        made.append((folder / "k.cubin").write_text("code"))
        (folder / "k.o").write_text("dropped")

    [file] = cache.cached("key", make, [".cubin"])
    assert cache.cached("key", make, [".cubin"]) == [file]
    assert len(made) == 1
    file.write_text("rot")
    assert cache.cached("key", make, [".cubin"])[0].read_text() == "code"
    assert len(made) == 2
