"""The steps of the generated jobs. A key whose value is None is not written.

A value reaches a script through its environment, never as an expression.
"""

import shlex
from typing import Any

from kernelgate.config.github import GitHub
from kernelgate.config.project import FILE_NAME
from kernelgate.files import PASSES, digest
from kernelgate.github.workflows.site import Site
from kernelgate.github.workflows.work import Flow

Step = dict[str, Any]
Variables = dict[str, str]

_CACHE_PIN = "55cc8345863c7cc4c66a329aec7e433d2d1c52a9", "v6.1.0"
PINS = {
    "actions/checkout": ("3d3c42e5aac5ba805825da76410c181273ba90b1", "v7.0.1"),
    "actions/upload-artifact": ("043fb46d1a93c77aae656e7c1c64a875d1fc6a0a", "v7.0.1"),
    "actions/download-artifact": ("3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c", "v8.0.1"),
    "actions/cache/restore": _CACHE_PIN,
    "actions/cache/save": _CACHE_PIN,
}
NOT_CANCELLED = "${{ !cancelled() }}"
IS_PULL_REQUEST = "github.event_name == 'pull_request'"
VENV = "$RUNNER_TEMP/kernelgate"
NIGHTLY_RUN = "evidence/nightly"
_STORE = '"$RUNNER_TEMP/history"'
_ATTEMPT = "${{ github.run_attempt }}"
_PRINT_PATH = r'import sys; print(*sys.path, sep="\n")'
_BUILD_DAYS = 7  # how long a GPU job can be re-run without its build job
_CACHED_FOLDERS = "~/.cache/kernelgate\n~/.cache/ccache"
_CACHE_GIGABYTES = 2  # for each of the two folders. GitHub gives a repository 10 in all
_IS_SKIPPED = "needs.tests.outputs.skip == 'true'"
IS_NOT_SKIPPED = "needs.tests.outputs.skip != 'true'"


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


def check_out(github: GitHub, depth: int | None = None) -> Step:
    """A `depth` of 0 is the whole history."""
    inputs = {"fetch-depth": depth, "submodules": "recursive" if github.submodules else None}
    return _action("Check out", "actions/checkout", {"persist-credentials": False, **inputs})


def find_base() -> Step:
    """GitHub checks out a pull request merged into its base branch, so the first parent is the merge base."""
    complaint = "::error::This is not the merge commit of the pull request, so its base is unknown."
    return script(
        "Find the pull request's base",
        f"""git rev-parse --verify --quiet 'HEAD^2' || {{ echo "{complaint}"; exit 1; }}""",
        """git update-ref "refs/remotes/origin/$GITHUB_BASE_REF" 'HEAD^1'""",
        'echo "JOB_AGAINST=origin/$GITHUB_BASE_REF" >> "$GITHUB_ENV"',
        when=IS_PULL_REQUEST,
    )


def with_cache(site: Site, flow: Flow, build: Step) -> list[Step]:
    """Around a step that builds. Each entry is found by the content of its sources, or by its commit."""
    if not site.github.cache:
        return [build]
    github, entries = site.github, (variant.entry for variant in site.project.all_variants)
    builders = [entry.builder.model_dump() for entry in entries if entry.builder]
    # The base's build is kept by its commit, so another compiler needs another cache.
    tools = digest(github.runner, github.setup, github.requirements, builders)[:12]
    prefix = f"kernelgate-${{{{ matrix.arch }}}}.${{{{ matrix.suite }}}}.{tools}."
    inputs = {"path": _CACHED_FOLDERS, "key": f"{prefix}{flow}.${{{{ github.sha }}}}"}
    use_ccache = script(
        "Limit the cache, and let CMake use ccache if it is installed",
        "{",
        f'  echo "KERNELGATE_CACHE_GB=${{KERNELGATE_CACHE_GB:-{_CACHE_GIGABYTES}}}"',
        "  if command -v ccache > /dev/null; then",
        f'    echo "CCACHE_MAXSIZE=${{CCACHE_MAXSIZE:-{_CACHE_GIGABYTES}G}}"',
        "    printf 'CMAKE_%s_COMPILER_LAUNCHER=ccache\\n' C CXX CUDA HIP",
        "  fi",
        '} >> "$GITHUB_ENV"',
    )
    return [
        _action("Restore the build cache", "actions/cache/restore", inputs | {"restore-keys": prefix}),
        use_ccache,
        build,
        _action("Save the build cache", "actions/cache/save", inputs, NOT_CANCELLED),
    ]


