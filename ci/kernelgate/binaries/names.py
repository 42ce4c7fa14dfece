"""From a symbol to its name in the source."""

import ctypes
from functools import cache


def kernel_name(symbol: str) -> str:
    """`_Z4gemmILi64EEvPf` gives `gemm<64>`."""
    signature = demangle(symbol).replace("(anonymous namespace)::", "").removeprefix("void ")
    depth = 0
    for index in reversed(range(len(signature))):
        depth += {")": 1, "(": -1}.get(signature[index], 0)
        if depth == 0:
            return signature[:index] if signature[index] == "(" else signature
    return signature


def demangle(symbol: str) -> str:
    """A symbol that is not mangled, or cannot be read, is its own name."""
    call = _runtime()["__cxa_demangle"]
    call.restype = ctypes.c_void_p
    address = call(symbol.encode(), None, None, None) if symbol.startswith("_Z") else None
    if not address:
        return symbol
    try:
        return ctypes.string_at(address).decode(errors="replace")
    finally:
        _runtime().free(ctypes.c_void_p(address))


@cache
def _runtime() -> ctypes.CDLL:
    return ctypes.CDLL("libstdc++.so.6")  # NumPy needs it, so it is wherever we are
