"""What the server of command.py does once, and the command would do at every start."""

import gc
import pkgutil
import tempfile
from functools import partial
from importlib import import_module

import jinja2

import kernelgate.cli
from kernelgate.config.section import Section
from kernelgate.evidence.cell import Record

for name in ("kernelgate.pipeline", "filelock", "requests", "scipy.special"):
    import_module(name)
for command in pkgutil.iter_modules(kernelgate.cli.__path__, "kernelgate.cli."):
    import_module(command.name)

models = [Record, Section]
for model in models:  # which grows
    models += model.__subclasses__()
    model.model_rebuild()

# Compiling the report's templates would be a third of a short run.
_templates = tempfile.TemporaryDirectory()
jinja2.Environment = partial(jinja2.Environment, bytecode_cache=jinja2.FileSystemBytecodeCache(_templates.name))

gc.freeze()