def with_passes(test: Step) -> list[Step]:
    """Around a step that runs with --reuse. What a pull request saves in GitHub's cache, no branch can restore."""
    prefix = "kernelgate.passes.${{ matrix.arch }}.${{ matrix.suite }}.${{ matrix.shard }}-of-${{ matrix.shards }}."
    inputs = {"path": f"evidence/{PASSES}", "key": f"{prefix}${{{{ github.run_id }}}}.{_ATTEMPT}"}
    return [
        _action("Restore the passes", "actions/cache/restore", inputs | {"restore-keys": prefix}),
        test,
        _action("Save the passes, less those of cases that have failed", "actions/cache/save", inputs, NOT_CANCELLED),
    ]


def install(site: Site, requirements: list[str], *, extras: str = "", on_path: bool = True) -> Step:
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
        f'venv="{VENV}"',
        'python3 -m venv "$venv"',
        'links=$(echo "$venv"/lib/*/site-packages)/runner.pth',
        f"python3 -c '{_PRINT_PATH}' | sed -n '/-packages$/p' > \"$links\"",
        " ".join(['"$venv/bin/pip" install --quiet', wanted, *packages]),
        "# pip takes the runner's own kernelgate for this one if their version numbers agree.",
        f'[ -x "$venv/bin/kernelgate" ] || "$venv/bin/pip" install --quiet --ignore-installed --no-deps {wanted}',
        *['echo "$venv/bin" >> "$GITHUB_PATH"'] * on_path,
        env={"SOURCE": site.source} | ({"EXTRAS": extras} if extras else {}),
    )


def run_stages(name: str, site: Site, flags: str = "", env: Variables | None = None) -> Step:
    words = 'run "$JOB_ARCH" "${suites[@]/#/--suite=}" "${stages[@]/#/--stage=}" --out evidence'
    lines = ['read -ra suites <<< "$JOB_SUITES"', 'read -ra stages <<< "$JOB_STAGES"', command(site, words + flags)]
    return script(name, *lines, env=env)


def mutate(site: Site) -> Step:
    words = command(site, 'mutate "$JOB_ARCH" --suite="$JOB_SUITES" --since="$JOB_AGAINST" --out evidence')
    return script("Mutate the changed lines", words, when=f"{IS_PULL_REQUEST} && matrix.mutate")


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
    return _action("Upload the evidence", "actions/upload-artifact", inputs, NOT_CANCELLED)


def collect(site: Site, flow: Flow, choice: Variables | None, *, may_skip: bool) -> list[Step]:
    flags = ' --archs="$ARCHS" --suites="$SUITES"' if choice else ""
    when = IS_NOT_SKIPPED if may_skip else None
    also_if_red = f"${{{{ !cancelled() && {when} }}}}" if when else NOT_CANCELLED
    evidence = {"pattern": "evidence-*", "path": "evidence/in"}
    report = {"name": f"report-{flow}.{_ATTEMPT}", "path": "evidence/report", "if-no-files-found": "error"}
    merge = "kernelgate collect evidence/in --plan evidence/plan.json --out evidence/report"
    steps = [
        script("Plan", command(site, f"workflows plan {flow} --out evidence/plan.json{flags}"), when=when, env=choice),
        _action("Download the evidence", "actions/download-artifact", evidence, when),
        script("Collect", merge, when=also_if_red),
        _action("Upload the report", "actions/upload-artifact", report, also_if_red),
    ]
    if flow is Flow.HOSTED and site.github.comment:  # apart from the report, whose size has no limit
        changes = {"name": f"changes.{_ATTEMPT}", "path": "evidence/report/changes.md", "if-no-files-found": "ignore"}
        steps.append(_action("Upload the changes, for the comment", "actions/upload-artifact", changes, also_if_red))
    if may_skip:
        note = "No suite ran, because github.paths_ignore matches every file that this pull request changes."
        steps.append(script("Say why no suite ran", f'echo "{note}" | tee -a "$GITHUB_STEP_SUMMARY"', when=_IS_SKIPPED))
    return steps


