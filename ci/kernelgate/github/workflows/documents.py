"""The three workflows, as data. A key whose value is None is not written."""

from collections.abc import Iterator, Sequence
from typing import Any

from kernelgate.config.project import Project
from kernelgate.errors import UsageError
from kernelgate.evidence.cell import Stage
from kernelgate.github.workflows import matrices, steps
from kernelgate.github.workflows.matrices import SETUP_MINUTES, MatrixRow
from kernelgate.github.workflows.site import Site
from kernelgate.github.workflows.steps import NOT_CANCELLED, Step, Variables
from kernelgate.github.workflows.work import Flow, SuiteStages, work_of

Yaml = dict[str, Any]

_NAMES = {Flow.HOSTED: "kernelgate", Flow.GPU: "kernelgate GPU", Flow.PERF: "kernelgate perf"}
_TESTS_MINUTES = 120
_CELL = "${{ matrix.arch }} / ${{ matrix.suite }}"
# The user's commands inherit these, and many a Makefile reads a plain ARCH.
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


def hosted(project: Project, site: Site) -> Yaml:
    github, work = project.config.github, work_of(project, Flow.HOSTED)
    checks = [steps.script("Check the workflows for drift", steps.command(site, "workflows --check"))]
    checks += [steps.script("Test", github.tests)] if github.tests else []
    prepare = [steps.check_out(github), steps.install(site, github.requirements if github.tests else [])]
    minutes = _TESTS_MINUTES if github.tests else SETUP_MINUTES
    jobs = {"tests": {"name": "tests", **_plain_job(project, minutes), "steps": prepare + checks}}
    if work:
        run = [
            steps.run_stages("Build, check the inventory, and test", site),
            steps.keep_evidence("${{ matrix.suite }}"),
        ]
        rows, minutes = matrices.on_builders(work), matrices.builder_minutes(work)
        jobs["archs"] = _matrix_job(project, site, {"name": _CELL, "needs": "tests"}, rows, minutes, run)
    return _workflow(
        Flow.HOSTED,
        {"push": {"branches": github.branches}, "pull_request": {}, "merge_group": {}},
        {"group": "kernelgate-${{ github.event.pull_request.number || github.run_id }}", "cancel-in-progress": True},
        jobs | _collector(project, site, Flow.HOSTED, list(jobs)),
    )


def gpu(project: Project, site: Site) -> Yaml | None:
    if not (work := work_of(project, Flow.GPU)):
        return None
    github, jobs = project.config.github, {"build": _build_job(project, site, work, {})}
    if tested := [part for each in work if (part := each.only(Stage.CORRECTNESS, Stage.EQUIVALENCE)).stages]:
        is_sharded = any(each.entry.shards > 1 for each in tested)
        shard = "${{ matrix.shard }}/${{ matrix.shards }}"
        flags, env = (' --shard "$JOB_SHARD"', {"JOB_SHARD": shard}) if is_sharded else ("", {})
        run = [
            *steps.fetch_builds("build-${{ matrix.arch }}.${{ matrix.suite }}.*"),
            steps.run_stages("Test on the GPU", site, f" --require hardware{flags}", env),
            steps.keep_evidence("${{ matrix.suite }}", "shard-${{ matrix.shard }}"),
        ]
        # One arch's broken build must not keep the others from their results.
        head = {
            "name": f"{_CELL} / test {shard}" if is_sharded else f"{_CELL} / test",
            "needs": "build",
            "if": NOT_CANCELLED,
        }
        jobs["test"] = _matrix_job(project, site, head, matrices.on_gpus(tested), matrices.gpu_minutes(tested), run)
    return _workflow(
        Flow.GPU,
        {event: {"branches": github.branches} if event == "push" else {} for event in github.gpu_events},
        {"group": "kernelgate-gpu-${{ github.ref }}", "cancel-in-progress": False},
        jobs | _collector(project, site, Flow.GPU, list(jobs)),
    )


