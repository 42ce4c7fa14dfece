"""Runs a kernel's programs, one after another.

Triton's own front end evaluates the expressions, so types, constants and library calls are the compiler's. Only the
control flow is replaced: a branch or a loop is taken, where the front end would emit it.
"""

import ast
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import triton
import triton.language as tl
from triton._C.libtriton import ir
from triton.compiler.code_generator import CodeGenerator
from triton.compiler.compiler import make_backend
from triton.runtime.interpreter import TensorHandle

from kernelgate.errors import GateError
from kernelgate.executors.triton import current
from kernelgate.executors.triton.builder import Builder, NotScalar, Semantic, converted
from kernelgate.executors.triton.memory import Memory

_TRITON = str(Path(triton.__file__).parent)
_PROGRAMS_TO_JUDGE_BY = 8  # then a launch is given up if, at this rate, it would take twice the steps that are left
_RETURNS_CONSTANTS = hasattr(CodeGenerator, "decide_return_type")  # older versions turn them into tensors


class Kernel:
    """One specialization of a `@triton.jit` function."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._source, self._backend = source, make_backend(metadata.target)
        self.options = self._backend.parse_options(metadata._asdict() | {"sanitize_overflow": False})
        self.builder = Builder()
        self.builder.options, self.builder.module_map = self.options, self._backend.get_module_map()
        self.builder.codegen_fns = self._backend.get_codegen_implementation(self.options)
        self.semantic = Semantic(self.builder)
        self._functions: dict[int, _Function] = {}
        self.calls: list[_Function] = []  # outermost first

    def launch(self, grid: tuple[int, int, int], arguments: Sequence[Any]) -> None:
        function, run = self._source.fn, current()
        if function.is_gluon():
            run.give_up(f"{function.__name__} is a Gluon kernel, which Triton cannot interpret")
        self.builder.memory, self.calls = Memory(), []
        values = [
            self._argument(name, self._source.signature[name], arguments[index])
            for index, name in enumerate(function.arg_names)
        ]
        self.builder.set_grid_dim(*grid)
        first_step = run.steps
        with np.errstate(all="ignore"):
            for done, (z, y, x) in enumerate(product(*map(range, reversed(grid))), 1):
                self.builder.set_grid_idx(x, y, z)
                self._run_program(values)
                projected = (run.steps - first_step) * math.prod(grid) / done
                if done >= _PROGRAMS_TO_JUDGE_BY and run.limits and projected > 2 * (run.limits.steps - first_step):
                    self.run_out_of_steps()

    def _run_program(self, values: Sequence[Any]) -> None:
        name = self._source.fn.__name__
        try:
            self.function(self._source.fn).call(values)
        except GateError as error:
            current().fail(error.code, f"{self._line()}: {error} ({name}, program {self.builder.grid_idx}).")
        except Exception as error:  # it has compiled, so the interpreter is what fails
            cause = str(error) if isinstance(error, NotImplementedError) else f"{type(error).__name__}: {error}"
            current().give_up(f"Triton's interpreter cannot run {self._line()}: {cause.splitlines()[0]}")

    def run_out_of_steps(self) -> NoReturn:
        limits = current().limits
        current().give_up(f"too large: its kernels take over {limits.steps if limits else 0:,} steps")

    def function(self, jit_function: Any) -> "_Function":
        if id(jit_function) not in self._functions:
            self._functions[id(jit_function)] = _Function(self, jit_function)
        return self._functions[id(jit_function)]

    def _line(self) -> str:
        """The innermost line that is not Triton's own."""
        own = [call for call in self.calls if not call.file_name.startswith(_TRITON)] or self.calls
        return f"{Path(own[-1].file_name).name}:{own[-1].begin_line + own[-1].line}" if own else "its start"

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
def _hidden_parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(name for name in ("_semantic", "_generator") if name in inspect.signature(function).parameters)


@cache
def _context() -> Any:
    ir.load_dialects(context := ir.context())
    return context


