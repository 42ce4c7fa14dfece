"""`kernelgate runner serve`: keeps one ephemeral runner for each slot of this host, until it is told to stop."""

import re
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from kernelgate.config.project import Project
from kernelgate.errors import KernelgateError, MachineFault, UsageError
from kernelgate.executors.base import Card
from kernelgate.executors.machine import find_cards
from kernelgate.github.api import Access, Api, ApiRefused, Unavailable
from kernelgate.runner import guard, state
from kernelgate.runner.engine import LIBRARY, OWN_PACKAGE, Container, ContainerSpec, Engine, Mount
from kernelgate.runner.slots import NO_GPU, RunnerSetup, Slot, choose_slots, parse_mount, setup_for_slot
from kernelgate.runner.state import HostStatus, Phase, RegisteredRunner, Registry, SlotStatus

_OWNER_LABEL, _SLOT_LABEL = "kernelgate.owner", "kernelgate.slot"
_TAIL_BYTES = 16_000
_JOB_TAKEN = re.compile(rb"(?m)^[\d :-]+Z: Running job: ")  # what GitHub's runner prints


@dataclass(frozen=True)
class Intervals:
    """In seconds."""

    poll: float = 0.5
    health: float = 180
    renewal: float = 600  # a GPU can be lost while its runner waits, so an idle runner is replaced this often
    first_retry: float = 2
    last_retry: float = 300

    def retry(self, failures: int) -> float:
        return min(self.first_retry * 2.0 ** min(failures - 1, 32), self.last_retry)


@dataclass(frozen=True)
class Host:
    """What the service opens at its start, and all slots share."""

    owner: str
    engine: Engine
    registry: Registry
    mounts: Sequence[Mount]  # including the guard


@dataclass
class _Output:
    tail: bytes = b""
    decision: str | None = None
    has_job: bool = False  # a job can end before the guard sees it, as when an action cannot be downloaded

    def add(self, stdout: bytes, stderr: bytes) -> None:
        self.tail = self.tail[-_TAIL_BYTES:] + stdout + stderr
        self.has_job = self.has_job or bool(_JOB_TAKEN.search(self.tail))
        self.decision = self.decision or guard.find_decision(self.tail.decode(errors="replace"))

    def last_lines(self, count: int) -> str:
        lines = [line for line in self.tail.decode(errors="replace").splitlines() if line.strip()]
        return " ".join(lines[-count:])[-1000:] or "it printed nothing."


