"""What a stage's evidence depends on, beside its binaries."""

from pathlib import Path

from kernelgate import __version__
from kernelgate.config.archs import Arch
from kernelgate.config.project import Project
from kernelgate.evidence.cell import Stage
from kernelgate.evidence.digests import digest, files_digest, files_under
from kernelgate.suites import open_suite


def inputs_digest(project: Project, arch: Arch, name: str, stage: Stage, out: Path) -> str:
    """A build depends on its sources alone, so that tests can be edited on a machine with no compiler."""
    suite, entry = open_suite(project, name, arch), project.document.suites[name]
    evidence = [out, project.root / "evidence"]
    build = digest(__version__, arch.name, suite.build_inputs(evidence))
    if stage is Stage.BUILD:
        return build
    files = (file for path in suite.test_inputs for file in files_under(path, without=evidence))
    return digest(build, files_digest(suite.folder, files), entry.model_dump(mode="json"))
