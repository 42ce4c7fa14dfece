"""What a test's own code did: whether it reached an assertion, caught one that failed, or was never collected."""

import ast
import re
import sys
import sysconfig
import threading
import traceback
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from kernelgate.evidence.doubts import Doubt, Kind
from kernelgate.testing.record import CaseRecord

_LIBRARIES = str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), "<"
_ASSERTING_CALL = re.compile(r"(?i)assert|raises|gradcheck|opcheck")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@contextmanager
def watching(case: CaseRecord) -> Iterator[None]:
    """Note each assertion that the test's code reaches or fails during the block, whichever library makes it."""

    @cache
    def is_test_code(file: str) -> bool:
        is_library = file.startswith(_LIBRARIES) or "-packages/" in file
        return Path(file) == case.file or not (is_library or any(map(Path(file).is_relative_to, case.sources)))

    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        return on_event if is_test_code(frame.f_code.co_filename) else None

    def on_event(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            case.conduct.has_asserted |= frame.f_lineno in _asserting_lines(frame.f_code.co_filename)
            frame.f_trace_lines = not case.conduct.has_asserted
        elif event == "exception" and isinstance(argument[1], AssertionError) and argument[1] not in case.failures:
            case.failures.append(argument[1])
        return on_event

    if tracer := sys.gettrace():  # a debugger or coverage, unless it is our own
        case.conduct.has_asserted |= getattr(tracer, "__module__", "") != __name__
        yield
        return
    threading.settrace(on_call)
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(None)
        threading.settrace(None)


def note_swallowed(case: CaseRecord) -> None:
    """For a case that has passed. `pytest.raises` is the way to say that a failure is meant."""
    for failure in case.failures:
        if (catcher := failure.__traceback__) is None:  # unittest's assertRaises drops it
            continue
        file, line = catcher.tb_frame.f_code.co_filename, catcher.tb_lineno
        if "/_pytest/" not in file and line not in _expecting_lines(file):
            first_line = str(failure).strip().partition("\n")[0]
            case.doubt(Kind.SWALLOWED_FAILURE, f"a check failed, and {Path(file).name}:{line} caught it: {first_line}")
    for thread, frame in sys._current_frames().items():
        files = (outer.f_code.co_filename for outer, _ in traceback.walk_stack(frame))
        if thread != threading.get_ident() and str(case.file) in files:
            case.doubt(Kind.STILL_RUNNING, "a thread was still in the test's code when the case ended.")


def uncollected(file: Path, collected: Collection[str]) -> Iterator[Doubt]:
    """The functions in a test file that are named like tests, but gave no case."""
    for scope in ast.walk(_tree(str(file))):
        body = scope.body if isinstance(scope, ast.Module | ast.ClassDef | _Function) else []
        tests = [node for node in body if isinstance(node, _Function) and _is_test(node, scope)]
        for name, times in Counter(node.name for node in tests).items():
            if times > 1:
                message = f"{file.name} defines {name} {times} times, and only the last one runs."
            elif name not in collected:
                message = f"{file.name} defines {name}, but pytest did not collect it."
            else:
                continue
            yield Doubt(code=Kind.UNCOLLECTED_TEST, message=message, case=name)


def _is_test(function: _Function, scope: ast.AST) -> bool:
    """A function inside another one is a helper, if that one uses it."""
    is_used = isinstance(scope, _Function) and any(getattr(node, "id", "") == function.name for node in ast.walk(scope))
    is_fixture = any("fixture" in ast.unparse(decorator) for decorator in function.decorator_list)
    return function.name.startswith("test") and not is_used and not is_fixture


@cache
def _tree(file: str) -> ast.Module:
    with suppress(OSError, SyntaxError, ValueError):
        return ast.parse(Path(file).read_bytes())
    return ast.Module([], [])


@cache
def _asserting_lines(file: str) -> set[int]:
    """The lines of `assert`, of calls such as `assert_close`, and of an `if` that leads to a failure."""
    lines = set[int]()
    for node in ast.walk(_tree(file)):
        if isinstance(node, ast.Assert) or (isinstance(node, ast.Call) and _ASSERTING_CALL.search(_called(node))):
            lines.update(range(node.lineno, (node.end_lineno or 0) + 1))
        elif isinstance(node, ast.If) and any(map(_fails, (*node.body, *node.orelse))):
            lines.update(range(node.lineno, (node.test.end_lineno or 0) + 1))
    return lines


def _fails(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Raise) or _called(getattr(statement, "value", None)) == "fail"


def _called(node: ast.AST | None) -> str:
    function = getattr(node, "func", None)
    return getattr(function, "attr", "") or getattr(function, "id", "")


@cache
def _expecting_lines(file: str) -> set[int]:
    blocks = (node for node in ast.walk(_tree(file)) if isinstance(node, ast.With))
    expecting = (block for block in blocks if any("raises" in ast.unparse(item).lower() for item in block.items))
    return {line for block in expecting for line in range(block.lineno, (block.end_lineno or 0) + 1)}
