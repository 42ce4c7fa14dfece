"""Tests that pass and may prove nothing. One run holds many of them, since each is named with its case."""

import pytest

HEAD = """
import threading, unittest
import numpy as np, pytest
from kernelgate.testing import *

def scale(device, values, factor=2.0):
    out = device.output(len(values), np.float32)
    with device.route("plain"):
        device.launch("scale_plain", 2, 64, out, device.input(values), factor, len(values))
    return out

def right(device, values):
    assert_identical(scale(device, values), 2 * values)

def wrong(device, values):
    assert_identical(scale(device, values), 3 * values)
"""
# Each body, and the doubt or the problem that it must cause.
BODIES = {
    "sound": ("right(device, values)", None),
    "raises": ("right(device, values)\nwith pytest.raises(AssertionError):\n    wrong(device, values)", None),
    "raises_as_a_call": ("right(device, values)\npytest.raises(AssertionError, wrong, device, values)", None),
    "two_launches": ("assert_identical(scale(device, values), scale(device, values))", None),
    "some_zeros": (
        "right(device, values)\nassert_identical(scale(device, values, 0.0).read() + 0, 0 * abs(values))",
        None,
    ),
    "caught": (
        "right(device, values)\ntry:\n    wrong(device, values)\nexcept Exception:\n    pass",
        "swallowed-failure",
    ),
    "caught_numpy": (
        "right(device, values)\ntry:\n    np.testing.assert_allclose(1, 2)\nexcept AssertionError:\n    pass",
        "swallowed-failure",
    ),
    "thread": (
        "right(device, values)\nt = threading.Thread(target=lambda: assert_close(1, 2, atol=0))\nt.start()\nt.join()",
        "swallowed-failure",
    ),
    "itself": ("out = scale(device, values)\nassert_identical(out, out)", "self-comparison"),
    "two_reads": ("out = scale(device, values)\nassert_close(out.read(), out, atol=0)", "self-comparison"),
    "wide_atol": ("assert_close(scale(device, values), 2 * values, atol=100)", "weak-tolerance"),
    "wide_rtol": ("assert_close(scale(device, values), 2 * values, atol=0, rtol=1)", "weak-tolerance"),
    "wide_diff": ("assert_calc_diff(scale(device, values), 2 * values, 1)", "weak-tolerance"),
    "only_zeros": ("right(device, np.zeros(8, np.float32))", "weak-tolerance"),
    "no_launch": ("assert_close(values + values, 2 * values, atol=0)", "no-launch"),
    "output_unread": ("scale(device, values)\nassert_close(values + values, 2 * values, atol=0)", "no-comparison"),
    "view": ("right(device, values[::2])", "dense-copy"),
    "pin": ("right(device, values)\ndevice.assert_unchanged(values[:0])", "empty-output"),
    "input": (
        "right(device, values)\ndevice.launch('scale_plain', 2, 64, x := device.input(values), x, 2.0, 100)",
        "changed-input",
    ),
    "input_seen": (
        "right(device, values)\ndevice.launch('scale_plain', 2, 64, x := device.input(values), x, 2.0, 100)\n"
        "assert_identical(x, 2 * values)",
        None,
    ),
    "stride": (
        "view = values.reshape(4, 25)[:, :8]\ndevice.launch('scale_plain', 1, 8, None, device.input(view), 2.0, 25)",
        "strided-view",
    ),
    "returns_false": ("right(device, values)\nreturn np.allclose(1, 2)", "mismatch"),
    "check": (
        "device.time('r', lambda: scale(device, values), check=lambda out: out.read() == 0, candidate=Arm('a', None))",
        "mismatch",
    ),
    "empty": ("assert_identical(values[:0], -values[:0])", "nothing-compared"),
}


