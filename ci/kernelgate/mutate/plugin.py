"""The pytest plugin of `kernelgate mutate`. pytest collects once, and each case or mutant then runs in a fork."""

import gc
import mmap
import os
import signal
import sys
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from pathlib import Path

import pytest

from kernelgate.config.stages import CaseStage
from kernelgate.errors import MachineFault
from kernelgate.gates.cases import forbidden_output
from kernelgate.mutate import orders, switches
from kernelgate.mutate.orders import Answer, Order

_SLOWDOWN, _SPARE_SECONDS = 5, 0.5  # a mutant may take so many times a case's CPU time, and so much more
_PASSED, _FAILED, _MACHINE_FAULT, _BROKEN = 0, 101, 102, 103  # a fork's exit statuses


def pytest_configure(config: pytest.Config) -> None:
    order = Order.model_validate_json(Path(os.environ.pop(orders.VARIABLE)).read_bytes())
    config.pluginmanager.register(_Survey(order) if order.trials is None else _Trials(order))


def _fork(work: Callable[[], object]) -> int:
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    try:
        work()
        sys.stdout.flush()
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
        os._exit(_BROKEN)
    os._exit(_PASSED)


def _run(item: pytest.Item, following: pytest.Item | None = None) -> None:
    item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)


@dataclass(eq=False)
class _Survey:
    """Runs each case alone, as a mutant's fork may. The harness watches and judges them as in any run."""

    order: Order

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        switch = switches.for_order(self.order)
        gc.freeze()
        for item in session.items:
            status = os.waitstatus_to_exitcode(os.waitpid(_fork(partial(self._measure, item, switch)), 0)[1])
            if status != _PASSED:  # the harness blames the running case for the end of this process
                os._exit(status if status > 0 else 128 - status)
        return True

    def _measure(self, item: pytest.Item, switch: switches.Switch) -> None:
        started = time.process_time()
        reached = switch.reached_by(partial(_run, item))
        answer = Answer(case=item.nodeid, cpu_seconds=time.process_time() - started, reached=tuple(reached))
        orders.append(self.order.answers, answer)


@dataclass
class _Trial:
    mutant: int
    cases: list[str]  # in the order in which they run
    later: list[str] = field(default_factory=list)  # those that wait while one case's failure is confirmed
    position: mmap.mmap = field(default_factory=lambda: mmap.mmap(-1, 8))  # the fork writes which case it is at


@dataclass(eq=False)
class _Trials:
    """Runs a fork for each mutant, until a case fails."""

    order: Order
    items: dict[str, pytest.Item] = field(default_factory=dict)
    kills: Counter[str] = field(default_factory=Counter)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """The harness is to expect no case."""
        yield
        self.items = {item.nodeid: item for item in items}
        items.clear()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        switch, plugins = switches.for_order(self.order), session.config.pluginmanager
        for plugin in plugins.get_plugins():
            if type(plugin).__name__ in ("Journaling", "TerminalReporter"):
                plugins.unregister(plugin)
        gc.freeze()
        waiting = deque(_Trial(mutant, cases) for mutant, cases in (self.order.trials or {}).items())
        running: dict[int, _Trial] = {}
        while waiting or running:
            while waiting and len(running) < len(os.sched_getaffinity(0)):
                trial = waiting.popleft()
                trial.cases.sort(key=lambda case: self.order.cpu_seconds[case] / (1 + self.kills[case]))
                running[_fork(partial(self._try, trial, switch))] = trial
            pid, status = os.wait()
            if pid in running:
                waiting.extendleft(self._conclude(running.pop(pid), os.waitstatus_to_exitcode(status)))
        return True

    def _conclude(self, trial: _Trial, status: int) -> Sequence[_Trial]:
        """Write the answer, or return what must still be tried."""
        index = int.from_bytes(trial.position[:])
        case = trial.cases[index]
        if status == _PASSED and trial.later:
            return [_Trial(trial.mutant, trial.later)]
        if status == _PASSED:
            answer = Answer(mutant=trial.mutant, case=None)
        elif status in (_MACHINE_FAULT, _BROKEN, -signal.SIGKILL):
            cause = "pytest failed" if status == _BROKEN else "the machine ran out of memory, or the fork was killed"
            answer = Answer(mutant=trial.mutant, case=case, machine_fault=cause)
        elif index:  # the case is known to pass only when it runs alone, so an earlier case may be to blame
            return [_Trial(trial.mutant, [case], [*trial.cases[index + 1 :], *trial.later])]
        else:
            self.kills[case] += 1
            answer = Answer(mutant=trial.mutant, case=case, is_out_of_time=-status in (signal.SIGPROF, signal.SIGALRM))
        orders.append(self.order.answers, answer)
        return []

    def _try(self, trial: _Trial, switch: switches.Switch) -> None:
        """The timers end the process even inside a kernel."""
        for ending in (signal.SIGPROF, signal.SIGALRM):
            signal.signal(ending, signal.SIG_DFL)
        switch.turn_on(trial.mutant)
        items = [self.items[case] for case in trial.cases]
        for index, (item, following) in enumerate(zip_longest(items, items[1:])):
            trial.position[:] = index.to_bytes(8)
            signal.setitimer(signal.ITIMER_PROF, _SLOWDOWN * self.order.cpu_seconds[item.nodeid] + _SPARE_SECONDS)
            signal.setitimer(signal.ITIMER_REAL, _SLOWDOWN * self.order.case_seconds)
            _run(item, following)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        """Leave at once, since pytest would take longer to describe the failure than the case took."""
        if call.excinfo and not call.excinfo.errisinstance((pytest.skip.Exception, pytest.xfail.Exception)):
            os._exit(_MACHINE_FAULT if call.excinfo.errisinstance(MachineFault) else _FAILED)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        section = CaseStage.model_construct(forbid_output=list(self.order.forbid_output))
        if report.failed or forbidden_output(report.capstdout + report.capstderr, section):
            os._exit(_FAILED)
