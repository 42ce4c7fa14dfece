"""Notes the files that a Python process reads. Python imports this as it starts, since its folder is on PYTHONPATH.

It runs in the user's own Python, so it uses nothing but the standard library.
"""

import os
import sys
from contextlib import suppress

TYPE_CHECKING = False  # importing typing would slow every process down
if TYPE_CHECKING:
    from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR


def _observe(log: str) -> None:
    seen = {b"w" + os.fsencode(log)}

    def note(kind: bytes, path: object) -> None:
        """A record is a letter for read, written or listed, a path, and a zero byte."""
        if isinstance(path, (str, bytes, os.PathLike)):
            record = kind + os.path.abspath(os.fsencode(path))  # noqa: PTH100
            if record not in seen:
                seen.add(record)
                with open(log, "ab", buffering=0) as file:  # noqa: PTH123
                    file.write(record + b"\0")

    def hook(event: str, arguments: "tuple[Any, ...]") -> None:
        if event in ("open", "exec", "import", "ctypes.dlopen", "sqlite3.connect", "os.listdir", "os.scandir"):
            with suppress(Exception):  # the user's program must not notice
                if event == "open":
                    note(b"w" if arguments[2] & _WRITING else b"r", arguments[0])
                elif event == "exec":  # a module's source, also where only its bytecode was read
                    note(b"r", arguments[0].co_filename)
                elif not event.startswith("os."):
                    note(b"r", arguments[event == "import"])
                elif not any(name in sys._getframe(1).f_code.co_filename for name in ("importlib", "_pytest")):
                    note(b"l", arguments[0])

    sys.addaudithook(hook)


if os.environ.get("KERNELGATE_READS") and hasattr(sys, "addaudithook"):
    _observe(os.environ["KERNELGATE_READS"])

# Hand over to the sitecustomize that this one hides, if there is one.
sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]  # noqa: PTH120
_ours = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = _ours
