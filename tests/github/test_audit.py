"""Workflows as projects write them, each with the answers that follow from GitHub's documented behaviour."""

import json
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from kernelgate.cli import app
from kernelgate.errors import UsageError
from kernelgate.github.audit.play import Trust
from kernelgate.github.audit.repository import audit_repository
from tests.projects import Folder

PR = "github.event.pull_request"
SAME = f"{PR}.head.repo.full_name == github.repository"
LABEL = f"contains({PR}.labels.*.name, 'gpu')"


@pytest.fixture
def audit(tmp_path):
    def run(*, strict=False, hosted=(), approved=(), **files):
        for name, text in files.items():
            Folder(tmp_path).write(f".github/workflows/{name}.yml", text)
        return audit_repository(tmp_path, Trust(hosted, approved), strict=strict)

    return run


def workflow(on="pull_request", **jobs):
    return f"on: {on}\njobs:\n" + "".join(f"  {key}: {json.dumps(job)}\n" for key, job in jobs.items())


def gpu(condition=None, **keys):
    return {"runs-on": ["self-hosted", "gpu"], "if": condition, **keys}


def hosted(condition=None, **keys):
    return gpu(condition, **keys) | {"runs-on": "ubuntu-latest"}


def answers(result):
    return {each.job: f"{each.self_hosted} {each.fork_pr}" for each in result.jobs}


def codes(result):
    return [each.code for each in result.findings]


CONDITIONS = {
    ("pull_request", "guarded"): [
        SAME,
        f"${{{{ {SAME} }}}}",
        f"github.event_name != 'pull_request' || {SAME}",
        f"{PR}.head.repo.full_name == 'acme/kernels'",
        f"{PR}.head.repo.id == {PR}.base.repo.id",
        f"{PR}.head.repo.owner.login == github.repository_owner",
        f"{PR}['head']['REPO'].fork == false",
        f"!{PR}.head.repo.fork",
        f"toJSON({PR}.head.repo.fork) != 'true'",
        f"startsWith({PR}.head.label, 'acme:')",
        f"!({PR}.head.repo.fork || {PR}.draft)",
        f"!{PR}",
        "github.head_ref == ''",
        "github.event_name == 'PUSH'",
        "!startsWith(github.event_name, 'pull_request')",
        """contains(fromJSON('["push", "schedule"]'), github.event_name)""",
        "github.ref == 'refs/heads/main'",
        "startsWith(github.ref, 'refs/tags/')",
        "github.actor == 'ada' || github.actor == 'grace'",
        """contains(fromJSON('["ada", "grace"]'), github.triggering_actor)""",
        "contains(fromJSON(vars.TRUSTED), github.actor)",
        f"{PR}.user.login == github.repository_owner",
        f"contains('OWNER MEMBER', {PR}.author_association)",
        "endsWith(github.actor, '[bot]')",
        LABEL,
        f"contains(join({PR}.labels.*.name, ' '), 'gpu')",
        f"contains(toJSON({PR}.labels), 'gpu')",
        "github.event.label.name == 'gpu'",
        f"{PR}.merged",
        f"always() && {SAME}",
        f"vars.GPU == 'on' && ({SAME} || {LABEL})",
        "contains(github.event.head_commit.message, '[gpu]')",
        "inputs.gpu",
        f"case({PR}.head.repo.fork, false, true)",
        False,
    ],
    ("pull_request", "yes"): [
        None,
        True,
        "github.actor != 'dependabot[bot]'",
        "github.repository_owner == 'acme'",
        "github.repository == 'acme/kernels'",
        "github.event.repository.fork == false",
        f"{PR}.base.repo.full_name == github.repository",
        f"{PR}.head.repo.name == github.event.repository.name",
        f"{PR}.head.repo.fork != 'true'",  # a boolean never equals this text
        f"{PR}.head.repo.full_name != github.repository",
        f"github.event_name == 'push' || {PR}.draft == false",
        f"{SAME} || contains({PR}.title, '[gpu]')",
        f"{SAME} || github.head_ref == 'release'",
        f"{SAME} || always()",
        f"{SAME} && {LABEL} || github.actor != 'bot'",
        f"!{LABEL}",
        f"{PR}.author_association != 'NONE'",
        f"{PR}.user.login == github.actor",
        "contains('ada grace', github.actor)",  # so does "grac"
        "startsWith(github.actor, 'acme-')",
        f"startsWith({PR}.head.repo.full_name, 'acme')",
        f"endsWith({PR}.head.repo.full_name, '/kernels')",
        "github.base_ref == 'main'",
        f"{PR}.changed_files < 100",
        f"${{{{ {SAME} }}}}\n",
        f"${{{{ {SAME} }}}} && true",
        "vars.GPU == 'on' || github.event_name == 'pull_request'",
        "!cancelled()",
    ],
    ("pull_request", "unknown"): [
        "vars.GPU == 'on'",
        f"{SAME} || vars.FORKS",
        "contains(vars.TRUSTED, github.actor)",
        "hashFiles('x') != ''",
        f"{SAME} &&",
        'github.actor == "ada"',
        "${{ false",
        "(" * 500 + "false" + ")" * 500,
    ],
    ("pull_request_target", "yes"): ["github.ref == 'refs/heads/main'", "github.event_name != 'pull_request'"],
    ("pull_request_target", "guarded"): [SAME, LABEL],
    ("{pull_request: {types: [labeled]}}", "guarded"): [None, "github.event.label.name == 'gpu'"],
    ("{pull_request: {types: [opened, labeled]}}", "yes"): ["github.event.action != 'labeled' || " + LABEL],
    ("{pull_request: {types: closed}}", "yes"): [None],
    ("{pull_request: {branches: [main], paths: ['**.cu']}}", "yes"): [None],
    ("pull_request_review", "yes"): ["github.event.review.state == 'approved'"],  # anyone may approve
    ("pull_request_review", "guarded"): ["github.event.review.author_association == 'MEMBER'", SAME],
    ("pull_request_review_comment", "yes"): ["github.event.comment.body == '/gpu'"],
    ("issue_comment", "yes"): [
        "github.event.issue.pull_request && startsWith(github.event.comment.body, '/bench')",
        f"{PR}.head.repo.fork == false",  # this event has no pull_request, and null equals false
    ],
    ("issue_comment", "guarded"): [
        "github.event.comment.user.login == 'ada'",
        "github.event.comment.author_association == 'OWNER'",
        "!github.event.issue.pull_request",
    ],
    ("[push, workflow_dispatch, schedule, merge_group]", "no"): [None, "vars.X"],
}


