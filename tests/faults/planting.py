"""The catalogue of planted faults runs the real stages on a changed copy of a suite. `nox -s faults` runs it.

A fault that `kernelgate mutate` plants by itself does not belong here.
"""

from dataclasses import dataclass

import pytest


@dataclass(frozen=True)
class Fault:
    name: str
    edit: tuple[str, str, str] | None  # file, old text, new text
    stage: str
    cases: str | None  # as few as show it
    cause: str
    said: str
    arch: str | None = None  # where it is not the suite's usual one

    def plant_and_see_red(self, copy, suite, usual_arch):
        if self.edit:
            copy.edit(f"kernels/{suite}/{self.edit[0]}", *self.edit[1:])
        words = ["--seed", "1", "--suite", suite, "--variant", "default", "--stage", self.stage]
        run = copy.run(self.arch or usual_arch, *words, *(["-k", self.cases] if self.cases else []))
        assert_red(run, self.stage, self.cause, self.said)


def each_fault(faults):
    return pytest.mark.parametrize("fault", faults, ids=lambda fault: fault.name.replace(" ", "-"))


def assert_red(run, stage, causes, said):
    assert run.code == 1
    assert [each["stage"] for each in run.summary["stages"] if each["status"] != "passed"] == [stage], run.messages
    assert set(run.codes) <= set(causes.split("|")), run.messages
    assert said in run.messages
