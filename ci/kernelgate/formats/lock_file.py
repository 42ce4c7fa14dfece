"""A suite's lock file: each kernel's resources, by arch, variant and compiler. docs/inventory.md describes it."""

import sys
from pathlib import Path
from typing import Literal

import yaml
from pydantic import ConfigDict, ValidationError

from kernelgate.evidence.cell import Record
from kernelgate.evidence.manifest import ByCompiler, Resources
from kernelgate.files import write_text
from kernelgate.formats import first_mistake, unreadable

_HEADER = "# Each kernel's resources, by arch, variant and compiler. `kernelgate lock` updates this file.\n"


Locked = dict[str, dict[str, ByCompiler]]


class _LockFile(Record):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1]
    archs: Locked


def read(file: Path) -> Locked:
    try:
        return _LockFile.model_validate(yaml.load(file.read_bytes(), _Loader)).archs
    except OSError as error:
        cause = str(error.strerror)
    except ValidationError as error:
        cause = first_mistake(error)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
    raise unreadable(f"the lock file {file.name}", cause)


def write(file: Path, locked: Locked) -> None:
    """One line a kernel, in a fixed order, so that a diff shows what changed."""
    lines = [_HEADER, "format: 1\n", "archs:\n"]
    for arch, variants in sorted(locked.items()):
        lines.append(f"  {_key(arch)}\n")
        for variant, compilers in sorted(variants.items()):
            lines.append(f"    {_key(variant)}\n")
            for compiler, kernels in sorted(compilers.items()):
                lines.append(f"      {_key(compiler)}{'' if kernels else ' {}'}\n")
                lines += [_kernel_lines(name, kernels[name]) for name in sorted(kernels)]
    write_text(file, lines)


def _kernel_lines(name: str, resources: Resources) -> str:
    figures = ", ".join(f"{field}: {value}" for field, value in resources if value is not None)
    indent, key = " " * 8, _key(name)
    if len(key) > 1000:  # YAML allows a plain key 1,024 characters, and C++ templates can need more
        return f"{indent}? {key[:-1]}\n{indent}: {{{figures}}}\n"
    return f"{indent}{key} {{{figures}}}\n"


def _key(text: str) -> str:
    return yaml.safe_dump(text, width=sys.maxsize, allow_unicode=True).removesuffix("...\n").strip() + ":"


class _Loader(yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader):  # type: ignore[misc]
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[object, object]:
        """A merge of two branches can leave a kernel in twice, and YAML would keep the last."""
        mapping: dict[object, object] = super().construct_mapping(node, deep)
        if len(mapping) != len(node.value):
            raise ValueError(f"a key is given twice below line {node.start_mark.line}")
        return mapping
