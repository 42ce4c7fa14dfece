"""`kernelgate init`: a first kernelgate.yml, noxfile and workflows for the project in a folder."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import jinja2
import yaml

from kernelgate import installation
from kernelgate.config.archs import ARCHS, Vendor, is_arch, unknown_arch
from kernelgate.config.load import load
from kernelgate.config.project import FILE_NAME, Project
from kernelgate.config.schema import json_schema
from kernelgate.errors import UsageError
from kernelgate.files import write_text
from kernelgate.github import workflows
from kernelgate.github.workflows.documents import NAMES
from kernelgate.github.workflows.site import find_site
from kernelgate.github.workflows.work import Flow
from kernelgate.report.page import plural
from kernelgate.scaffold.layout import Layout

SCHEMA = ".kernelgate.schema.json"


def write_first_files(folder: Path, archs: Sequence[str]) -> Iterator[tuple[Path, bool]]:
    """Yield each file, and whether it was written. An existing file is kept."""
    for name in (name for name in archs if not is_arch(name)):
        raise UsageError(unknown_arch(name))
    layout = Layout.of(folder)
    yield _write_new(folder / FILE_NAME, lambda: _config(layout, list(dict.fromkeys(archs)) or layout.archs))
    project = load(folder / FILE_NAME)
    # The workflows install the kernelgate that the noxfile names, so the noxfile comes first.
    names = {"requirement": installation.requirement(), "requirements": project.config.github.requirements}
    yield _write_new(folder / "noxfile.py", lambda: _render("noxfile.py.jinja", **names))
    yield _write_new(folder / SCHEMA, lambda: json.dumps(json_schema()) + "\n")
    for name, text in workflows.generate(project).items():
        yield _write_new(find_site(project).top / workflows.FOLDER / name, partial(str, text))


def advice_on_workflows(project: Project) -> str:
    """What to do on GitHub, with the workflows that the repository has now."""
    site, wanted = find_site(project), workflows.generate(project)
    for change in workflows.changes(site, wanted):
        is_ours = workflows.is_written_from(change.old or "", site.config)
        remedy = "Run" if is_ours else "Rename it, and run"
        return f"{workflows.FOLDER / change.file.name} does not follow from {FILE_NAME}. {remedy}: kernelgate workflows"
    others = [file for file in (site.top / workflows.FOLDER).glob("*.y*ml") if file.name not in wanted]
    beside = f"Your {plural(len(others), 'other workflow')} will run as before. " if others else ""
    return f'{beside}On GitHub, make "{NAMES[Flow.HOSTED]}" a required check, and none of kernelgate\'s other jobs.'


def _write_new(file: Path, text: Callable[[], str]) -> tuple[Path, bool]:
    if is_new := not (file.exists() or file.is_symlink()):
        write_text(file, text())
    return file, is_new


def _config(layout: Layout, archs: list[str]) -> str:
    if layout.kind == "kernels" and "cpu" in archs:
        raise UsageError('.cu and .hip files need a GPU arch, not "cpu".')
    vendors = {ARCHS[name].vendor for name in archs}
    suite = re.sub(r"[^A-Za-z0-9_-]+", "_", layout.folder.name).strip("_-") or "kernels"
    has_vendor = {"is_amd": Vendor.AMD in vendors, "is_nvidia": Vendor.NVIDIA in vendors}
    return _render(f"{layout.kind}.yml.jinja", survey=layout, archs=archs, suite=suite, schema=SCHEMA, **has_vendor)


def _render(template: str, **names: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"yaml": _yaml, "python": json.dumps}
    return environment.get_template(template).render(**names)


def _yaml(value: str | Sequence[object]) -> str:
    """Write `value` on one line, quoted wherever YAML would not read it as text."""
    plain = value if isinstance(value, str) else [str(item) for item in value]
    text = yaml.safe_dump(plain, default_flow_style=True, width=sys.maxsize, allow_unicode=True)
    return text.removesuffix("...\n").strip()
