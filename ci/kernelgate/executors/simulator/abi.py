"""The interface of a simulator library: its symbols, and the records of runtime/runtime.h as ctypes sees them."""

import ctypes
from enum import IntEnum
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Symbol, SymbolTableSection

ENTRY_PREFIX = "kg_entry_"
DYNAMIC_SHARED = "kg_dynamic_shared"


class Cause(IntEnum):
    NONE = 0
    OUT_OF_BOUNDS = 1
    UNWRITTEN = 2
    RACE = 3
    DIVERGENT_BARRIER = 4
    DIVERGENT_WAVE = 5
    MISALIGNED = 6
    BAD_INDEX = 7
    DIVISION_BY_ZERO = 8
    NOT_SHARED = 9
    TOO_MANY_OPEN = 10
    NO_MEMORY = 11
    UNPUBLISHED = 12
    DIVERGENT_WARPGROUP = 13


Dim3 = ctypes.c_uint * 3


class CRegion(ctypes.Structure):
    _fields_ = (
        ("start", ctypes.c_size_t),
        ("bytes", ctypes.c_size_t),
        ("shared", ctypes.c_bool),
        ("shadow", ctypes.c_void_p),
    )


class Party(ctypes.Structure):
    _fields_ = (("thread", ctypes.c_int32), ("site", ctypes.c_uint32), ("writes", ctypes.c_bool))


class CFinding(ctypes.Structure):
    _fields_ = (
        ("cause", ctypes.c_int32),
        ("first", Party),
        ("second", Party),
        ("address", ctypes.c_size_t),
        ("bytes", ctypes.c_size_t),
        ("workgroup", Dim3),
    )


class CLaunch(ctypes.Structure):
    _fields_ = (
        ("entry", ctypes.c_void_p),
        ("arguments", ctypes.c_void_p),
        ("grid", Dim3),
        ("block", Dim3),
        ("regions", ctypes.POINTER(CRegion)),
        ("region_count", ctypes.c_int32),
        ("finding", CFinding),
    )


def symbols(path: Path) -> list[Symbol]:
    with path.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".symtab")
        return list(table.iter_symbols()) if isinstance(table, SymbolTableSection) else []
