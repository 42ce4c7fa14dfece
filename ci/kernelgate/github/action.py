"""What action.yml runs: from its inputs to a command line, with no shell between them."""

import glob
import os
import shlex
import sys
from collections.abc import Mapping

from kernelgate.errors import UsageError


def words(inputs: Mapping[str, str]) -> list[str]:
    try:
        options = shlex.split(inputs["OPTIONS"])
    except ValueError as error:
        raise UsageError(f'the input "options" cannot be split into words: {error}.') from None
    patterns = filter(None, map(str.strip, inputs["PATHS"].splitlines()))
    # A pattern that matches nothing is passed on, so that the missing file fails the command.
    paths = [path for pattern in patterns for path in sorted(_matching(pattern)) or [pattern]]
    out = ["--out", inputs["OUT"]] if inputs["COMMAND"] == "collect" else []
    return [inputs["COMMAND"], *out, *options, "--", *paths]


def _matching(pattern: str) -> list[str]:
    return glob.glob(glob.escape(pattern).replace("[*]", "*"), recursive=True)  # noqa: PTH207 (it may be absolute)


if __name__ == "__main__":
    try:
        os.execv(sys.executable, [sys.executable, "-P", "-m", "kernelgate", *words(os.environ)])
    except UsageError as refusal:
        print(f"::error::kernelgate: {refusal}")
        sys.exit(refusal.exit_code)
