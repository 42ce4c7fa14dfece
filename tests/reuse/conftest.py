import pytest

from kernelgate.builders import toolchains
from kernelgate.builders.toolchains.base import Unit
from kernelgate.config.archs import ARCHS


@pytest.fixture
def compile_for(tmp_path):
    """Compiles a text with the compiler from pip. The next call overwrites the file that it gives."""

    def compiled(arch, text):
        (folder := tmp_path / "compiled").mkdir(exist_ok=True)
        (folder / "a.cu").write_text(text)
        is_amd = arch.startswith("gfx")
        toolchains.choose(ARCHS[arch], "clang" if is_amd else "nvrtc").compile(
            Unit(folder / "a.cu", ARCHS[arch]), folder
        )
        return folder / ("a.hsaco" if is_amd else "a.cubin")

    return compiled


@pytest.fixture
def tally(tmp_path):
    """A file outside the project, to which each case appends its name. Calling it gives the names, and empties it."""
    file = tmp_path / "tally"

    def take():
        names = file.read_text().split() if file.exists() else []
        file.unlink(missing_ok=True)
        return names

    take.file = file
    return take
