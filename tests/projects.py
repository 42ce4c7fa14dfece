"""Projects in temporary folders, and the real command run on them."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from kernelgate import processes
from tests.command import call

REPOSITORY = Path(__file__).resolve().parents[1]
NO_GPUS = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
# An edit to examples/crc32 after which its benchmark reports 2 ms for the baseline and 1 ms for the candidate.
CRC32_WITH_A_CLOCK = (
    '7-megabytes: seq 1000000 | "$KERNELGATE_BUILD/crc32"',
    r"short: printf 'name,value,unit\nsum,%s,ms' $((2 - CRC_TABLE))",
)


@dataclass
class Run:
    code: int
    stdout: str
    stderr: str

    @property
    def summary(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    @property
    def stages(self):
        return {each["stage"]: (each["status"], each["level"]) for each in self.summary["stages"]}

    @property
    def codes(self):
        return [problem["code"] for problem in self.summary["problems"]]

    @property
    def messages(self):
        return "\n".join(problem["message"] for problem in self.summary["problems"])


@dataclass
class Folder:
    root: Path
    env: dict = field(default_factory=lambda: dict(NO_GPUS))

    @classmethod
    def copy(cls, source, to):
        shutil.copytree(REPOSITORY / source, to, ignore=shutil.ignore_patterns("__pycache__", "evidence", ".*"))
        return cls(to)

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert text.count(old) == 1, f"{name} holds {old!r} {text.count(old)} times"
        (self.root / name).write_text(text.replace(old, new))

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(textwrap.dedent(text))

    def append(self, name, text):
        self.write(name, (self.root / name).read_text() + "\n" + textwrap.dedent(text))

    def read(self, pattern):
        [file] = self.root.glob(pattern)
        return file.read_text()

    def manifest(self, stage):
        return json.loads(self.read(f"evidence/*/*/{stage}/manifest.json"))

    @property
    def environment(self):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        unset = dict.fromkeys(name for name in os.environ if name.startswith(("GITHUB_", "PYTEST_")))
        return processes.environment({"PATH": path, **unset, **processes.package_on_path(), **self.env})

    def python(self, *words):
        command = [sys.executable, *map(str, words)]
        done = subprocess.run(command, cwd=self.root, env=self.environment, capture_output=True, text=True, timeout=600)
        return Run(done.returncode, done.stdout, done.stderr)

    def commit(self):
        """Commit everything, in a repository made for the purpose, and give the commit."""
        self.write(".gitignore", "/evidence/\n")
        git = [
            "git",
            "-C",
            self.root,
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@example.com",
            "-c",
            "commit.gpgsign=false",
        ]
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "state"]):
            subprocess.run([*git, *words], check=True)
        return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    def kernelgate(self, *words):
        if "PYTHONPATH" in self.env:  # which only a new interpreter heeds
            return self.python("-m", "kernelgate", *words)
        return Run(*call(words, self.root, self.environment))

    def run(self, arch, *words):
        return self.kernelgate("run", arch, "--json", *words)


def link_packages(folder, without):
    """Link this environment's packages into `folder`, except those whose names match the pattern `without`."""
    for packages in (Path(entry) for entry in sys.path if entry.endswith("site-packages")):
        for entry in packages.iterdir():
            if not re.search(without, entry.name) and entry.suffix != ".pth" and not (folder / entry.name).exists():
                (folder / entry.name).symlink_to(entry)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class Wrapped(Folder):
    def declare(self, arch="cpu", **entry):
        self.write("source", "")
        suite = {
            "kind": "wrapped",
            "path": ".",
            "archs": [arch],
            "inputs": [],
            "build": {"sources": ["source"]},
        } | entry
        document = {"archs": dict.fromkeys(suite["archs"]), "suites": {"s": suite}}
        self.write("kernelgate.yml", yaml.safe_dump(document, sort_keys=False))
        return self

    @property
    def report(self):
        return self.read("evidence/report/report.md")
