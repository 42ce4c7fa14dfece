"""The `github` section of kernelgate.yml. docs/github.md describes each key."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field
from pydantic_core import PydanticCustomError

from kernelgate.config.section import Section, Text, wrong_name

GPU_EVENTS = ("push", "workflow_dispatch")  # only someone with write access can cause these

_HOSTED = re.compile(
    r"ubuntu-(latest|slim|\d\d\.04(-arm)?)"
    r"|windows-(latest|(20\d\d|11-arm)(-vs20\d\d)?)"
    r"|macos-(latest|\d\d(\.\d+)?)(-(intel|large|xlarge|xl))?",
    re.IGNORECASE,
)


def is_hosted(label: str) -> bool:
    """Whether `label` is one of GitHub's own. The owner names a larger runner, so it looks like any other."""
    return bool(_HOSTED.fullmatch(label))


def _refuse(text: str) -> PydanticCustomError:
    return PydanticCustomError("github", "{text}", {"text": text})


def _branch(name: str) -> str:
    if name.startswith("refs/") or not re.fullmatch(r"[^\s~^:]+", name):
        raise _refuse('expected the name of a branch, such as "main" or "ci/**"')
    return name


def _history_branch(name: str) -> str:
    if name.startswith("refs/") or not re.fullmatch(r"\w[\w-]*([./]\w[\w-]*)*", name, re.ASCII):
        raise _refuse('expected the name of a branch of its own, such as "kernelgate-history"')
    return name


def _some_branch(names: list[str]) -> list[str]:
    if all(name.startswith("!") for name in names):
        raise _refuse("this list is empty or only excludes. Expected a branch that may use a GPU")
    return names


def _gpu_event(name: str) -> str:
    if name.startswith("pull_request") or name in ("issue_comment", "workflow_run"):
        raise _refuse(
            "a fork could then start jobs on your own runners. To test a fork's commit, review it and push it to one "
            'of "branches". Expected push or workflow_dispatch'
        )
    if name not in GPU_EVENTS:
        raise wrong_name("event", name, GPU_EVENTS, key="")
    return name


def _hosted_linux(label: str) -> str:
    if not (is_hosted(label) and label.startswith("ubuntu-")):
        raise _refuse("pull requests from forks run here, so expected one of GitHub's own labels, such as ubuntu-24.04")
    return label


def _source(place: str) -> str:
    if not re.fullmatch(r"(git\+\w+|https|file)://\S+|\.\.?(/.*)?|[^:@\s]+\.whl", place):
        raise _refuse('expected a git+https:// URL, the URL or path of a wheel, or a folder that starts with "."')
    return place


_STEP_KEYS = ("name", "id", "if", "uses", "with", "run", "shell", "env", "working-directory")
_STEP_KEYS_OF_ANY_TYPE = ("if", "continue-on-error", "timeout-minutes")


def _step(step: dict[str, Any]) -> dict[str, Any]:
    for key, value in step.items():
        if key not in (valid := {*_STEP_KEYS, *_STEP_KEYS_OF_ANY_TYPE}):
            raise wrong_name("key", key, sorted(valid), key=key)
        if key not in _STEP_KEYS_OF_ANY_TYPE and not isinstance(value, dict if key in ("with", "env") else str):
            raise _refuse(f'"{key}" should be {"a mapping" if key in ("with", "env") else "text"}')
    if ("run" in step) == ("uses" in step):
        raise _refuse('a step has either "run" or "uses"')
    return step


_CRON_RANGES = {"minute": (0, 59), "hour": (0, 23), "day": (1, 31), "month": (1, 12), "weekday": (0, 6)}
_CRON_NAMES = {"month": "JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC", "weekday": "SUN|MON|TUE|WED|THU|FRI|SAT"}


def _cron(schedule: str) -> str:
    if len(fields := schedule.split()) != len(_CRON_RANGES):
        raise _refuse('expected the five fields of cron, in UTC, such as "17 3 * * *"')
    for text, (name, (least, most)) in zip(fields, _CRON_RANGES.items(), strict=True):
        value = "|".join([*(f"0?{number}" for number in range(least, most + 1)), _CRON_NAMES.get(name, "(?!)")])
        part = rf"(\*|({value})(-({value}))?)(/[1-9]\d?)?"
        if not re.fullmatch(f"{part}(,{part})*", text, re.IGNORECASE):
            raise _refuse(f'its {name} is "{text}". Expected * or numbers from {least} to {most}')
    return " ".join(fields)


def _ignored_path(pattern: str) -> str:
    if not pattern.strip("*/."):
        raise _refuse("this would match every file, so that no pull request is tested")
    if pattern.startswith(("!", "/")) or ".." in pattern.split("/"):
        raise _refuse('expected a path from the top of the repository, such as "docs/**" or "**/*.md"')
    return pattern


class GitHub(Section):
    # A push to one of these may use a GPU.
    branches: Annotated[list[Annotated[str, AfterValidator(_branch)]], AfterValidator(_some_branch)] = ["main"]
    gpu_events: Annotated[list[Annotated[str, AfterValidator(_gpu_event)]], Field(min_length=1)] = list(GPU_EVENTS)
    runner: Annotated[str, AfterValidator(_hosted_linux)] = "ubuntu-24.04"
    source: Annotated[str, AfterValidator(_source)] | None = None  # of kernelgate itself
    requirements: list[Text] = []
    submodules: bool = False
    tests: Text | None = None
    setup: list[Annotated[dict[str, Any], AfterValidator(_step)]] = []
    against: bool = True  # a pull request is compared with its base
    paths_ignore: list[Annotated[str, AfterValidator(_ignored_path)]] = []
    cache: bool = True
    reuse: bool = False  # a push runs on the GPU only the cases that it may have changed
    comment: bool = False
    mutate: dict[Text, Text] = {}  # for a suite, the arch on which a pull request's lines are mutated
    nightly: Annotated[str, AfterValidator(_cron)] | None = None
    history: Annotated[str, AfterValidator(_history_branch)] | None = "kernelgate-history"  # where nightly keeps it
