"""What a gate lets pass on purpose: skips, known failures, slowdowns and doubts, each with its reason."""

from typing import Annotated

from pydantic import BeforeValidator, Field, model_validator
from pydantic_core import PydanticCustomError

from kernelgate.config.section import (
    Section,
    Text,
    matches,
    names_case,
    wrong_name,
)
from kernelgate.evidence.cases import Case
from kernelgate.evidence.doubts import Doubt, Kind


class Waiver(Section):
    """What a gate lets pass on purpose, on some archs or on all."""

    reason: Text
    archs: list[str] | None = None

    def holds_on(self, arch: str) -> bool:
        return self.archs is None or arch in self.archs


class CaseWaiver(Waiver):
    case: Text

    def covers(self, case: Case, arch: str) -> bool:
        return self.holds_on(arch) and names_case(self.case, case.full_name, case.name)


class Skip(CaseWaiver):
    case: Text = "*"
    because: Text = "*"  # the skip's own message
    reason: str = ""

    def covers(self, case: Case, arch: str) -> bool:
        return super().covers(case, arch) and matches(case.message.strip(), [self.because])

    @model_validator(mode="after")
    def _says_which_and_why(self) -> "Skip":
        if not ("because" in self.model_fields_set or ("case" in self.model_fields_set and self.reason)):
            raise PydanticCustomError("skip", 'a skip needs "case" and "reason", or else "because"')
        return self


class Accepted(Waiver):
    row: Text
    ratio: Annotated[float, Field(gt=1, allow_inf_nan=False)]


def _known_doubt(value: object) -> Kind:
    if value not in list(Kind):
        raise wrong_name("doubt", str(value), Kind, key="")
    return Kind(str(value))


class AcceptedDoubt(Waiver):
    doubt: Annotated[Kind, BeforeValidator(_known_doubt)]
    case: Text = "*"

    def covers(self, doubt: Doubt, arch: str) -> bool:
        is_named = names_case(self.case, doubt.case, doubt.case.partition("::")[2] or doubt.case)
        return self.doubt == doubt.code and self.holds_on(arch) and is_named
