"""The interface of a simulator library: its symbols, and the records of runtime/runtime.h as ctypes sees them."""

import ctypes
from enum import IntEnum
from pathlib import Path

from kernelgate.binaries.elf import Elf, Symbol

ENTRY_PREFIX = "kg_entry_"
PTX_SUFFIX = ".ptx.sim.so"  # of a library that was translated from PTX
DYNAMIC_SHARED = "kg_dynamic_shared"
VARIABLE_SECTIONS = ("kg_variables_data", "kg_variables_bss")  # they hold the __device__ variables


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
    UNWRITTEN_GLOBAL = 14
    UNKNOWN_INSTRUCTION = 15
    TRAP = 16
    ASSERTION = 17
    OUT_OF_STACK = 18
    ABSENT_LANE = 19
    OUT_OF_LOCAL = 20
    DEADLOCK = 21


class Access(IntEnum):
    READ = 0
    COPY = 1
    ASYNC_READ = 2
    POLL = 3
    WRITE = 4
    PROMISE = 5
    VOLATILE_WRITE = 6
    ATOMIC = 7
    EXCHANGE = 8
    COMPARE_AND_SWAP = 9


Dim3 = ctypes.c_uint * 3


class CRegion(ctypes.Structure):
    _fields_ = (
        ("start", ctypes.c_size_t),
        ("bytes", ctypes.c_size_t),
        ("shared", ctypes.c_bool),
        ("unwritten", ctypes.c_void_p),
        ("was_used", ctypes.c_bool),
        ("was_changed", ctypes.c_bool),
        ("undefined", ctypes.c_void_p),
    )


class Party(ctypes.Structure):
    _fields_ = (("thread", ctypes.c_int32), ("site", ctypes.c_uint32), ("access", ctypes.c_int32))


class CFinding(ctypes.Structure):
    _fields_ = (
        ("cause", ctypes.c_int32),
        ("first", Party),
        ("second", Party),
        ("address", ctypes.c_size_t),
        ("bytes", ctypes.c_size_t),
        ("workgroup", Dim3),
        ("second_workgroup", Dim3),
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
        ("is_ptx", ctypes.c_bool),
        ("may_defer", ctypes.c_bool),
        ("is_deferred", ctypes.c_bool),
    )


def variable_sections(path: Path) -> set[int]:
    elf = Elf(path.read_bytes())
    return {elf.sections.index(elf.named[name]) for name in VARIABLE_SECTIONS if name in elf.named}


def symbols(path: Path) -> list[Symbol]:
    return Elf(path.read_bytes()).symbols()
