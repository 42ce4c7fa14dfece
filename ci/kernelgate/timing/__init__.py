"""Paired A/B timing. `ab` is public; docs/timing.md describes it and the method."""

from kernelgate.timing.callables import ab

__all__ = ["ab"]
