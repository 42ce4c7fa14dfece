"""Translates branches and calls, and the instructions in which threads wait for one another."""

from collections.abc import Callable

from kernelgate.executors.simulator.ptx.module import Function
from kernelgate.executors.simulator.ptx.operands import Operands, host_type, parts
from kernelgate.executors.simulator.ptx.statements import Instruction, Register, Unknown

_IN_THE_RUNTIME = ("vprintf", "__assertfail")
_TALLIES = {
    "popc": "tally.votes",
    "ballot": "tally.votes",
    **dict.fromkeys(("and", "all"), "tally.votes == tally.voters"),
    **dict.fromkeys(("or", "any"), "tally.votes != 0"),
    "uni": "!tally.votes || tally.votes == tally.voters",
}


def _branch(instruction: Instruction, operands: Operands) -> str:
    instruction.take("uni")
    if not instruction.take("idx"):
        [label] = instruction.operands
        return f"goto {operands.label(label)};"
    index, table = instruction.operands
    if not isinstance(labels := operands.find(table), list):
        raise Unknown
    cases = " ".join(f"case {number}: goto {operands.label(label)};" for number, label in enumerate(labels))
    return f"switch ({operands.value(index)}) {{ {cases} }} stop(Stop::kTrap, {operands.site});"


def _call(instruction: Instruction, operands: Operands) -> str:
    instruction.take("uni")
    listed = instruction.operands
    result, callee, arguments, *_ = *([] if listed[0].startswith("(") else ["()"]), *listed, "()"
    places = [operands.parameter(name) for name in parts(result)] or ["nullptr"]
    places += [operands.parameter(name) for name in parts(arguments)] if arguments.startswith("(") else []
    found, symbols, given = operands.find(callee), operands.symbols, f"(places, {operands.site});"
    if None in places:
        raise Unknown
    if isinstance(found, Function):
        call = symbols.name(found) + given
    elif isinstance(found, Register):
        possible = [function for function in symbols.module.pointed_to if len(function.parameters) == len(places) - 1]
        cases = " ".join(f"case {function.address}: {symbols.name(function)}{given} break;" for function in possible)
        call = f"switch ({operands.value(callee)}) {{ {cases} default: stop(Stop::kTrap, {operands.site}); }}"
    elif callee in _IN_THE_RUNTIME:
        call = callee + given
    else:
        raise Unknown
    return f"{{ char* places[] = {{{', '.join(map(str, places))}}}; {call} }}"


def _end(instruction: Instruction, operands: Operands) -> str:
    instruction.take("uni")
    return {"ret": "return;", "exit": "leave();"}.get(instruction.opcode, f"stop(Stop::kTrap, {operands.site});")


def _sleep(instruction: Instruction, operands: Operands) -> str:
    return f"yield({operands.site});"


def _barrier(instruction: Instruction, operands: Operands) -> str:
    instruction.take("cta")
    is_aligned = int(bool(instruction.take("aligned")) or instruction.opcode == "bar")
    is_wave, action = instruction.take("warp"), instruction.require("sync", "arrive", "red")
    if is_wave or action == "arrive":
        return f"{'sync_wave' if is_wave else 'arrive'}({operands.value(instruction.operands[0])}, {operands.site});"
    target, *middle, vote = instruction.operands if action == "red" else ["_", *instruction.operands, "0"]
    number, threads, *_ = *operands.values(middle), "0"
    call = f"barrier({number}, {threads}, {is_aligned}, {operands.value(vote)}, {operands.site})"
    if action == "sync":
        return f"{call};"
    answer = _TALLIES[instruction.require("popc", "and", "or")]
    return f"{{ const Tally tally = {call}; {operands.target(target)} = {answer}; }}"


def _two_targets(text: str, operands: Operands) -> tuple[str, str]:
    first, _, second = text.partition("|")
    return operands.target(first.strip()), operands.target(second.strip() or "_")


def _shuffle(instruction: Instruction, operands: Operands) -> str:
    instruction.require("sync")
    targets, word, lane, bounds, mask = instruction.operands
    mode, (value, is_in_range) = instruction.require("up", "down", "bfly", "idx"), _two_targets(targets, operands)
    call = f"shuffle(Shuffle::{mode}, {', '.join(operands.values([word, lane, bounds, mask]))}, {operands.site})"
    return f"{{ const u64 both = {call}; {value} = both; {is_in_range} = both >> 32; }}"


def _vote(instruction: Instruction, operands: Operands) -> str:
    instruction.require("sync")
    (target, vote, mask), answer = instruction.operands, _TALLIES[instruction.require("all", "any", "uni", "ballot")]
    call = f"vote({operands.value(vote)}, {operands.value(mask)}, {operands.site})"
    return f"{{ const Tally tally = {call}; {operands.target(target)} = {answer}; }}"


def _match(instruction: Instruction, operands: Operands) -> str:
    instruction.require("sync")
    [type_name], (targets, word, mask) = instruction.types, instruction.operands
    (lanes, are_equal), is_any = _two_targets(targets, operands), instruction.require("any", "all") == "any"
    call = f"match({host_type(type_name)}({operands.value(word)}), {operands.value(mask)}, {operands.site})"
    answer = "tally.votes" if is_any else f"({are_equal} = {_TALLIES['all']}) ? tally.voters : 0"
    return f"{{ const Tally tally = {call}; {lanes} = {answer}; }}"


def _reduce(instruction: Instruction, operands: Operands) -> str:
    instruction.require("sync")
    [type_name], (target, word, mask) = map(host_type, instruction.types), instruction.operands
    if type_name not in ("u32", "s32"):
        raise Unknown
    combine = f"{instruction.require('add', 'min', 'max', 'and', 'or', 'xor')}_<{type_name}, 0>"
    arguments = f"{combine}, {operands.value(word)}, {operands.value(mask)}, {operands.site}"
    return f"{operands.target(target)} = reduce<{type_name}>({arguments});"


def _active_mask(instruction: Instruction, operands: Operands) -> str:
    [target] = instruction.operands
    return f"{operands.target(target)} = active_mask({operands.site});"


TRANSLATIONS: dict[str, Callable[[Instruction, Operands], str]] = {
    **dict.fromkeys(("bra", "brx"), _branch),
    **dict.fromkeys(("ret", "exit", "trap", "brkpt"), _end),
    **dict.fromkeys(("bar", "barrier"), _barrier),
    "call": _call,
    "nanosleep": _sleep,
    "shfl": _shuffle,
    "vote": _vote,
    "match": _match,
    "redux": _reduce,
    "activemask": _active_mask,
}
