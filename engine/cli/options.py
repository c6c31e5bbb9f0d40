"""Options that several commands share."""

from typing import TYPE_CHECKING, Annotated

import typer

from engine.errors import InputError

if TYPE_CHECKING:
    from engine.dataset.schema import Uncertainty

Texts = list[str] | None
BackendOption = Annotated[str, typer.Option(metavar="local|spark", help="Where the work runs.")]
ScratchOption = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="For temporary files; workers share it.")
]
MasterOption = Annotated[
    str | None, typer.Option(metavar="URL", help="The Spark master; by default local[*].")
]


def uncertainties(gaussian: Texts, uniform: Texts) -> dict[str, "Uncertainty"]:
    from engine.dataset.schema import Uncertainty

    return {
        **{name: Uncertainty("gaussian", _spread(text)) for name, text in by_column(gaussian)},
        **{name: Uncertainty("uniform", _spread(text)) for name, text in by_column(uniform)},
    }


def by_column(options: Texts) -> list[tuple[str, str]]:
    for option in options or ():
        if ":" not in option:
            raise InputError(f"Put the column first, then a colon: {option!r} has none.")
    return [option.rpartition(":")[::2] for option in options or ()]


def _spread(text: str) -> float | str:
    """A number, or else the name of a column."""
    try:
        return float(text)
    except ValueError:
        return text
