"""act, set up to run jobs on this machine with no network, no container engine and stand-ins for GitHub's actions."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

import pytest

from kernelgate.github.workflows.steps import PINS
from tests.github.stand_in import TOKEN
from tests.projects import NO_GPUS, REPOSITORY, Folder, link_packages

ACTIONS = Path(__file__).with_name("actions")
# Each job makes a virtual environment, and installing pip into it would take most of the job's time. So it uses the
# runner's pip, which the job makes visible anyway.
PYTHON = """#!/bin/sh
[ "$1 $2" = "-m venv" ] && [ -z "$STAND_IN_INSTALLS_PIP" ] || exec {python} "$@"
{python} -m venv --without-pip "$3"
printf '#!/bin/sh\\nexec "%s/bin/python" -m pip "$@" --no-deps --no-compile' "$3" > "$3/bin/pip"
chmod +x "$3/bin/pip"
"""
PAYLOADS = {
    "pull_request": {"number": 7, "pull_request": {"number": 7, "base": {"ref": "main"}, "head": {"ref": "fix"}}}
}


@dataclass
class Outcome:
    code: int
    log: str  # for a failing test to show. act can lose a step's last line, so assert on `printed`
    printed: str  # what the steps wrote
    jobs: dict  # results, by the name that GitHub shows
    artifacts: Path

    def summary(self, artifact):
        return json.loads((self.artifacts / artifact / "summary.json").read_text())

    def report(self, artifact):
        return (self.artifacts / artifact / "report.md").read_text()


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A repository that holds kernelgate as it is in the working tree."""
    folder = Folder(tmp_path_factory.mktemp("source"))
    shutil.copytree(REPOSITORY / "ci", folder.root / "ci", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("action.yml", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, folder.root)
    author = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "state"]):  # Folder.commit() would ignore evidence/
        subprocess.run(["git", *author, *words], cwd=folder.root, check=True)
    return folder.root


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Beside it lies what builds it, for the jobs that install from source."""
    folder = tmp_path_factory.mktemp("wheel")
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--wheel-dir", folder]
    subprocess.run([*pip, "hatchling"], check=True)
    subprocess.run([*pip, "--no-deps", "--no-index", "--find-links", folder, REPOSITORY], check=True)
    return next(folder.glob("kernelgate-*.whl"))


@pytest.fixture(scope="session")
def runner_python(tmp_path_factory):
    """A Python that has what kernelgate depends on, and not kernelgate, which each job has to install."""
    root = tmp_path_factory.mktemp("runner")
    venv.create(root, symlinks=True)
    (root / "bin/python").unlink()
    (root / "bin/python").symlink_to(Path(sys.executable).resolve())
    [packages] = root.glob("lib/*/site-packages")
    link_packages(packages, without="kernelgate")
    (root / "bin/python3").unlink()
    (root / "bin/python3").write_text(PYTHON.format(python=shlex.quote(str(root / "bin/python"))))
    (root / "bin/python3").chmod(0o755)
    return root / "bin"


@pytest.fixture
def act(needs, runner_python, wheel, tmp_path):
    needs(shutil.which("act"), "act")
    artifacts = tmp_path / "artifacts"
    printed, redirect = tmp_path / "printed.txt", tmp_path / "redirect.sh"
    redirect.write_text(f"unset BASH_ENV; exec >>{shlex.quote(str(printed))} 2>&1\n")

    def run(folder, event, workflow, *words, payload=None, **variables):
        """Each run starts as on new machines, and keeps only what it saved in GitHub's cache."""
        for left in (artifacts, tmp_path / ".cache"):
            shutil.rmtree(left, ignore_errors=True)
        artifacts.mkdir()
        printed.write_text("")
        if payload := payload or PAYLOADS.get(event):
            (tmp_path / "event.json").write_text(json.dumps(payload))
            words = (*words, "--eventpath", tmp_path / "event.json")
        variables = {"GITHUB_API_URL": "http://127.0.0.1:1"} | variables  # or act names the real one
        variables |= {"STAND_IN_ACTIONS": ACTIONS / "stand_in.py", "STAND_IN_ARTIFACTS": artifacts}
        variables |= {"STAND_IN_ORIGIN": folder.root, "BASH_ENV": redirect, **NO_GPUS}
        command = [shutil.which("act"), event, "-W", f".github/workflows/{workflow}", "--json", *words]
        command += ["-P", "ubuntu-24.04=-self-hosted", "-P", "self-hosted=-self-hosted", "--no-skip-checkout"]
        command += ["--action-offline-mode", "--action-cache-path", tmp_path / "act", "--no-cache-server"]
        command += ["--container-daemon-socket", "-"]
        command += ["--artifact-server-addr", "127.0.0.1", "--cache-server-addr", "127.0.0.1"]
        command += ["--secret", f"GITHUB_TOKEN={TOKEN}"]  # or act asks gh for the developer's
        command += [f"--env={name}={value}" for name, value in variables.items()]
        for action, (commit, _) in PINS.items():
            name = action.split("/")[1]
            command += ["--local-repository", f"actions/{name}@{commit}={ACTIONS / name}"]
        environment = {
            "PATH": os.pathsep.join([str(runner_python), "/usr/bin", "/bin"]),
            "HOME": str(tmp_path),
            "DOCKER_HOST": f"unix://{tmp_path}/no-engine",
            "ACT_DISABLE_VERSION_CHECK": "1",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(wheel.parent),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }
        done = subprocess.run(command, cwd=folder.root, env=environment, capture_output=True, text=True, timeout=900)
        records = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
        jobs = {
            record["job"].strip().partition("/")[2]: record["jobResult"] for record in records if "jobResult" in record
        }
        log = "\n".join(f"{record.get('job', '')} | {record['msg'].rstrip()}" for record in records) + done.stderr
        return Outcome(done.returncode, log + printed.read_text(), printed.read_text(), jobs, artifacts)

    return run
