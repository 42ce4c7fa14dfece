"""Workflows in few words, and the audit's answers in two."""

import json

PR = "github.event.pull_request"
SAME = f"{PR}.head.repo.full_name == github.repository"
LABEL = f"contains({PR}.labels.*.name, 'gpu')"
IS_PUSH = "github.event_name == 'push'"
OS = "${{ matrix.os }}"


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
