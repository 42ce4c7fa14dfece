"""Digests of a Python file that leave out its comments and its layout, and keep its Triton kernels apart."""

import ast
import warnings
from collections import defaultdict
from dataclasses import dataclass

from kernelgate.files import digest

_TRITON = {"triton.jit", "gluon.jit"}  # a bare `jit` may be another library's, whose launches we do not see


@dataclass(frozen=True)
class Body:
    """Of a `@triton.jit` function."""

    digest: str
    names: frozenset[str]  # all that it uses


@dataclass(frozen=True)
class Module:
    host: str  # the digest of all but the bodies
    bodies: dict[str, list[Body]]
    # The names that the host code uses other than in a launch. Such a function can reach a kernel in ways unseen.
    names: frozenset[str]


def read(source: bytes, *, has_triton: bool) -> Module | None:
    """None if it is not valid Python. Without `has_triton`, a kernel is host code like any other."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        bodies = defaultdict(list)
        for node in ast.walk(tree) if has_triton else ():
            if isinstance(node, ast.FunctionDef) and _is_tritons(node):
                body, node.body = ast.Module(node.body, []), []
                bodies[node.name].append(Body(digest(ast.dump(body)), _names(body)))
        interpreter = source.partition(b"\n")[0].hex() if source.startswith(b"#!") else ""
        return Module(digest(interpreter, ast.dump(tree)), dict(bodies), _names(tree) if has_triton else frozenset())
    except (SyntaxError, ValueError, RecursionError):
        return None


def _is_tritons(function: ast.FunctionDef) -> bool:
    return any(ast.unparse(getattr(decorator, "func", decorator)) in _TRITON for decorator in function.decorator_list)


def _names(tree: ast.Module) -> frozenset[str]:
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    launched, names = {call.value for call in calls if isinstance(call, ast.Subscript)}, set()
    for node in (node for node in ast.walk(tree) if node not in launched):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
                names.add(name)
            case ast.alias(name=name, asname=str()):
                names.add(name)
    return frozenset(names)
