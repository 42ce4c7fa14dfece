import sys

import pytest

from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Compiler
from kernelgate.harnesses.cupti import find_cupti
from tests.projects import Folder


def built_by(version):
    return Compiler(name="ptxas", version=version)


def test_the_library_matches_the_programs_cuda(tmp_path, monkeypatch):
    monkeypatch.delenv("KERNELGATE_CUPTI", raising=False)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    for version, package in (("12.9.86", "nvidia-cuda-cupti-cu12"), ("13.0.88", "nvidia-cuda-cupti")):
        with pytest.raises(MachineFault, match=f"Install {package}, or"):
            find_cupti(built_by(version))
    folders = {
        "13": "nvidia/cu13/lib",
        "12": "nvidia/cuda_cupti/lib",
        "11.8": "extras/CUPTI/lib64",
        "2022.3.0": "lib64",
    }
    for version, folder in folders.items():
        Folder(tmp_path).write(f"{folder}/libcupti.so.{version}", "")

    def found(compiler):
        return find_cupti(compiler).rpartition(".so.")[2]

    assert [found(built_by(version)) for version in ("11.8.89", "11.8.89 and 12.4.1", "14.0.1")] == ["11.8", "12", "13"]
    Folder(tmp_path).write("torch/__init__.py", "")
    Folder(tmp_path).write("torch/version.py", "cuda: Optional[str] = '12.8'\n")
    sys.path_importer_cache.pop(str(tmp_path), None)
    assert found(None) == "12"