def fetch_history(branch: str) -> Step:
    """After a checkout of all branches. A worktree shares the clone's objects, and needs no token."""
    return script(
        "Check out the history",
        'if git rev-parse --verify --quiet "refs/remotes/origin/$BRANCH"; then',
        f'  git worktree add --quiet --detach {_STORE} "refs/remotes/origin/$BRANCH"',
        "else",
        f"  git worktree add --quiet --detach --no-checkout {_STORE}",
        f'  git -C {_STORE} symbolic-ref HEAD "refs/heads/$BRANCH"',
        "fi",
        env={"BRANCH": branch},
    )


def find_last_night() -> Step:
    """After a forced push, that commit may be gone."""
    return script(
        "Find the commit that was timed last",
        f"commit=$(kernelgate history newest --store {_STORE})",
        'if [ -n "$commit" ] && git merge-base --is-ancestor "$commit" HEAD; then',
        '  echo "JOB_AGAINST=$commit" >> "$GITHUB_ENV"',
        "fi",
    )


def keep_nightly_run() -> Step:
    inputs = {"name": f"nightly.{_ATTEMPT}", "path": f"{NIGHTLY_RUN}/evidence", "if-no-files-found": "error"}
    return _action("Upload the run's evidence", "actions/upload-artifact", inputs, NOT_CANCELLED)


def keep_history(branch: str) -> list[Step]:
    evidence = {"pattern": "nightly.*", "path": NIGHTLY_RUN}
    page = {"name": f"history.{_ATTEMPT}", "path": "evidence/history.html", "if-no-files-found": "error"}
    push = script(
        "Push the history",
        f"cd {_STORE}",
        "git add --all",
        "if git diff --cached --quiet; then exit 0; fi",
        "export GIT_AUTHOR_NAME=kernelgate GIT_COMMITTER_NAME=kernelgate",
        "export GIT_AUTHOR_EMAIL=kernelgate@invalid GIT_COMMITTER_EMAIL=kernelgate@invalid",
        'git commit --quiet --message="Add the nightly run $GITHUB_RUN_ID"',
        "# The token stays out of every command line and file.",
        """login="credential.helper=!f() { echo username=x-access-token; echo \\"password=\\$GH_TOKEN\\"; }; f\"""",
        "for _ in 1 2 3; do",
        '  if git -c "$login" push origin "HEAD:refs/heads/$BRANCH"; then exit 0; fi',
        '  git -c "$login" pull --rebase origin "refs/heads/$BRANCH"',
        "done",
        "exit 1",
        when=NOT_CANCELLED,
        env={"BRANCH": branch, "GH_TOKEN": "${{ github.token }}"},
    )
    show = f"kernelgate history show --store {_STORE} --out evidence/history.html"
    return [
        _action("Download the run's evidence", "actions/download-artifact", evidence),
        script("Add it to the history", f"kernelgate history add {NIGHTLY_RUN} --store {_STORE}"),
        push,
        script("Look for drift", show, when=NOT_CANCELLED),
        _action("Upload the page", "actions/upload-artifact", page, NOT_CANCELLED),
    ]


def require_success(needs: list[str], *, may_skip: bool) -> Step:
    """GitHub counts a skipped check as passed, so the collector always runs and checks the result of each job."""
    results = {job: f"needs.{job}.result" for job in needs}
    if may_skip:
        results["archs"] = f"{_IS_SKIPPED} && needs.archs.result == 'skipped' && 'success' || needs.archs.result"
    return script(
        "Fail unless every job succeeded",
        "for job in $RESULTS; do",
        """  [ "${job#*=}" = success ] || { echo "::error::The job ${job%=*} ended in: ${job#*=}."; failed=1; }""",
        "done",
        'exit "${failed:-0}"',
        when="always()",
        env={"RESULTS": " ".join(f"{job}=${{{{ {result} }}}}" for job, result in results.items())},
    )