@pytest.mark.parametrize(("on", "fork_pr"), CONDITIONS)
def test_conditions(audit, on, fork_pr):
    conditions = CONDITIONS[on, fork_pr]
    result = audit(ci=workflow(on, **{f"j{index}": gpu(each) for index, each in enumerate(conditions)}))
    assert dict(zip(conditions, answers(result).values(), strict=True)) == dict.fromkeys(conditions, f"yes {fork_pr}")
    assert result.passed is (fork_pr in ("guarded", "no"))


IS_PUSH = "github.event_name == 'push'"
OS = "${{ matrix.os }}"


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
    found = {job: answer.split()[1] for job, answer in answers(audit(ci=workflow(**jobs))).items()}
    assert found == {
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
    assert all('whether the environment "' in each.message and "--approved" in each.remedy for each in result.findings)
    assert list(answers(audit(approved=["out*"])).values()) == [
        "no guarded",
        "yes guarded",
        "yes guarded",
        "yes unknown",
    ]


def test_what_the_owner_says_that_github_hosts(audit):
    jobs = {"a": {"runs-on": "big-1"}, "b": {"runs-on": {"group": "Big-2", "labels": "x"}}, "c": {"uses": "o/r/w@v1"}}
    assert list(answers(audit(ci=workflow(**jobs))).values()) == ["yes yes", "yes yes", "unknown yes"]
    assert set(answers(audit(hosted=["big-*", "o/r/*"])).values()) == {"no yes"}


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


def test_a_label_outlives_a_push(audit):
    result = audit(ci=workflow(a=gpu(LABEL), b=gpu(f"{LABEL} && {SAME}")))
    assert ([(each.job, each.code) for each in result.findings], result.passed) == (
        [("a", "label-outlives-push")],
        True,
    )
    assert codes(audit(ci=workflow("{pull_request: {types: [labeled]}}", a=gpu(LABEL)))) == []


@pytest.mark.parametrize(
    ("on", "expected"),
    [("[push, workflow_dispatch]", []), ("[push, pull_request]", ["other-event"]), ("schedule", ["other-event"])],
)
def test_strict_accepts_no_guard(audit, on, expected):
    assert codes(audit(ci=workflow(on, a=gpu(SAME), b=hosted()))) == []
    assert codes(audit(strict=True)) == expected


YAML = """\
    "on": [pull_request]
    x-pool: &pool {runs-on: [self-hosted]}
    jobs:
      a:
        if: &guard >-
          github.event_name == 'push' ||
          github.event.pull_request.head.repo.full_name == github.repository
        runs-on: &labels
          - gpu\t# a comment
      b: {runs-on: *labels}
      c: {<<: *pool, if: *guard}
      no: {runs-on: on}
"""


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_anchors_and_encodings(audit, tmp_path, encoding, line_end):
    (tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".github/workflows/ci.yaml").write_text(textwrap.dedent(YAML), encoding, newline=line_end)
    assert answers(audit()) == {"a": "yes guarded", "b": "yes yes", "c": "yes guarded", "no": "yes yes"}
    assert [each.line for each in audit().findings] == [10, 12]


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("on: push\njobs:\n  a: [\n", 4, "not valid YAML"),
        ("- push\n", 1, "expected a mapping"),
        ("jobs: {a: {}}\n", 1, "names of events"),
        ("on: push\njobs:\n", 2, "mapping of jobs"),
        ("on: push\njobs:\n  a: text\n", 3, 'for the job "a"'),
        ("on: pull_request\non: push\njobs: {a: {}}\n", 2, "given twice"),
        ("on: push\njobs:\n  a: {needs: b}\n", 3, "which is no job"),
        ("on: push\njobs:\n  a: {needs: a}\n", 3, "need each other"),
        ("on: &a [*a]\n", 1, "holds itself"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), 1, "holds over"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_is_red_and_hides_no_other(audit, text, line, message):
    result = audit(bad=text, good=workflow("push", a=gpu()))
    [finding] = result.findings
    assert (finding.code, finding.line, result.passed, answers(result)) == ("unreadable", line, False, {"a": "yes no"})
    assert message in finding.message


# Each test, with what it is for one particular fork's pull request.
ATOMS = {SAME: False, LABEL: False, f"{PR}.draft": True, "vars.GPU": True, "vars.CPU": False, IS_PUSH: False}
FORMULAS = st.recursive(
    st.sampled_from(list(ATOMS.items())),
    lambda inner: (
        st.builds(lambda a: (f"!({a[0]})", not a[1]), inner)
        | st.builds(lambda a, b: (f"({a[0]} && {b[0]})", a[1] and b[1]), inner, inner)
        | st.builds(lambda a, b: (f"({a[0]} || {b[0]})", a[1] or b[1]), inner, inner)
    ),
    max_leaves=8,
)
WORDS = [*"()[].*,!", "&&", "||", "==", "<", "'a'", "1", "null", "github", "vars", "needs", "matrix", ".event"]
WORDS += [f"{name}(" for name in ("contains", "format", "join", "toJSON", "fromJSON", "case", "startsWith")]


@given(formula=FORMULAS, words=st.lists(st.sampled_from(WORDS), max_size=8))
def test_what_a_fork_can_start_is_never_called_guarded(tmp_path_factory, formula, words):
    top, (text, holds) = tmp_path_factory.getbasetemp() / "formulas", formula
    noise = "${{ " + " ".join(words) + " }}"
    Folder(top).write(".github/workflows/ci.yml", workflow(a=gpu(text), b=gpu(noise), c={"runs-on": noise}))
    assert not holds or audit_repository(top, Trust(), strict=False).jobs[0].fork_pr in ("yes", "unknown")


def test_the_command(audit, tmp_path, monkeypatch):
    audit(**{"a,b": workflow(job={"runs-on": "x\n::add-mask::y ##[error]"}, fine=hosted())})
    monkeypatch.chdir(tmp_path / ".github")
    as_json = CliRunner().invoke(app, ["audit", "--json"], env={"GITHUB_ACTIONS": "true"})
    assert as_json.exit_code == 1
    assert json.loads(as_json.stdout)["jobs"] == [
        {"workflow": "a,b.yml", "job": "job", "line": 3, "self_hosted": "yes", "fork_pr": "yes"},
        {"workflow": "a,b.yml", "job": "fine", "line": 4, "self_hosted": "no", "fork_pr": "yes"},
    ]
    [annotation] = as_json.stderr.splitlines()
    assert annotation.startswith("::error file=.github/workflows/a%2Cb.yml,line=3,title=kernelgate%3A fork-reaches")
    text = CliRunner().invoke(app, ["audit", str(tmp_path)], env={"GITHUB_ACTIONS": None}).output
    assert ".github/workflows/a,b.yml:3: error: a fork's pull request starts" in text
    assert SAME in text
    assert "\n::" not in text
    assert CliRunner().invoke(app, ["audit", "--hosted", "x*"]).exit_code == 0


@pytest.mark.parametrize("name", [".", "missing"])
def test_a_wrong_folder_does_not_pass(tmp_path, name):
    with pytest.raises(UsageError, match="Name the top"):
        CliRunner().invoke(app, ["audit", str(tmp_path / name)], catch_exceptions=False)
