"""The life of one slot: health check, registration, one job, removal, and again."""

import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from kernelgate.config.project import Project
from kernelgate.errors import KernelgateError, MachineFault
from kernelgate.executors.base import Card
from kernelgate.github.api import Refused, Unavailable
from kernelgate.runner import guard
from kernelgate.runner.engine import Container, Engine
from kernelgate.runner.registry import Registry, Runner
from kernelgate.runner.slots import Outfit, Slot, equip
from kernelgate.runner.spec import LIBRARY, OWN_PACKAGE, Mount, Spec
from kernelgate.runner.state import Phase, Standing

OWNER_LABEL, _SLOT_LABEL = "kernelgate.owner", "kernelgate.slot"
_TAIL_BYTES = 16_000


@dataclass(frozen=True)
class Pace:
    """In seconds."""

    poll: float = 0.5
    health: float = 180
    renewal: float = 600  # a GPU can be lost while its runner waits, so an idle one is replaced this often
    first_retry: float = 2
    last_retry: float = 300

    def retry(self, failures: int) -> float:
        return min(self.first_retry * 2.0 ** min(failures - 1, 32), self.last_retry)


@dataclass(frozen=True)
class Host:
    """What all slots share."""

    project: Project
    owner: str
    engine: Engine
    registry: Registry
    find_cards: Callable[[], Sequence[Card]]
    mounts: Sequence[Mount]  # the guard's too
    network: str | None
    pace: Pace
    draining: threading.Event  # take no new job
    aborting: threading.Event  # and end the running ones


@dataclass
class _Output:
    tail: bytes = b""
    verdict: guard.Verdict | None = None

    def add(self, stdout: bytes, stderr: bytes) -> None:
        self.tail = self.tail[-_TAIL_BYTES:] + stdout + stderr
        self.verdict = self.verdict or guard.find_verdict(self.tail.decode(errors="replace"))

    def last_lines(self, count: int) -> str:
        lines = [line for line in self.tail.decode(errors="replace").splitlines() if line.strip()]
        return " ".join(lines[-count:])[-1000:] or "it printed nothing."


@dataclass
class Keeper:
    host: Host
    number: int
    slot: Slot
    cards: Sequence[Card]
    on_change: Callable[["Keeper"], None]
    standing: Standing = field(init=False)

    def __post_init__(self) -> None:
        self.standing = Standing(gpus=self.slot, since=datetime.now(UTC))

    def keep(self) -> None:
        failures = 0
        while not self.host.draining.is_set():
            try:
                self._turn(after_failure=failures > 0)
                failures = 0
            except KernelgateError as error:
                failures += 1
                seconds = self.host.pace.retry(failures)
                phase = Phase.UNREGISTERED if isinstance(error, Refused | Unavailable) else Phase.OUT_OF_SERVICE
                self._become(phase, f"{error} Next try in {seconds:g} s.")
                self.host.draining.wait(seconds)
        self._become(Phase.STOPPED)

    def _turn(self, *, after_failure: bool) -> None:
        if after_failure:  # the last reason stays on show until this check has passed
            self.host.engine.remove_all(self._labels)
            self.cards = self.host.find_cards() if self.slot else ()
        else:
            self._become(Phase.CHECKING)
        outfit = equip(self.host.project, self.cards, self.slot)
        self.standing = self.standing.model_copy(update={"arch": outfit.arch})
        self.host.engine.require_image(outfit.image)
        if self.slot:
            self._check_health(outfit)
        if not self.host.draining.is_set():
            self._offer(outfit)

    def _check_health(self, outfit: Outfit) -> None:
        command = ["python3", "-P", "-m", "kernelgate.runner.health", outfit.arch, *self.slot]
        spec = self._spec(outfit, command, [*self.host.mounts, OWN_PACKAGE], PYTHONPATH=LIBRARY)
        output, deadline = _Output(), time.monotonic() + self.host.pace.health
        with self.host.engine.running(replace(spec, network="none"), output.add) as container:
            while (status := container.wait(self.host.pace.poll)) is None and not self.host.draining.is_set():
                if time.monotonic() > deadline:
                    raise MachineFault(f"the health check did not end within {self.host.pace.health:g} s.")
        if status:
            raise MachineFault(f"the health check failed with status {status}: {output.last_lines(1)}")

    def _offer(self, outfit: Outfit) -> None:
        spec, output = self._spec(outfit, guard.COMMAND, self.host.mounts), _Output()
        with self.host.registry.registered(spec.name, outfit.labels) as registration:
            # In the environment, which the runner clears, and not in a command line, which every user can read.
            env = {**spec.env, "ACTIONS_RUNNER_INPUT_JITCONFIG": registration.encoded_jit_config}
            with self.host.engine.running(replace(spec, env=env), output.add) as container:
                self._become(Phase.IDLE, spec.name)
                status = self._watch(container, registration.runner, output)
        if status is not None and output.verdict is None:  # the runner's wrapper turns most failures into status 0
            raise MachineFault(f"the runner ended with status {status} and no job: {output.last_lines(4)}")

    def _watch(self, container: Container, runner: Runner, output: _Output) -> int | None:
        """Give the container's exit status, or None once it is of no further use."""
        host = self.host
        due, due_in_a_hurry = time.monotonic() + host.pace.renewal, time.monotonic()
        while not host.aborting.is_set():
            status = container.wait(host.pace.poll)
            if output.verdict and self.standing.state is Phase.IDLE:
                self._note(output.verdict)
            if status is not None:
                return status
            is_in_a_hurry = host.draining.is_set() and not output.verdict
            if time.monotonic() >= (due_in_a_hurry if is_in_a_hurry else due):
                if self._is_done_with(runner, output):
                    break
                due, due_in_a_hurry = time.monotonic() + host.pace.renewal, time.monotonic() + host.pace.first_retry
        return None

    def _is_done_with(self, runner: Runner, output: _Output) -> bool:
        with suppress(Refused, Unavailable):
            if output.verdict:  # GitHub forgets a runner when its job is over, even one that then hangs
                return not self.host.registry.exists(runner)
            return self.host.registry.withdraw(runner)  # only GitHub knows whether a job is on its way
        return self.host.draining.is_set() and not output.verdict

    def _note(self, verdict: guard.Verdict) -> None:
        count = {"jobs": self.standing.jobs + 1} if verdict.is_admitted else {"denied": self.standing.denied + 1}
        self._become(Phase.BUSY, verdict.text, **count)

    def _spec(self, outfit: Outfit, command: Sequence[str], mounts: Sequence[Mount], **env: str) -> Spec:
        return Spec(
            name=f"{self.host.owner}-{self.number}-{secrets.token_hex(4)}",
            image=outfit.image,
            command=command,
            user=f"{guard.USER}:{guard.USER}",
            folder=guard.HOME,
            cards=outfit.cards,
            mounts=mounts,
            env={"HOME": guard.HOME, **env},
            labels=self._labels,
            network=self.host.network,
        )

    @property
    def _labels(self) -> dict[str, str]:
        return {OWNER_LABEL: self.host.owner, _SLOT_LABEL: str(self.number)}

    def _become(self, state: Phase, detail: str = "", **counts: int) -> None:
        since = self.standing.since if state is self.standing.state else datetime.now(UTC)
        self.standing = self.standing.model_copy(update={"state": state, "detail": detail, "since": since, **counts})
        self.on_change(self)
