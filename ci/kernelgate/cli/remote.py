"""Options of the commands that talk to GitHub."""

from typing import Annotated

import typer

Repository = Annotated[
    str | None, typer.Option("--repo", metavar="OWNER/NAME", help="Default: the one that this checkout pushes to.")
]
ApiUrl = Annotated[
    str | None, typer.Option(metavar="URL", envvar="GITHUB_API_URL", help="Default: https://api.github.com.")
]
