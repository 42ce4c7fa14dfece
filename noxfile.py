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

# Python may write bytecode. pytest would else rewrite its plugins and our tests in every worker of every session.
WITH_BYTECODE = {"PYTHONDONTWRITEBYTECODE": None}
# Large packages of which little is imported. Python compiles that part at its first import.
COMPILED_ON_DEMAND = (
    "site-packages/(.*/tests|githubkit_schemas|mypyc?|networkx|pandas|pip|scipy|sympy|torch|torchgen|ziglang)/"
)


def install(session: nox.Session, *groups: str) -> None:
    if session.venv_backend != "none":
        tools = nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), *groups)
        session.install("--no-compile", "-e", ".[amd,clang,history,inventory,nvidia,nvrtc]", *tools)
        # A stage's pytest writes no bytecode. Like pip, compileall passes over a file that is for another Python.
        words = ["-qq", "-x", COMPILED_ON_DEMAND, str(Path(session.bin).with_name("lib").resolve())]
        session.run_install("python", "-m", "compileall", *words, success_codes=[0, 1], silent=True)


def pytest(session: nox.Session, *words: str) -> None:
    session.run(
        "python", "-m", "pytest", "-n", "auto", "--dist", "worksteal", *words, *session.posargs, env=WITH_BYTECODE
    )


@nox.session
def tests(session: nox.Session) -> None:
    """The framework's own tests."""
    install(session, "tests", "libraries")
    pytest(session)


@nox.session(default=False)
def timed(session: nox.Session) -> None:
    """The tests that go through the throughput stage, which starts a process for every turn."""
    install(session, "tests")
    pytest(session, "tests/timed")


@nox.session(default=False)
def faults(session: nox.Session) -> None:
    """Plant faults in a copy of a suite, and see each go red at the right stage."""
    install(session, "tests")
    pytest(session, "-v", "tests/faults")


@nox.session(default=False)
def reuse(session: nox.Session) -> None:
    """Change a kernel, a file or a variable, and see which cases run again under --reuse."""
    install(session, "tests")
    pytest(session, "tests/reuse")


@nox.session(default=False)
def ptx(session: nox.Session) -> None:
    """Every PTX instruction, and CUDA programs that nvcc builds, on the simulator. With a GPU, also against that."""
    install(session, "tests", *([] if shutil.which("nvcc") else ["nvcc"]))
    pytest(session, "--dist", "loadfile", "tests/ptx")


@nox.session(default=False)
def scenarios(session: nox.Session) -> None:
    """The tutorial outside the checkout, and the real PyTorch, Triton and llama.cpp. Needs llama-server on PATH."""
    install(session, "scenarios")
    session.run_install("python", "-c", "import scipy.special, torch._dynamo, torch.profiler", env=WITH_BYTECODE)
    pytest(session, "tests/scenarios", "tests/triton")


@nox.session(default=False)
def workflows(session: nox.Session) -> None:
    """Lint the generated workflows, and run them under act. Needs act, actionlint and shellcheck on PATH."""
    install(session, "workflows")
    session.run("python", "-m", "kernelgate", "workflows", "--check")
    session.run("python", "-m", "kernelgate", "audit", "--strict")
    pytest(session, "tests/workflows")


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
