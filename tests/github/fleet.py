"""A project with every kind of arch and suite that the workflows tell apart."""

import yaml

from kernelgate.config.load import load
from tests.projects import Folder

IMAGE = "example.com/cuda@sha256:" + "0" * 64
SETUP = {"name": "Toolkit", "if": "startsWith(env.JOB_ARCH, 'sm_')", "run": "./install.sh"}
EVERY_OPTION = {
    "submodules": True,
    "tests": "make check",
    "setup": [SETUP],
    "paths_ignore": ["docs/**"],
    "comment": True,
    "mutate": {"ours": "sm_70"},
    "nightly": "17 3 * * *",
}


def fleet(root, change=lambda document: None, **github):
    arms = {"commands": {"a": "true"}, "baseline": {}, "candidate": {}}
    wrapped = {"kind": "wrapped", "path": "src", "inputs": [], "correctness": {"command": "true"}}
    wrapped["build"] = {"command": "make", "sources": ["k.cu"], "binaries": ["k"]}
    compiled = {"path": "src", "build": {"sources": ["k.cu"], "kernels": ["k"]}}
    compiled |= {stage: {"tests": ["test_k.py"]} for stage in ("correctness", "equivalence", "throughput")}
    document = {
        "archs": {
            "gfx942": {"labels": ["self-hosted", "mi300"]},
            "sm_70": None,
            "sm_89": {"labels": ["l4"], "correctness_only": True},
            "sm_90": {"labels": ["h100"]},
        },
        "suites": {
            "ours": compiled | {"archs": ["gfx942", "sm_70", "sm_89", "sm_90"], "shards": 2},
            "cmake": wrapped | {"archs": ["sm_90"], "builder": {"image": IMAGE}, "throughput": arms},
            "heavy": wrapped | {"archs": ["gfx942", "sm_70"], "builder": {"labels": ["big-builder"]}},
        },
        "github": github,
    }
    change(document)
    for name, text in {
        "src/k.cu": "",
        "src/test_k.py": "",
        "kernelgate.yml": yaml.dump(document, sort_keys=False),
    }.items():
        Folder(root).write(name, text)
    return load(root / "kernelgate.yml")
