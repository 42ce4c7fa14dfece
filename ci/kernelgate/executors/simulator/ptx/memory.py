"""Translates the instructions that use memory. runtime/access.cpp checks each access."""

from collections.abc import Callable

from kernelgate.executors.simulator.ptx.arithmetic import computed
from kernelgate.executors.simulator.ptx.operands import Operands, parts
from kernelgate.executors.simulator.ptx.statements import Instruction, Unknown, width

# A parameter whose address is taken has been copied to local memory.
_SPACES = {"global": "Global", "const": "Global", "shared": "Shared", "shared::cta": "Shared", "": "Generic"}
_SPACES |= dict.fromkeys(("local", "param", "param::entry", "param::func"), "Local")
_HINTS = r"ca|cg|cs|lu|cv|wb|wt|nc|weak|L[12]::\w+"
_ATOMICS = ("add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas")
_WIDEST_BYTES = 16
RESULT_IS_USED = "RESULT_IS_USED"  # as RESULT_IS_USED(register), which is filled in once the function is read


def space_of(instruction: Instruction) -> str:
    return f"Space::k{_SPACES[instruction.take(*_SPACES)]}"


def _without_hints(instruction: Instruction) -> list[str]:
    has_policy = instruction.take("L2::cache_hint")
    instruction.ignore(_HINTS)
    return instruction.operands[:-1] if has_policy else instruction.operands


def _order(instruction: Instruction) -> tuple[str, str]:
    """The instruction's ordering, and the fence that a release begins with."""
    order = instruction.take("volatile", "relaxed", "acquire", "release", "acq_rel")
    fence = f"fence({int(instruction.take('cta', 'gpu', 'sys') != 'cta')}); "
    return order, fence if order in ("release", "acq_rel") else ""


def _load_or_store(instruction: Instruction, operands: Operands) -> str:
    [type_name], is_store = instruction.types, instruction.opcode == "st"
    registers, place = _without_hints(instruction)[:: -1 if is_store else 1]
    (order, fence), space, listed = _order(instruction), space_of(instruction), parts(registers)
    size, element = width(type_name) // 8 * len(listed), f"{'s' if type_name[0] == 's' else 'u'}{width(type_name)}"
    if len(listed) != int(instruction.take("v2", "v4")[1:] or 1):
        raise Unknown
    if parameter := operands.parameter(place):
        pointer = parameter
    elif size > _WIDEST_BYTES:
        raise Unknown
    elif order:
        use = "kPoll" if not is_store else "kVolatileStore" if order == "volatile" else "kExchange"
        pointer = f"ordered({space}, {operands.address(place)}, {size}, Use::{use}, {operands.site})"
    else:
        base, _, offset = place.removesuffix("]").partition("+")
        arguments = f"{operands.address(base + ']')}, {operands.site}, {operands.value(offset.strip() or '0')}"
        pointer = f"plain<{space}, {size}, {int(is_store)}>({arguments})"
    moves = [
        f"write<{element}>(at, {number}, {operands.value(own, type_name)});"
        if is_store
        else f"{operands.target(own)} = read<{element}>(at, {number});"
        for number, own in enumerate(listed)
    ]
    return f"{{ {fence}void* at = {pointer}; {' '.join(moves)} }}"


def _atomic(instruction: Instruction, operands: Operands) -> str:
    [type_name], listed = instruction.types, _without_hints(instruction)
    target, place, *sources = listed if instruction.opcode == "atom" else ["_", *listed]
    (_, fence), space, operation = _order(instruction), space_of(instruction), instruction.require(*_ATOMICS)
    instruction.take("noftz")
    address, bits, values = operands.address(place), width(type_name), ["old", *operands.values(sources, type_name)]
    updated = computed(operation, type_name, "0", values)
    if type_name == "f32":  # which flushes, except in shared memory
        is_shared = f"{space} == Space::kShared || is_in(Space::kShared, {address})"
        updated = f"{is_shared} ? {updated} : {computed(operation, type_name, '_ftz', values)}"
    use, result = {"exch": "kExchange", "cas": "kCompareAndSwap"}.get(operation, "kAtomic"), operands.target(target)
    return (
        f"{{ {fence}void* at = ordered({space}, {address}, {bits // 8}, Use::{use}, {operands.site}); "
        f"const u{bits} old = read<u{bits}>(at); write<u{bits}>(at, 0, {updated}); {result} = old; "
        f"if ({RESULT_IS_USED}({result})) use_atomic_result(at); }}"
    )


