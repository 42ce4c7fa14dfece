"""The two kinds of suite, behind one protocol."""

from kernelgate.config.archs import Arch
from kernelgate.config.project import Project
from kernelgate.config.schema import CompiledEntry
from kernelgate.suites.compiled import CompiledSuite
from kernelgate.suites.protocol import Suite
from kernelgate.suites.wrapped import WrappedSuite


def open_suite(project: Project, name: str, arch: Arch) -> Suite:
    entry = project.document.suites[name]
    folder = (project.root / entry.path).resolve()
    if isinstance(entry, CompiledEntry):
        return CompiledSuite(entry, folder, arch, project.document.archs[arch.name].toolchain, project.headers)
    return WrappedSuite(entry, folder, arch)