@dataclass
class SlotWorker:
    """The loop of one slot: health check, registration, one job, removal."""

    service: "RunnerService"
    host: Host
    number: int
    slot: Slot
    cards: Sequence[Card]
    on_change: Callable[["SlotWorker"], None]

    def __post_init__(self) -> None:
        self.status = SlotStatus(gpus=self.slot, since=datetime.now(UTC))

    def run(self) -> None:
        failures = 0
        while not self.service.draining.is_set():
            try:
                self._serve_one_job(after_failure=failures > 0)
                failures = 0
            except KernelgateError as error:
                failures += 1
                seconds = self.service.intervals.retry(failures)
                phase = Phase.UNREGISTERED if isinstance(error, ApiRefused | Unavailable) else Phase.OUT_OF_SERVICE
                self._set_state(phase, f"{error} Next try in {seconds:g} s.")
                self.service.draining.wait(seconds)
        self._set_state(Phase.STOPPED)

    def _serve_one_job(self, *, after_failure: bool) -> None:
        if after_failure:  # the status keeps the last failure until this check has passed
            self.host.engine.remove_all(self._labels)
            self.cards = self.service.find_cards() if self.slot else ()
        else:
            self._set_state(Phase.CHECKING)
        setup = setup_for_slot(self.service.project, self.cards, self.slot)
        self.status = self.status.model_copy(update={"arch": setup.arch})
        self.host.engine.require_image(setup.image)
        if self.slot:
            self._check_health(setup)
        if not self.service.draining.is_set():
            self._run_runner(setup)

    def _check_health(self, setup: RunnerSetup) -> None:
        command = ["python3", "-P", "-m", "kernelgate.runner.health", setup.arch, *self.slot]
        spec = self._spec(setup, command, [*self.host.mounts, OWN_PACKAGE], PYTHONPATH=LIBRARY)
        output, intervals = _Output(), self.service.intervals
        deadline = time.monotonic() + intervals.health
        with self.host.engine.running(replace(spec, network="none"), output.add) as container:
            while (status := container.wait(intervals.poll)) is None and not self.service.draining.is_set():
                if time.monotonic() > deadline:
                    raise MachineFault(f"the health check did not end within {intervals.health:g} s.")
        if status:
            raise MachineFault(f"the health check failed with status {status}: {output.last_lines(1)}")

    def _run_runner(self, setup: RunnerSetup) -> None:
        spec, output = self._spec(setup, guard.COMMAND, self.host.mounts), _Output()
        with self.host.registry.registered(spec.name, setup.labels) as registration:
            # The secret goes into the environment, which the runner clears. Every user can read a command line.
            env = {**spec.env, "ACTIONS_RUNNER_INPUT_JITCONFIG": registration.encoded_jit_config}
            with self.host.engine.running(replace(spec, env=env), output.add) as container:
                self._set_state(Phase.IDLE, spec.name)
                status = self._watch(container, registration.runner, output)
        if status is None or output.decision:
            return
        if not output.has_job:  # the runner's wrapper turns most failures into status 0
            raise MachineFault(f"the runner ended with status {status} and no job: {output.last_lines(4)}")
        self._set_state(Phase.BUSY, "a job ended before its first step", jobs=self.status.jobs + 1)

    def _watch(self, container: Container, runner: RegisteredRunner, output: _Output) -> int | None:
        """Return the container's exit status, or None if the container should be removed while it runs."""
        intervals, asked_at = self.service.intervals, time.monotonic()
        drain_delay = 0.0  # an idle runner is withdrawn as soon as the service stops
        while not self.service.aborting.is_set():
            status = container.wait(intervals.poll)
            if output.decision and self.status.state is Phase.IDLE:
                counter = "jobs" if output.decision.startswith("admitted") else "denied"
                self._set_state(Phase.BUSY, output.decision, **{counter: getattr(self.status, counter) + 1})
            if status is not None:
                return status
            should_leave = self.service.draining.is_set() and not output.decision
            if time.monotonic() >= asked_at + (drain_delay if should_leave else intervals.renewal):
                if self._can_remove(runner, output):
                    break
                asked_at, drain_delay = time.monotonic(), intervals.first_retry
        return None

    def _can_remove(self, runner: RegisteredRunner, output: _Output) -> bool:
        with suppress(ApiRefused, Unavailable):
            if output.decision:  # GitHub forgets a runner when its job is over, even if the runner then hangs
                return not self.host.registry.exists(runner)
            return self.host.registry.withdraw(runner)  # only GitHub knows whether a job is on its way
        return self.service.draining.is_set() and not output.decision

    def _spec(self, setup: RunnerSetup, command: Sequence[str], mounts: Sequence[Mount], **env: str) -> ContainerSpec:
        return ContainerSpec(
            name=f"{self.host.owner}-{self.number}-{secrets.token_hex(4)}",
            image=setup.image,
            command=command,
            user=f"{guard.USER}:{guard.USER}",
            folder=guard.HOME,
            cards=setup.cards,
            mounts=mounts,
            env={"HOME": guard.HOME, **env},
            labels=self._labels,
            network=self.service.network,
        )

    @property
    def _labels(self) -> dict[str, str]:
        return {_OWNER_LABEL: self.host.owner, _SLOT_LABEL: str(self.number)}

    def _set_state(self, state: Phase, detail: str = "", **counts: int) -> None:
        since = self.status.since if state is self.status.state else datetime.now(UTC)
        self.status = self.status.model_copy(update={"state": state, "detail": detail, "since": since, **counts})
        self.on_change(self)


