"""Notes the files that a Python process reads, and keeps its imports within its own checkout.

Python imports this as it starts, since its folder is on PYTHONPATH. It runs in the user's own Python, so it uses
nothing but the standard library.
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
        """A record is a letter for read, written, listed or optimised, a path, and a zero byte."""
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
    if sys.flags.optimize:
        note(b"O", sys.executable)


class _OwnCheckout:
    """Finds a module as Python would. If it lies in the other checkout, this checkout's file takes its place.

    That covers PYTHONPATH and every kind of editable install.
    """

    def __init__(self, other: str, own: str) -> None:
        self._other, self._own = other + os.sep, own + os.sep

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name.partition(".")[0] == "kernelgate":
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None:
            return None
        places = [str(spec.origin)] if spec.has_location else list(spec.submodule_search_locations or ())
        if (moved := list(map(self._moved, places))) == places:
            return spec
        if not spec.has_location:  # a namespace package
            spec.submodule_search_locations = moved
            return spec
        if not os.path.exists(moved[0]):  # noqa: PTH110
            raise ModuleNotFoundError(f"No module named {name!r} in this checkout: {places[0]} is another's", name=name)
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, moved[0])

    def _moved(self, place: str) -> str:
        is_installed = "-packages" + os.sep in place or place.startswith(os.path.dirname(os.__file__))  # noqa: PTH120
        if is_installed or os.path.abspath(place).startswith(self._own):  # noqa: PTH100
            return place
        real = os.path.realpath(place)
        return self._own + real[len(self._other) :] if real.startswith(self._other) else place


if os.environ.get("KERNELGATE_OWN_TOP"):
    sys.meta_path.insert(0, _OwnCheckout(os.environ["KERNELGATE_OTHER_TOP"], os.environ["KERNELGATE_OWN_TOP"]))
    # So that a module which only this checkout has is found too.
    _finder: "Any" = sys.meta_path[0]
    sys.path += [moved for folder in sys.path if (moved := _finder._moved(folder + os.sep)) != folder + os.sep]

if os.environ.get("KERNELGATE_READS") and hasattr(sys, "addaudithook"):
    _observe(os.environ["KERNELGATE_READS"])

# Hand over to the sitecustomize that this one hides, if there is one.
sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]  # noqa: PTH120
_ours = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = _ours
