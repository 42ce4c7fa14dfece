"""From a symbol to its name in the source.

The demangler is LLVM's, from a wheel, so that a name is the same on every machine. That of libstdc++ differs by
version, and gives up on _Float16 and on long templates.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import pycxxfilt

# What nvcc and clang add to a static kernel's symbol in relocatable code. It depends on the file's path.
_MODULE_ID = re.compile(r"_[0-9a-f]{8}(_\d+_\w+?_(?:cu|ii|cpp|cc))(_[0-9a-f]{8}(?:_\d+)?)?")
_NVCC_PREFIX = re.compile(r"__nv_static_(\d+)_")  # and then so many characters, and one more
_CLANG_SUFFIX = re.compile(r"(\.|__)(static|intern|anon)(\.|__)[0-9a-f]+$")
_PARENTHESES = re.compile(r"[()]")


@lru_cache(maxsize=1 << 15)  # a library has each kernel once for every arch
def kernel_name(symbol: str) -> str:
    """`_Z4gemmILi64EEvPf` gives `gemm<64>`. So does a profiler's `void gemm<64>(float*)`."""
    whole, depth = signature(symbol), 0
    for found in _PARENTHESES.finditer(whole[::-1]) if whole.endswith(")") else ():
        depth += 1 if found[0] == ")" else -1
        if depth == 0:
            return whole[: -found.end()]
    return whole


def signature(symbol: str) -> str:
    """`_Z4gemmILi64EEvPf` gives `gemm<64>(float*)`, wherever its source lay."""
    if prefix := _NVCC_PREFIX.match(symbol):
        symbol = symbol[prefix.end() + int(prefix[1]) + 1 :]
    text = re.sub(r"> (?=>)", ">", demangle(_CLANG_SUFFIX.sub("", symbol)))
    return text.replace("(anonymous namespace)::", "").removeprefix("void ")


def without_module_ids(text: str) -> str:
    """With zeros for the numbers that nvcc draws for each compile, and puts into the names of static symbols."""
    return _MODULE_ID.sub(lambda found: "_" + "0" * 8 + found[1] + re.sub("[^_]", "0", found[2] or ""), text)


def demangle(symbol: str) -> str:
    """A symbol that is not mangled, or cannot be read, is its own name."""
    try:
        return (symbol.startswith("_Z") and pycxxfilt.demangle(symbol)) or symbol
    except ValueError:
        return symbol


_NOISE = re.compile(r"(?:\w+::)+|\((?:unsigned )?[\w:]+\)(?=-?\d)")  # namespaces, and casts of numbers
_SHORT_CHARACTERS = 72


def short_name(name: str) -> str:
    """For a table: `ggml::mul_mat<(ggml_type)12, true>` gives `mul_mat<12, true>`. A long name loses its middle."""
    short = _NOISE.sub("", name)
    return short if len(short) <= _SHORT_CHARACTERS else f"{short[: _SHORT_CHARACTERS - 21]}…{short[-20:]}"


def short_names(names: Iterable[str]) -> dict[str, str]:
    """For one table. Names that would be shortened to the same text stay whole."""
    short = {name: short_name(name) for name in names}
    uses = Counter(short.values())
    return {name: text if uses[text] == 1 else name for name, text in short.items()}
