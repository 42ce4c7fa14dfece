import io

import numpy as np
import pytest

from kernelgate.config.stages import ComparedCommands
from kernelgate.errors import GateError
from kernelgate.gates.outputs import agreement, require_fields


def npy(*values):
    np.save(file := io.BytesIO(), np.float32(values))
    return file.getvalue()


def npz(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def compared(how, baseline, candidate):
    bound = {"atol": 0.1} if how == "arrays" else {}
    declared = ComparedCommands(commands={"c": "c"}, baseline={}, candidate={}, compare=how, **bound)
    return agreement({"out": baseline}, {"out": candidate}, declared)[1]


A, B = b'{"name": "a", "tokens": [1, 2], "ms": 1}\n', b'{"name": "b", "tokens": [3], "ms": 2}\n'


@pytest.mark.parametrize(
    ("how", "baseline", "candidate", "figure"),
    [
        ("bytes", b"abc", b"abc", "3"),
        ("tokens", b"5 6\n7", b"5  6 7\r\n", "3"),
        ("tokens", A + B, b"loading\n" + B + A.replace(b'"ms": 1', b'"ms": 9'), "3"),
        ("arrays", b"[1, 2.0, -inf]", npy(1, 2.0625, -np.inf), "0.0625"),
        ("arrays", npz(x=[1.0], y=[2]), npz(y=[2], x=[1.0]), "0"),
    ],
)
def test_what_agrees(how, baseline, candidate, figure):
    assert compared(how, baseline, candidate) == figure


@pytest.mark.parametrize(
    ("how", "baseline", "candidate", "said"),
    [
        ("bytes", b"abc", b"abd", "from byte 2"),
        ("bytes", b"", b"", "neither arm gave any output"),
        ("tokens", A, A.replace(b"2]", b"4]"), "a: tokens diverge at position 1: baseline 2, candidate 4"),
        ("tokens", b"5 6", b"5", "position 1: baseline '6', candidate no more"),
        ("tokens", A + B, A, "only the baseline arm gave the tokens of b"),
        ("tokens", A + A, A + A, 'a "name" of its own'),
        ("tokens", b'{"error": "busy"}', b'{"error": "busy"}', 'a list of "tokens"'),
        ("tokens", b'{"tokens": [null]}', b'{"tokens": [null]}', "as ids or texts"),
        ("tokens", b'{"tokens": []}', b'{"tokens": []}', "no tokens in either arm"),
        ("tokens", b"\n", b"\n", "no tokens in either arm"),
        ("arrays", b"1 2", b"1 2.2", r"1 of 2 elements .* \[1\] is 2.2"),
        ("arrays", b"nan", b"nan", "1 of 1 elements"),
        ("arrays", b"1 2", b"1", "shape"),
        ("arrays", b"\n", b"\n", "empty"),
        ("arrays", b"error", b"error", "no .npy file"),
        ("arrays", npy(1, 2)[:-3], npy(1, 2), "no .npy file"),
        ("arrays", npz(x=["1"]), npz(x=["1"]), "no .npy file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_does_not(how, baseline, candidate, said):
    with pytest.raises(GateError, match=said):
        compared(how, baseline, candidate)


@pytest.mark.parametrize(
    ("output", "said"),
    [
        (b'{"cached": 0}\n{"cached": 3}', "record 2 has 3"),
        (b'{"cached": null}', "record 1 has null"),
        (b'{"benchmarks": [{"cached": 0}, {"name": "b"}]}', "record 2 has no such field"),
        (b"name,Cached\na,0.0\nb,1", "record 2 has 1"),
        (b"done", "gave no JSON record"),
    ],
)
def test_a_field_must_hold_in_every_record(output, said):
    with pytest.raises(GateError, match=said):
        require_fields(output, {"cached": 0}, "it")


@pytest.mark.parametrize(
    ("how", "baseline", "candidate"),
    [
        ("tokens", b"a \xe5\xaf", b"a \xe9\x94"),
        ("tokens", b"a\x01b", b"a\x02b"),
        ("tokens", b"a\x1cb", b"a b"),
        ("tokens", b'{"tokens": ["\xff"]}', b'{"tokens": ["\xfe"]}'),
        ("arrays", b"9007199254740993", b"9007199254740992"),
        ("arrays", b"1.5 %d" % 2**100, b"1.5 %d" % (2**100 + 1)),
        ("arrays", npz(a=np.uint64([2**64 - 1])), npz(a=np.uint64([2**64 - 2]))),
        ("arrays", b"1\x012", b"12"),
    ],
    ids=range(8),
)
def test_nothing_is_lost_before_the_comparison(how, baseline, candidate):
    with pytest.raises(GateError):
        compared(how, baseline, candidate)
