"""The two kinds of suite, behind one protocol."""

from kernelgate.config.schema import CompiledEntry
from kernelgate.config.variant import Variant
from kernelgate.suites.compiled import CompiledSuite
from kernelgate.suites.protocol import Suite
from kernelgate.suites.wrapped import WrappedSuite


def open_suite(variant: Variant) -> Suite:
    entry = variant.entry
    return CompiledSuite(variant, entry) if isinstance(entry, CompiledEntry) else WrappedSuite(variant, entry)
