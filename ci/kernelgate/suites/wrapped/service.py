"""A server that an arm's commands talk to. However they end, it is stopped."""

import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kernelgate import processes
from kernelgate.config.commands import Service
from kernelgate.errors import GateError

_POLL_SECONDS = 0.05
_LOG_TAIL = 3000


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@contextmanager
def serving(service: Service, what: str, folder: Path, env: Mapping[str, str | None]) -> Iterator[Callable[[], None]]:
    """Gives a check that it still runs."""

    def shell(command: str, seconds: float) -> processes.Finished:
        return processes.shell(command, seconds=seconds, cwd=folder, changes=env)

    def failure(code: str, how: str) -> GateError:
        output = Path(log.name).read_bytes()[-_LOG_TAIL:].decode(errors="replace")
        return GateError(code, f"the service of {what} {how}.\n{output}".strip())

    def require_running() -> None:
        # A `start` that returns, such as `docker run -d`, has left its service to `stop`.
        if (status := group.status()) is not None and (status != 0 or not service.stop):
            raise failure("service-died", f"{processes.describe_status(status)} while it was needed")

    command, deadline = [*processes.SHELL, service.start], time.monotonic() + service.ready_seconds
    with (
        tempfile.NamedTemporaryFile() as log,
        processes.process_group(command, log, log, cwd=folder, env=processes.environment(env)) as group,
    ):
        try:
            while shell(service.ready, max(_POLL_SECONDS, deadline - time.monotonic())).status != 0:
                require_running()
                if time.monotonic() >= deadline:
                    raise failure("service-not-ready", f"was not ready within {service.ready_seconds:g} s")
                time.sleep(_POLL_SECONDS)
            yield require_running
            require_running()
        finally:
            stopped = shell(service.stop, service.stop_seconds) if service.stop else None
            group.ask_to_end(service.stop_seconds)
    if stopped:
        stopped.require_success(f"the stop command of {what}")
