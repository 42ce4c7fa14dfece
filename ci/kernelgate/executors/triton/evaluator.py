"""Runs a kernel's programs, one after another.

Triton's own front end evaluates the expressions, so types, constants and library calls are the compiler's. Only the
control flow is replaced: a branch or a loop is taken, where the front end would emit it.
"""

import ast
import copy
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import triton
import triton.language as tl
from triton._C.libtriton import ir
from triton.compiler.code_generator import CodeGenerator
from triton.compiler.compiler import make_backend
from triton.compiler.errors import CompilationError
from triton.runtime.interpreter import TensorHandle

from kernelgate.errors import GateError
from kernelgate.executors.triton import current
from kernelgate.executors.triton.builder import Builder, NotScalar, Semantic, converted, numpy_type
from kernelgate.executors.triton.memory import Memory
from kernelgate.executors.triton.replay import Recording, RecordingBuilder, handles_of, type_key, with_handles

_TRITON = str(Path(triton.__file__).parent)
_PROGRAMS_TO_JUDGE_BY = 8  # then a launch is given up if, at this rate, it would take twice the steps that are left
_CONTROL_FLOW = ast.If, ast.For, ast.While, ast.Return, ast.With
_RETURNS_CONSTANTS = hasattr(CodeGenerator, "decide_return_type")  # older versions turn them into tensors


class Kernel:
    """One specialization of a `@triton.jit` function."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._source, self._backend = source, make_backend(metadata.target)
        self.options = self._backend.parse_options(metadata._asdict() | {"sanitize_overflow": False})
        self.builder = Builder()
        self.builder.options, self.builder.module_map = self.options, self._backend.get_module_map()
        self.builder.codegen_fns = self._backend.get_codegen_implementation(self.options)
        self.recorder = RecordingBuilder(self.builder, self.line)
        self.semantic = Semantic(self.recorder)
        self._failed_line = ""
        self._functions: dict[int, _Function] = {}
        self.calls: list[_Function] = []  # outermost first

    def launch(self, grid: tuple[int, int, int], arguments: Sequence[Any]) -> None:
        function, run = self._source.fn, current()
        if function.is_gluon():
            run.give_up(f"{function.__name__} is a Gluon kernel, which Triton cannot interpret")
        self.builder.memory, self._failed_line, self.recorder.recording = Memory(), "", None
        values = [
            self._argument(name, self._source.signature[name], arguments[index])
            for index, name in enumerate(function.arg_names)
        ]
        self.builder.set_grid_dim(*grid)
        first_step = run.steps
        with np.errstate(all="ignore"):
            places = ((x, y, z) for z in range(grid[2]) for y in range(grid[1]) for x in range(grid[0]))
            for done, place in enumerate(places, 1):
                self.builder.set_grid_idx(*place)
                self._run_program(values)
                projected = (run.steps - first_step) * math.prod(grid) / done
                if done >= _PROGRAMS_TO_JUDGE_BY and run.limits and projected > 2 * (run.limits.steps - first_step):
                    self.run_out_of_steps()

    def _run_program(self, values: Sequence[Any]) -> None:
        name = self._source.fn.__name__
        try:
            self.function(self._source.fn).call(values)
        except GateError as error:
            current().fail(error.code, f"{self._failed_line}: {error} ({name}, program {self.builder.grid_idx}).")
        except Exception as error:  # it has compiled, so the interpreter is what fails
            cause = str(error) if isinstance(error, NotImplementedError) else f"{type(error).__name__}: {error}"
            current().give_up(f"Triton's interpreter cannot run {self._failed_line}: {cause.splitlines()[0]}")

    def run_out_of_steps(self) -> NoReturn:
        limits = current().limits
        current().give_up(f"too large: its kernels take over {limits.steps if limits else 0:,} steps")

    def function(self, jit_function: Any) -> "_Function":
        if id(jit_function) not in self._functions:
            self._functions[id(jit_function)] = _Function(self, jit_function)
        return self._functions[id(jit_function)]

    def note_failure(self, error: Exception, line: str) -> None:
        self._failed_line = self._failed_line or ("" if isinstance(error, NotScalar) else line)

    def line(self) -> str:
        """The innermost line that is not Triton's own."""
        own = [call for call in self.calls if not call.file_name.startswith(_TRITON)] or self.calls
        return f"{Path(own[-1].file_name).name}:{own[-1].begin_line + own[-1].line}"

    def _argument(self, name: str, kind: Any, value: Any) -> Any:
        """`kind` is Triton's name of the type that it compiled for."""
        if isinstance(kind, tuple):
            items = [
                self._argument(f"{name}[{index}]", *pair) for index, pair in enumerate(zip(kind, value, strict=True))
            ]
            return tl.tuple(items, tl.tuple_type([item.type for item in items], getattr(value, "_fields", None)))
        if kind == "constexpr":
            return _as_triton_value(value)
        if kind.startswith("tensordesc"):
            return self._descriptor(name, value)
        data_type = tl.str_to_ty(kind, None)
        if data_type.is_ptr():
            address = self.builder.memory.pointer_to(name, getattr(value, "base", value))
            return tl.tensor(TensorHandle(np.array([address], np.uint64), data_type), data_type)
        return tl.tensor(TensorHandle(converted(np.array([value]), data_type), data_type), data_type)

    def _descriptor(self, name: str, host: Any) -> Any:
        base = self._argument(name, triton.runtime.jit.mangle_type(host.base), host.base)
        sizes = ([tl.constexpr(size) for size in sizes] for sizes in (host.shape, host.strides, host.block_shape))
        descriptor = self.semantic.make_tensor_descriptor(base, *sizes, host.padding)
        descriptor.handle.round_f32_to_tf32 = getattr(host, "round_f32_to_tf32", False)
        return descriptor


