"""What each runner of a host is given: its GPUs, image, labels and mounts."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kernelgate.config.project import Project
from kernelgate.errors import MachineFault, UsageError
from kernelgate.executors.base import Card
from kernelgate.runner import guard
from kernelgate.runner.engine import Mount

NO_GPU = "none"
_IDENTITY = re.compile(r"GPU-[0-9a-f-]{36}|PCI-[0-9a-f]{4,}-[0-9a-f]{2}-[0-9a-f]{2}")

Slot = tuple[str, ...]  # the identities of one runner's GPUs


@dataclass(frozen=True)
class RunnerSetup:
    arch: str
    image: str
    labels: Sequence[str]
    cards: Sequence[Card] = ()


def choose_slots(project: Project, cards: Sequence[Card], sets: Sequence[str]) -> list[Slot]:
    """One slot for each of `sets`, or else for each GPU whose arch has labels. A faulty GPU gets a slot too."""
    archs = [name for name, entry in project.config.archs.items() if entry.labels]
    slots: list[Slot] = [tuple(_identities(text, cards)) for text in sets]
    slots = slots or [(card.identity,) for card in cards if card.arch in archs or not card.arch]
    if not slots:
        raise UsageError(
            f"{project.file.name} gives labels to {', '.join(archs) or 'no arch'}, and this host has {_listed(cards)}. "
            f"Give its arch `labels` and an `image`, or pass --gpus {NO_GPU} for the arch cpu."
        )
    for identity, count in Counter(identity for slot in slots for identity in slot).items():
        if count > 1:
            raise UsageError(f"--gpus names {identity} {count} times. A GPU belongs to one runner.")
    for slot in slots:
        with suppress(MachineFault):
            setup_for_slot(project, cards, slot)
    return slots


def setup_for_slot(project: Project, cards: Sequence[Card], slot: Slot) -> RunnerSetup:
    by_identity = {card.identity: card for card in cards}
    for identity in slot:
        if identity not in by_identity:
            raise MachineFault(f"{identity} is not among this host's GPUs. It has {_listed(cards)}.")
        if by_identity[identity].fault:
            raise MachineFault(f"{identity} cannot be used: {by_identity[identity].fault}.")
    arch, *others = sorted({by_identity[identity].arch for identity in slot}) or ["cpu"]
    if others:
        raise UsageError(f"--gpus puts {arch} and {others[0]} into one set. A runner has one arch.")
    return setup_for_arch(project, arch, [by_identity[identity] for identity in slot])


def setup_for_arch(project: Project, arch: str, cards: Sequence[Card] = ()) -> RunnerSetup:
    entry = project.config.archs.get(arch)
    if entry is None or not entry.labels or not entry.image:
        raise UsageError(f"a runner for {arch} needs archs.{arch}.labels and archs.{arch}.image in {project.file}.")
    return RunnerSetup(arch, entry.image, entry.labels, cards)


def _identities(gpu_set: str, cards: Sequence[Card]) -> Iterator[str]:
    by_number = {str(number): card.identity for number, card in enumerate(cards)}
    for word in map(str.strip, gpu_set.split(",")) if gpu_set != NO_GPU else ():
        if word not in by_number and not _IDENTITY.fullmatch(word):
            raise UsageError(
                f'--gpus: "{word}" is neither the number nor the identity of a GPU. This host has {_listed(cards)}.'
            )
        yield by_number.get(word, word)


def _listed(cards: Sequence[Card]) -> str:
    listed = [f"{index}: {card.identity} ({card.arch or card.fault})" for index, card in enumerate(cards)]
    return ", ".join(listed) or "no GPU"


def parse_mount(text: str, private: Sequence[Path]) -> Mount:
    """HOST:CONTAINER, with :rw to let jobs write. A mount must not expose `private` or cover the guard."""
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
