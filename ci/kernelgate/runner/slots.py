"""Which runners a host keeps, and what each is made of."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from kernelgate.config.project import Project
from kernelgate.errors import MachineFault, UsageError
from kernelgate.executors.base import Card

NO_GPU = "none"
_IDENTITY = re.compile(r"GPU-[0-9a-f-]{36}|PCI-[0-9a-f]{4,}-[0-9a-f]{2}-[0-9a-f]{2}")

Slot = tuple[str, ...]  # the identities of one runner's GPUs


@dataclass(frozen=True)
class Outfit:
    arch: str
    image: str
    labels: Sequence[str]
    cards: Sequence[Card] = ()


def choose_slots(project: Project, cards: Sequence[Card], sets: Sequence[str]) -> list[Slot]:
    """One for each of `sets`, or else for each GPU that has labels. A sick GPU gets its slot, to show as such."""
    archs = [name for name, entry in project.config.archs.items() if entry.labels]
    slots: list[Slot] = [
        () if each == NO_GPU else tuple(_identity(word.strip(), cards) for word in each.split(",")) for each in sets
    ] or [(card.identity,) for card in cards if card.arch in archs or not card.arch]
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
            equip(project, cards, slot)
    return slots


def equip(project: Project, cards: Sequence[Card], slot: Slot) -> Outfit:
    known = {card.identity: card for card in cards}
    for identity in slot:
        if identity not in known:
            raise MachineFault(f"{identity} is not among this host's GPUs. It has {_listed(cards)}.")
        if known[identity].fault:
            raise MachineFault(f"{identity} cannot be used: {known[identity].fault}.")
    arch, *others = sorted({known[identity].arch for identity in slot}) or ["cpu"]
    if others:
        raise UsageError(f"--gpus puts {arch} and {others[0]} into one set. A runner has one arch.")
    return outfit_of(project, arch, [known[identity] for identity in slot])


def outfit_of(project: Project, arch: str, cards: Sequence[Card] = ()) -> Outfit:
    entry = project.config.archs.get(arch)
    if entry is None or not entry.labels or not entry.image:
        raise UsageError(f"a runner for {arch} needs archs.{arch}.labels and archs.{arch}.image in {project.file}.")
    return Outfit(arch, entry.image, entry.labels, cards)


def _identity(word: str, cards: Sequence[Card]) -> str:
    if word in map(str, range(len(cards))):
        return cards[int(word)].identity
    if _IDENTITY.fullmatch(word):
        return word
    raise UsageError(
        f'--gpus: "{word}" is neither the number nor the identity of a GPU. This host has {_listed(cards)}.'
    )


def _listed(cards: Sequence[Card]) -> str:
    listed = [f"{index}: {card.identity} ({card.arch or card.fault})" for index, card in enumerate(cards)]
    return ", ".join(listed) or "no GPU"
