import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate.github.audit import audit_repository
from kernelgate.github.audit.dry_run import Trust
from tests.github.audit.sketches import IS_PUSH, LABEL, PR, SAME, answers, gpu, workflow
from tests.projects import Folder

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
        " || ".join(f"github.actor == 'user{number}'" for number in range(80)),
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
        f"{PR}.head.repo.visibility == 'public'",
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
        "github" + ".event" * 3000,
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
    result = audit(ci=workflow(on, **{f"j{index}": gpu(condition) for index, condition in enumerate(conditions)}))
    assert dict(zip(conditions, answers(result).values(), strict=True)) == dict.fromkeys(conditions, f"yes {fork_pr}")
    assert result.passed is (fork_pr in ("guarded", "no"))


def test_a_guard_that_is_only_text_is_explained(audit):
    [finding] = audit(ci=workflow(a=gpu(f"${{{{ {SAME} }}}}\n"))).findings
    assert "so it always holds" in finding.message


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
