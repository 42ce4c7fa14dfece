"""A project's own pytest run, with its configuration and its plugins."""

import pytest

TWO = "def test_small(): assert 1\ndef test_large(): assert 1\n"


def run(project, *words, pytest=(), suite=None, **stage):
    project.declare(correctness={"pytest": pytest if isinstance(pytest, str) else list(pytest), **stage}, **suite or {})
    return project.run("cpu", *words)


def totals(run):
    return run.summary["tests"]["passed"], run.summary["tests"]["total"]


def test_its_configuration_and_plugins_apply_and_its_fixtures_win(wrapped):
    wrapped.write(
        "pytest.ini",
        "[pytest]\ntestpaths = checks\naddopts = -p own --strict-config -p no:cacheprovider --ignore checks/slow",
    )
    wrapped.write("own.py", "import pytest\n@pytest.fixture(scope='session')\ndef device(): return 'theirs'")
    wrapped.write("checks/test_a.py", "import os\ndef test_a(device, rng): assert device == os.environ['WHOSE']")
    wrapped.write("checks/slow/test_b.py", "def test_b(): assert 0")
    wrapped.write("test_elsewhere.py", "def test_c(): assert 0")
    wrapped.env["PYTEST_ADDOPTS"] = "-k nothing"
    done = run(wrapped, env={"WHOSE": "theirs"})
    assert (done.code, totals(done), done.summary["doubts"]) == (0, (1, 1), [])
    assert "checks/slow/test_b.py, which pytest is told to ignore" in wrapped.report


def test_a_project_whose_warnings_are_errors_runs(wrapped):
    wrapped.write("pytest.ini", "[pytest]\nfilterwarnings = error")
    wrapped.write("test_a.py", TWO)
    assert run(wrapped).code == 0


def test_our_filter_narrows_the_projects(wrapped):
    wrapped.write("test_a.py", TWO)
    wrapped.write("test_b.py", TWO)
    assert totals(run(wrapped, "-k", "test_b", pytest="test_*.py -k 'not large'")) == (1, 1)


def test_a_named_file_with_no_case_is_red_and_one_named_case_is_no_doubt(wrapped):
    wrapped.write("test_a.py", TWO)
    wrapped.write("test_b.py", "")
    done = run(wrapped, pytest=["test_a.py::test_small", "test_b.py"])
    assert (done.codes, done.summary["doubts"]) == (["no-cases"], [])


@pytest.mark.parametrize(("words", "said"), [(["absent.py"], "not found"), (["--collect-only"], "before it ran")])
def test_a_run_that_runs_nothing_is_red(wrapped, words, said):
    wrapped.write("test_a.py", TWO)
    done = run(wrapped, pytest=words)
    assert (done.code, said in done.messages) == (1, True)


def test_under_xdist_a_crash_and_a_hang_cost_one_case_each(wrapped):
    wrapped.write(
        "test_a.py", f"import os, time\ndef test_crash(): os.abort()\ndef test_hang(): time.sleep(600)\n{TWO}"
    )
    done = run(wrapped, pytest=["-n", 2], case_seconds=4)
    assert (sorted(done.codes), totals(done)) == (["crash", "hang"], (2, 4))


def test_shards_share_the_cases(wrapped):
    wrapped.write("test_a.py", TWO)
    assert totals(run(wrapped, "--shard", "1/2")) == (1, 1)


def test_a_rerun_is_one_flaky_case_and_a_case_that_never_passes_is_red(wrapped):
    wrapped.write(
        "test_a.py", "tries = []\ndef test_a(): tries.append(1); assert len(tries) > 1\ndef test_b(): assert 0"
    )
    done = run(wrapped, pytest=["--reruns", 2])
    assert (done.codes, totals(done)) == (["case-failed"], (1, 2))
    assert [(doubt["code"], doubt["case"]) for doubt in done.summary["doubts"]] == [("flaky", "test_a::test_a")]


@pytest.mark.parametrize(
    ("stage", "codes"),
    [
        ({"routes": {"fast": 1, "slow": 1}, "launches": [{"route": "fast", "count": 2, "case": "test_fast"}]}, []),
        ({"routes": {"fast": 2, "slow": 1}}, ["route-count"]),
        ({"route": "fast"}, ["wrong-route"]),
        ({"launches": [{"route": "fast", "count": 3}]}, ["launch-count"]),
    ],
)
def test_each_case_has_its_own_launches(wrapped, stage, codes):
    wrapped.write(
        "test_a.py",
        """
        import json, os

        def launch(kernel):
            with open(os.environ["KERNELGATE_COUNTERS"], "a") as file:
                return print(json.dumps({"kernel": kernel, "count": 2}), file=file) or True

        def test_fast(): assert launch("tiled")
        def test_slow(): assert launch("plain")
        """,
    )
    assert run(wrapped, suite={"routes": {"fast": ["tiled"], "slow": ["plain"]}}, **stage).codes == codes


def test_it_sees_only_the_gpu_that_is_locked(wrapped, tiny_on_hip):
    wrapped.env = tiny_on_hip.env
    wrapped.write("test_a.py", "import os\ndef test_a(): assert os.environ['HIP_VISIBLE_DEVICES'] == '0'")
    done = wrapped.declare("gfx1201", correctness={"pytest": []}).run("gfx1201")
    assert done.stages["correctness"] == ("passed", "hardware")
