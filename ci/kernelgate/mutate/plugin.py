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
from enum import IntEnum
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import NoReturn

import pytest

from kernelgate.config.stages import CaseStage
from kernelgate.errors import MachineFault
from kernelgate.executors import triton
from kernelgate.gates.cases import forbidden_output
from kernelgate.harnesses import journal
from kernelgate.mutate import orders, switches
from kernelgate.mutate.orders import Order, Surveyed, Verdict

_SLOWDOWN, _SPARE_SECONDS = 5, 0.5  # a mutant may take so many times a case's CPU time, and so much more


class _Exit(IntEnum):
    """How a fork ends, unless a signal or the case itself ends it."""

    PASSED = 0
    FAILED = 101
    SAME_CODE = 102
    REFUSED = 103
    MACHINE_FAULT = 104
    BROKEN = 105


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    """The forks take the place of xdist's workers."""
    config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    order = Order.model_validate_json(Path(os.environ.pop(orders.VARIABLE)).read_bytes())
    config.pluginmanager.register(_Survey(order) if order.trials is None else _Trials(order))


def _fork(work: Callable[[], _Exit]) -> int:
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    status = _Exit.BROKEN
    try:
        status = work()
        sys.stdout.flush()
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    os._exit(status)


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
            if status != _Exit.PASSED:  # the harness blames the running case for the end of this process
                os._exit(status if status > 0 else 128 - status)
        return True

    def _measure(self, item: pytest.Item, switch: switches.Switch) -> _Exit:
        switch.watch()
        started = time.process_time()
        _run(item)
        seconds, reached, binaries = time.process_time() - started, switch.reached(), frozenset(switch.binaries)
        orders.append(self.order, Surveyed(case=item.nodeid, cpu_seconds=seconds, reached=reached, binaries=binaries))
        return _Exit.PASSED


@dataclass
class _Attempt:
    """One fork's work."""

    mutant: int
    cases: list[str]  # in the order in which they run
    later: list[str] = field(default_factory=list)  # those that wait while one case's failure is confirmed
    position: mmap.mmap | None = None  # the fork writes here which case it is at


class _Trials:
    """Runs a fork for each mutant, until a case fails."""

    _switch: switches.Switch

    def __init__(self, order: Order) -> None:
        self._order, self._items, self._kills = order, dict[str, pytest.Item](), Counter[str]()
        self._section = CaseStage(forbid_output=list(order.forbid_output))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """The harness is to expect no case."""
        yield
        self._items = {item.nodeid: item for item in items}
        items.clear()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._switch, surveyed = switches.for_order(self._order), self._order.surveyed
        for case in surveyed.keys() - self._items.keys():
            pytest.exit(f"{case} is gone. A case must have the same name in every run.")
        gc.freeze()
        waiting = deque(_Attempt(mutant, cases) for mutant, cases in (self._order.trials or {}).items())
        running: dict[int, _Attempt] = {}
        while waiting or running:
            while waiting and len(running) < len(os.sched_getaffinity(0)):
                attempt = waiting.popleft()
                attempt.cases.sort(key=lambda case: surveyed[case].cpu_seconds / (1 + self._kills[case]))
                attempt.position = mmap.mmap(-1, 8)
                running[_fork(partial(self._try, attempt, attempt.position))] = attempt
            pid, status = os.wait()
            if pid in running:
                waiting.extendleft(self._conclude(running.pop(pid), os.waitstatus_to_exitcode(status)))
        return True

    def _conclude(self, attempt: _Attempt, status: int) -> Sequence[_Attempt]:
        """Write the verdict, or return what must still be tried."""
        index = int.from_bytes(attempt.position[:] if attempt.position else b"")
        case, verdict = attempt.cases[index], partial(Verdict, mutant=attempt.mutant)
        if status in (_Exit.PASSED, _Exit.SAME_CODE):
            if attempt.later:
                return [_Attempt(attempt.mutant, attempt.later)]
            found = verdict(has_same_code=status == _Exit.SAME_CODE)
        elif status == _Exit.REFUSED:
            found = verdict(is_refused=True)
        elif status in (_Exit.MACHINE_FAULT, _Exit.BROKEN, -signal.SIGKILL):
            cause = "pytest failed" if status == _Exit.BROKEN else "memory ran out, or the process was killed"
            found = verdict(machine_fault=f"{cause} in {case}")
        elif index:  # the case is known to pass only when it runs alone, so an earlier case may be to blame
            return [_Attempt(attempt.mutant, [case], [*attempt.cases[index + 1 :], *attempt.later])]
        else:
            self._kills[case] += 1
            found = verdict(killer=case + ", by its time limit" * (-status in (signal.SIGPROF, signal.SIGALRM)))
        orders.append(self._order, found)
        return []

    # The rest runs in the fork.

    def _try(self, attempt: _Attempt, position: mmap.mmap) -> _Exit:
        for ending in (signal.SIGPROF, signal.SIGALRM):  # so the timers end the process even inside a kernel
            signal.signal(ending, signal.SIG_DFL)
        journal.append = self._judge  # type: ignore[assignment]
        self._switch.turn_on(attempt.mutant)
        items, surveyed = [self._items[case] for case in attempt.cases], self._order.surveyed
        for index, (item, following) in enumerate(zip_longest(items, items[1:])):
            position[:] = index.to_bytes(8)
            signal.setitimer(signal.ITIMER_PROF, _SLOWDOWN * surveyed[item.nodeid].cpu_seconds + _SPARE_SECONDS)
            signal.setitimer(signal.ITIMER_REAL, _SLOWDOWN * self._order.case_seconds)
            _run(item, following)
        unchanged = frozenset[str]().union(*(surveyed[case].binaries for case in attempt.cases))
        return _Exit.SAME_CODE if unchanged and unchanged == self._switch.binaries else _Exit.PASSED

    def _judge(self, path: Path, event: journal.Event) -> None:
        """What the harness would be told of a case."""
        if isinstance(event, journal.Ended) and (
            event.case.is_red or forbidden_output(event.case.output, self._section)
        ):
            self._fail()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        """Leave at once, since pytest would take longer to describe the failure than the case took."""
        if call.excinfo and call.excinfo.errisinstance(MachineFault):
            os._exit(_Exit.MACHINE_FAULT)
        is_skip = call.excinfo and call.excinfo.errisinstance((pytest.skip.Exception, pytest.xfail.Exception))
        if call.excinfo and not (is_skip or triton.current().unmeasured):
            self._fail()

    def _fail(self) -> NoReturn:
        os._exit(_Exit.REFUSED if self._switch.has_failed_to_compile else _Exit.FAILED)
