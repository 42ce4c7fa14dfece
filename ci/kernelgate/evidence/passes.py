"""The stored passes that `--reuse` draws on, each with all that it depended on."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from kernelgate.evidence.cases import Case, Launches
from kernelgate.evidence.cell import Record
from kernelgate.evidence.doubts import Doubt
from kernelgate.evidence.manifest import WHOLE_STAGE, Binary
from kernelgate.evidence.outcome import Outcome

EVERY_KERNEL = "*"  # in place of a kernel's name
Files = dict[str, str | None]  # digests, by path. None: there was no such file
COLLECTION = "::"  # in place of a case's name: what pytest's collection showed


class Shown(Record):
    """What one case added to the outcome of its stage. Where cases cannot be selected, what all of them added."""

    cases: list[Case]
    doubts: list[Doubt] = Field(default_factory=list)
    launches: list[Launches] = Field(default_factory=list)
    not_measured: list[str] = Field(default_factory=list)
    proofs: list[str] = Field(default_factory=list)
    # Of a collection.
    collected: list[str] = Field(default_factory=list)
    lacks_full_size: bool = False

    @classmethod
    def of(cls, outcome: Outcome) -> "Shown":
        names = "cases", "doubts", "launches", "not_measured", "proofs", "lacks_full_size"
        return cls.model_validate({name: getattr(outcome, name) for name in names})

    def title(self, name: str) -> str:
        """What the evidence calls it. `name` is the harness's."""
        return name if name in (WHOLE_STAGE, COLLECTION) else self.cases[0].full_name

    def add_to(self, outcome: Outcome) -> None:
        outcome.cases += self.cases
        outcome.doubts += self.doubts
        outcome.launches += self.launches
        outcome.proofs += self.proofs
        outcome.lacks_full_size |= self.lacks_full_size
        outcome.add(note for note in self.not_measured if note not in outcome.not_measured)

    def with_properties(self, more: Iterable[tuple[str, str]]) -> "Shown":
        added = list(more)
        cases = [case._replace(properties=(*case.properties, *added)) for case in self.cases]
        return self.model_copy(update={"cases": cases})


class Pass(Record):
    shown: Shown
    kernels: dict[str, str]  # the digest of each kernel that it depended on
    may_have_launched: bool  # False: it was seen to launch no kernel
    key: str  # as in `Reused`

    @property
    def named_kernels(self) -> tuple[str, ...] | None:
        return named_kernels(self.kernels)


def named_kernels(digests: dict[str, str]) -> tuple[str, ...] | None:
    """None stands for all."""
    return None if EVERY_KERNEL in digests else tuple(digests)


class Batch(Record):
    """The passes of cases that shared a process, and so depended on the same host code and files."""

    commit: str
    seed: int
    settings: dict[str, str]  # the digests of the configuration, the environment, the executor and the like
    variables: dict[str, str]  # two digits of each value's digest, only to name a variable that has changed
    files: Files  # of the project and its build, by path from kernelgate.yml
    outside: str  # the key of the other files
    listings: dict[str, list[str]]  # the names in each folder that was listed
    kernels: dict[str, str]  # those that any of the cases may have depended on
    compiled: list[Binary]  # by Triton. The files lie beside the record, named by their SHA-256
    passes: dict[str, Pass]  # by the name with which the harness selects the case


class Passes(Record):
    format: Literal[1] = 1
    batches: list[Batch] = Field(default_factory=list)
    outside: dict[str, Files] = Field(default_factory=dict)  # mostly Python's libraries, so a run's batches share them
    # Each case that has failed, with the stage's inputs at the time. A pass on the same inputs makes it flaky.
    failures: dict[str, str] = Field(default_factory=dict)
