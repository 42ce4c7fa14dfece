"""What a run asks about its surroundings, once."""

from dataclasses import dataclass
from functools import cached_property

from kernelgate.devices.probe import Reach, probe
from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Origin
from kernelgate.evidence.origin import find_origin
from kernelgate.stages.request import Request


@dataclass
class Machine:
    request: Request

    @cached_property
    def origin(self) -> Origin:
        return find_origin(self.request.project.root, self.request.out)

    @cached_property
    def _reach(self) -> Reach | MachineFault:
        try:
            return probe(self.request.arch)
        except MachineFault as fault:
            return fault

    def reach(self) -> Reach:
        if isinstance(self._reach, MachineFault):
            raise self._reach
        return self._reach
