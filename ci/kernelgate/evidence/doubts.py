"""Doubts: passes that may prove nothing. docs/doubts.md describes each kind."""

from enum import StrEnum

from kernelgate.evidence.cell import Record


class Kind(StrEnum):
    # Of a build.
    SERIALISED_WGMMA = "serialised-wgmma"
    MISSING_ARCH = "missing-arch"
    # Of a case.
    SWALLOWED_FAILURE = "swallowed-failure"
    SELF_COMPARISON = "self-comparison"
    WEAK_TOLERANCE = "weak-tolerance"
    NO_LAUNCH = "no-launch"
    NO_COMPARISON = "no-comparison"
    CHANGED_INPUT = "changed-input"
    DENSE_COPY = "dense-copy"
    EMPTY_OUTPUT = "empty-output"
    UNCOLLECTED_TEST = "uncollected-test"
    FLAKY = "flaky"
    # Of a command or a stage.
    PIPE_STATUS = "pipe-status"
    STILL_RUNNING = "still-running"
    SAME_ARMS = "same-arms"
    INSTALLED_COPY = "installed-copy"
    UNUSED_PATTERN = "unused-pattern"
    UNCHECKED_FLOOR = "unchecked-floor"


class Doubt(Record):
    code: str  # a `Kind`, or one that a later release knows
    message: str
    case: str = ""  # with its class, as in `Case.full_name`. Empty: it belongs to the whole stage
    accepted: str | None = None  # the reason that kernelgate.yml gives

    def of_case(self, case: str) -> "Doubt":
        return self.model_copy(update={"case": case})

    def __str__(self) -> str:
        return f"{self.case}: {self.message}" if self.case else self.message
