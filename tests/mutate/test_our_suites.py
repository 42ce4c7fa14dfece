"""Mutating this repository's suites takes minutes. That their acceptances still name mutants is quick to see."""

from kernelgate.config.load import load
from kernelgate.mutate import cuda_source
from tests.projects import REPOSITORY


def test_every_accepted_mutant_exists():
    for suite in load(REPOSITORY / "kernelgate.yml").config.suites.values():
        folder, names = REPOSITORY / suite.path, {name for entry in suite.mutate.accepted for name in entry.mutants}
        files = {folder / name.partition(": ")[0] for name in names}
        assert names
        assert names <= {mutant.name(folder) for file in files for mutant in cuda_source.parse(file).mutants}
