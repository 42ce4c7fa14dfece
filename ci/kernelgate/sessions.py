"""Nox sessions made from kernelgate.yml. This module needs only nox, pydantic and PyYAML."""

import os
import secrets
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nox

from kernelgate import installation, processes
from kernelgate.config.archs import all_extras
from kernelgate.config.load import load
from kernelgate.config.project import FILE_NAME, Project
from kernelgate.errors import UsageError
from kernelgate.evidence.cell import Stage
from kernelgate.files import digest
from kernelgate.plan import Request, plan

__all__ = ["register"]


def register(config: str | os.PathLike[str] = FILE_NAME, *, requirements: Sequence[str] = ()) -> None:
    """Add a session for each arch that has a suite, one for each of its stages, and one that mutates it.

    They share the environment of the session `install`, which gets kernelgate and the pip `requirements`.
    """
    try:
        project = load(Path(config))
    except UsageError as error:
        print(f"kernelgate: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    shared = _Environment(project, requirements)

    @nox.session(name="install", reuse_venv=True, default=False)
    def install(session: nox.Session) -> None:
        """Install what the arch sessions need. They call it themselves."""
        shared.install(session)

    shared.add("lock-kernels", "Update the lock files.", ["lock"], [], default=False)
    batch = f"--batch={secrets.token_hex(4)}"  # so that `nox -s a b` leaves one report of both
    planned = {(task.variant.arch, task.stage) for task in plan(project, Request())}
    for arch in project.archs:
        shared.add(arch.name, f"All stages for {arch.name}.", ["run", arch.name, batch], [], default=True)
        for stage in (stage.value for stage in Stage if (arch, stage) in planned):
            words = ["run", arch.name, "--stage", stage, batch]
            shared.add(f"{arch.name}-{stage}", f"The {stage} stage for {arch.name}.", words, [stage], default=False)
        if (arch, Stage.CORRECTNESS) in planned or (arch, Stage.EQUIVALENCE) in planned:
            description = f"Mutate the kernels of {arch.name}."
            shared.add(f"{arch.name}-mutate", description, ["mutate", arch.name], ["mutate"], default=False)


@dataclass
class _Environment:
    """One environment for all archs, because the compilers take several hundred megabytes."""

    project: Project
    requirements: Sequence[str]
    python: str = sys.executable

    def install(self, session: nox.Session) -> None:
        if session.venv_backend == "none":  # --no-venv: a prepared runner, perhaps offline
            return
        self.python = str(Path(session.bin, "python").absolute())
        words, version = installation.pip_words(all_extras(self.project.archs)), installation.version()
        # Asking pip whether there is anything to do takes longer than most stages.
        stamp, wanted = Path(session.bin).with_name("kernelgate.stamp"), digest(words, version, list(self.requirements))
        if not stamp.exists() or stamp.read_text() != wanted:
            stamp.unlink(missing_ok=True)
            session.install(*words, *self.requirements)
            if session.run_install("python", "-c", "", log=False):  # None under --no-install
                stamp.write_text(wanted)

    def add(self, name: str, description: str, words: list[str], tags: list[str], *, default: bool) -> None:
        def run(session: nox.Session) -> None:
            # As in any nox session, a wrapped suite's commands find the environment's programs first.
            path = {"PATH": os.pathsep.join([str(Path(self.python).parent), os.environ.get("PATH", os.defpath)])}
            env = processes.package_on_path() if self.python == sys.executable else path
            config = os.path.relpath(self.project.file)
            session.run(self.python, "-m", "kernelgate", *words, "--config", config, *session.posargs, env=env)

        run.__doc__ = description
        nox.session(name=name, python=False, requires=["install"], tags=tags, default=default)(run)