def _convert_address(instruction: Instruction, operands: Operands) -> str:
    (target, source), sign = instruction.operands, "-" if instruction.take("to") else "+"
    window = f" {sign} shared_window()" if space_of(instruction) == "Space::kShared" else ""
    return f"{operands.target(target)} = {operands.value(source)}{window};"


def _is_in_space(instruction: Instruction, operands: Operands) -> str:
    target, source = instruction.operands
    if "const" in instruction.modifiers or "param" in instruction.modifiers:  # neither has addresses of its own here
        raise Unknown
    return f"{operands.target(target)} = is_in({space_of(instruction)}, {operands.value(source)});"


def _fence(instruction: Instruction, operands: Operands) -> str:
    instruction.take("sc", "acq_rel", "acquire", "release")
    return f"fence({int(instruction.require('cta', 'gl', 'gpu', 'sys') != 'cta')});"


def _hint(instruction: Instruction, operands: Operands) -> str:
    instruction.modifiers.clear()
    return ""


def _copy(instruction: Instruction, operands: Operands) -> str:
    instruction.require("async")
    match instruction.take("commit_group", "wait_group", "wait_all", "mbarrier"), instruction.operands:
        case "commit_group", []:
            return "commit_copies();"
        case "wait_group", [pending]:
            return f"await_copies({operands.value(pending)});"
        case "wait_all", []:
            return "commit_copies(); await_copies(0);"
        case "mbarrier", [place]:
            instruction.require("arrive")
            where = f"{space_of(instruction)}, {operands.address(place)}"
            return f"arrive_after_copies({where}, {int(bool(instruction.take('noinc')))}, {operands.site});"
    instruction.require("shared", "shared::cta")
    instruction.require("global")
    to, source, size, *more = _without_hints(instruction)
    size = operands.value(size)
    size_read = f"bytes_to_read({operands.value(more[0])}, {size})" if more else size
    return f"start_copy({operands.address(to)}, {operands.address(source)}, {size}, {size_read}, {operands.site});"


def _mbarrier(instruction: Instruction, operands: Operands) -> str:
    action = instruction.require("init", "inval", "arrive", "arrive_drop", "test_wait", "pending_count")
    space, site, is_parity = space_of(instruction), operands.site, instruction.take("parity")
    instruction.ignore("noComplete|release|acquire|cta")
    match action, instruction.operands:
        case "init", [place, count]:
            return f"init_mbarrier({space}, {operands.address(place)}, {operands.value(count)}, {site});"
        case "inval", [_]:
            return ""
        case "pending_count", [target, state]:
            return f"{operands.target(target)} = {operands.value(state)} & kPendingBits;"
        case "test_wait", [target, place, state]:
            parity = f"{operands.value(state)} {'& 1' if is_parity else '>> 63'}"
            arguments = f"{space}, {operands.address(place)}, {parity}, {site}"
            return f"{operands.target(target)} = has_mbarrier_passed({arguments});"
    target, place, count, *_ = *instruction.operands, "1"
    arguments = f"{space}, {operands.address(place)}, {operands.value(count)}, {int(action == 'arrive_drop')}, {site}"
    return f"{operands.target(target)} = arrive_at_mbarrier({arguments});"


TRANSLATIONS: dict[str, Callable[[Instruction, Operands], str]] = {
    **dict.fromkeys(("ld", "ldu", "st"), _load_or_store),
    **dict.fromkeys(("atom", "red"), _atomic),
    **dict.fromkeys(("fence", "membar"), _fence),
    **dict.fromkeys(("prefetch", "prefetchu", "applypriority", "createpolicy"), _hint),
    "cvta": _convert_address,
    "isspacep": _is_in_space,
    "cp": _copy,
    "mbarrier": _mbarrier,
}
