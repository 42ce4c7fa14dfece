"""The workflows as data, and then their jobs. A key whose value is None is not written."""

from collections.abc import Sequence
from typing import Any

from kernelgate.errors import UsageError
from kernelgate.evidence.cell import Stage
from kernelgate.github.workflows import steps, work
from kernelgate.github.workflows.site import Site
from kernelgate.github.workflows.steps import Step, Variables, command, script
from kernelgate.github.workflows.work import HOSTED_MINUTES, SETUP_MINUTES, Flow, Matrix, SuiteStages, work_of

Yaml = dict[str, Any]

COMMENT_FILE, NIGHTLY_FILE = "kernelgate-comment.yml", "kernelgate-nightly.yml"
NAMES = {Flow.HOSTED: "kernelgate", Flow.GPU: "kernelgate GPU", Flow.PERF: "kernelgate perf"}  # also of the collectors
_AGAINST = ' ${JOB_AGAINST:+--against "$JOB_AGAINST"}'
_ON_PUSH = "${{ github.event_name == 'push' && 'yes' || '' }}"
_TOKEN = {"GH_TOKEN": "${{ github.token }}"}
_EXTRAS = "${{ matrix.extras }}"
_TESTS_MINUTES = 120
_CELL = "${{ matrix.arch }} / ${{ matrix.suite }}"
# The user's commands inherit these variables. They have a prefix because many Makefiles read ARCH.
_JOB_VARIABLES = {
    "JOB_ARCH": "${{ matrix.arch }}",
    "JOB_SUITES": "${{ matrix.suite }}",
    "JOB_STAGES": "${{ matrix.stages }}",
}
_PERF_INPUTS = {
    "archs": "Archs, separated by spaces. Empty for all that have a runner.",
    "suites": "Suites, separated by spaces. Empty for all.",
    "against": "Also compare with this branch, tag or commit.",
    "request": "Leave empty. `kernelgate dispatch` finds its run by this.",
}


class OneLine(dict[str, Any]):
    """A mapping that is written on one line."""


def hosted(site: Site) -> Yaml:
    github, parts = site.github, work_of(site.project, Flow.HOSTED)
    may_skip = bool(parts and github.paths_ignore)
    jobs = {"tests": _tests_job(site, may_skip=may_skip)}
    if parts:
        test = steps.run_stages("Build, check the inventory, and test", site, _AGAINST * github.against)
        needs_base = github.against or bool(github.mutate)
        run = [*[steps.find_base()] * needs_base, *steps.with_cache(site, Flow.HOSTED, test)]
        run += [steps.mutate(site)] * bool(github.mutate)
        run.append(steps.keep_evidence("${{ matrix.suite }}"))
        head = {"name": _CELL, "needs": "tests", "if": steps.IS_NOT_SKIPPED if may_skip else None}
        depth = 0 if github.submodules else 2  # a shallow submodule lacks the commit that the base pins
        matrix = work.builder_matrix(parts, commits=2 if github.against else 1)
        matrix = work.with_mutation(matrix, parts, github.mutate)
        jobs["archs"] = _matrix_job(site, head, matrix, run, depth if needs_base else None)
    # No filter stands here: a required check whose workflow does not start stays pending.
    events = {"push": {"branches": github.branches}, "pull_request": {}, "merge_group": {}}
    group = "kernelgate-${{ github.event.pull_request.number || github.run_id }}"
    concurrency = {"group": group, "cancel-in-progress": True}
    collector = _collector(site, Flow.HOSTED, list(jobs), may_skip=may_skip)
    return _workflow(NAMES[Flow.HOSTED], events, concurrency, jobs | collector)


def gpu(site: Site) -> Yaml | None:
    if not (parts := work_of(site.project, Flow.GPU)):
        return None
    github, jobs = site.github, {"build": _build_job(site, Flow.GPU, parts, {})}
    if tested := [part for whole in parts if (part := whole.only(Stage.CORRECTNESS, Stage.EQUIVALENCE)).stages]:
        is_sharded = any(part.entry.shards > 1 for part in tested)
        shard = "${{ matrix.shard }}/${{ matrix.shards }}"
        flags, env = (' --shard "$JOB_SHARD"', {"JOB_SHARD": shard}) if is_sharded else ("", {})
        if github.reuse:  # a dispatch runs every case
            flags, env = flags + " ${JOB_REUSE:+--reuse}", env | {"JOB_REUSE": _ON_PUSH}
        test = steps.run_stages("Test on the GPU", site, f" --require hardware{flags}", env)
        run = [
            *steps.fetch_builds("build-${{ matrix.arch }}.${{ matrix.suite }}.*"),
            *(steps.with_passes(test) if github.reuse else [test]),
            steps.keep_evidence("${{ matrix.suite }}", "shard-${{ matrix.shard }}"),
        ]
        name = f"{_CELL} / test {shard}" if is_sharded else f"{_CELL} / test"
        head = {"name": name, "needs": "build", "if": steps.NOT_CANCELLED}  # also after another arch's build has failed
        jobs["test"] = _matrix_job(site, head, work.gpu_matrix(tested), run)
    events = {event: {"branches": github.branches} if event == "push" else {} for event in github.gpu_events}
    concurrency = {"group": "kernelgate-gpu-${{ github.ref }}", "cancel-in-progress": False}
    return _workflow(NAMES[Flow.GPU], events, concurrency, jobs | _collector(site, Flow.GPU, list(jobs)))


