"""`github.mutate`."""

import pytest
import yaml

from kernelgate.errors import UsageError
from kernelgate.github.workflows import generate
from tests.github.fleet import fleet


def test_one_job_mutates_after_its_cases_and_before_its_evidence_is_kept(tmp_path):
    workflows = generate(fleet(tmp_path, mutate={"ours": "sm_70"}, against=False))
    job = yaml.safe_load(workflows.pop("kernelgate.yml"))["jobs"]["archs"]
    rows, names = job["strategy"]["matrix"]["include"], [step["name"] for step in job["steps"]]
    assert [(row["arch"], row["suite"]) for row in rows if row.get("mutate")] == [("sm_70", "ours")]
    assert "Find the pull request's base" in names
    assert (names[-2], job["steps"][-2]["if"]) == (
        "Mutate the changed lines",
        "github.event_name == 'pull_request' && matrix.mutate",
    )
    assert not any("mutate" in text for text in workflows.values())


@pytest.mark.parametrize(
    ("mutate", "said"),
    [({"our": "sm_70"}, "unknown suite"), ({"cmake": "sm_70"}, "unknown cmake arch"), ({"cmake": "sm_90"}, "none of")],
)
def test_a_suite_that_would_not_be_mutated_is_refused(tmp_path, mutate, said):
    with pytest.raises(UsageError, match=said):
        generate(fleet(tmp_path, mutate=mutate))
