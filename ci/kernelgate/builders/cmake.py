"""Where a CMake project's programs and libraries are, as CMake's file API tells. The project keeps its own layout."""

import json
import os
import shutil
from pathlib import Path

from kernelgate.errors import GateError
from kernelgate.files import write_text

LINKS = "cmake-targets"  # a folder in the build, with a link named after each target
_API = Path(".cmake/api/v1")
_LINKED_TYPES = ("EXECUTABLE", "STATIC_LIBRARY", "SHARED_LIBRARY", "MODULE_LIBRARY")


def ask_for_targets(build: Path) -> None:
    """CMake answers when it next configures the folder."""
    write_text(build / _API / "query" / "client-kernelgate" / "codemodel-v2", "")


def link_targets(build: Path) -> None:
    """Link each target that has been built."""
    if (targets := _targets(build)) is None:
        message = f'"binaries" names {LINKS}, but CMake has not configured $KERNELGATE_BUILD. '
        raise GateError("missing-binary", message + 'Give it -B "$KERNELGATE_BUILD", or name the files themselves.')
    shutil.rmtree(folder := build.resolve() / LINKS, ignore_errors=True)
    folder.mkdir()
    for name, file in {name: file for name, file in targets if file.is_file()}.items():
        is_inside = file.is_relative_to(folder.parent)  # then the link must survive a move of the build
        (folder / name).symlink_to(os.path.relpath(file, folder) if is_inside else file)


def remove_targets(build: Path) -> None:
    """Remove what the last build made, so that a target which the project has dropped cannot be run."""
    for _, file in _targets(build) or ():
        file.unlink(missing_ok=True)


def file_behind(build: Path, file: Path) -> Path:
    """The file that one of our links leads to. A link out of the build stays, since evidence names files inside it."""
    is_followed = file.parent == build / LINKS and file.resolve().is_relative_to(build.resolve())
    return build / file.resolve().relative_to(build.resolve()) if is_followed else file


def _targets(build: Path) -> list[tuple[str, Path]] | None:
    """Each target's name and real file, which need not exist. None: CMake has not answered."""
    reply = build / _API / "reply"
    if not (indexes := sorted(reply.glob("index-*.json"))):
        return None
    answer = json.loads(indexes[-1].read_bytes())["reply"]["client-kernelgate"]["codemodel-v2"]
    model = json.loads((reply / answer["jsonFile"]).read_bytes())
    entries = (entry for configuration in model["configurations"] for entry in configuration["targets"])
    targets = (json.loads((reply / entry["jsonFile"]).read_bytes()) for entry in entries)
    return [
        (target["name"], (build / target["artifacts"][0]["path"]).resolve())
        for target in targets
        if target["type"] in _LINKED_TYPES
    ]
