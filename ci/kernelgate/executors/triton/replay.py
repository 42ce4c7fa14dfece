"""Makes the interpreter several times faster: a statement goes through Triton's front end once, and is then replayed.

Given the types of the variables that it reads, a statement always asks the builder for the same operations, unless it
branches or loops on a value. So we record those operations, and run them again on the next program's values.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import triton.language as tl

_NEVER_CONSTANT = re.compile("program|load|store|atomic|print")  # in the name of an operation


def type_key(value: Any) -> object:
    """Equal for two values that the front end treats alike."""
    if isinstance(value, tl.tensor):
        if not (key := vars(value.type).get("key")):
            key = vars(value.type)["key"] = str(value.type)
        return key
    if isinstance(value, tl.tuple):
        return str(value.type.fields), *map(type_key, value.values)
    is_constant = isinstance(value, tl.constexpr) or not isinstance(value, tl.core.base_value)
    return repr(value) if is_constant else value.type.mangle()


def handles_of(values: Sequence[Any]) -> list[Any]:
    handles: list[Any] = []
    for value in values:
        if isinstance(value, tl.tuple):
            handles += handles_of(value.values)
        elif isinstance(value, tl.core.base_value):
            value._flatten_ir(handles)
    return handles


def with_handles(templates: Sequence[Any], handles: Sequence[Any]) -> list[Any]:
    """Values like the templates, made of these handles."""
    remaining = list(handles)
    return [_with_handles(template, remaining) for template in templates]


def _with_handles(template: Any, handles: list[Any]) -> Any:
    if type(template) is tl.tensor:
        tensor = object.__new__(tl.tensor)  # the constructor takes longer than most operations
        vars(tensor).update(vars(template), handle=handles.pop(0))
        return tensor
    if isinstance(template, tl.tuple):
        return tl.tuple([_with_handles(item, handles) for item in template.values], template.type)
    if isinstance(template, tl.constexpr) or not isinstance(template, tl.core.base_value):
        return template
    value, used = template.type._unflatten_ir(handles, 0)
    del handles[:used]
    return value


class _Operation(NamedTuple):
    function: Callable[..., Any]
    arguments: list[int]  # each is the number of a slot
    results: list[int]
    line: str


def _as_list(*items: Any) -> list[Any]:
    return list(items)


@dataclass
class Recording:
    """Slots hold a statement's inputs, then its constants and each operation's results as they came."""

    slots: list[Any]
    steps: int = 0  # the statements of the functions that it calls
    line: str = ""  # of the operation that failed
    _operations: list[_Operation] = field(default_factory=list)
    _outputs: Sequence[Any] = ()
    _output_slots: Sequence[int] = ()

    def __post_init__(self) -> None:
        self._inputs = len(self.slots)
        self._varying = {id(handle): number for number, handle in enumerate(self.slots)}

    def add(self, function: Callable[..., Any], arguments: Sequence[Any], result: Any, line: str) -> None:
        """An operation on constants is left out. Its result is one more constant."""
        if _NEVER_CONSTANT.search(function.__name__) or any(map(self._varies, arguments)):
            results = result if isinstance(result, tuple) else () if result is None else (result,)
            numbers = [self._slot(argument, line) for argument in arguments]
            self._operations.append(_Operation(function, numbers, [self._new_slot(r) for r in results], line))

    def _varies(self, argument: Any) -> bool:
        return any(map(self._varies, argument)) if type(argument) is list else id(argument) in self._varying

    def _new_slot(self, value: Any) -> int:
        self.slots.append(value)
        self._varying[id(value)] = len(self.slots) - 1
        return len(self.slots) - 1

    def _slot(self, argument: Any, line: str = "") -> int:
        if id(argument) in self._varying:
            return self._varying[id(argument)]
        if self._varies(argument):  # a list
            items = [self._slot(item) for item in argument]
            self._operations.append(_Operation(_as_list, items, [self._new_slot(list(argument))], line))
        else:
            self.slots.append(argument)
        return len(self.slots) - 1

    def finish(self, outputs: Sequence[Any]) -> None:
        self._outputs, self._output_slots = outputs, [self._slot(handle) for handle in handles_of(outputs)]
        for number in self._varying.values():
            self.slots[number] = None

    def replay(self, inputs: list[Any]) -> list[Any]:
        slots = inputs + self.slots[self._inputs :]
        for function, arguments, results, line in self._operations:
            try:
                result = function(*[slots[number] for number in arguments])
            except Exception:
                self.line = line
                raise
            for number, value in zip(results, result if type(result) is tuple else (result,), strict=False):
                slots[number] = value
        return with_handles(self._outputs, [slots[number] for number in self._output_slots])


class RecordingBuilder:
    """Stands between the front end and the builder."""

    def __init__(self, builder: Any, line: Callable[[], str]) -> None:
        self.inner, self._line = builder, line
        self.recording: Recording | None = None

    def __getattr__(self, name: str) -> Any:
        if not callable(function := getattr(self.inner, name)):
            return function

        def recorded(*arguments: Any) -> Any:
            recording, self.recording = self.recording, None  # a reduction runs statements of its own
            try:
                result = function(*arguments)
            finally:
                self.recording = recording
            if recording:
                recording.add(function, arguments, result, self._line())
            return result

        setattr(self, name, recorded)
        return recorded
