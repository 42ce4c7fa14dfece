"""The three workflows as data, then their jobs, then their steps. A key whose value is None is not written.

A value reaches a script through its environment, never as an expression.
"""

import shlex
from collections.abc import Sequence
from typing import Any

from kernelgate.config.github import GitHub
from kernelgate.config.project import FILE_NAME
from kernelgate.evidence.cell import Stage
from kernelgate.github.workflows import work
from kernelgate.github.workflows.site import Site
from kernelgate.github.workflows.work import SETUP_MINUTES, Flow, Matrix, SuiteStages, work_of

Yaml = dict[str, Any]
Step = dict[str, Any]
Variables = dict[str, str]

PINS = {
    "actions/checkout": ("3d3c42e5aac5ba805825da76410c181273ba90b1", "v7.0.1"),
    "actions/upload-artifact": ("043fb46d1a93c77aae656e7c1c64a875d1fc6a0a", "v7.0.1"),
    "actions/download-artifact": ("3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c", "v8.0.1"),
}
_NOT_CANCELLED = "${{ !cancelled() }}"
_ATTEMPT = "${{ github.run_attempt }}"
_PRINT_PATH = r'import sys; print(*sys.path, sep="\n")'
_BUILD_DAYS = 7  # how long a GPU job can be re-run without its build job
_NAMES = {Flow.HOSTED: "kernelgate", Flow.GPU: "kernelgate GPU", Flow.PERF: "kernelgate perf"}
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


def hosted(site: Site) -> Yaml:
    github, parts = site.github, work_of(site.project, Flow.HOSTED)
    checks = [script("Check the workflows for drift", command(site, "workflows --check"))]
    checks += [script("Test", github.tests)] if github.tests else []
    prepare = [check_out(github), install(site, github.requirements if github.tests else [])]
    minutes = _TESTS_MINUTES if github.tests else SETUP_MINUTES
    jobs = {"tests": {"name": "tests", **_plain_job(site, minutes), "steps": prepare + checks}}
    if parts:
        run = [run_stages("Build, check the inventory, and test", site), keep_evidence("${{ matrix.suite }}")]
        jobs["archs"] = _matrix_job(site, {"name": _CELL, "needs": "tests"}, work.builder_matrix(parts), run)
    events = {"push": {"branches": github.branches}, "pull_request": {}, "merge_group": {}}
    group = "kernelgate-${{ github.event.pull_request.number || github.run_id }}"
    concurrency = {"group": group, "cancel-in-progress": True}
    return _workflow(Flow.HOSTED, events, concurrency, jobs | _collector(site, Flow.HOSTED, list(jobs)))


def gpu(site: Site) -> Yaml | None:
    if not (parts := work_of(site.project, Flow.GPU)):
        return None
    github, jobs = site.github, {"build": _build_job(site, parts, {})}
    if tested := [part for whole in parts if (part := whole.only(Stage.CORRECTNESS, Stage.EQUIVALENCE)).stages]:
        is_sharded = any(part.entry.shards > 1 for part in tested)
        shard = "${{ matrix.shard }}/${{ matrix.shards }}"
        flags, env = (' --shard "$JOB_SHARD"', {"JOB_SHARD": shard}) if is_sharded else ("", {})
        run = [
            *fetch_builds("build-${{ matrix.arch }}.${{ matrix.suite }}.*"),
            run_stages("Test on the GPU", site, f" --require hardware{flags}", env),
            keep_evidence("${{ matrix.suite }}", "shard-${{ matrix.shard }}"),
        ]
        name = f"{_CELL} / test {shard}" if is_sharded else f"{_CELL} / test"
        head = {"name": name, "needs": "build", "if": _NOT_CANCELLED}  # also after another arch's build has failed
        jobs["test"] = _matrix_job(site, head, work.gpu_matrix(tested), run)
    events = {event: {"branches": github.branches} if event == "push" else {} for event in github.gpu_events}
    concurrency = {"group": "kernelgate-gpu-${{ github.ref }}", "cancel-in-progress": False}
    return _workflow(Flow.GPU, events, concurrency, jobs | _collector(site, Flow.GPU, list(jobs)))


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
        "steps": [check_out(site.github, history=True), install(site, []), {"id": "inputs"} | resolve],
    }
    # With --against, the GPU job builds both commits, so that both use the same compiler.
    one_commit = "needs.choose.outputs.commit == ''"
    build = _build_job(site, parts, {"needs": "choose", "if": one_commit})
    flags = ' --require hardware ${JOB_AGAINST:+--against "$JOB_AGAINST"}'
    run = [
        *fetch_builds("build-${{ matrix.arch }}.*", one_commit),
        run_stages("Prove, then time", site, flags, {"JOB_AGAINST": "${{ needs.choose.outputs.commit }}"}),
        keep_evidence("timed"),
    ]
    head = {
        "name": "${{ matrix.arch }} / time",
        "needs": ["choose", "build"],
        "if": "${{ !cancelled() && needs.choose.result == 'success' }}",
        "concurrency": {"group": "kernelgate-perf-${{ matrix.arch }}", "cancel-in-progress": False},
    }
    time = _matrix_job(site, head, work.timed_matrix(parts), run, history=True)
    for job, output in ((build, "builds"), (time, "timed")):
        job["strategy"]["matrix"] = f"${{{{ fromJSON(needs.choose.outputs.{output}) }}}}"
    inputs = {name: {"description": text, "type": "string", "default": ""} for name, text in _PERF_INPUTS.items()}
    collector = _collector(site, Flow.PERF, ["choose", "time"], choice)
    jobs = {"choose": choose, "build": build, "time": time} | collector
    document = _workflow(Flow.PERF, {"workflow_dispatch": {"inputs": inputs}}, None, jobs)
    return {"name": document["name"], "run-name": "kernelgate perf ${{ inputs.request }}"} | document