def perf(project: Project, site: Site) -> Yaml | None:
    if not (work := work_of(project, Flow.PERF)):
        return None
    choice = {"ARCHS": "${{ inputs.archs }}", "SUITES": "${{ inputs.suites }}"}
    words = steps.command(site, 'workflows choose --archs="$ARCHS" --suites="$SUITES" --against="$AGAINST"')
    typed = choice | {"AGAINST": "${{ inputs.against }}"}
    resolve = steps.script("Resolve the inputs", f'{words} >> "$GITHUB_OUTPUT"', env=typed)
    choose = {
        "name": "choose",
        **_plain_job(project, SETUP_MINUTES),
        "outputs": {name: f"${{{{ steps.inputs.outputs.{name} }}}}" for name in ("commit", "builds", "timed")},
        "steps": [
            steps.check_out(project.config.github, history=True),
            steps.install(site, []),
            {"id": "inputs"} | resolve,
        ],
    }
    # Two commits are built beside the card, because two compilers would be compared otherwise.
    one_commit = "needs.choose.outputs.commit == ''"
    build = _build_job(project, site, work, {"needs": "choose", "if": one_commit})
    flags = ' --require hardware ${JOB_AGAINST:+--against "$JOB_AGAINST"}'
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
    time = _matrix_job(project, site, head, matrices.timed(work), matrices.timed_minutes(work), run, history=True)
    for job, output in ((build, "builds"), (time, "timed")):
        job["strategy"]["matrix"] = f"${{{{ fromJSON(needs.choose.outputs.{output}) }}}}"
    inputs = {name: {"description": text, "type": "string", "default": ""} for name, text in _PERF_INPUTS.items()}
    collector = _collector(project, site, Flow.PERF, ["choose", "time"], choice)
    jobs = {"choose": choose, "build": build, "time": time} | collector
    document = _workflow(Flow.PERF, {"workflow_dispatch": {"inputs": inputs}}, None, jobs)
    return {"name": document["name"], "run-name": "kernelgate perf ${{ inputs.request }}"} | document


def refuse_expressions(project: Project, site: Site) -> None:
    """GitHub would evaluate them, and the user's text must stay text."""
    for key, text in _users_text(project, site):
        if "${{" in text:
            raise UsageError(
                f'{site.config}: {key}: found "${{{{" in {text!r}. Expected plain text, not an expression.'
            )


def _users_text(project: Project, site: Site) -> Iterator[tuple[str, str]]:
    config = project.config
    yield from (("its path", site.config), ("github.source", site.source or ""))
    yield "github.tests", config.github.tests or ""
    yield from (("github.requirements", each) for each in config.github.requirements)
    yield from ((f"archs.{name}.labels", label) for name, arch in config.archs.items() for label in arch.labels)
    for name, suite in config.suites.items():
        texts = [*(suite.builder.labels or ()), suite.builder.image or ""] if suite.builder else []
        yield from ((f"suites.{name}.builder", text) for text in texts)


def _workflow(flow: Flow, events: Yaml, concurrency: Yaml | None, jobs: Yaml) -> Yaml:
    return {
        "name": _NAMES[flow],
        "on": events,
        "permissions": {"contents": "read"},
        "concurrency": concurrency,
        "defaults": {"run": {"shell": "bash"}},
        "jobs": jobs,
    }


def _plain_job(project: Project, minutes: int) -> Yaml:
    return {"runs-on": project.config.github.runner, "timeout-minutes": minutes}


def _build_job(project: Project, site: Site, work: Sequence[SuiteStages], head: Yaml) -> Yaml:
    builds = [each.only(Stage.BUILD) for each in work]
    run = [steps.run_stages("Build", site), *steps.keep_build(), steps.keep_evidence("${{ matrix.suite }}", "build")]
    rows, minutes = matrices.on_builders(builds), matrices.builder_minutes(builds)
    return _matrix_job(project, site, {"name": f"{_CELL} / build", **head}, rows, minutes, run)


def _matrix_job(
    project: Project,
    site: Site,
    head: Yaml,
    rows: list[MatrixRow],
    minutes: int,
    run: list[Step],
    history: bool = False,
) -> Yaml:
    github, has_images = project.config.github, "image" in rows[0]
    prepare = [steps.check_out(github, history=history), steps.install(site, github.requirements, extras=True)]
    return {
        **head,
        "strategy": {"fail-fast": False, "matrix": {"include": rows}},
        "runs-on": "${{ matrix.runner }}",
        "container": "${{ matrix.image }}" if has_images else None,
        "timeout-minutes": minutes,
        "env": _JOB_VARIABLES,
        "steps": ([steps.equip_image()] if has_images else []) + prepare + run,
    }


def _collector(project: Project, site: Site, flow: Flow, needs: list[str], choice: Variables | None = None) -> Yaml:
    report = [steps.check_out(project.config.github), steps.install(site, []), *steps.collect(site, flow, choice)]
    job = {"name": _NAMES[flow], "needs": needs, "if": "always()", **_plain_job(project, SETUP_MINUTES)}
    return {"collect": job | {"steps": [*(report if work_of(project, flow) else []), steps.require_success(needs)]}}
