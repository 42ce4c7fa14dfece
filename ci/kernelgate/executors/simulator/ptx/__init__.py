"""Translates PTX kernels to C++ that runs on the simulator's runtime. README.md has the outline."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelgate.errors import GateError
from kernelgate.executors.simulator.abi import ENTRY_PREFIX
from kernelgate.executors.simulator.ptx import arithmetic, matrices, memory, statements, threads
from kernelgate.executors.simulator.ptx.description import (
    DYNAMIC_OFFSET,
    SHARED_STRIDE,
    VARIABLES,
    Description,
    SharedArray,
    TranslatedKernel,
)
from kernelgate.executors.simulator.ptx.module import Function, Module, Variable
from kernelgate.executors.simulator.ptx.operands import Operands
from kernelgate.executors.simulator.ptx.statements import NO_LINE, Instruction, Label, Scope, Unknown

INCLUDE = Path(__file__).with_name("include")
RUNTIME = Path(__file__).with_name("runtime")
_TRANSLATIONS = arithmetic.TRANSLATIONS | memory.TRANSLATIONS | threads.TRANSLATIONS | matrices.TRANSLATIONS
_RESULT_IS_USED = re.compile(rf"{memory.RESULT_IS_USED}\((\w+)\)")
_MOST_SITES = 1 << 22  # that a Stamp can hold
_MOST_THREADS = 1024
_LONG_SITES = 600


def translate(module: Module, symbols: Sequence[str]) -> tuple[str, Description]:
    """C++ for these kernels and all that they call. An unknown instruction is a finding only if a thread reaches it."""
    translation = _Translation(module)
    kernels = {symbol: translation.add_kernel(symbol) for symbol in symbols}
    if len(translation.sites) > _MOST_SITES:
        raise GateError("unsupported", f"the simulator takes {_MOST_SITES:,} instructions at once, and these are more.")
    sites, lines = tuple(translation.sites), tuple(translation.lines)
    return translation.source, Description(kernels=kernels, lines=lines, sites=sites, unknown=translation.unknown)


class _Translation:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines, self.sites, self.unknown = {NO_LINE: 0}, [0], dict[int, str]()  # site 0 stands for no instruction
        self._variables = {variable: number for number, variable in enumerate(module.variables)}
        self._shared: dict[Variable, int] = {}
        self._names: dict[Function, str] = {}
        self._uses: dict[Function, dict[Function | Variable, None]] = {}  # of each function that is translated
        self._used: dict[Function | Variable, None] = {}  # by the one that is being translated
        self._definitions: list[str] = []

    @property
    def source(self) -> str:
        table = f"KG_EXPORT u64 {VARIABLES}[];\nu64 {VARIABLES}[{len(self._variables) + 1}];"
        declarations = [f"static void {name}(char**, u32);" for name in self._names.values()]
        head = f'#define KG_IS_LONG {int(len(self.sites) > _LONG_SITES)}\n#include "kernel.h"'
        return "\n".join([head, table, *declarations, *self._definitions, ""])

    def address(self, variable: Variable) -> str:
        if variable.space != "shared":
            return f"{VARIABLES}[{self._variables[variable]}]"
        if not variable.size:
            return str(DYNAMIC_OFFSET)
        self._used[variable] = None
        return str(self._shared.setdefault(variable, DYNAMIC_OFFSET + SHARED_STRIDE * (1 + len(self._shared))))

    def name(self, function: Function) -> str:
        self._used[function] = None
        return self._names.setdefault(function, f"function{len(self._names)}")

    def add_kernel(self, symbol: str) -> TranslatedKernel:
        kernel = self.module.kernel(symbol)
        if kernel is None:
            raise GateError("unsupported", f"the PTX has no kernel {symbol}.")
        self._used = {}
        call = f"begin_thread(); {self.name(kernel)}(arguments - 1, 0);"
        self._definitions.append(
            f'KG_EXPORT void entry{self.name(kernel)}(char** arguments) asm("{ENTRY_PREFIX}{symbol}");'
        )
        self._definitions.append(f"void entry{self.name(kernel)}(char** arguments) {{ {call} }}")
        reached: list[Function | Variable] = [kernel]
        known = set(reached)
        for item in reached:
            if isinstance(item, Function):
                if item not in self._uses:
                    self._used = self._uses[item] = {}
                    self._definitions.append("\n".join(self._function(item)))
                reached += [used for used in self._uses[item] if used not in known]
                known.update(self._uses[item])
        variables = [item for item in reached if isinstance(item, Variable)]
        required = kernel.block_size("reqntid")
        return TranslatedKernel(
            parameter_bytes=tuple(_parameter(text).size for text in kernel.parameters),
            max_threads=min(math.prod(required or kernel.block_size("maxntid") or [_MOST_THREADS]), _MOST_THREADS),
            required_block=required,
            shared=tuple(
                SharedArray(symbol=array.name, offset=self._shared[array], size=array.size)
                for array in variables
                if array.space == "shared"
            ),
            local_bytes=sum(variable.size for variable in variables if variable.space == "local"),
        )

    def _function(self, function: Function) -> Iterator[str]:
        """Every function takes the places of its result and of its parameters."""
        listed = enumerate([function.result, *function.parameters])
        given = {_parameter(text): f"places[{at}]" for at, text in listed if text}
        scope = Scope(0, names={variable.name: variable for variable in given})
        operands = Operands(function, self, dict(given))
        body = "\n".join(self._statement(statement, operands) for statement in statements.read(function, scope))
        self._used |= dict.fromkeys(operands.in_local_memory)
        read_again = {register.name for register, count in operands.registers.items() if count > 1}

        yield f"static void {self._names[function]}(char** places, u32 site) {{"
        yield "bool carry = false, unused;"
        for register in operands.registers:
            yield f"{'pred' if register.bits == 1 else f'u{register.bits}'} {register.name} = 0;"
        for variable, name in operands.places.items():
            yield "" if variable in given else f"alignas(16) char {name}[{variable.size}];"
        if operands.in_local_memory or not function.is_kernel:
            yield "const Frame frame; push_local(0, 1, nullptr, site);"
        for variable, name in operands.in_local_memory.items():
            content = given.get(variable, "nullptr")
            yield f"const u64 {name} = push_local({variable.size}, {max(variable.alignment, 16)}, {content}, site);"
        yield _RESULT_IS_USED.sub(lambda found: str(int(found[1] in read_again)), body)
        yield "}"

    def _statement(self, statement: Label | Instruction, operands: Operands) -> str:
        if isinstance(statement, Label):
            return f"{statement.name}:;"
        operands.instruction, operands.site, guard = statement, len(self.sites), ""
        self.sites.append(self.lines.setdefault(statement.line, len(self.lines)))
        try:
            guard = operands.value(statement.guard) if statement.guard else ""
            code = _TRANSLATIONS[statement.opcode](statement, operands)
            if statement.modifiers:
                raise Unknown
        except (Unknown, LookupError, ValueError):  # the last two: another opcode, or other types or operands
            self.unknown[operands.site] = statement.text
            code = f"stop(Stop::kUnknownInstruction, {operands.site});"
        return f"if ({guard}) {{ {code} }}" if guard else code


def _parameter(text: str) -> Variable:
    if variable := Variable.parse(text):
        return variable
    raise GateError("unsupported", f'the simulator does not know the parameter "{text.strip()}".')
