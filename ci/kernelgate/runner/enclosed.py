"""`kernelgate run --container`: the same run, in the arch's image."""

import os
import secrets
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from kernelgate.config.archs import Arch, Vendor
from kernelgate.devices import VENDORS, lock
from kernelgate.devices.card import Card
from kernelgate.devices.probe import find_cards
from kernelgate.errors import MachineFault, UsageError
from kernelgate.evidence.cell import Level
from kernelgate.processes import git
from kernelgate.runner.engine import Engine
from kernelgate.runner.spec import LIBRARY, OWN_PACKAGE, PACKAGE, Mount, Spec
from kernelgate.stages.request import Request
from kernelgate.toolchains import cache

_PASSED_ON = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GITHUB_ACTIONS", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT")
# A stage may wait for its GPU as long as it may run, and --against does both again.
_TURNS_OF_A_STAGE = 4
# A missing package must not look like a failed gate. The shell stays, to reap the orphans that Python would not.
_SCRIPT = """
python3 -P -c 'import kernelgate.cli, kernelgate.stages.pipeline' || exit 127
python3 -P -m kernelgate "$@"; exit $?
"""
_CACHE = "/var/cache/kernelgate"


def run_in_container(request: Request, words: Sequence[str]) -> int:
    """Repeat the command line `words`, of which `request` was made, and give its exit code."""
    arch = request.arch
    if not (image := request.project.document.archs[arch.name].image):
        raise UsageError(f"--container needs archs.{arch.name}.image in {request.project.file}.")
    hiding = "" if arch.vendor is Vendor.CPU else os.environ.get(VENDORS[arch.vendor].HIDING_VARIABLE)
    cards = [] if hiding in ("", "-1") else choose_cards(arch, find_cards())
    words = ["--enclosed" if word == "--container" else word for word in words]
    words += [f"--config={request.project.file}", f"--out={request.out}"]  # of two equal options, the last counts
    if hiding is None and any(card.arch == arch.name for card in cards):
        words += [f"--require={Level.HARDWARE}"]  # an engine that drops the GPU is no reason to simulate
    with closing(Engine(os.environ.get("DOCKER_HOST"))) as engine:
        engine.require_image(image)
        # The root of a rootless engine is the user who runs it.
        user = "0:0" if engine.is_rootless() else f"{os.getuid()}:{os.getgid()}"
        spec, seconds = _spec(request, image, cards, user, words), time_limit(request)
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


def time_limit(request: Request) -> float:
    """The stages keep their own limits. This one is for a container that is wedged."""
    return _TURNS_OF_A_STAGE * sum(each.seconds(stage) for each in request.variants for stage in each.stages)


def _spec(request: Request, image: str, cards: Sequence[Card], user: str, words: Sequence[str]) -> Spec:
    request.out.mkdir(parents=True, exist_ok=True)  # the engine would make it root's
    shared = _shared_folders(request, with_locks=bool(cards))
    mounts = [
        *(Mount(folder, str(folder), True) for folder in shared),
        Mount(cache.made_folder(), f"{_CACHE}/kernelgate", True),
    ]
    # In kernelgate's own checkout, its headers are part of the change that --against measures.
    is_in_project = any(map(PACKAGE.is_relative_to, shared)) and not PACKAGE.parent.name.endswith("-packages")
    env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    env |= {"HOME": "/tmp", "USER": "kernelgate", "PYTHONUNBUFFERED": "1", "XDG_CACHE_HOME": _CACHE}
    return Spec(
        name=f"kernelgate-{request.arch.name}-{secrets.token_hex(4)}",
        image=image,
        command=["sh", "-c", _SCRIPT, "sh", *words],
        user=user,
        folder=str(Path.cwd() if any(map(Path.cwd().is_relative_to, shared)) else request.project.root),
        cards=cards,
        mounts=[*mounts, OWN_PACKAGE],
        env=env | {"PYTHONPATH": str(PACKAGE.parent) if is_in_project else LIBRARY},
    )


def _shared_folders(request: Request, *, with_locks: bool) -> list[Path]:
    """Each keeps its path, so that what the run prints holds outside too."""
    root = request.project.root
    repository = (git(root, "rev-parse", "--show-toplevel", "--git-common-dir") or "").splitlines()
    suites = [str(each.folder) for each in request.variants]
    folders = {root, request.out, *((root / each).resolve() for each in (*repository, *suites))}
    if with_locks:
        folders.add(lock.made_folder())
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def _relay(stdout: bytes, stderr: bytes) -> None:
    for data, stream in ((stdout, sys.stdout), (stderr, sys.stderr)):
        with suppress(BrokenPipeError):  # a reader that has left must not stall the run
            stream.buffer.write(data)
            stream.buffer.flush()
