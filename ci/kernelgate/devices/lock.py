"""One stage at a time on a GPU, across all users and jobs of a host."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kernelgate.errors import MachineFault
from kernelgate.evidence.manifest import Gpu

# Not TMPDIR, which differs from job to job.
FOLDER = Path("/tmp/kernelgate-locks")


def made_folder() -> Path:
    with suppress(FileExistsError):
        FOLDER.mkdir()
        FOLDER.chmod(0o777)
    return FOLDER


@contextmanager
def locked(gpu: Gpu, seconds: float, on_wait: Callable[[str], None]) -> Iterator[None]:
    lock = FileLock(FOLDER / f"{gpu.identity}.lock", mode=0o666)
    try:
        made_folder()
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait(f"waiting for another run to release {gpu.name}")
            lock.acquire(timeout=seconds)
    except Timeout:
        raise MachineFault(f"another run has held {gpu.name} for over {seconds:g} s ({lock.lock_file}).") from None
    except OSError as error:
        raise MachineFault(f"{lock.lock_file} cannot be locked: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()
