"""Finds the Triton kernels in Python files, without importing them."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernelgate.errors import GateError

_JIT = {"triton.jit", "gluon.jit", "jit"}


def parse(file: Path) -> ast.Module | None:
    """None if the file cannot hold a kernel."""
    source = file.read_bytes() if file.suffix == ".py" else b""
    if b"triton" not in source or b"jit" not in source:
        return None
    try:
        return ast.parse(source, file.name)
    except (SyntaxError, ValueError) as error:
        raise GateError("compile-error", f"{file.name} is not valid Python: {error}.") from None


def jit_functions(module: ast.Module) -> Iterator[ast.FunctionDef]:
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef):
            decorators = (ast.unparse(getattr(decorator, "func", decorator)) for decorator in node.decorator_list)
            yield from [node] if _JIT.intersection(decorators) else []


def kernel_names(files: Iterable[Path]) -> tuple[str, ...]:
    """The `@triton.jit` functions, without the helpers: those that return a value, or that only other ones use."""
    defined, launched, used_in_kernels = set[str](), set[str](), set[str]()
    for module in filter(None, map(parse, files)):
        launched.update(_name(node.value) for node in ast.walk(module) if isinstance(node, ast.Subscript))
        for function in jit_functions(module):
            nodes = [node for statement in function.body for node in ast.walk(statement)]
            used_in_kernels.update(map(_name, nodes))
            if not any(isinstance(node, ast.Return) and node.value for node in nodes):
                defined.add(function.name)
    return tuple(sorted(defined - (used_in_kernels - launched)))


def _name(node: ast.AST) -> str:
    return getattr(node, "id", "") or getattr(node, "attr", "")
