import pytest
import yaml

from tests.projects import Folder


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


@pytest.fixture
def wrapped(tmp_path):
    return Wrapped(tmp_path / "wrapped")


@pytest.fixture
def junit():
    """A command that reports these cases as passed."""

    def command(*names, to='"$KERNELGATE_RESULTS/a.xml"'):
        cases = "".join('<testcase classname="{}" name="{}"/>'.format(*name.rpartition(":")[::2]) for name in names)
        return f"echo '<testsuite>{cases}</testsuite>' > {to}"

    return command
