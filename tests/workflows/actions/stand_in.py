"""What GitHub's checkout, artifact and cache actions do, with the habits that can break a workflow."""

import json
import os
import re
import shutil
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

STORE = Path(os.environ["STAND_IN_ARTIFACTS"])
CACHES = STORE.with_name("caches")


def checkout(inputs):
    def git(*words):
        subprocess.run(["git", *words], check=True)

    if fixed := os.environ.get("STAND_IN_WORKSPACE"):  # GitHub's path is the same in every run, and act's is not
        shutil.rmtree(fixed, ignore_errors=True)
        (own := Path.cwd()).rename(fixed)
        own.symlink_to(fixed)
    origin = os.environ["STAND_IN_ORIGIN"]
    git("init", "-q")
    git("remote", "add", "origin", origin)
    if inputs["fetch-depth"] == "0":
        git("fetch", "-q", origin, "HEAD", "+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")
    else:
        git("fetch", "-q", "--no-tags", f"--depth={inputs['fetch-depth']}", origin, "HEAD")
    git("checkout", "-q", "--detach", "FETCH_HEAD")


def upload(inputs):
    """Names are checked and cannot be used twice. Hidden files and file modes are lost."""
    name = inputs["name"]
    root, *exclusions = inputs["path"].split()
    excluded = {path for pattern in exclusions for path in Path().glob(pattern.removeprefix("!"))}
    files = [
        file
        for file in (Path(root), *Path(root).rglob("*"))
        if file.is_file() and not any(path in excluded or path.name.startswith(".") for path in (file, *file.parents))
    ]
    assert files or inputs["if-no-files-found"] != "error", f"no files in {root}"
    assert not re.search(r'["<>:|*?\\/\r\n]', name), f"{name} is not a legal name"
    if not files or fnmatch(name, os.environ.get("STAND_IN_LOSES", "")):
        return
    (STORE / name).mkdir()
    for file in files:
        copy = STORE / name / (file.name if file == Path(root) else file.relative_to(root))
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def download(inputs):
    """No match is no error, and a single match gets no folder of its own."""
    artifacts = list(STORE.glob(inputs["pattern"]))
    for artifact in artifacts:
        is_flat = len(artifacts) == 1 or inputs["merge-multiple"] == "true"
        shutil.copytree(artifact, Path(inputs["path"], "" if is_flat else artifact.name), dirs_exist_ok=True)


def save(inputs):
    """An entry is never replaced, and a folder that is absent is left out."""
    folders = [folder for name in inputs["path"].split() if (folder := Path(name).expanduser()).exists()]
    if folders and not (archive := CACHES / inputs["key"]).exists():
        CACHES.mkdir(exist_ok=True)
        subprocess.run(["tar", "-Pcf", archive, *folders], check=True)


def restore(inputs):
    """The entry with the key, or else the newest with the prefix. No entry is no error."""
    similar = sorted(CACHES.glob(inputs["restore-keys"] + "*"), key=os.path.getmtime, reverse=True)
    for archive in [*CACHES.glob(inputs["key"]), *similar][:1]:
        subprocess.run(["tar", "-Pxf", archive], check=True)


if __name__ == "__main__":
    actions = {"checkout": checkout, "upload-artifact": upload, "download-artifact": download}
    (actions | {"save": save, "restore": restore})[sys.argv[1]](json.loads(os.environ["INPUTS"]))