def _workflow(flow: Flow, events: Yaml, concurrency: Yaml | None, jobs: Yaml) -> Yaml:
    return {
        "name": _NAMES[flow],
        "on": events,
        "permissions": {"contents": "read"},
        "concurrency": concurrency,
        "defaults": {"run": {"shell": "bash"}},
        "jobs": jobs,
    }


def _plain_job(site: Site, minutes: int) -> Yaml:
    return {"runs-on": site.github.runner, "timeout-minutes": minutes}


def _build_job(site: Site, parts: Sequence[SuiteStages], head: Yaml) -> Yaml:
    matrix = work.builder_matrix([part.only(Stage.BUILD) for part in parts])
    run = [run_stages("Build", site), *keep_build(), keep_evidence("${{ matrix.suite }}", "build")]
    return _matrix_job(site, {"name": f"{_CELL} / build", **head}, matrix, run)


def _matrix_job(site: Site, head: Yaml, matrix: Matrix, run: list[Step], history: bool = False) -> Yaml:
    github, has_images = site.github, "image" in matrix.rows[0]
    prepare = [check_out(github, history=history), install(site, github.requirements, extras=True)]
    return {
        **head,
        "strategy": {"fail-fast": False, "matrix": {"include": matrix.rows}},
        "runs-on": "${{ matrix.runner }}",
        "container": "${{ matrix.image }}" if has_images else None,
        "timeout-minutes": matrix.minutes,
        "env": _JOB_VARIABLES,
        "steps": ([prepare_image()] if has_images else []) + prepare + run,
    }


def _collector(site: Site, flow: Flow, needs: list[str], choice: Variables | None = None) -> Yaml:
    report = [check_out(site.github), install(site, []), *collect(site, flow, choice)]
    job = {"name": _NAMES[flow], "needs": needs, "if": "always()", **_plain_job(site, SETUP_MINUTES)}
    return {"collect": job | {"steps": [*(report if work_of(site.project, flow) else []), require_success(needs)]}}


def script(name: str, *lines: str, when: str | None = None, env: Variables | None = None) -> Step:
    return {"name": name, "if": when, "env": env or None, "run": "\n".join(lines)}


def _action(name: str, action: str, inputs: dict[str, Any], when: str | None = None) -> Step:
    return {"name": name, "if": when, "uses": f"{action}@{PINS[action][0]}", "with": inputs}


def command(site: Site, words: str) -> str:
    return f"kernelgate {words}" + ("" if site.config == FILE_NAME else f" --config={shlex.quote(site.config)}")


def prepare_image() -> Step:
    return script(
        "Add git and Python, if the image lacks them",
        "if ! command -v git || ! python3 -c 'import ensurepip'; then",
        "  apt-get update -qq",
        "  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends ca-certificates git python3-venv",
        "fi",
        'git config --global --add safe.directory "$GITHUB_WORKSPACE"',
        when="matrix.image",
    )


def check_out(github: GitHub, *, history: bool = False) -> Step:
    inputs = {"fetch-depth": 0 if history else None, "submodules": "recursive" if github.submodules else None}
    return _action("Check out", "actions/checkout", {"persist-credentials": False, **inputs})


