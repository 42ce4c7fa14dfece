"""A branch against its base, in a project that has one arm."""

import pytest

AGAINST = "cpu", "--against", "HEAD"
TESTS = {"each": "a", "command": "true"}


def changes(run):
    return [(change["kind"], change["name"], change["change"]) for change in run.summary["changes"]]


def test_the_pull_request_that_adopts_kernelgate_is_timed_against_its_base(wrapped):
    wrapped.write("times", "name,value,unit\ncopy,1,ms\nscale,1,ms\n")
    wrapped.write("source", "")
    wrapped.commit()
    build = {"sources": ["times"], "command": f'echo >> {wrapped.root}/../built; cp times "$KERNELGATE_BUILD"'}
    bench = {"commands": {"b": 'cat "$KERNELGATE_BUILD/times"'}}
    wrapped.declare(build=build | {"binaries": ["times"]}, correctness=TESTS, throughput=bench)
    run = wrapped.run(*AGAINST)
    assert (run.code, changes(run)) == (0, [])
    assert "today's configuration" in wrapped.read("evidence/report/changes.md")

    wrapped.edit("times", "scale,1", "scale,1.1")
    run = wrapped.run(*AGAINST)
    assert (run.codes, changes(run)) == (["slower"], [("row", "b: scale", "slower")])
    assert wrapped.read("../built") == "\n" * 3  # the base only once

    assert wrapped.run("cpu").code == 0
    assert "nothing was compared" in wrapped.report
    assert not (wrapped.root / "evidence/report/changes.md").exists()


@pytest.mark.parametrize(("least", "codes"), [(90, []), (110, ["floor"])])
def test_with_no_base_one_arm_is_held_to_its_floors(wrapped, least, codes):
    floor = {"row": "*", "device": "cpu", "gb_per_second": least, "speedup": 2}
    bench = {"commands": {"b": "printf 'op,GB/s\\ncopy,100\\n'"}, "floors": [floor]}
    assert wrapped.declare(correctness=TESTS, throughput=bench).run("cpu").codes == codes


@pytest.mark.parametrize(
    ("keys", "same", "other"),
    [
        ({}, "1 2", "1  2"),
        ({"compare": "tokens"}, "1  2", "1 3"),
        ({"compare": "arrays", "atol": 0.1}, "1 2.05", "1 2.2"),
    ],
)
def test_outputs_are_compared_in_every_mode(wrapped, keys, same, other):
    wrapped.write("out", "1 2")
    wrapped.declare(equivalence={"commands": {"e": "cat out"}, **keys}).commit()
    wrapped.write("out", same)
    assert wrapped.run(*AGAINST).code == 0
    wrapped.write("out", other)
    run = wrapped.run(*AGAINST)
    assert (run.codes, changes(run)) == (["changed-output"], [("case", "e", "other output")])


def test_a_case_that_passed_at_the_base_may_not_vanish_and_one_that_failed_may_be_mended(wrapped):
    wrapped.write("t/kept", "exit 1")
    wrapped.write("t/gone", "")
    stage = {"each": "t/*", "command": 'sh "$KERNELGATE_CASE"'}
    wrapped.declare(correctness=stage).commit()
    wrapped.write("t/kept", "")
    (wrapped.root / "t/gone").unlink()
    run = wrapped.run(*AGAINST)
    assert run.codes == ["missing-case"]
    assert sorted(changes(run)) == [("case", "t/gone", "removed"), ("case", "t/kept", "failed → passed")]
    assert wrapped.declare(correctness=stage | {"retired": [{"case": "t/gone", "reason": "r"}]}).run(*AGAINST).code == 0


def test_the_base_imports_its_own_modules_and_has_the_ignored_inputs(wrapped):
    wrapped.write("src/ops/__init__.py", "from ops.value import VALUE")
    wrapped.write("src/ops/value.py", "VALUE = 1")
    wrapped.write("models/.gitignore", "*.bin")
    wrapped.write("models/weights.bin", "w")
    code = f"import sys; sys.path.insert(0, {str(wrapped.root / 'src')!r}); import ops; print(ops.VALUE)"
    build = {"sources": ["src"], "command": f'python -c "{code}" > "$KERNELGATE_BUILD/a"', "binaries": ["a"]}
    commands = {"run": f'cat models/weights.bin; python -c "{code}"', "built": 'cat "$KERNELGATE_BUILD/a"'}
    wrapped.declare(inputs=["models"], build=build, equivalence={"commands": commands}).commit()
    wrapped.write("src/ops/value.py", "VALUE = 22")
    assert wrapped.run(*AGAINST).codes == ["changed-output"] * 2
    wrapped.write("src/ops/value.py", "VALUE = 1  # again")
    assert wrapped.run(*AGAINST).code == 0


def test_a_base_that_reads_the_working_tree_is_no_baseline(wrapped):
    wrapped.write("out", "1")
    wrapped.declare(equivalence={"commands": {"e": f"cat {wrapped.root}/out"}}).commit()
    wrapped.write("out", "2")
    assert "which is the working tree's" in wrapped.run(*AGAINST).messages


def test_a_comparison_that_cannot_be_made_is_red(wrapped):
    wrapped.write("other", "")
    wrapped.commit()
    assert wrapped.declare(equivalence={"commands": {"e": "echo 1"}}).run(*AGAINST).codes == ["no-baseline"]
    assert wrapped.kernelgate("run", "cpu", "--against", " ").code == 2


def test_a_base_that_does_not_build_is_red_and_the_tests_still_run(wrapped):
    build = {"sources": ["source"], "command": 'cp mended "$KERNELGATE_BUILD"', "binaries": ["mended"]}
    wrapped.declare(build=build, correctness=TESTS).commit()
    wrapped.write("mended", "")
    run = wrapped.run(*AGAINST)
    assert (set(run.codes), run.summary["tests"]["passed"]) == ({"ref-failed"}, 1)
