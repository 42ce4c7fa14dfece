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
from kernelgate.github.api import checked_api_url, find_access, find_repository, web_host
from kernelgate.runner.state import Phase, default_folder, read_status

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
    from kernelgate.runner.serve import RunnerService

    project = load(config)
    service = RunnerService(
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
    host = read_status(folder or default_folder())
    not_in_service = (Phase.OUT_OF_SERVICE, Phase.UNREGISTERED, Phase.STOPPED)
    if json:
        print(host.model_dump_json(indent=2))
    else:
        rows = terminal.table("GPUs", "arch", "state", "since", "jobs", "denied", "detail")
        for slot in host.runners:
            since = f"{slot.since.astimezone():%b %d %H:%M}"
            cells = "\n".join(slot.gpus) or "none", slot.arch, slot.state, since, slot.jobs, slot.denied, slot.detail
            rows.add_row(*map(terminal.plain, cells), style="red" if slot.state in not_in_service else None)
        heading = f"Serving {host.repository}." if host.serving else "Not serving. The last that was known:"
        terminal.console().print(terminal.plain(heading), rows)
    if not host.serving or any(slot.state in not_in_service for slot in host.runners):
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
    from kernelgate.runner import kubernetes

    project, api_url = load(config), checked_api_url(api_url)
    if project.arch(arch).vendor is Vendor.AMD and not group:
        raise UsageError("an AMD runner needs --group GID. `stat -c %g /dev/kfd /dev/dri/renderD*` on a node shows it.")
    node_labels = dict(map(_node_label, node or ()))
    repository = find_repository(repository, api_url, project.root)
    scale_set = kubernetes.ScaleSet(web_host(api_url), repository, secret, gpus, node_labels, group or ())
    print(kubernetes.values(project, arch, scale_set), end="")


def _node_label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise UsageError(f'--node "{text}": expected KEY=VALUE.')
    return key, value
