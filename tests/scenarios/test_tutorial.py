"""docs/tutorial.md, command by command, with kernelgate installed outside the checkout."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.projects import REPOSITORY, Folder, link_packages

BLOCKS = re.findall(r"(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", (REPOSITORY / "docs/tutorial.md").read_text())


@pytest.fixture
def clone(tmp_path):
    """The working tree, committed."""
    folder = shutil.copytree(REPOSITORY / "ci", tmp_path / "clone/ci", ignore=shutil.ignore_patterns("*.pyc")).parent
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, folder)
    Folder(folder).commit()
    return folder


def wheel_of(clone):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", clone.parent, clone], check=True)
    shutil.rmtree(clone)
    return next(clone.parent.glob("*.whl"))


@pytest.mark.parametrize("source", [wheel_of, lambda clone: f"git+{clone.as_uri()}"], ids=["wheel", "git"])
def test_from_an_empty_folder_to_a_caught_regression(tmp_path, clone, source):
    project = Folder(tmp_path / "empty")
    project.root.mkdir()
    env = project.environment | {"SOURCE": str(source(clone))}
    env["PATH"] = f"{Path(sys.base_prefix, 'bin')}:/usr/bin:/bin"
    env.pop("PYTHONPATH", None)
    if source is not wheel_of:  # the wheel shows that the declared dependencies are enough. Here pip finds them at hand
        (at_hand := tmp_path / "packages").mkdir()
        link_packages(at_hand, without="kernelgate|^nox|^pip|^uv")
        env["PYTHONPATH"] = str(at_hand)
    # Compiling all of SciPy and pandas in each environment would take longer than the rest. Python compiles on demand.
    env["PIP_COMPILE"] = "0"
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    script = "\necho '<next>'\n".join(commands for commands, _ in BLOCKS)
    ran = subprocess.run(
        ["bash", "-ec", f"exec 2>&1\n{script}"], cwd=project.root, env=env, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout
    for (_, shown), said in zip(BLOCKS, ran.stdout.split("<next>"), strict=True):
        for line in shown.splitlines():
            assert " ".join(line.split()) in " ".join(said.split())
    assert "kernelgate run" in project.read("saxpy/.github/workflows/kernelgate.yml")
