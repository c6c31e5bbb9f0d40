"""The `loadtree` command. Commands import the engine lazily, so that `--help` is quick."""

import io
import sys
from importlib.metadata import entry_points

import typer

from engine.cli.analyses import WithAnalyses, analyses
from engine.cli.apply import apply, profiles
from engine.cli.datasets import curves, import_files, tidy
from engine.cli.export import export
from engine.cli.fit import fit
from engine.cli.generate import generate, sample
from engine.cli.start import start_lightly
from engine.errors import BackendError, InputError, MissingOption

app = typer.Typer(
    cls=WithAnalyses,
    help="Explain electricity load curves with readable trees.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

app.command("import")(import_files)
app.command()(curves)
app.command()(tidy)
app.command()(generate)
app.command()(sample)
app.command()(fit)
app.command()(apply)
app.command()(profiles)
app.command()(export)
app.command()(analyses)

# The web application adds its commands this way, since the engine may not import it.
for command in entry_points(group="loadtree.commands"):
    app.command(command.name)(command.load())


def main() -> None:
    start_lightly()
    # On Windows, redirected output would be in a code page that lacks the signs in rules.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except (InputError, BackendError, OSError) as error:
        flag = (
            f" Give --{error.option.replace('_', '-')}." if isinstance(error, MissingOption) else ""
        )
        print(f"loadtree: {error}{flag}", file=sys.stderr)
        sys.exit(1 if isinstance(error, BackendError) else 2)
