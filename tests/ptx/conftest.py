import os
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("program.cu")


@pytest.fixture(scope="session")
def nvcc(tmp_path_factory):
    """The one on PATH, or else that of NVIDIA's wheels, which lack the name that the linker looks for."""
    with pytest.MonkeyPatch.context() as patch:
        if not shutil.which("nvcc"):
            [program] = (Path(file.locate()) for file in metadata.files("nvidia-cuda-nvcc") if file.name == "nvcc")
            libraries, links = program.parent.with_name("lib"), tmp_path_factory.mktemp("cudart")
            (links / "libcudart.so").symlink_to(libraries / "libcudart.so.13")
            patch.setenv("PATH", str(program.parent), prepend=os.pathsep)
            patch.setenv("LIBRARY_PATH", f"{links}{os.pathsep}{libraries}")
        yield "nvcc"


@pytest.fixture(scope="session")
def build(nvcc, tmp_path_factory):
    def program(*flags, source=SOURCE):
        path = tmp_path_factory.mktemp("program") / "program"
        subprocess.run([nvcc, "-w", *flags, source, "-o", path], check=True)
        return path

    return program


@pytest.fixture(scope="session")
def program(build):
    return build("-arch=sm_89", "-lineinfo", "-cudart=shared", "-Xlinker=-z,now")
