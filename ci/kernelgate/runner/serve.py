"""One ephemeral runner for each slot of this host, until it is told to stop."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate.config.project import Project
from kernelgate.errors import KernelgateError, MachineFault, UsageError
from kernelgate.executors.base import Card
from kernelgate.executors.machine import find_cards
from kernelgate.github.api import Access, Api, Refused, Unavailable
from kernelgate.runner import guard, state
from kernelgate.runner.engine import Engine
from kernelgate.runner.keeper import OWNER_LABEL, Host, Keeper, Pace
from kernelgate.runner.registry import Registry
from kernelgate.runner.slots import NO_GPU, choose_slots
from kernelgate.runner.spec import Mount


@dataclass(frozen=True)
class Service:
    project: Project
    access: Access
    engine: str | None
    folder: Path
    log: Callable[[str], None]
    sets: Sequence[str] = ()
    mounts: Sequence[str] = ()
    network: str | None = None
    pace: Pace = field(default_factory=Pace)
    find_cards: Callable[[], Sequence[Card]] = find_cards
    _draining: threading.Event = field(default_factory=threading.Event, init=False)
    _aborting: threading.Event = field(default_factory=threading.Event, init=False)

    def stop(self) -> None:
        """The first call lets running jobs finish. The second does not."""
        (self._aborting if self._draining.is_set() else self._draining).set()

    def run(self) -> None:
        guard_files = guard.files(self.access.repository, self.project.config.github.branches)
        with state.claimed(self.folder) as owner, closing(Engine(self.engine)) as engine:
            mounts = [parse_mount(each, [engine.socket, self.folder]) for each in self.mounts]
            registry = Registry(Api(self.access, self._wait), owner)
            self._clear_up(engine, registry, owner)
            cards = () if set(self.sets) == {NO_GPU} else self.find_cards()
            host = Host(
                project=self.project,
                owner=owner,
                engine=engine,
                registry=registry,
                find_cards=self.find_cards,
                mounts=[*mounts, Mount(state.write_guard(self.folder, guard_files), guard.FOLDER)],
                network=self.network,
                pace=self.pace,
                draining=self._draining,
                aborting=self._aborting,
            )
            self._keep_all(host, cards)
            if registry.has_leftovers.is_set():
                self._sweep(registry)

    def _clear_up(self, engine: Engine, registry: Registry, owner: str) -> None:
        """After a crash. A container that is stuck in its driver must not keep the other GPUs from serving."""
        try:
            if removed := engine.remove_all({OWNER_LABEL: owner}):
                self.log(f"removed {removed} container(s) left by an earlier run")
        except MachineFault as fault:
            self.log(str(fault))
        try:
            registry.sweep()
        except Unavailable as error:
            self.log(str(error))
        except Refused as error:
            raise UsageError(f"{error} Runners take the repository permission Administration: write.") from None

    def _keep_all(self, host: Host, cards: Sequence[Card]) -> None:
        writing = threading.Lock()

        def publish(changed: Keeper) -> None:
            with writing:
                now = changed.standing
                self.log(f"runner {changed.number}: {now.state}" + (f": {now.detail}" if now.detail else ""))
                status = state.Status(repository=self.access.repository, runners=[each.standing for each in keepers])
                try:
                    state.write_status(self.folder, status)
                except OSError as error:  # no reason to end a job
                    self.log(f"the status cannot be written: {error}")

        slots = choose_slots(self.project, cards, self.sets)
        keepers = [Keeper(host, number, slot, cards, publish) for number, slot in enumerate(slots)]
        with ThreadPoolExecutor(len(keepers) + 1) as pool:
            tasks = [pool.submit(self._keep_sweeping, host.registry), *(pool.submit(each.keep) for each in keepers)]
            wait(tasks, return_when=FIRST_EXCEPTION)
            self._draining.set()
        for task in tasks:
            task.result()

    def _keep_sweeping(self, registry: Registry) -> None:
        failures = 0
        while not self._draining.wait(self.pace.retry(failures + 1)):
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
        if self._draining.wait(seconds):
            raise Unavailable(f"{why}.")


def parse_mount(text: str, private: Sequence[Path]) -> Mount:
    """HOST:CONTAINER, with :rw to let jobs write. No job may reach `private`, or stand in for the guard."""
    source, target, mode = (*text.split(":", 2), "", "")[:3]
    if not (source and target.startswith("/") and mode in ("", "ro", "rw")):
        raise UsageError(
            f'--mount "{text}": expected HOST:CONTAINER or HOST:CONTAINER:rw, such as /srv/models:/models.'
        )
    path = Path(source).resolve()
    if not (path.is_dir() or path.is_file()):
        raise UsageError(f'--mount "{text}": {path} is no file or folder.')
    for secret in map(Path.resolve, private):
        if secret.is_relative_to(path) or path.is_relative_to(secret):
            raise UsageError(f'--mount "{text}" would let jobs reach {secret}. Mount another folder.')
    target = os.path.normpath("/" + target.lstrip("/"))
    if Path(target).is_relative_to(guard.FOLDER) or Path(guard.FOLDER).is_relative_to(target):
        raise UsageError(f'--mount "{text}" would lie over the guard, in {guard.FOLDER}. Name another place.')
    return Mount(path, target, is_writable=mode == "rw")