def perf(site: Site) -> Yaml | None:
    if not (parts := work_of(site.project, Flow.PERF)):
        return None
    choice = {"ARCHS": "${{ inputs.archs }}", "SUITES": "${{ inputs.suites }}"}
    words = command(site, 'workflows choose --archs="$ARCHS" --suites="$SUITES" --against="$AGAINST"')
    typed = choice | {"AGAINST": "${{ inputs.against }}"}
    resolve = script("Resolve the inputs", f'{words} >> "$GITHUB_OUTPUT"', env=typed)
    choose = {
        "name": "choose",
        **_plain_job(site, SETUP_MINUTES),
        "outputs": {name: f"${{{{ steps.inputs.outputs.{name} }}}}" for name in ("commit", "builds", "timed")},
        "steps": [*_prepare_to_plan(site, depth=0), {"id": "inputs"} | resolve],
    }
    # With --against, the GPU job builds both commits, so that both use the same compiler.
    one_commit = "needs.choose.outputs.commit == ''"
    build = _build_job(site, Flow.PERF, parts, {"needs": "choose", "if": one_commit})
    flags = " --require hardware" + _AGAINST
    run = [
        *steps.fetch_builds("build-${{ matrix.arch }}.*", one_commit),
        steps.run_stages("Prove, then time", site, flags, {"JOB_AGAINST": "${{ needs.choose.outputs.commit }}"}),
        steps.keep_evidence("timed"),
    ]
    head = {
        "name": "${{ matrix.arch }} / time",
        "needs": ["choose", "build"],
        "if": "${{ !cancelled() && needs.choose.result == 'success' }}",
        "concurrency": {"group": "kernelgate-perf-${{ matrix.arch }}", "cancel-in-progress": False},
    }
    time = _matrix_job(site, head, work.timed_matrix(parts), run, depth=0)
    for job, output in ((build, "builds"), (time, "timed")):
        job["strategy"]["matrix"] = f"${{{{ fromJSON(needs.choose.outputs.{output}) }}}}"
    inputs = {name: {"description": text, "type": "string", "default": ""} for name, text in _PERF_INPUTS.items()}
    collector = _collector(site, Flow.PERF, ["choose", "time"], choice)
    jobs = {"choose": choose, "build": build, "time": time} | collector
    document = _workflow(NAMES[Flow.PERF], {"workflow_dispatch": {"inputs": inputs}}, None, jobs)
    return {"name": document["name"], "run-name": "kernelgate perf ${{ inputs.request }}"} | document


def comment(site: Site) -> Yaml | None:
    """A fork's run cannot write. This one can, so it runs only the default branch's code, and restores no cache."""
    if not site.github.comment:
        return None
    run = "github.event.workflow_run"
    program = f'"{steps.VENV}/bin/kernelgate"' if site.source else "kernelgate"  # this job leaves its PATH alone
    words = f'{program} workflows comment --repo="$GITHUB_REPOSITORY" --run="$RUN"'
    write = script("Write or update the comment", words, env=_TOKEN | {"RUN": f"${{{{ {run}.id }}}}"})
    has_verdict = " || ".join(f"{run}.conclusion == '{end}'" for end in ("success", "failure", "timed_out"))
    job = {
        "name": "comment",
        "if": f"{run}.event == 'pull_request' && ({has_verdict})",
        **_plain_job(site, SETUP_MINUTES),
        "permissions": {"actions": "read", "contents": "read", "pull-requests": "write"},
        "steps": [
            *[steps.check_out(site.github)] * site.holds_kernelgate,
            steps.install(site, [], on_path=False),
            write,
        ],
    }
    events = {"workflow_run": {"workflows": [NAMES[Flow.HOSTED]], "types": ["completed"]}}
    group = f"kernelgate-comment-${{{{ {run}.head_repository.id }}}}-${{{{ {run}.head_branch }}}}"
    return _workflow("kernelgate comment", events, {"group": group, "cancel-in-progress": False}, {"comment": job})