def with_tests(tiny, text):
    tiny.write("correctness.py", HEAD + text)
    tiny.edit("kernelgate.yml", "      routes: {plain: 1, fast: 1}\n", "")
    tiny.edit("kernelgate.yml", "tests: [correctness.py]", "tests: [correctness.py]\n      routes: {plain: 1}")
    return lambda: tiny.run("gfx1201", "--stage", "correctness")


def test_each_mistake_is_named_with_its_case(tiny):
    indented = {name: body.replace("\n", "\n    ") for name, (body, _) in BODIES.items()}
    text = "".join(f"def test_{name}(device, values):\n    {body}\n" for name, body in indented.items())
    text += "@pytest.mark.empty\ndef test_meant(values):\n    assert_identical(values[:0], -values[:0])\n"
    summary = with_tests(tiny, text)().summary
    found = {doubt["case"].partition("::test_")[2]: doubt["code"] for doubt in summary["doubts"]}
    found |= {
        problem["message"].split(": ")[1].removeprefix("test_"): problem["code"] for problem in summary["problems"]
    }
    assert found == {name: code for name, (_, code) in BODIES.items() if code}


def test_tests_that_pytest_does_not_collect(tiny):
    text = """
def test_twice(device, values): wrong(device, values)
def test_twice(device, values):
    right(device, values)
    def test_indented(): pass
class Checks:
    def test_in_a_plain_class(self): pass
def test_dropped(): pass
@pytest.fixture
def test_data(): pass
"""
    tiny.append("conftest.py", "def pytest_collection_modifyitems(items):\n    items.pop()\n")
    run = with_tests(tiny, text)()
    assert run.code == 0
    expected = {"test_twice", "test_indented", "test_in_a_plain_class", "test_dropped"}
    assert {(doubt["code"], doubt["case"]) for doubt in run.summary["doubts"]} == {
        ("uncollected-test", n) for n in expected
    }


HOOKS = {
    "exit-status": "def pytest_sessionfinish(session):\n    session.exitstatus = 5\n",
    "hidden-failure": """
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
@pytest.fixture(autouse=True)
def broken():
    yield
    raise ValueError
""",
}


@pytest.mark.parametrize("code", HOOKS)
def test_a_hook_cannot_change_the_verdict(tiny, code):
    tiny.append("conftest.py", HOOKS[code])
    assert set(tiny.run("gfx1201", "--stage", "correctness").codes) == {code}


def test_a_named_file_with_no_case_and_assertions_that_are_off(tiny):
    tiny.edit("kernelgate.yml", "[correctness.py]", "[correctness.py, cases.py]")
    tiny.env["PYTHONOPTIMIZE"] = "1"
    assert tiny.run("gfx1201", "--stage", "correctness").codes == ["no-cases", "no-assertions"]


def test_a_suite_that_launches_its_own_kernels_must_reach_an_assertion(wrapped):
    wrapped.write("op.py", "def twice(x):\n    assert x\n    return 2 * x\n")
    wrapped.write("checks.py", "def same(a, b):\n    if a != b:\n        raise ValueError\n")
    tests = """
        import pathlib, numpy as np
        from checks import same
        from op import twice
        def test_plain(): assert twice(1) == 2
        def test_library(): np.testing.assert_equal(twice(1), 2)
        def test_helper(): same(twice(1), 2)
        def test_printed(): print(twice(1) == 3)
        def test_no_shapes():
            for n in []:
                assert twice(n)
        def test_second_try():
            tried = pathlib.Path("../tried")
            assert tried.exists() or tried.touch()
        """
    wrapped.write("test_op.py", tests)
    run = wrapped.declare(build={"sources": ["op.py"]}, correctness={"tests": ["test_op.py"], "retries": 1}).run("cpu")
    assert run.code == 0
    assert {doubt["case"]: doubt["code"] for doubt in run.summary["doubts"]} == {
        "test_op::test_printed": "no-comparison",
        "test_op::test_no_shapes": "no-comparison",
        "test_op::test_second_try": "flaky",
    }
