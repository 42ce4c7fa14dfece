import pytest

from tests.github.audit.sketches import OS, PR, SAME, answers, gpu, hosted, workflow


def test_needs(audit):
    outputs = {"ours": f"${{{{ {SAME} }}}}", "changed": "${{ steps.paths.outputs.cu }}"}
    jobs = {
        "gate": hosted(SAME),
        "open": hosted(outputs=outputs),
        "behind": gpu(needs=["open", "Gate"]),
        "further": gpu("github.actor != 'bot'", needs="behind"),
        "always": gpu("always()", needs="gate"),
        "after-always": gpu(needs="always"),  # success() asks about every job before it
        "uncancelled": gpu("${{ !cancelled() && !failure() }}", needs="gate"),
        "result": gpu("always() && needs.gate.result == 'success'", needs="gate"),
        "not-failed": gpu("always() && needs.gate.result != 'failure'", needs="gate"),
        "results": gpu("always() && !contains(needs.*.result, 'skipped')", needs=["gate", "open"]),
        "output": gpu("needs.open.outputs.ours == 'true'", needs="open"),
        "text": gpu("needs.open.outputs.ours", needs="open"),  # "false" is true
        "script": gpu("needs.open.outputs.changed == 'true'", needs="open"),
        "after-script": gpu(needs="script"),
    }
    fork_pr = {job: answer.split()[1] for job, answer in answers(audit(ci=workflow(**jobs))).items()}
    assert fork_pr == {
        **dict.fromkeys(("gate", "behind", "further", "after-always", "result", "results", "output"), "guarded"),
        **dict.fromkeys(("open", "always", "uncancelled", "not-failed", "text"), "yes"),
        **dict.fromkeys(("script", "after-script"), "unknown"),
    }


def test_an_environment_guards_only_if_the_owner_says_so(audit):
    text = workflow(
        approve=hosted(environment={"name": f"${{{{ {PR}.head.repo.fork && 'outside' || '' }}}}"}),
        behind=gpu(needs="approve"),
        own=gpu(environment="outside"),
        other=gpu(environment="staging"),
    )
    result = audit(ci=text)
    assert list(answers(result).values()) == ["no unknown", *["yes unknown"] * 3]
    assert all(
        'whether the environment "' in finding.message and "--approved" in finding.remedy for finding in result.findings
    )
    assert list(answers(audit(approved=["out*"])).values()) == [
        "no guarded",
        "yes guarded",
        "yes guarded",
        "yes unknown",
    ]


CALLED = workflow(
    "{workflow_call: {inputs: {pool: {type: string, default: ubuntu-latest}, bench: {type: boolean}}}}",
    test={"runs-on": "${{ inputs.pool }}"},
    bench=gpu("inputs.bench"),
)


def call(condition=None, file="called", **inputs):
    return {"uses": f"./.github/workflows/{file}.yml", "if": condition, "with": inputs}


@pytest.mark.parametrize(
    ("caller", "expected"),
    [
        (call(), ["no yes", "yes guarded", "yes guarded"]),
        (call(pool="a100"), ["yes yes", "yes guarded", "yes yes"]),
        (call(bench=True), ["no yes", "yes yes", "yes yes"]),
        (call(bench=f"${{{{ {SAME} }}}}"), ["no yes", "yes guarded", "yes guarded"]),
        (call(SAME, pool="a100", bench=True), ["yes guarded"] * 3),
        (call(pool=OS) | {"strategy": {"matrix": {"os": ["macos-15", "a100"]}}}, ["yes yes", "yes guarded", "yes yes"]),
        (call(file="missing"), ["unknown no", "yes no", "unknown yes"]),
    ],
)
def test_reusable_workflows(audit, caller, expected):
    assert list(answers(audit(called=CALLED, ci=workflow(caller=caller))).values()) == expected


def test_each_caller_has_its_own_inputs_however_deep(audit):
    middle = workflow("{workflow_call: {inputs: {pool: {}}}}", middle=call(pool="${{ inputs.pool }}"))
    files = {"pr": workflow(pr=call(file="middle", pool="macos-15")), "middle": middle}
    result = audit(called=CALLED, push=workflow("push", push=call(pool="a100")), **files)
    assert (answers(result)["test"], answers(result)["push"], result.passed) == ("yes guarded", "yes no", True)
    [finding] = audit(pr=workflow(pr=call(file="middle", pool="a100"))).findings
    assert (finding.file, finding.line) == (".github/workflows/called.yml", 3)
    assert finding.message.endswith("(a100), through pull_request and pr.yml:3 and middle.yml:3.")


def test_a_workflow_that_calls_itself_is_unknown(audit):
    assert answers(audit(ci=workflow("[pull_request, workflow_call]", a=call(file="ci")))) == {"a": "unknown yes"}


RUN = "github.event.workflow_run"


@pytest.mark.parametrize(
    ("after", "condition", "expected"),
    [
        ("Checks", f"{RUN}.conclusion == 'success'", "yes"),
        ("Checks", f"{RUN}.head_branch == 'main'", "yes"),
        ("Checks", "github.event_name != 'pull_request'", "yes"),
        ("Checks", f"{RUN}.event == 'push'", "guarded"),
        ("Checks", f"{RUN}.head_repository.full_name == github.repository", "guarded"),
        ("Ch*", None, "yes"),
        (".github/workflows/nightly.yml", None, "no"),
        ("Relay", None, "yes"),
        ("Relay", f"{RUN}.head_repository.full_name == github.repository", "yes"),  # the relay ran on our branch
        ("Renamed", None, "unknown"),
    ],
)
def test_workflow_run(audit, after, condition, expected):
    result = audit(
        checks="name: Checks\n" + workflow("[push, pull_request]", checks=hosted()),
        nightly=workflow("schedule", nightly=hosted()),
        relay="name: Relay\n" + workflow("{workflow_run: {workflows: [Checks, Relay]}}", relay=hosted()),
        last=workflow(f"{{workflow_run: {{workflows: ['{after}'], branches: [main]}}}}", last=gpu(condition)),
    )
    assert answers(result)["last"] == f"yes {expected}"
