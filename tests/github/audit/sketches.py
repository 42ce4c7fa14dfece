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
    return {job.job: f"{job.self_hosted} {job.fork_pr}" for job in result.jobs}


def codes(result):
    return [finding.code for finding in result.findings]
