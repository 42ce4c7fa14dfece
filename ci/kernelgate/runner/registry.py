"""This host's just-in-time registrations on GitHub, and nobody else's."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from pydantic import Field

from kernelgate.errors import KernelgateError
from kernelgate.evidence.cell import Record
from kernelgate.github.api import Api, Refused, Unavailable

_RUNNERS = "actions/runners"
_DEFAULT_GROUP = 1  # the only one that a repository has


class Runner(Record):
    id: int
    name: str


class Registration(Record):
    runner: Runner
    encoded_jit_config: str = Field(repr=False)


class Registry:
    def __init__(self, api: Api, owner: str) -> None:
        self._api = api
        self._prefix = f"{owner}-"
        self._in_use: set[str] = set()
        self.has_leftovers = threading.Event()

    @contextmanager
    def registered(self, name: str, labels: Sequence[str]) -> Iterator[Registration]:
        """`name` begins with the owner's, by which a sweep finds it even if the reply is lost."""
        self._in_use.add(name)
        registration, is_gone = None, False
        try:
            body = {"name": name, "runner_group_id": _DEFAULT_GROUP, "labels": list(labels)}
            registration = self._api.post(f"{_RUNNERS}/generate-jitconfig", body, Registration)
            if registration is None:
                raise Unavailable("GitHub's reply held no configuration for the runner.")
            yield registration
        finally:
            with suppress(KernelgateError):
                is_gone = registration is not None and self.withdraw(registration.runner)
            self._in_use.discard(name)
            if not is_gone:
                self.has_leftovers.set()

    def withdraw(self, runner: Runner) -> bool:
        """False: GitHub has given it a job. True: it will never get one."""
        try:
            self._api.delete(f"{_RUNNERS}/{runner.id}")
        except Refused as error:
            if error.status not in (404, 422):
                raise
            return error.status == 404
        return True

    def exists(self, runner: Runner) -> bool:
        try:
            self._api.get(f"{_RUNNERS}/{runner.id}", Runner)
        except Refused as error:
            return error.status != 404
        return True

    def sweep(self) -> None:
        """Withdraw the leftovers. One that was killed in mid-job stays busy until GitHub misses it."""
        self.has_leftovers.clear()
        is_clean = False
        try:
            # All pages first: a removal moves the later ones up.
            ours = [each for each in self._api.each(_RUNNERS, "runners", Runner) if each.name.startswith(self._prefix)]
            withdrawn = [self.withdraw(runner) for runner in ours if runner.name not in self._in_use]
            is_clean = all(withdrawn)
        finally:
            if not is_clean:
                self.has_leftovers.set()
