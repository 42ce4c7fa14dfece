"""What GitHub's checkout and artifact actions do, with the habits that can break a workflow."""

import json
import os
import re
import shutil
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

STORE = Path(os.environ["STAND_IN_ARTIFACTS"])


def checkout(inputs):
    def git(*words):
        subprocess.run(["git", *words], check=True)

    origin = os.environ["STAND_IN_ORIGIN"]
    git("init", "-q")
    if inputs["fetch-depth"] == "0":
        git("fetch", "-q", origin, "HEAD", "+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")
    else:
        git("fetch", "-q", "--no-tags", "--depth=1", origin, "HEAD")
    git("checkout", "-q", "--detach", "FETCH_HEAD")


def upload(inputs):
    """Names are checked and cannot be used twice. Hidden files and file modes are lost."""
    name = inputs["name"]
    root, *exclusions = inputs["path"].split()
    excluded = {path for pattern in exclusions for path in Path().glob(pattern.removeprefix("!"))}
    files = [
        file
        for file in Path(root).rglob("*")
        if file.is_file() and not any(path in excluded or path.name.startswith(".") for path in (file, *file.parents))
    ]
    assert files or inputs["if-no-files-found"] != "error", f"no files in {root}"
    assert not re.search(r'["<>:|*?\\/\r\n]', name), f"{name} is not a legal name"
    if fnmatch(name, os.environ.get("STAND_IN_LOSES", "")):
        return
    (STORE / name).mkdir()
    for file in files:
        copy = STORE / name / file.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def download(inputs):
    """No match is no error, and a single match gets no folder of its own."""
    artifacts = list(STORE.glob(inputs["pattern"]))
    for artifact in artifacts:
        is_flat = len(artifacts) == 1 or inputs["merge-multiple"] == "true"
        shutil.copytree(artifact, Path(inputs["path"], "" if is_flat else artifact.name), dirs_exist_ok=True)


if __name__ == "__main__":
    action = {"checkout": checkout, "upload-artifact": upload, "download-artifact": download}[sys.argv[1]]
    action(json.loads(os.environ["INPUTS"]))
