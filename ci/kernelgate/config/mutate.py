"""The `mutate` section of a suite. docs/mutation.md describes each key."""

from kernelgate.config.section import Section, Texts
from kernelgate.config.waivers import Waiver


class AcceptedMutants(Waiver):
    mutants: Texts  # by their exact names, since `*` is an operator there


class Mutate(Section):
    files: Texts | None = None  # None: the suite's own sources and headers
    accepted: list[AcceptedMutants] = []

    def reasons(self, arch: str) -> dict[str, str]:
        """For the name of each mutant that is accepted on the arch."""
        holding = (waiver for waiver in self.accepted if waiver.holds_on(arch))
        return {" ".join(name.split()): waiver.reason for waiver in holding for name in waiver.mutants}
