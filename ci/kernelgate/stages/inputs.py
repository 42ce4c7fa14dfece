"""What a stage's evidence depends on, beside its binaries."""

from pathlib import Path

from kernelgate import __version__
from kernelgate.config.patterns import expand
from kernelgate.config.project import Project
from kernelgate.config.variant import Variant
from kernelgate.evidence.cell import Stage
from kernelgate.evidence.digests import digest, files_digest, files_under
from kernelgate.suites import open_suite


def evidence_folders(project: Project, out: Path) -> list[Path]:
    return [out, project.root / "evidence"]


def inputs_digest(project: Project, variant: Variant, stage: Stage, out: Path) -> str:
    """A build depends on its sources and gates alone, so that tests can be edited on a machine with no compiler."""
    suite, evidence = open_suite(variant), evidence_folders(project, out)

    def of(paths: list[Path]) -> str:
        return files_digest(variant.folder, (file for path in paths for file in files_under(path, without=evidence)))

    gates = [path for path in (variant.kernels_file, variant.lock_file) if path]
    if generated := variant.entry.build.generated:
        gates += expand(variant.folder, [*generated.sources, *generated.files])
    base = project.variants(variant.arch.name, variant.suite).get(variant.size_base or "")
    of_base = base and inputs_digest(project, base, Stage.BUILD, out)
    build = digest(__version__, variant.arch.name, variant.name, suite.build_inputs(evidence), of(gates), of_base)
    if stage is Stage.BUILD:
        return build
    return digest(build, of(list(suite.test_inputs)), variant.entry.model_dump(mode="json"))
