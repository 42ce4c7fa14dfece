"""Digests of the kernels in a listing, which is PTX or LLVM IR.

A kernel's digest covers each function, variable and type that the kernel leads to. It leaves out line numbers, and the
names of those parts, since the compiler numbers many of them in the order of the file.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import cache

from kernelgate.binaries.names import without_module_ids
from kernelgate.files import digest

_PTX_COMMENT = re.compile("//.*")
_PTX_PLACES = re.compile(r"\n(?:[ \t]*\.(?:loc|file)\s.*|[ \t]*\.section\s+\.debug[^}]*\}|\$L__(?:tmp|func_)\w+:)")
_PTX_PART = re.compile(
    r"(?m)^(?:\.(?:visible|weak|common) +)?(?:"
    r"\.(?P<kind>entry|func)\s+(?:\([^)]*\)\s*)?(?P<function>[\w$]+)[^{;]*[{;]"
    r"|\.(?:global|const|shared)\b[^=;\[]*?(?P<variable>[\w$]+)\s*(?:[=\[][^;]*)?;)"
)
_BRACE = re.compile("[{}]")
_REST = " "  # the name of all that is no function or variable: the target, and whatever is not understood here
_PTX_NAME = re.compile(r"[%.A-Za-z_$][\w$]*")
_PTX_NUMBERED = re.compile(r"__(?:BB|local_depot)\d+")  # by the function's place in the file

_IR_NAME = r"(?:[@%](?:\"[^\"]*\"|[-\w.$]+)|#\d+)"
_IR_PART = re.compile(
    rf"(?m)^(?:define [^@]*(?P<function>{_IR_NAME})(?:.*\n)+?\}}$"
    rf"|(?:attributes )?(?P<variable>{_IR_NAME}) = (?!external).*)"
)
_IR_NOISE = re.compile(
    r",? ![\w.]+ !\d+|\n +#dbg_.*"
    r"|(?<=\{ ptr @\.src)[.\d]*, i32 \d+, i32 \d+"  # a place, for the sanitizers' messages
    r"|(?:(?<=__syncthreadsi\()|(?<=amdgcn_s_barrieri\())i32 noundef \d+"  # a barrier's line
)


def of_ptx(text: str) -> dict[str, str]:
    """By the kernels' symbols."""
    text = _PTX_NUMBERED.sub("__", _PTX_PLACES.sub("", _PTX_COMMENT.sub("", without_module_ids(text))))
    parts, kernels, at = {_REST: ""}, [], 0
    while part := _PTX_PART.search(text, at):
        parts[_REST] += text[at : part.start()]
        at = _end_of_block(text, part.end()) if part[0].endswith("{") else part.end()
        if part["variable"] or part[0].endswith("{"):  # else it only announces a function
            parts[part["function"] or part["variable"]] = text[part.start() : at]
            kernels += [part["function"]] if part["kind"] == "entry" else []
    parts[_REST] += text[at:]
    found = _digests({name: " ".join(part.split()) for name, part in parts.items()}, _PTX_NAME, [_REST, *kernels])
    return {kernel: digest(found[kernel], found[_REST]) for kernel in kernels}


def _end_of_block(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return brace.end()
    raise ValueError("a function of the PTX does not end")


def of_ir(text: str, functions: Iterable[str]) -> dict[str, str]:
    parts = {part["function"] or part["variable"]: part[0] for part in _IR_PART.finditer(_IR_NOISE.sub("", text))}
    roots = {name: f"@{name}" for name in functions}
    starters = ["@llvm.global_ctors"] * ("@llvm.global_ctors" in parts)
    found = _digests(parts, re.compile(_IR_NAME), [*roots.values(), *starters])
    return {name: digest(found[root], [found[starter] for starter in starters]) for name, root in roots.items()}


def _digests(parts: Mapping[str, str], names: re.Pattern[str], roots: Iterable[str]) -> dict[str, str]:
    @cache
    def nameless(part: str) -> tuple[bytes, list[str]]:
        """A digest of the part's text without the names of parts, and those names in order."""
        used: list[str] = []

        def take(name: re.Match[str]) -> str:
            if name[0] not in parts:
                return name[0]
            used.append(name[0])
            return "?"

        return hashlib.sha256(names.sub(take, parts[part]).encode()).digest(), used

    def reach(root: str) -> str:
        total, reached, numbers = hashlib.sha256(), [root], {root: 0}
        for part in reached:  # which grows
            text, used = nameless(part)
            for name in used:
                if name not in numbers:
                    numbers[name] = len(reached)
                    reached.append(name)
            total.update(text + repr([numbers[name] for name in used]).encode())
        return total.hexdigest()

    return {root: reach(root) for root in roots}
