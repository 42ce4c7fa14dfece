"""From a symbol to its name in the source."""

import ctypes
import re
from collections.abc import Callable
from functools import cache, lru_cache

# What nvcc and clang add to a static kernel's symbol in relocatable code. It depends on the file's path.
_UNIQUE = re.compile(r"^__nv_static_\d+_\w+?_(?=_Z)|(\.|__)(static|intern|anon)(\.|__)[0-9a-f]+$")
_PARENTHESES = re.compile(r"[()]")


@lru_cache(maxsize=1 << 15)  # a library has each kernel once for every arch
def kernel_name(symbol: str) -> str:
    """`_Z4gemmILi64EEvPf` gives `gemm<64>`."""
    return without_parameters(demangle(_UNIQUE.sub("", symbol)))


def signature(symbol: str) -> str:
    """`_Z4gemmILi64EEvPf` gives `gemm<64>(float*)`, wherever its source lay."""
    return _plain(demangle(_UNIQUE.sub("", symbol)))


def without_parameters(demangled: str) -> str:
    whole, depth = _plain(demangled), 0
    for found in _PARENTHESES.finditer(whole[::-1]) if whole.endswith(")") else ():
        depth += 1 if found[0] == ")" else -1
        if depth == 0:
            return whole[: -found.end()]
    return whole


def _plain(demangled: str) -> str:
    return demangled.replace("(anonymous namespace)::", "").removeprefix("void ")


def demangle(symbol: str) -> str:
    """A symbol that is not mangled, or cannot be read, is its own name."""
    call, free = _runtime()
    address = call(symbol.encode(), None, None, None) if symbol.startswith("_Z") else None
    if not address:
        return symbol
    try:
        return ctypes.string_at(address).decode(errors="replace")
    finally:
        free(ctypes.c_void_p(address))


@cache
def _runtime() -> tuple[Callable[..., int | None], Callable[..., object]]:
    library = ctypes.CDLL("libstdc++.so.6")  # NumPy needs it, so it is wherever we are
    call = library["__cxa_demangle"]
    call.restype = ctypes.c_void_p
    return call, library.free
