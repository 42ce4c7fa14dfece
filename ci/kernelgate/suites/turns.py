"""The arms of pytest files, each turn in a fresh process, because a flag is often read once a process."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from kernelgate.errors import GateError, MachineFault
from kernelgate.evidence.cases import Case, Result
from kernelgate.evidence.rows import Mode, Row, Turn
from kernelgate.suites.journal import Assignment, Timed
from kernelgate.suites.protocol import Outcome, PeerTerms, Side
from kernelgate.suites.supervisor import Supervised


class PytestTimer:
    def __init__(self, assignment: Assignment, supervise: Callable[[Assignment], Supervised]) -> None:
        self._assignment, self._supervise = assignment, supervise
        # A first process only lists the rows, since their arms' environments are declared in the tests.
        listing = self._run(assignment.model_copy(update={"lists_rows": True}))
        self._listing, self._cases, self._rows = listing.outcome, dict(listing.cases), listing.timed
        self._merged: set[tuple[str, Side]] = set()
        self._lacking: set[str] = set()
        if self.has_peers and assignment.job.timing.mode is Mode.COLD:
            raise GateError("usage", "peers share a process with the candidate, so they cannot be timed in cold mode.")
        for name, times in Counter(row.name for _, row in self._rows).items():
            if times > 1:
                raise GateError("duplicate-row", f'{times} rows are named "{name}". Give each its own name.')

    @property
    def outcome(self) -> Outcome:
        return replace(self._listing, cases=list(self._cases.values()), lacking=self._lacking)

    @property
    def has_peers(self) -> bool:
        return any(row.has_peers for _, row in self._rows)

    @property
    def failed_rows(self) -> set[str]:
        return {row.name for case, row in self._rows if self._cases[case].is_red}

    def take(self, side: Side) -> Mapping[str, Turn]:
        turns: dict[str, Turn] = {}
        for ran in self._processes(side, self._rows):
            for case_id, case in ran.cases.items():
                self._merge(case_id, case, side)
            turns |= {row.name: row.turn for _, row in ran.timed if row.turn}
        return turns

    def against_peers(self, terms: PeerTerms) -> Sequence[Row]:
        """A green case keeps the properties that it has, since a peer's errors and launches are not the suite's."""
        with_peers, rows = [(case, row) for case, row in self._rows if row.has_peers], list[Row]()
        each = terms.model_copy(update={"error_rate": terms.error_rate / max(1, len(with_peers))})
        for ran in self._processes("candidate", with_peers, each):
            self._cases |= {case_id: case for case_id, case in ran.cases.items() if case.result is not Result.PASSED}
            self._lacking |= {row.lacking for _, row in ran.timed if row.lacking}
            rows += [against for _, row in ran.timed for against in row.peer_rows]
        return rows

    def _processes(
        self, side: Side, rows: Sequence[tuple[str, Timed]], peers: PeerTerms | None = None
    ) -> Iterator[Supervised]:
        """One for each environment that the side's arms have, with its cases."""
        live = [(case, row.envs[side]) for case, row in rows if side in row.envs and not self._cases[case].is_red]
        for env in {str(sorted(env.items())): env for _, env in live}.values():
            done = frozenset(self._cases.keys() - {case for case, own in live if own == env})
            yield self._run(
                self._assignment.model_copy(update={"side": side, "env": env, "done": done, "peers": peers})
            )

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
