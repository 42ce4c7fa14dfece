"""`kernelgate run --container`: the same run, in the arch's image."""

import os
import secrets
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from kernelgate.builders import cache
from kernelgate.config.archs import Arch, Vendor
from kernelgate.errors import MachineFault, UsageError
from kernelgate.evidence.cell import Level
from kernelgate.executors import visibility
from kernelgate.executors.base import Card
from kernelgate.executors.machine import find_cards, lock_folder
from kernelgate.git import ask
from kernelgate.plan import Task
from kernelgate.runner.engine import LIBRARY, OWN_PACKAGE, PACKAGE, ContainerSpec, Engine, Mount

_PASSED_ON = (*visibility.VARIABLES, "GITHUB_ACTIONS", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT")
# A stage may wait for its GPU as long as it may run, and --against repeats both for the base commit.
_STAGE_LIMIT_FACTOR = 4
# A missing package must not look like a failed gate. The shell stays as PID 1, to reap orphan processes.
_SCRIPT = """
python3 -P -c 'import kernelgate.cli, kernelgate.pipeline' || exit 127
python3 -P -m kernelgate "$@"; exit $?
"""
_CACHE = "/var/cache/kernelgate"


def run_in_container(tasks: Sequence[Task], words: Sequence[str]) -> int:
    """Repeat the command line `words`, from which the tasks were planned, and give its exit code."""
    arch, project, out = tasks[0].variant.arch, tasks[0].checkout.project, tasks[0].checkout.out
    if not (image := project.config.archs[arch.name].image):
        raise UsageError(f"--container needs archs.{arch.name}.image in {project.file}.")
    cards = [] if arch.vendor is Vendor.CPU or visibility.hides_all(arch.vendor) else choose_cards(arch, find_cards())
    words = ["--enclosed" if word == "--container" else word for word in words]
    words += [f"--config={project.file}", f"--out={out}"]  # of two equal options, the last counts
    if any(card.arch == arch.name for card in cards) and not visibility.is_limited(arch.vendor):
        words += [f"--require={Level.HARDWARE}"]  # do not fall back to the simulator if the engine drops the GPU
    with closing(Engine(os.environ.get("DOCKER_HOST"))) as engine:
        engine.require_image(image)
        # In a rootless engine, root maps to the calling user.
        user = "0:0" if engine.is_rootless() else f"{os.getuid()}:{os.getgid()}"
        spec, seconds = _spec(tasks, image, cards, user, words), time_limit(tasks)
        deadline = time.monotonic() + seconds
        with engine.running(spec, _relay) as container:
            while (status := container.wait(min(seconds, 1))) is None:
                if time.monotonic() > deadline:
                    raise MachineFault(f"the container did not end within {seconds:g} s. See `stage_seconds`.")
    if status not in range(4):
        raise MachineFault(
            f"{image} ended with status {status}. It needs python3 (3.11 or newer) and kernelgate's dependencies."
        )
    return status


def choose_cards(arch: Arch, cards: Sequence[Card]) -> list[Card]:
    """If any GPU fits, all working GPUs of the vendor, so that *_VISIBLE_DEVICES means the same in the container."""
    same_vendor = [card for card in cards if card.vendor is arch.vendor]
    working = [card for card in same_vendor if not card.fault]
    if any(card.arch == arch.name or arch.runs_as_ptx_on(card.arch) for card in working):
        return working
    if faulty := next((card for card in same_vendor if card.arch in ("", arch.name)), None):
        raise MachineFault(f"{faulty.identity} cannot be used: {faulty.fault}. {visibility.advice(arch.vendor)}")
    return []


def time_limit(tasks: Sequence[Task]) -> float:
    """The timeout for a hung container. The stages enforce their own timeouts."""
    return _STAGE_LIMIT_FACTOR * sum(task.variant.seconds(task.stage) for task in tasks)


def _spec(tasks: Sequence[Task], image: str, cards: Sequence[Card], user: str, words: Sequence[str]) -> ContainerSpec:
    checkout = tasks[0].checkout
    checkout.out.mkdir(parents=True, exist_ok=True)  # otherwise the engine creates the folder, owned by root
    shared = _shared_folders(tasks, with_locks=bool(cards))
    mounts = [Mount(folder, str(folder), is_writable=True) for folder in shared]
    # In kernelgate's own checkout, its headers are part of the change that --against measures.
    is_in_project = any(map(PACKAGE.is_relative_to, shared)) and not PACKAGE.parent.name.endswith("-packages")
    env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    env |= {"HOME": "/tmp", "USER": "kernelgate", "PYTHONUNBUFFERED": "1", "XDG_CACHE_HOME": _CACHE}
    return ContainerSpec(
        name=f"kernelgate-{tasks[0].variant.arch.name}-{secrets.token_hex(4)}",
        image=image,
        command=["sh", "-c", _SCRIPT, "sh", *words],
        user=user,
        folder=str(Path.cwd() if any(map(Path.cwd().is_relative_to, shared)) else checkout.project.root),
        cards=cards,
        mounts=[*mounts, Mount(cache.root(), f"{_CACHE}/kernelgate", is_writable=True), OWN_PACKAGE],
        env=env | {"PYTHONPATH": str(PACKAGE.parent) if is_in_project else LIBRARY},
    )


def _shared_folders(tasks: Sequence[Task], *, with_locks: bool) -> list[Path]:
    """Each folder is mounted at its own path, so that the paths that the run prints are valid on the host."""
    root, out = tasks[0].checkout.project.root, tasks[0].checkout.out
    repository = (ask(root, "rev-parse", "--show-toplevel", "--git-common-dir") or "").splitlines()
    suites = [str(task.variant.folder) for task in tasks]
    folders = {root, out, *((root / name).resolve() for name in (*repository, *suites))}
    if with_locks:
        folders.add(lock_folder())
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def _relay(stdout: bytes, stderr: bytes) -> None:
    for data, stream in ((stdout, sys.stdout), (stderr, sys.stderr)):
        with suppress(BrokenPipeError):  # a closed pipe must not stall the run
            stream.buffer.write(data)
            stream.buffer.flush()
