# /// script
# dependencies = ["nox>=2025.2.9", "pydantic>=2.7", "PyYAML>=6"]
# ///
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "ci"))  # this checkout's kernelgate

from kernelgate.sessions import register

register(requirements=["torch==2.13.0", "triton>=3.6,<3.10"])
