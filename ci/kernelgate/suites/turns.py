"""The arms of pytest files, each turn in a fresh process, because a flag is often read once a process."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cases import Case
from kernelgate.evidence.rows import Turn
from kernelgate.suites.journal import Assignment, Environment, Timed
from kernelgate.suites.protocol import Outcome, Side
from kernelgate.suites.supervisor import Supervised


class PytestTimer:
    def __init__(self, assignment: Assignment, supervise: Callable[[Assignment], Supervised]) -> None:
        self._assignment, self._supervise = assignment, supervise
        # A first process only lists the rows, since their arms' environments are declared in the tests.
        listing = self._run(assignment.model_copy(update={"lists_rows": True}))
        self._listing, self._cases, self._rows = listing.outcome, dict(listing.cases), listing.timed
        self._merged: set[tuple[str, Side]] = set()
        for name, times in Counter(row.name for _, row in self._rows).items():
            if times > 1:
                raise GateError("duplicate-row", f'{times} rows are named "{name}". Give each its own name.')

    @property
    def outcome(self) -> Outcome:
        return replace(self._listing, cases=list(self._cases.values()))

    @property
    def failed_rows(self) -> set[str]:
        return {row.name for case, row in self._rows if self._cases[case].is_red}

    def take(self, side: Side) -> Mapping[str, Turn]:
        turns: dict[str, Turn] = {}
        for env, cases in self._processes(side):
            update = {"side": side, "env": env, "done": frozenset(self._cases.keys() - cases)}
            ran = self._run(self._assignment.model_copy(update=update))
            for case_id, case in ran.cases.items():
                self._merge(case_id, case, side)
            turns |= {row.name: row.turn for _, row in ran.timed if row.turn}
        return turns

    def _processes(self, side: Side) -> list[tuple[Environment, set[str]]]:
        """One for each environment that the side's arms have, with its cases."""
        live: list[tuple[str, Timed]] = [(case, row) for case, row in self._rows if not self._cases[case].is_red]
        distinct = {str(sorted(row.envs[side].items())): row.envs[side] for _, row in live if side in row.envs}
        return [(env, {case for case, row in live if row.envs.get(side) == env}) for env in distinct.values()]

    def _run(self, assignment: Assignment) -> Supervised:
        ran = self._supervise(assignment)
        if ran.outcome.machine_fault:
            raise MachineFault(ran.outcome.machine_fault)
        for problem in ran.outcome.problems:
            raise problem.as_error()
        return ran

    def _merge(self, case_id: str, case: Case, side: Side) -> None:
        """A case stands for all its processes: it is red if one was, and has the properties of each side's first."""
        if case.is_red or case_id not in self._cases:
            self._cases[case_id] = case
        elif (case_id, side) not in self._merged:
            self._merged.add((case_id, side))
            so_far = self._cases[case_id]
            self._cases[case_id] = so_far._replace(properties=tuple(dict.fromkeys(so_far.properties + case.properties)))