def install(site: Site, requirements: list[str], *, extras: bool = False) -> Step:
    """Install into a virtual environment that also sees the runner's own packages, such as the PyTorch of its image."""
    packages = [shlex.quote(requirement) for requirement in requirements]
    if site.source is None:
        complaint = f"::error::This runner has no kernelgate. Set github.source in {site.config}."
        lines = [f"command -v kernelgate || {{ echo {shlex.quote(complaint)}; exit 1; }}"]
        lines += [f"python3 -m pip install --quiet {' '.join(packages)}"] if packages else []
        return script("Find kernelgate", *lines)
    chosen = "${EXTRAS:+[$EXTRAS]}" if extras else ""
    if "://" in site.source:
        wanted = f'"kernelgate{chosen} @ $SOURCE"'
    else:  # a folder is used in place, so that --against also sees a change to kernelgate's own headers
        wanted = f'"$SOURCE{chosen}"' if site.source.endswith(".whl") else f'--editable "$SOURCE{chosen}"'
    return script(
        "Install kernelgate",
        'venv="$RUNNER_TEMP/kernelgate"',
        'python3 -m venv "$venv"',
        'links=$(echo "$venv"/lib/*/site-packages)/runner.pth',
        f"python3 -c '{_PRINT_PATH}' | sed -n '/-packages$/p' > \"$links\"",
        " ".join(['"$venv/bin/pip" install --quiet', wanted, *packages]),
        "# pip takes the runner's own kernelgate for this one if their version numbers agree.",
        f'[ -x "$venv/bin/kernelgate" ] || "$venv/bin/pip" install --quiet --ignore-installed --no-deps {wanted}',
        'echo "$venv/bin" >> "$GITHUB_PATH"',
        env={"SOURCE": site.source} | ({"EXTRAS": "${{ matrix.extras }}"} if extras else {}),
    )


def run_stages(name: str, site: Site, flags: str = "", env: Variables | None = None) -> Step:
    words = 'run "$JOB_ARCH" "${suites[@]/#/--suite=}" "${stages[@]/#/--stage=}" --out evidence'
    lines = ['read -ra suites <<< "$JOB_SUITES"', 'read -ra stages <<< "$JOB_STAGES"', command(site, words + flags)]
    return script(name, *lines, env=env)


def keep_build() -> list[Step]:
    name = "build-${{ matrix.arch }}.${{ matrix.suite }}." + _ATTEMPT
    inputs = {"name": name, "path": "evidence/builds", "if-no-files-found": "error", "retention-days": _BUILD_DAYS}
    return [
        script(
            "Pack the build, since an artifact loses file modes",
            "mkdir evidence/builds",
            'tar -C evidence -cf "evidence/builds/$JOB_SUITES.$GITHUB_RUN_ATTEMPT.tar" "$JOB_ARCH"',
        ),
        _action("Upload the build", "actions/upload-artifact", inputs),
    ]


def fetch_builds(pattern: str, when: str | None = None) -> list[Step]:
    inputs = {"pattern": pattern, "path": "evidence/builds", "merge-multiple": True}
    return [
        _action("Download the build", "actions/download-artifact", inputs, when),
        script(
            "Unpack the build's newest attempt",
            "for suite in $JOB_SUITES; do",
            """  newest=$(printf '%s\\n' evidence/builds/"$suite".*.tar | sort -V | tail -n 1)""",
            '  [ -f "$newest" ] || { echo "::error::$JOB_ARCH / $suite has no build. See its build job."; exit 1; }',
            '  tar -C evidence -xf "$newest"',
            "done",
            when=when,
        ),
    ]


def keep_evidence(*parts: str) -> Step:
    """No arch or suite has a dot in its name, so two jobs never make the same artifact."""
    inputs = {
        "name": "evidence-" + ".".join(["${{ matrix.arch }}", *parts, _ATTEMPT]),
        "path": "evidence/${{ matrix.arch }}\n!evidence/**/build-*/bin",
        "if-no-files-found": "error",
    }
    return _action("Upload the evidence", "actions/upload-artifact", inputs, _NOT_CANCELLED)


def collect(site: Site, flow: Flow, choice: Variables | None) -> list[Step]:
    flags = ' --archs="$ARCHS" --suites="$SUITES"' if choice else ""
    report = {"name": f"report-{flow}.{_ATTEMPT}", "path": "evidence/report", "if-no-files-found": "error"}
    return [
        script("Plan", command(site, f"workflows plan {flow} --out evidence/plan.json{flags}"), env=choice),
        _action("Download the evidence", "actions/download-artifact", {"pattern": "evidence-*", "path": "evidence/in"}),
        script(
            "Collect",
            "kernelgate collect evidence/in --plan evidence/plan.json --out evidence/report",
            when=_NOT_CANCELLED,
        ),
        _action("Upload the report", "actions/upload-artifact", report, _NOT_CANCELLED),
    ]


def require_success(needs: list[str]) -> Step:
    """GitHub counts a skipped check as passed, so the collector always runs and checks the result of each job."""
    return script(
        "Fail unless every job succeeded",
        "for job in $RESULTS; do",
        '  [ "${job#*=}" = success ] || { echo "::error::The job ${job%=*} ended in: ${job#*=}."; failed=1; }',
        "done",
        'exit "${failed:-0}"',
        when="always()",
        env={"RESULTS": " ".join(f"{job}=${{{{ needs.{job}.result }}}}" for job in needs)},
    )
