"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from shlex import quote
from typing import TYPE_CHECKING, Annotated

import typer

from engine.errors import InputError

if TYPE_CHECKING:
    from engine.dataset.schema import Uncertainty
    from engine.ingest import Question

Texts = list[str] | None
BackendOption = Annotated[str, typer.Option(metavar="local|spark", help="Where the work runs.")]
ScratchOption = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="For temporary files; workers share it.")
]
MasterOption = Annotated[
    str | None, typer.Option(metavar="URL", help="The Spark master; by default local[*].")
]


@contextmanager
def asking_by_flags(*lacking: str) -> Iterator[None]:
    """Say which flag answers a question that the files leave open, unless it is `lacking`."""
    from engine.ingest import OpenQuestion

    try:
        yield
    except OpenQuestion as error:
        if error.question.field in lacking:
            raise
        raise InputError(f"{error} Give {_how_to_answer(error.question)}.") from error


def _how_to_answer(question: "Question") -> str:
    name, column = question.field.replace("_", "-"), question.column
    choices = "|".join(question.choices)
    if question.choices == ("yes", "no"):
        return f"--{name} or --no-{name}"
    if question.choices == ("",):
        return f"--{name} ''"
    if name == "layout" and question.choices == ("table", "readings"):
        return "--layout table, or --time COLUMN"
    if name == "roles":
        return f"--role {quote(f'{column}=ROLE')}, where ROLE is {choices}"
    if name == "labels":
        return f"--label {quote(f'{column}:{question.label}=FLOW')}, where FLOW is {choices}"
    if name == "meter" and column and "" in question.choices:
        return (
            f"--meter {quote(column)} for meters, or else --imports LABEL for each imported label"
        )
    if name not in ("meter", "value", "imports"):
        return f"--{name} {choices or 'ZONE'}"
    listed = ", ".join(map(repr, question.choices[:12]))
    others = {
        "value": "With several, add --layout meters for a meter each, or readings to add them up",
        "imports": f"If they are meters, give --meter {quote(column or '')}",
        "meter": "If a column names channels, give --role COLUMN=label",
    }
    return f"--{name} with a choice from {listed}. {others[name]}"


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
