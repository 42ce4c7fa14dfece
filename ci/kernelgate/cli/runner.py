"""`kernelgate runner`."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from kernelgate.cli import options, terminal
from kernelgate.config.archs import Vendor
from kernelgate.config.load import load
from kernelgate.errors import MachineFault, UsageError
from kernelgate.github.api import find_repository

runner = typer.Typer(no_args_is_help=True, help="Keep self-hosted GPU runners: one job to a clean container.")

StateFolder = Annotated[
    Path | None,
    typer.Option("--state", metavar="DIR", help="What `serve` keeps. Default: ~/.local/state/kernelgate-runner."),
]


@runner.command()
def serve(
    repository: options.Repository = None,
    gpus: Annotated[
        list[str] | None,
        typer.Option(metavar="SET", help="One runner's GPUs, such as 0,1; or none. Repeatable. Default: one for each."),
    ] = None,
    mount: Annotated[
        list[str] | None, typer.Option(metavar="HOST:CONTAINER[:rw]", help="A folder that jobs see. Repeatable.")
    ] = None,
    network: Annotated[
        str | None, typer.Option(metavar="NAME", help="The jobs' network. Default: the engine's.")
    ] = None,
    engine: Annotated[
        str | None, typer.Option(metavar="URL", envvar="DOCKER_HOST", help="Default: unix:///var/run/docker.sock.")
    ] = None,
    folder: StateFolder = None,
    api_url: options.ApiUrl = None,
    config: options.Config = None,
) -> None:
    """Keep an ephemeral runner on each GPU of this host. SIGTERM lets running jobs finish."""
    from kernelgate.github.api import find_access
    from kernelgate.runner.serve import Service
    from kernelgate.runner.state import default_folder

    project = load(config)
    service = Service(
        project=project,
        access=find_access(repository, api_url, project.root),
        engine=engine,
        folder=(folder or default_folder()).resolve(),
        log=lambda text: print(terminal.plain(text), file=sys.stderr, flush=True),
        sets=gpus or (),
        mounts=mount or (),
        network=network,
    )
    for ending in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(ending, lambda *_: service.stop())
    service.run()


@runner.command()
def status(folder: StateFolder = None, json: options.Json = False) -> None:
    """Show each runner of this host. Exit code 3 unless all are in service."""
    from kernelgate.runner.state import Phase, default_folder, read_status

    found = read_status(folder or default_folder())
    unwell = (Phase.OUT_OF_SERVICE, Phase.UNREGISTERED, Phase.STOPPED)
    if json:
        print(found.model_dump_json(indent=2))
    else:
        rows = terminal.table("GPUs", "arch", "state", "since", "jobs", "denied", "detail")
        for each in found.runners:
            since = f"{each.since.astimezone():%b %d %H:%M}"
            cells = "\n".join(each.gpus) or "none", each.arch, each.state, since, each.jobs, each.denied, each.detail
            rows.add_row(*map(terminal.plain, cells), style="red" if each.state in unwell else None)
        heading = f"Serving {found.repository}." if found.serving else "Not serving. The last that was known:"
        terminal.console().print(terminal.plain(heading), rows)
    if not found.serving or any(each.state in unwell for each in found.runners):
        raise typer.Exit(MachineFault.exit_code)


@runner.command()
def values(
    arch: Annotated[str, typer.Argument(help="An arch of kernelgate.yml.", show_default=False)],
    repository: options.Repository = None,
    secret: Annotated[str, typer.Option(metavar="NAME", help="The secret with GitHub's credentials.")] = "kernelgate",
    gpus: Annotated[int, typer.Option(min=1, metavar="N", help="How many GPUs a runner gets.")] = 1,
    node: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A label of the arch's nodes. Repeatable.")
    ] = None,
    group: Annotated[
        list[int] | None, typer.Option(min=0, metavar="GID", help="The group of the nodes' /dev/kfd. Repeatable.")
    ] = None,
    api_url: options.ApiUrl = None,
    config: options.Config = None,
) -> None:
    """Print Helm values for an arch's scale set in GitHub's Actions Runner Controller."""
    from kernelgate.github.api import checked_api_url, site
    from kernelgate.runner import kubernetes

    project, api_url = load(config), checked_api_url(api_url)
    if project.arch(arch).vendor is Vendor.AMD and not group:
        raise UsageError("an AMD runner needs --group GID. `stat -c %g /dev/kfd /dev/dri/renderD*` on a node shows it.")
    pairs = [each.partition("=") for each in node or ()]
    if wrong := next((pair for pair in pairs if not (pair[0] and pair[1])), None):
        raise UsageError(f'--node "{"".join(wrong)}": expected KEY=VALUE.')
    repository = find_repository(repository, api_url, project.root)
    fleet = kubernetes.Fleet(
        site(api_url), repository, secret, gpus, {key: value for key, _, value in pairs}, group or ()
    )
    print(kubernetes.values(project, arch, fleet), end="")
