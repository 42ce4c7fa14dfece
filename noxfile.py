# /// script
# dependencies = ["nox>=2025.2.9", "pydantic>=2.7", "PyYAML>=6"]
# ///
"""The arch sessions of kernelgate.yml, and this repository's own checks."""

import shutil
import sys
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent / "ci"))

from kernelgate.sessions import register

nox.options.reuse_venv = "yes"
register()


def install(session: nox.Session, *groups: str) -> None:
    if session.venv_backend != "none":
        tools = nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), *groups)
        session.install("--no-compile", "-e", ".[amd,clang,history,inventory,nvidia,nvrtc]", *tools)
        # On every core, where pip would take one. Like pip, it passes over a file that is for another Python.
        packages = Path(session.bin).with_name("lib")
        session.run_install("python", "-m", "compileall", "-qq", "-j0", packages, success_codes=[0, 1], silent=True)


@nox.session
def tests(session: nox.Session) -> None:
    """The framework's own tests."""
    install(session, "tests", "libraries")
    session.run("python", "-m", "pytest", "-n", "auto", *session.posargs)


@nox.session(default=False)
def timed(session: nox.Session) -> None:
    """The tests that go through the throughput stage, which starts a process for every turn."""
    install(session, "tests")
    session.run("python", "-m", "pytest", "-n", "auto", "tests/timed", *session.posargs)


@nox.session(default=False)
def faults(session: nox.Session) -> None:
    """Plant faults in a copy of a suite, and see each go red at the right stage."""
    install(session, "tests")
    session.run("python", "-m", "pytest", "-n", "auto", "-v", "tests/faults", *session.posargs)


@nox.session(default=False)
def ptx(session: nox.Session) -> None:
    """Every PTX instruction, and CUDA programs that nvcc builds, on the simulator. With a GPU, also against that."""
    install(session, "tests", *([] if shutil.which("nvcc") else ["nvcc"]))
    session.run("python", "-m", "pytest", "-n", "auto", "--dist", "loadfile", "tests/ptx", *session.posargs)


@nox.session(default=False)
def scenarios(session: nox.Session) -> None:
    """The tutorial outside the checkout, and the real PyTorch, Triton and llama.cpp. Needs llama-server on PATH."""
    install(session, "scenarios")
    folders = ["tests/scenarios", "tests/triton"]
    session.run("python", "-m", "pytest", "-n", "auto", "--dist", "worksteal", *folders, *session.posargs)


@nox.session(default=False)
def workflows(session: nox.Session) -> None:
    """Lint the generated workflows, and run them under act. Needs act, actionlint and shellcheck on PATH."""
    install(session, "workflows")
    session.run("python", "-m", "kernelgate", "workflows", "--check")
    session.run("python", "-m", "kernelgate", "audit", "--strict")
    session.run("python", "-m", "pytest", "-n", "auto", "--dist", "worksteal", "tests/workflows", *session.posargs)


@nox.session(default=False)
def pretrained(session: nox.Session) -> None:
    """paged_prefill's routes, token for token, inside a real model. Downloads distilgpt2 (350 MB)."""
    install(session, "pretrained")
    where = ["--config", "kernels/paged_prefill/pretrained.yml", "--out", "evidence/pretrained"]
    session.run("python", "-m", "kernelgate", "run", "gfx1201", *where, *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on all code, mypy on the source, and the package's layers."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")