def _as_triton_value(value: Any) -> Any:
    if isinstance(value, tuple):
        items = list(map(_as_triton_value, value))
        return tl.tuple(items, tl.tuple_type([item.type for item in items], getattr(value, "_fields", None)))
    return value if isinstance(value, tl.core.base_value) else tl.constexpr(value)


class _Return(BaseException):
    def __init__(self, value: Any) -> None:
        self.value = value


@cache
def _names_in(node: ast.AST) -> tuple[list[str], list[str]]:
    """All of them, and those that it assigns to."""
    names = [name for name in ast.walk(node) if isinstance(name, ast.Name)]
    return sorted({name.id for name in names}), sorted({name.id for name in names if isinstance(name.ctx, ast.Store)})


class _Function(CodeGenerator):  # type: ignore[misc]
    lscope: dict[str, Any]

    def __init__(self, kernel: Kernel, function: Any) -> None:
        lines, first_line = inspect.getsourcelines(function.fn)
        decorators = next(index for index, line in enumerate(lines) if line.lstrip().startswith("def "))
        super().__init__(
            ir.context(),
            None,
            function.get_capture_scope(),
            function.__name__,
            function,
            options=kernel.options,
            codegen_fns=kernel.builder.codegen_fns,
            module_map=kernel.builder.module_map,
            is_gluon=False,
            file_name=function.fn.__code__.co_filename,
            begin_line=first_line + decorators,
        )
        self._kernel, self.builder, self.semantic = kernel, kernel.recorder, kernel.semantic
        self.module = self.context = None  # or the bindings report them as leaked at the exit
        self._recordings: dict[object, Recording | None] = {}  # None: it branches or loops on a value
        self._globals = self.builtin_namespace | self.gscope
        self.dereference_name = lambda name: self.lscope[name] if name in self.lscope else self._globals[name]
        # The compiler has checked and printed these already.
        silent = dict.fromkeys((tl.static_assert, tl.static_print), lambda *_: None)
        self.statically_implemented_functions = CodeGenerator.statically_implemented_functions | silent
        self._body, self.line = function.parse().body[0].body, 1

    def call(self, values: Sequence[Any]) -> Any:
        outer, self.lscope = self.lscope, dict(zip(self.jit_fn.arg_names, values, strict=True))
        self._kernel.calls.append(self)
        try:
            self.visit_compound_statement(self._body)
        except _Return as returned:
            return returned.value
        except Exception as error:
            self._kernel.note_failure(error, self._kernel.line())
            raise
        finally:
            self.lscope = outer
            self._kernel.calls.pop()

    def call_JitFunction(self, function: Any, args: Any, kwargs: Any, caller_context: Any = None) -> Any:
        bound = function.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return self._kernel.function(function).call([_as_triton_value(value) for value in bound.arguments.values()])

    def call_Function(self, node: Any, function: Any, args: Any, kwargs: Any) -> Any:
        self.line = getattr(node, "lineno", self.line)
        try:
            return super().call_Function(node, function, args, kwargs)
        except CompilationError as error:
            raise error.__cause__ or error from None

    def visit(self, node: ast.AST | None) -> Any:
        return node and getattr(self, f"visit_{type(node).__name__}")(node)

    def visit_compound_statement(self, statements: Sequence[ast.stmt]) -> None:
        run = current()
        for statement in statements:
            self.line = statement.lineno
            run.steps += 1
            if run.limits and run.steps > run.limits.steps:
                self._kernel.run_out_of_steps()
            if isinstance(statement, _CONTROL_FLOW):
                self.visit(statement)
            else:
                self._evaluate(statement)

    def _evaluate(self, node: ast.AST, compute: Callable[[], Any] | None = None) -> Any:
        """Visit the node or call `compute`, or else replay what that did for variables of the same types."""
        compute = compute or partial(self.visit, node)
        if self._kernel.recorder.recording:  # of a statement that calls this function
            return compute()
        names, assigned = _names_in(node)
        inputs = [self.lscope.get(name) for name in names]
        key = node, *map(type_key, inputs)
        if key not in self._recordings:
            return self._record(key, node, compute)
        if not (recording := self._recordings[key]):
            return compute()
        try:
            value, *values = recording.replay(handles_of(inputs))
        except Exception as error:
            self._kernel.note_failure(error, recording.line)
            raise
        self.lscope.update(zip(assigned, values, strict=True))
        current().steps += recording.steps
        return value

    def _record(self, key: object, node: ast.AST, compute: Callable[[], Any]) -> Any:
        recorder, run, (names, assigned) = self._kernel.recorder, current(), _names_in(node)
        inputs = {name: self.lscope[name] for name in names if name in self.lscope}
        # Each input gets a handle of its own, since two that are the same now need not be next time.
        copies = [copy.copy(handle) for handle in handles_of(list(inputs.values()))]
        self.lscope.update(zip(inputs, with_handles(list(inputs.values()), copies), strict=True))
        recorder.recording, first_step = (recording := Recording(copies)), run.steps
        value = compute()
        self._recordings[key] = recording if recorder.recording is recording else None
        if recorder.recording is recording:
            recording.finish([value, *map(self.lscope.get, assigned)])
            recording.steps, recorder.recording = run.steps - first_step, None
        return value

    def _is_true(self, condition: Any) -> bool:
        return bool(self._value_of(condition) if isinstance(condition, tl.tensor) else condition)

    def _value_of(self, scalar: Any) -> Any:
        self._kernel.recorder.recording = None  # what follows depends on it
        if scalar.handle.data.size > 1:
            raise NotScalar
        return scalar.handle.data.item()

    def _test(self, node: ast.If | ast.While) -> bool:
        def condition() -> Any:
            value = self.visit(node.test)
            return value.condition if isinstance(value, tl.condition) else value

        return self._is_true(self._evaluate(node.test, condition))

    def visit_Return(self, node: ast.Return) -> NoReturn:
        value = node.value and self._evaluate(node.value)
        raise _Return(value if value is None or _RETURNS_CONSTANTS else self._as_tensors(value))

    def _as_tensors(self, value: Any) -> Any:
        if isinstance(value, tl.tuple):
            items = list(map(self._as_tensors, value))
            return tl.tuple(items, tl.tuple_type([item.type for item in items], value.type.fields))
        return self.semantic.to_tensor(value) if isinstance(value, tl.constexpr | int | float) else value

    def visit_If(self, node: ast.If) -> None:
        self.visit_compound_statement(node.body if self._test(node) else node.orelse)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        condition = self.visit(node.test)
        value = self.visit(node.body if self._is_true(condition) else node.orelse)
        return self.semantic.to_tensor(value) if isinstance(condition, tl.tensor) else value

    def visit_While(self, node: ast.While) -> None:
        for _ in self._in_loop_scope(iter(partial(self._test, node), False)):
            self.visit_compound_statement(node.body)

    def visit_For(self, node: Any) -> None:
        bounds = self._evaluate(node.iter, partial(self._bounds, node.iter)).values
        if isinstance(bounds[0], tl.constexpr):
            indices: Iterable[Any] = map(tl.constexpr, range(*(bound.value for bound in bounds)))
        else:
            kind, numbers = bounds[0].dtype, range(*map(self._value_of, bounds))
            handles = (TensorHandle(np.array([number], numpy_type(kind)), kind) for number in numbers)
            indices = self._in_loop_scope(with_handles(bounds[:1], [handle])[0] for handle in handles)
        for index in indices:
            self.lscope[node.target.id] = index
            self.visit_compound_statement(node.body)

    def _bounds(self, call: ast.Call) -> Any:
        """The start, end and step: constants for a static range, and otherwise tensors of the index's type."""
        kind, arguments = self.visit(call.func), [self.visit(argument) for argument in call.args]
        loop = (tl.range if kind is range else kind)(*arguments, **dict(map(self.visit, call.keywords)))
        if kind is tl.static_range:
            return tl.tuple([loop.start, loop.end, loop.step])
        bounds = [self.semantic.to_tensor(bound) for bound in (loop.start, loop.end, loop.step)]
        index_type = reduce(self.semantic.integer_promote_impl, (bound.dtype for bound in bounds))
        return tl.tuple([self.semantic.cast(bound, index_type) for bound in bounds])

    def _in_loop_scope(self, turns: Iterable[Any]) -> Iterator[Any]:
        """What a loop's body defines is gone at the end of each turn."""
        outer = set(self.lscope)
        for turn in turns:
            yield turn
            self.lscope = {name: value for name, value in self.lscope.items() if name in outer}
