"""A pull request, as the hosted workflow and the comment workflow meet it."""

import subprocess

from tests.github.stand_in import REPOSITORY


def merge(folder):
    """Commit the changes as a pull request, and check out its merge commit as GitHub does. Give its head commit."""
    head = folder.commit()
    git = ["git", "-C", folder.root, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for words in (
        ["checkout", "-q", "--detach", "HEAD^"],
        ["merge", "-q", "--no-ff", "--no-gpg-sign", "-m", "merge", head],
    ):
        subprocess.run([*git, *words], check=True)
    return head


def comment_on(act, folder, github, hosted, head):
    """Run the comment workflow after the hosted run of a fork's pull request, which is number 7."""
    github.conclusion = "failure" if hosted.code else "success"
    github.open_pull_request(7, head)
    run = github.add_run_of_fork(head)
    github.artifacts.clear()
    for artifact in hosted.artifacts.glob("changes.*"):
        github.add_artifact(artifact.name, {file.name: file.read_text() for file in artifact.iterdir()})
    payload = {"workflow_run": {"id": run, "event": "pull_request", "conclusion": github.conclusion}}
    where = {"GITHUB_API_URL": github.url, "GITHUB_REPOSITORY": REPOSITORY}
    return act(folder, "workflow_run", "kernelgate-comment.yml", payload=payload, **where)