def nightly(site: Site) -> Yaml | None:
    """A hosted job dispatches the perf workflow, so that no GPU job starts on a schedule. It ends as that run does."""
    if not site.github.nightly:
        return None
    if not (parts := work_of(site.project, Flow.PERF)):
        raise UsageError(
            f'{site.config}: github.nightly has nothing to time. It needs an arch with "labels", '
            "and a suite with a throughput stage for that arch."
        )
    if (branch := site.github.history) in site.github.branches:
        raise UsageError(f'{site.config}: github.history is "{branch}", which github.branches names. Give it its own.')
    words = f'dispatch --repo="$GITHUB_REPOSITORY" --ref="$GITHUB_REF" --minutes={HOSTED_MINUTES - SETUP_MINUTES}'
    words += f" --out={steps.NIGHTLY_RUN}{_AGAINST}" if branch else ""
    run = [script("Start the perf workflow, and follow it", command(site, words), env=_TOKEN)]
    if branch:
        # With --against the GPU runner builds both commits, and it may lack the tools of a suite's builder.
        can_pair = not any(part.entry.builder for part in parts)
        run = [*[steps.fetch_history(branch), steps.find_last_night()] * can_pair, *run, steps.keep_nightly_run()]
    job = {
        "name": "dispatch",
        **_plain_job(site, HOSTED_MINUTES),
        "permissions": {"actions": "write", "contents": "read"},
        "steps": [*_prepare_to_plan(site, 0 if branch else None), *run],
    }
    events = {"schedule": [{"cron": site.github.nightly}]}
    concurrency = {"group": "kernelgate-nightly", "cancel-in-progress": False}
    jobs = {"dispatch": job, "history": _history_job(site, branch) if branch else None}
    return _workflow("kernelgate nightly", events, concurrency, jobs)


def _history_job(site: Site, branch: str) -> Yaml:
    """It may push, so it runs none of the project's commands. A red perf run belongs in the history too."""
    install = steps.install(site, [], extras="history")
    return {
        "name": "history",
        "needs": "dispatch",
        "if": steps.NOT_CANCELLED,
        **_plain_job(site, SETUP_MINUTES),
        "permissions": {"contents": "write"},
        "steps": [steps.check_out(site.github, 0), install, steps.fetch_history(branch), *steps.keep_history(branch)],
    }


def _workflow(name: str, events: Yaml, concurrency: Yaml | None, jobs: Yaml) -> Yaml:
    return {
        "name": name,
        "on": events,
        "permissions": {"contents": "read"},
        "concurrency": concurrency,
        "defaults": {"run": {"shell": "bash"}},
        "jobs": jobs,
    }


def _plain_job(site: Site, minutes: int) -> Yaml:
    return {"runs-on": site.github.runner, "timeout-minutes": minutes}


def _prepare_to_plan(site: Site, depth: int | None = None) -> list[Step]:
    """For a job that reads kernelgate.yml, and neither builds nor tests."""
    setup = site.github.setup if site.has_ignored_inputs else []
    return [steps.check_out(site.github, depth), *setup, steps.install(site, [])]


def _tests_job(site: Site, *, may_skip: bool) -> Yaml:
    github, depth = site.github, 2 if may_skip else None
    prepare = _prepare_to_plan(site, depth)
    checks = [script("Check the workflows for drift", command(site, "workflows --check"))]
    if may_skip:
        words = command(site, 'workflows skip --against="$JOB_AGAINST"') + ' >> "$GITHUB_OUTPUT"'
        decide = script("See whether only ignored paths changed", words, when=steps.IS_PULL_REQUEST)
        checks += [steps.find_base(), {"id": "kernelgate-paths"} | decide]
    if github.tests:
        prepare = [steps.check_out(github, depth), *github.setup, steps.install(site, github.requirements)]
        checks.append(script("Test", github.tests))
    return {
        "name": "kernelgate tests",  # GitHub confuses checks of one name, and the project may require its own "tests"
        **_plain_job(site, _TESTS_MINUTES if github.tests else SETUP_MINUTES),
        "outputs": {"skip": "${{ steps.kernelgate-paths.outputs.skip }}"} if may_skip else None,
        "steps": prepare + checks,
    }


def _build_job(site: Site, flow: Flow, parts: Sequence[SuiteStages], head: Yaml) -> Yaml:
    matrix = work.builder_matrix([part.only(Stage.BUILD) for part in parts])
    build = steps.with_cache(site, flow, steps.run_stages("Build", site))
    run = [*build, *steps.keep_build(), steps.keep_evidence("${{ matrix.suite }}", "build")]
    return _matrix_job(site, {"name": f"{_CELL} / build", **head}, matrix, run)


def _matrix_job(site: Site, head: Yaml, matrix: Matrix, run: list[Step], depth: int | None = None) -> Yaml:
    github, has_images = site.github, "image" in matrix.rows[0]
    prepare = [steps.check_out(github, depth), *github.setup, steps.install(site, github.requirements, extras=_EXTRAS)]
    return {
        **head,
        "strategy": {"fail-fast": False, "matrix": {"include": [*map(OneLine, matrix.rows)]}},
        "runs-on": "${{ matrix.runner }}",
        "container": "${{ matrix.image }}" if has_images else None,
        "timeout-minutes": matrix.minutes,
        "env": _JOB_VARIABLES,
        "steps": [steps.prepare_image()] * has_images + prepare + run,
    }


def _collector(
    site: Site, flow: Flow, needs: list[str], choice: Variables | None = None, *, may_skip: bool = False
) -> Yaml:
    report = [*_prepare_to_plan(site), *steps.collect(site, flow, choice, may_skip=may_skip)]
    job = {"name": NAMES[flow], "needs": needs, "if": "always()", **_plain_job(site, SETUP_MINUTES)}
    verdict = steps.require_success(needs, may_skip=may_skip)
    return {"collect": job | {"steps": [*(report if work_of(site.project, flow) else []), verdict]}}