@dataclass(frozen=True)
class RunnerService:
    project: Project
    access: Access
    engine: str | None
    folder: Path
    log: Callable[[str], None]
    sets: Sequence[str] = ()
    mounts: Sequence[str] = ()
    network: str | None = None
    intervals: Intervals = field(default_factory=Intervals)
    find_cards: Callable[[], Sequence[Card]] = find_cards
    draining: threading.Event = field(default_factory=threading.Event, init=False)  # take no new job
    aborting: threading.Event = field(default_factory=threading.Event, init=False)  # also end the running jobs

    def stop(self) -> None:
        """The first call lets running jobs finish. The second call ends them."""
        (self.aborting if self.draining.is_set() else self.draining).set()

    def run(self) -> None:
        guard_files = guard.files(self.access.repository, self.project.config.github.branches)
        with state.claimed(self.folder) as owner, closing(Engine(self.engine)) as engine:
            mounts = [parse_mount(text, [engine.socket, self.folder]) for text in self.mounts]
            registry = Registry(Api(self.access, self._wait), owner)
            self._clean_up(engine, registry, owner)
            cards = () if set(self.sets) == {NO_GPU} else self.find_cards()
            mounts.append(Mount(state.write_guard(self.folder, guard_files), guard.FOLDER))
            self._run_workers(Host(owner, engine, registry, mounts), cards)
            if registry.has_leftovers.is_set():
                self._sweep(registry)

    def _clean_up(self, engine: Engine, registry: Registry, owner: str) -> None:
        """Remove what a crashed run left. A container stuck in the GPU driver must not block the other GPUs."""
        try:
            if removed := engine.remove_all({_OWNER_LABEL: owner}):
                self.log(f"removed {removed} container(s) left by an earlier run")
        except MachineFault as fault:
            self.log(str(fault))
        try:
            registry.sweep()
        except Unavailable as error:
            self.log(str(error))
        except ApiRefused as error:
            raise UsageError(f"{error} Runners take the repository permission Administration: write.") from None

    def _run_workers(self, host: Host, cards: Sequence[Card]) -> None:
        writing = threading.Lock()

        def publish(changed: SlotWorker) -> None:
            with writing:
                phase, detail = changed.status.state, changed.status.detail
                self.log(f"runner {changed.number}: {phase}" + (f": {detail}" if detail else ""))
                status = HostStatus(repository=self.access.repository, runners=[worker.status for worker in workers])
                try:
                    state.write_status(self.folder, status)
                except OSError as error:  # no reason to end a job
                    self.log(f"the status cannot be written: {error}")

        slots = choose_slots(self.project, cards, self.sets)
        workers = [SlotWorker(self, host, number, slot, cards, publish) for number, slot in enumerate(slots)]
        with ThreadPoolExecutor(len(workers) + 1) as pool:
            futures = [pool.submit(self._keep_sweeping, host.registry)]
            futures += [pool.submit(worker.run) for worker in workers]
            wait(futures, return_when=FIRST_EXCEPTION)
            self.draining.set()
        for future in futures:
            future.result()

    def _keep_sweeping(self, registry: Registry) -> None:
        failures = 0
        while not self.draining.wait(self.intervals.retry(failures + 1)):
            if registry.has_leftovers.is_set():
                self._sweep(registry)
            failures = failures + 1 if registry.has_leftovers.is_set() else 0
        self.log("stopping: running jobs may finish, unless a second signal comes")

    def _sweep(self, registry: Registry) -> None:
        try:
            registry.sweep()
        except KernelgateError as error:
            self.log(f"old registrations are left for later: {error}")

    def _wait(self, seconds: float, why: str) -> None:
        self.log(f"{why}. Trying again in {seconds:.0f} s.")
        if self.draining.wait(seconds):
            raise Unavailable(f"{why}.")
