"""The kinds of suite, behind one protocol."""

from kernelgate.config.schema import CompiledEntry, JitEntry
from kernelgate.config.variant import Variant
from kernelgate.suites.compiled import CompiledSuite
from kernelgate.suites.jit import JitSuite
from kernelgate.suites.protocol import Suite
from kernelgate.suites.wrapped import WrappedSuite


def open_suite(variant: Variant) -> Suite:
    match variant.entry:
        case CompiledEntry() as compiled:
            return CompiledSuite(variant, compiled)
        case JitEntry() as jit:
            return JitSuite(variant, jit)
        case wrapped:
            return WrappedSuite(variant, wrapped)
