"""A GPU as its kernel driver shows it. Asking takes no runtime library, and opens no context on it."""

from kernelgate.config.archs import Vendor
from kernelgate.evidence.cell import Record


class Node(Record):
    path: str
    group: int  # by number, because an image may not know the name


class Card(Record):
    vendor: Vendor
    identity: str  # as in `Gpu`
    arch: str = ""
    name: str = ""
    nodes: tuple[Node, ...] = ()  # the device files that a container needs for it
    used_bytes: int = 0
    processes: int = 0
    fault: str = ""  # why the driver would not describe it