class _Function(CodeGenerator):  # type: ignore[misc]
    lscope: dict[str, Any]

    def __init__(self, kernel: Kernel, function: Any) -> None:
        lines, first_line = inspect.getsourcelines(function.fn)
        decorators = next(index for index, line in enumerate(lines) if line.lstrip().startswith("def "))
        super().__init__(
            _context(),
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
        self._kernel, self.builder, self.semantic = kernel, kernel.builder, kernel.semantic
        self._hidden = {"_semantic": self.semantic, "_generator": self}
        self._globals = self.builtin_namespace | self.gscope
        self.dereference_name = lambda name: self.lscope[name] if name in self.lscope else self._globals[name]
        # The compiler has checked and printed these already.
        silent = dict.fromkeys((tl.static_assert, tl.static_print), lambda *_: None)
        self.statically_implemented_functions = CodeGenerator.statically_implemented_functions | silent
        self._body, self.line = function.parse().body[0].body, 1

    def call(self, values: Sequence[Any]) -> Any:
        outer, self.lscope = self.lscope, dict(zip(self.jit_fn.arg_names, values, strict=True))
        self._kernel.calls.append(self)  # and an error leaves it there
        try:
            self.visit_compound_statement(self._body)
            result = None
        except _Return as returned:
            result = returned.value
        finally:
            self.lscope = outer
        self._kernel.calls.pop()
        return result

    def call_JitFunction(self, function: Any, args: Any, kwargs: Any, caller_context: Any = None) -> Any:
        bound = function.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return self._kernel.function(function).call([_as_triton_value(value) for value in bound.arguments.values()])

    def call_Function(self, node: Any, function: Any, args: Any, kwargs: Any) -> Any:
        """As the front end does, but each signature is read only once."""
        is_method = inspect.ismethod(function) and isinstance(function.__self__, tl.core.base_value)
        if not (is_method or (inspect.isfunction(function) and tl.core.is_builtin(function))):
            return super().call_Function(node, function, args, kwargs)
        self.line = getattr(node, "lineno", self.line)
        hidden = _hidden_parameters(function.__func__ if is_method else function)
        result = function(*args, **{name: self._hidden[name] for name in hidden}, **kwargs)
        return tl.tuple(result) if isinstance(result, tuple) else result

    def visit(self, node: ast.AST | None) -> Any:
        return node and getattr(self, f"visit_{type(node).__name__}")(node)

    def visit_compound_statement(self, statements: Sequence[ast.stmt]) -> None:
        run = current()
        for statement in statements:
            self.line = statement.lineno
            run.steps += 1
            if run.limits and run.steps > run.limits.steps:
                self._kernel.run_out_of_steps()
            self.visit(statement)

    def visit_AugAssign(self, node: Any) -> None:
        value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
        self.visit_Assign(ast.Assign([node.target], value, lineno=node.lineno))

    def visit_Return(self, node: ast.Return) -> NoReturn:
        value = self.visit(node.value)
        raise _Return(value if value is None or _RETURNS_CONSTANTS else self._as_tensors(value))

    def _as_tensors(self, value: Any) -> Any:
        if isinstance(value, tl.tuple):
            items = list(map(self._as_tensors, value))
            return tl.tuple(items, tl.tuple_type([item.type for item in items], value.type.fields))
        return self.semantic.to_tensor(value) if isinstance(value, tl.constexpr | int | float) else value

    def visit_If(self, node: ast.If) -> None:
        self.visit_compound_statement(node.body if _is_true(self.visit(node.test)) else node.orelse)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        condition = self.visit(node.test)
        value = self.visit(node.body if _is_true(condition) else node.orelse)
        return self.semantic.to_tensor(value) if isinstance(condition, tl.tensor) else value

    def visit_While(self, node: ast.While) -> None:
        for _ in self._in_loop_scope(iter(lambda: _is_true(self.visit(node.test)), False)):
            self.visit_compound_statement(node.body)

    def visit_For(self, node: Any) -> None:
        kind, arguments = self.visit(node.iter.func), [self.visit(argument) for argument in node.iter.args]
        loop = (tl.range if kind is range else kind)(*arguments, **dict(map(self.visit, node.iter.keywords)))
        bounds = loop.start, loop.end, loop.step
        if kind is tl.static_range:
            indices: Iterable[Any] = (tl.constexpr(index) for index in range(*(bound.value for bound in bounds)))
        else:
            indices = self._in_loop_scope(self._indices(bounds))
        for index in indices:
            self.lscope[node.target.id] = index
            self.visit_compound_statement(node.body)

    def _indices(self, bounds: Sequence[Any]) -> Iterator[Any]:
        start, end, step = map(self.semantic.to_tensor, bounds)
        kind = self.semantic.integer_promote_impl(
            self.semantic.integer_promote_impl(start.dtype, end.dtype), step.dtype
        )
        for index in range(*(bound.handle.data.item() for bound in (start, end, step))):
            yield tl.tensor(TensorHandle(converted(np.array([index]), kind), kind), kind)

    def _in_loop_scope(self, turns: Iterable[Any]) -> Iterator[Any]:
        """What a loop's body defines is gone at the end of each turn."""
        outer = set(self.lscope)
        for turn in turns:
            yield turn
            self.lscope = {name: value for name, value in self.lscope.items() if name in outer}


def _is_true(condition: Any) -> bool:
    condition = condition.condition if isinstance(condition, tl.condition) else condition
    if not isinstance(condition, tl.tensor):
        return bool(condition)
    if condition.handle.data.size > 1:
        raise NotScalar
    return bool(condition.handle.data.item())
