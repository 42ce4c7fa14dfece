import pytest

from tests.github.audit.sketches import IS_PUSH, OS, PR, answers, workflow


@pytest.mark.parametrize(
    ("runs_on", "matrix", "expected"),
    [
        ("ubuntu-latest", None, "no yes"),
        (["Ubuntu-24.04-arm"], None, "no yes"),
        ({"labels": "macos-15-xlarge"}, None, "no yes"),
        ("self-hosted", None, "yes yes"),
        ("linux-mi300-1gpu", None, "yes yes"),
        ("ubuntu-22.04-gpu", None, "yes yes"),
        (["ubuntu-latest", "cuda"], None, "yes yes"),
        ({"group": "gpus"}, None, "yes yes"),
        ({"group": "gpus", "labels": ["ubuntu-latest"]}, None, "yes yes"),
        ("ubuntu-latest-16-cores", None, "unknown yes"),
        (None, None, "unknown yes"),
        ("${{ vars.RUNNER || 'ubuntu-latest' }}", None, "unknown yes"),
        (["self-hosted", "${{ vars.POOL }}"], None, "yes yes"),
        ("${{ github.head_ref }}", None, "unknown yes"),
        ("${{ github.repository == 'acme/k' && 'a100' || 'ubuntu-latest' }}", None, "yes yes"),
        (f"${{{{ {IS_PUSH} && fromJSON('[\"self-hosted\"]') || 'ubuntu-latest' }}}}", None, "yes guarded"),
        (f"${{{{ {PR}.head.repo.fork && 'ubuntu-latest' || 'a100' }}}}", None, "yes guarded"),
        (OS, {"os": ["ubuntu-latest", "windows-2025"]}, "no yes"),
        (OS, {"OS": ["ubuntu-latest", ["self-hosted", "x"]]}, "yes yes"),
        (OS, {"os": ["ubuntu-latest"], "include": [{"os": "a100"}]}, "yes yes"),
        (OS, {"os": ["ubuntu-latest", "a100"], "exclude": [{"os": "a100"}]}, "no yes"),
        (OS, {"os": ["ubuntu-latest", "a100"], "py": [1, 2], "exclude": [{"os": "a100", "py": 1}]}, "yes yes"),
        (OS, {"os": ["ubuntu-latest", "a100"], "exclude": [{"os": "${{ vars.SKIP }}"}]}, "yes yes"),
        (OS, {"os": ["ubuntu-latest", "a100"], "exclude": [{"os": f"${{{{ {PR} && 'a100' }}}}"}]}, "yes guarded"),
        (OS, {"n": [1, 2], "include": [{"os": "ubuntu-latest"}, {"n": 2, "os": "a100"}]}, "yes yes"),
        (OS, {"n": [1], "include": [{"os": "a100"}, {"n": 1, "os": "ubuntu-latest"}]}, "no yes"),
        (OS, {"os": "${{ fromJSON(vars.POOLS) }}"}, "unknown yes"),
        (OS, {"os": ["ubuntu-latest"], "include": "${{ fromJSON(vars.MORE) }}"}, "unknown yes"),
        (OS, {"os": ["ubuntu-latest"], "shard": "${{ fromJSON(vars.SHARDS) }}"}, "no yes"),
        (OS, "${{ fromJSON(vars.MATRIX) }}", "unknown yes"),
        (OS, """${{ fromJSON('{"os": ["a100"]}') }}""", "yes yes"),
        (OS, {"misspelt": ["ubuntu-latest"]}, "unknown yes"),
        (OS, {"os": ["ubuntu-latest"], **{f"axis{n}": list(range(10)) for n in range(9)}}, "unknown yes"),
        ("${{ matrix.os }}-latest", {"os": ["ubuntu", "macos"]}, "no yes"),
        ("${{ format('windows-{0}', matrix.year) }}", {"year": [2022, 2025]}, "no yes"),
        ("${{ matrix.pool.tags }}", {"pool": [{"tags": ["self-hosted", "nvidia"]}]}, "yes yes"),
        ("${{ matrix.pool || 'ubuntu-latest' }}", {"include": [{"n": 1}, {"pool": "macos-14"}]}, "no yes"),
        ({"group": OS}, {"os": ["g4dn"]}, "yes yes"),
    ],
)
def test_runners(audit, runs_on, matrix, expected):
    result = audit(ci=workflow("[push, pull_request]", job={"runs-on": runs_on, "strategy": {"matrix": matrix}}))
    assert answers(result) == {"job": expected}
    assert result.passed is (expected in ("no yes", "yes guarded"))


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("{type: choice, options: [ubuntu-latest, macos-15]}", "no no"),
        ("{type: choice, options: [ubuntu-latest, a100]}", "yes no"),
        ("{default: ubuntu-latest}", "unknown no"),
        ("{default: a100}", "yes no"),
    ],
)
def test_dispatch_inputs(audit, declared, expected):
    jobs = {"a": {"runs-on": "${{ inputs.pool }}"}, "b": {"runs-on": "${{ github.event.inputs.pool }}"}}
    result = audit(ci=workflow(f"{{workflow_dispatch: {{inputs: {{pool: {declared}}}}}}}", **jobs), strict=True)
    assert (answers(result), result.passed) == ({"a": expected, "b": expected}, True)


def test_what_the_owner_says_that_github_hosts(audit):
    jobs = {"a": {"runs-on": "big-1"}, "b": {"runs-on": {"group": "Big-2", "labels": "x"}}, "c": {"uses": "o/r/w@v1"}}
    assert list(answers(audit(ci=workflow(**jobs))).values()) == ["yes yes", "yes yes", "unknown yes"]
    assert set(answers(audit(hosted=["big-*", "o/r/*"])).values()) == {"no yes"}
