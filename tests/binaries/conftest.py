"""The same two kernels in every kind of file, and a fat binary out of a real library."""

import os
import shutil
import struct
import subprocess
import zipfile
import zlib
from importlib import metadata
from pathlib import Path

import pytest
import zstandard
from elftools.elf.elffile import ELFFile

from kernelgate.binaries.containers import read_kernels
from kernelgate.builders import toolchains
from kernelgate.builders.toolchains.base import Unit
from kernelgate.config.archs import ARCHS
from tests.projects import REPOSITORY


def bundled(objects):
    names = {f"hipv4-amdgcn-amd-amdhsa--{arch}".encode(): data for arch, data in objects.items()}
    names = {b"host-x86_64-unknown-linux": b"", **names}
    at, table = 32 + sum(24 + len(name) for name in names), b""
    for name, data in names.items():
        table, at = table + struct.pack("<QQQ", at, len(data), len(name)) + name, at + len(data)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names)) + table + b"".join(names.values())


def compressed(bundle, version, method):
    packed = (zlib.compress, zstandard.compress)[method](bundle)
    sizes = {1: ("<I",), 2: ("<II", 24 + len(packed)), 3: ("<QQ", 32 + len(packed))}[version]
    return b"CCOB" + struct.pack("<HH", version, method) + struct.pack(*sizes, len(bundle)) + b"its hash" + packed


def host_object(folder, name, section, content):
    (folder / f"{name}.data").write_bytes(content)
    (folder / f"{name}.s").write_text(f'.section {section},"a"\n.incbin "{name}.data"\n.section .note.GNU-stack,""\n')
    subprocess.run(["cc", "-c", f"{name}.s", "-o", f"{name}.o"], cwd=folder, check=True)


@pytest.fixture(scope="session")
def curand():
    try:
        return Path(next(file.locate() for file in metadata.files("nvidia-curand") if "libcurand.so" in file.name))
    except metadata.PackageNotFoundError:
        (pytest.fail if os.environ.get("KERNELGATE_TESTS_COMPLETE") else pytest.skip)("needs nvidia-curand")


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder, objects = tmp_path_factory.mktemp("files"), {}
    shutil.copy(REPOSITORY / "tests/tiny/scale.cu", folder)
    for name, toolchain in (("gfx942", "clang"), ("gfx1201", "clang"), ("sm_70", "nvrtc")):
        toolchains.choose(ARCHS[name], toolchain).compile(Unit(folder / "scale.cu", ARCHS[name]), folder)
        objects |= {name: (folder / "scale.hsaco").read_bytes()} if toolchain == "clang" else {}
    bundle = bundled(objects)
    (folder / "plain.bundle").write_bytes(bundle)
    for version, method in ((1, 0), (2, 1), (3, 1)):
        (folder / f"v{version}.bundle").write_bytes(compressed(bundle, version, method))
    one_each = [compressed(bundled({"gfx942": objects["gfx942"]}), 1, 1), bundled({"gfx1201": objects["gfx1201"]})]
    host_object(folder, "hip", ".hip_fatbin", b"".join(each + bytes(-len(each) % 4096) for each in one_each))
    host_object(folder, "other", ".rodata", b"no GPU code")
    subprocess.run(["cc", "-shared", "hip.o", "-o", "libhip.so"], cwd=folder, check=True)
    subprocess.run(["ar", "rc", "libhip.a", "other.o", "hip.o"], cwd=folder, check=True)
    with zipfile.ZipFile(folder / "hip.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("hip/__init__.py", "")
        wheel.write(folder / "libhip.so", "hip/libhip.so")
    return folder


@pytest.fixture(scope="session")
def fatbin(curand, tmp_path_factory):
    """The smallest fat binary with kernels in cuRAND."""
    with curand.open("rb") as file:
        data, found = ELFFile(file).get_section_by_name(".nv_fatbin").data(), []
    at = 0
    while (at := data.find(b"\x50\xed\x55\xba", at)) >= 0:
        size = 16 + int.from_bytes(data[at + 8 : at + 16], "little")
        found.append(data[at : at + size])
        at += size
    path = tmp_path_factory.mktemp("fatbin") / "one.fatbin"
    for each in sorted(found, key=len):
        path.write_bytes(each)
        if read_kernels(path):
            return path
    pytest.fail("cuRAND has no kernels")
