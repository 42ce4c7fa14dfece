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
from kernelgate.executors import VENDORS
from kernelgate.executors.base import Card
from kernelgate.executors.machine import find_cards, lock_folder
from kernelgate.git import ask
from kernelgate.plan import Task
from kernelgate.runner.engine import Engine
from kernelgate.runner.spec import LIBRARY, OWN_PACKAGE, PACKAGE, Mount, Spec

_PASSED_ON = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GITHUB_ACTIONS", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT")
# A stage may wait for its GPU as long as it may run, and --against does both again.
_TURNS_OF_A_STAGE = 4
# A missing package must not look like a failed gate. The shell stays, to reap the orphans that Python would not.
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
    hiding = "" if arch.vendor is Vendor.CPU else os.environ.get(VENDORS[arch.vendor].HIDING_VARIABLE)
    cards = [] if hiding in ("", "-1") else choose_cards(arch, find_cards())
    words = ["--enclosed" if word == "--container" else word for word in words]
    words += [f"--config={project.file}", f"--out={out}"]  # of two equal options, the last counts
    if hiding is None and any(card.arch == arch.name for card in cards):
        words += [f"--require={Level.HARDWARE}"]  # an engine that drops the GPU is no reason to simulate
    with closing(Engine(os.environ.get("DOCKER_HOST"))) as engine:
        engine.require_image(image)
        # The root of a rootless engine is the user who runs it.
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
    """All of the vendor's if one can serve, so that its *_VISIBLE_DEVICES means inside what it means outside."""
    same_vendor = [card for card in cards if card.vendor is arch.vendor]
    sound = [card for card in same_vendor if not card.fault]
    if any(card.arch == arch.name or arch.runs_as_ptx_on(card.arch) for card in sound):
        return sound
    if sick := next((card for card in same_vendor if card.arch in ("", arch.name)), None):
        hiding = VENDORS[arch.vendor].HIDING_VARIABLE
        raise MachineFault(f"{sick.identity} cannot be used: {sick.fault}. Mend that, or set {hiding}=-1 to simulate.")
    return []


def time_limit(tasks: Sequence[Task]) -> float:
    """The stages keep their own limits. This one is for a container that is wedged."""
    return _TURNS_OF_A_STAGE * sum(task.variant.seconds(task.stage) for task in tasks)


def _spec(tasks: Sequence[Task], image: str, cards: Sequence[Card], user: str, words: Sequence[str]) -> Spec:
    checkout = tasks[0].checkout
    checkout.out.mkdir(parents=True, exist_ok=True)  # the engine would make it root's
    shared = _shared_folders(tasks, with_locks=bool(cards))
    mounts = [
        *(Mount(folder, str(folder), True) for folder in shared),
        Mount(cache.root(), f"{_CACHE}/kernelgate", True),
    ]
    # In kernelgate's own checkout, its headers are part of the change that --against measures.
    is_in_project = any(map(PACKAGE.is_relative_to, shared)) and not PACKAGE.parent.name.endswith("-packages")
    env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    env |= {"HOME": "/tmp", "USER": "kernelgate", "PYTHONUNBUFFERED": "1", "XDG_CACHE_HOME": _CACHE}
    return Spec(
        name=f"kernelgate-{tasks[0].variant.arch.name}-{secrets.token_hex(4)}",
        image=image,
        command=["sh", "-c", _SCRIPT, "sh", *words],
        user=user,
        folder=str(Path.cwd() if any(map(Path.cwd().is_relative_to, shared)) else checkout.project.root),
        cards=cards,
        mounts=[*mounts, OWN_PACKAGE],
        env=env | {"PYTHONPATH": str(PACKAGE.parent) if is_in_project else LIBRARY},
    )


def _shared_folders(tasks: Sequence[Task], *, with_locks: bool) -> list[Path]:
    """Each keeps its path, so that what the run prints holds outside too."""
    root, out = tasks[0].checkout.project.root, tasks[0].checkout.out
    repository = (ask(root, "rev-parse", "--show-toplevel", "--git-common-dir") or "").splitlines()
    suites = [str(task.variant.folder) for task in tasks]
    folders = {root, out, *((root / name).resolve() for name in (*repository, *suites))}
    if with_locks:
        folders.add(lock_folder())
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def _relay(stdout: bytes, stderr: bytes) -> None:
    for data, stream in ((stdout, sys.stdout), (stderr, sys.stderr)):
        with suppress(BrokenPipeError):  # a reader that has left must not stall the run
            stream.buffer.write(data)
            stream.buffer.flush()
