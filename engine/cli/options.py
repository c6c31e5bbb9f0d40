"""Options that several commands share."""

from typing import Annotated

import typer

BackendOption = Annotated[str, typer.Option(metavar="local|spark", help="Where the work runs.")]
MasterOption = Annotated[
    str | None, typer.Option(metavar="URL", help="The Spark master; by default local[*].")
]
