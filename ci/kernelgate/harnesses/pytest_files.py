"""The harness for pytest files: their cases with any retries, and the turns of their throughput rows."""

import atexit
import re
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from kernelgate.config.stages import OwnPytest
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Case, Property, Result, by_kernel, count
from kernelgate.evidence.cell import Problem, Side, Simulator
from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.evidence.outcome import Outcome
from kernelgate.evidence.passes import COLLECTION, Shown
from kernelgate.evidence.rows import Mode, Row, Turn
from kernelgate.gates.cases import with_known_failures
from kernelgate.gates.routes import prove_launches, wrong_route
from kernelgate.harnesses import journal
from kernelgate.harnesses.base import Job, Memory, PeerTerms, Timer, Trial
from kernelgate.harnesses.pytest_process import PytestStage, Ran, Supervisor
from kernelgate.processes import Progress


class PytestHarness(PytestStage):
    def claimed(self, on_wait: Progress) -> AbstractContextManager[None]:
        return nullcontext()

    def run(self, progress: Progress, memory: Memory | None = None) -> Outcome:
        self.deadline = time.monotonic() + self.section.stage_seconds
        ran = self._reusing(memory, progress) if memory else self._first_try(self.job, progress, Trial())
        for _ in range(self.section.retries):
            failed = {case_id for case_id, case in ran.cases.items() if self.is_unexpected(case)}
            if failed and not ran.outcome.problems:
                retry = journal.Assignment(job=self.job, done=frozenset(ran.cases.keys() - failed))
                again = Supervisor(self, retry, progress).run()
                ran.cases |= {
                    case_id: case.after_failing() for case_id, case in again.cases.items() if case_id in failed
                }
                ran.outcome.add([*again.outcome.problems, *again.outcome.doubts])
                ran.outcome.log += again.outcome.log
                ran.outcome.launches += again.outcome.launches
                ran.outcome.compiled |= again.outcome.compiled
        ran.outcome.cases = with_known_failures(list(ran.cases.values()), self.section, self.job.arch)
        if not (self.job.sanitizer or ran.outcome.is_cut_short):
            self._prove(ran.outcome)
        return ran.outcome

    def _first_try(self, job: Job, progress: Progress, trial: Trial) -> Ran:
        return Supervisor(self, journal.Assignment(job=job), progress, Ran(trial=trial)).run()

    def _reusing(self, memory: Memory, progress: Progress) -> Ran:
        """pytest need not start if it would collect what it did last time, and all those cases have a pass."""
        recalled = {name: shown for name in memory.names if (shown := memory.recall(name))}
        collection = None if self.job.selection else recalled.get(COLLECTION)
        if collection and recalled.keys() >= set(collection.collected):
            ran = Ran(Outcome(reused_names={COLLECTION}), collected=collection.collected)
            collection.add_to(ran.outcome)
        else:
            with memory.trying() as trial:
                ran = self._first_try(self.job.model_copy(update={"reused": frozenset(recalled)}), progress, trial)
                trial.read, trial.compiled = ran.outcome.read, list(ran.outcome.compiled)
                if not self.job.selection:
                    names = list(dict.fromkeys([*ran.collected, *ran.cases]))  # a file that is skipped or broken too
                    trial.note(COLLECTION, Shown.of(ran.collection).model_copy(update={"collected": names}), None)
        for name in (name for name in ran.collected if name in recalled):
            recalled[name].add_to(ran.outcome)
            [ran.cases[name]] = recalled[name].cases
            ran.outcome.reused_names.add(name)
        ran.cases = {name: ran.cases[name] for name in ran.collected if name in ran.cases} | ran.cases
        return ran

    def _prove(self, outcome: Outcome) -> None:
        job, section, unseen = self.job, self.section, self.job.unseen_routes
        outcome.add(f"route {route}, whose kernels are not Triton's" for route in unseen)
        for route in (route for route in unseen if not any("::" in pattern for pattern in job.routes[route])):
            outcome.add([Doubt(code=Kind.UNUSED_PATTERN, message=f"route {route} matches no Triton kernel.")])
        if outcome.has_red_case or outcome.problems or not count(outcome.cases).passed:
            return
        is_whole = not (job.selection or job.shard)
        if job.simulator is Simulator.TRITON and not any(case.values(Property.LAUNCHES) for case in outcome.cases):
            message = "no case that passed has launched a Triton kernel. Did the tests fall back to PyTorch?"
            outcome.add([(Problem if is_whole else Doubt)(code=Kind.NO_LAUNCH, message=message)])
        if isinstance(section, OwnPytest):
            if section.route and (
                wrong := wrong_route({section.route: None}, by_kernel(outcome.launches), job.routes, unseen)
            ):
                outcome.add([Problem(code="wrong-route", message=wrong)])
            elif section.route and section.route not in unseen:
                outcome.proofs.append(f"route {section.route}, and no other")
            declared = [expected for expected in section.launches if expected.route not in unseen]
            prove_launches(outcome, declared, "", job.routes, is_whole=is_whole)

    def timer(self) -> Timer:
        self.deadline = time.monotonic() + self.section.stage_seconds
        # Every turn imports PyTorch, which takes many seconds where it has no bytecode.
        if not all(map(_has_bytecode, self.job.build.packages)):
            atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(), ignore_errors=True)
            self.bytecode = {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": None}
        return _PytestTimer(self)


def _has_bytecode(package: str) -> bool:
    """For NAME==VERSION. False also where the module has another name."""
    spec = find_spec(re.sub(r"\W", "_", package.partition("==")[0]))
    return bool(spec and spec.cached and Path(spec.cached).exists())


class _PytestTimer:
    """Each turn of an arm is a fresh process, because a flag is often read only once in a process."""

    def __init__(self, harness: PytestHarness) -> None:
        self._harness = harness
        # A first process only lists the rows, since the tests declare their arms' environments.
        listing = self._run(journal.Assignment(job=harness.job, lists_rows=True))
        self._listing, self._cases, self._rows = listing.outcome, dict(listing.cases), listing.rows
        self._merged: set[tuple[str, Side]] = set()
        if self.has_peers and harness.job.timing.mode is Mode.COLD:
            raise GateError("usage", "peers share a process with the candidate, so they cannot be timed in cold mode.")
        for name, times in Counter(row.name for _, row in self._rows).items():
            if times > 1:
                raise GateError("duplicate-row", f'{times} rows are named "{name}". Give each its own name.')

    @property
    def outcome(self) -> Outcome:
        return replace(self._listing, cases=list(self._cases.values()))

    @property
    def has_peers(self) -> bool:
        return any(row.has_peers for _, row in self._rows)

    @property
    def has_baseline(self) -> bool:
        return any("baseline" in row.envs for _, row in self._rows)

    @property
    def failed_rows(self) -> set[str]:
        return {row.name for case_id, row in self._rows if self._cases[case_id].is_red}

    def take(self, side: Side) -> Mapping[str, Turn]:
        turns: dict[str, Turn] = {}
        for ran in self._processes(side, self._rows):
            for case_id, case in ran.cases.items():
                self._merge(case_id, case, side)
            turns |= {row.name: row.turn for _, row in ran.rows if row.turn}
        return turns

    def against_peers(self, terms: PeerTerms) -> Sequence[Row]:
        """A green case keeps its properties, since a peer's errors and launches are not the suite's."""
        with_peers, rows = [(case_id, row) for case_id, row in self._rows if row.has_peers], list[Row]()
        terms_of_row = terms.model_copy(update={"error_rate": terms.error_rate / max(1, len(with_peers))})
        for ran in self._processes("candidate", with_peers, terms_of_row):
            self._cases |= {case_id: case for case_id, case in ran.cases.items() if case.result is not Result.PASSED}
            rows += [peer_row for _, row in ran.rows for peer_row in row.peer_rows]
        return rows

    def _processes(
        self, side: Side, rows: Sequence[tuple[str, journal.Timed]], peers: PeerTerms | None = None
    ) -> Iterator[Ran]:
        """Run one process for each environment that the side's arms have."""
        cases_by_env: dict[frozenset[tuple[str, str | None]], set[str]] = defaultdict(set)
        for case_id, row in rows:
            if side in row.envs and not self._cases[case_id].is_red:
                cases_by_env[frozenset(row.envs[side].items())].add(case_id)
        for env, own in cases_by_env.items():
            done = frozenset(self._cases.keys() - own)
            ran = self._run(journal.Assignment(job=self._harness.job, side=side, env=dict(env), done=done, peers=peers))
            self._listing.doubts += [doubt for doubt in ran.outcome.doubts if doubt not in self._listing.doubts]
            yield ran

    def _run(self, assignment: journal.Assignment) -> Ran:
        ran = Supervisor(self._harness, assignment).run()
        for problem in ran.outcome.problems:
            raise problem.as_error()
        return ran

    def _merge(self, case_id: str, case: Case, side: Side) -> None:
        """One case stands for all its processes. It is red if one was, and has the properties of each side's first."""
        if case.is_red or case_id not in self._cases:
            self._cases[case_id] = case
        elif (case_id, side) not in self._merged:
            self._merged.add((case_id, side))
            self._cases[case_id] = self._cases[case_id].with_properties(case.properties)
