"""Options that several commands share."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import wraps
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any, get_origin

import typer

from engine.errors import InputError
from engine.settings import SETTINGS, TreeSettings, Uncertainty

if TYPE_CHECKING:
    from engine.ingest import Question

Texts = list[str] | None
BackendOption = Annotated[str, typer.Option(metavar="local|spark", help="Where the work runs.")]
ScratchOption = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="For temporary files; workers share it.")
]
MasterOption = Annotated[
    str | None, typer.Option(metavar="URL", help="The Spark master; by default local[*].")
]


def with_settings_as_options(command: Callable[..., None]) -> Callable[..., None]:
    """Put an option for each fit setting in the place of a command's parameter `settings`.

    Settings that hold a value for each attribute have a syntax of their own, left to the command.
    """
    names = [name for name, each in SETTINGS.items() if get_origin(each.type) is not dict]

    @wraps(command)
    def run(**options: Any) -> None:
        values = {name: options.pop(name) for name in names}
        values |= {name: tuple(each) for name, each in values.items() if isinstance(each, list)}
        given = {name: value for name, value in values.items() if value is not None}
        command(settings=TreeSettings().changed(given), **options)

    parameters = []
    for name, own in inspect.signature(command).parameters.items():
        parameters += [_option(own, each) for each in names] if name == "settings" else [own]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run


def _option(like: inspect.Parameter, name: str) -> inspect.Parameter:
    setting = SETTINGS[name]
    kind, default, parser = setting.type, setting.default, None
    metavar = {date: "YYYY-MM-DD", str: "NAME"}.get(kind)
    sentences = [setting.title + ("" if setting.title.endswith("?") else "."), setting.description]
    if setting.choices:
        kind, metavar = str, "|".join(setting.choices)
        sentences += [f"{value}: {meaning}" for value, (_, meaning) in setting.choices.items()]
    elif get_origin(kind) is tuple:
        kind, default, metavar = list[str], None, "NAME"
        sentences.append("May be repeated.")
    elif kind is date:
        parser = date.fromisoformat
    flag = setting.flag or f"--{name.replace('_', '-')}"
    help = " ".join(filter(None, sentences))
    option = typer.Option(flag, metavar=metavar, help=help, parser=parser)
    return like.replace(name=name, default=default, annotation=Annotated[kind | None, option])


@contextmanager
def asking_by_flags(*lacking: str) -> Iterator[None]:
    """Say which flag answers a question that the files leave open, unless it is `lacking`."""
    from engine.ingest import OpenQuestion
    from engine.ingest.detection.layouts import NoReadings

    try:
        yield
    except NoReadings as error:
        raise InputError(f"{error} Give --time COLUMN for each column of the time.") from error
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
    if name.endswith("timezone"):
        such = f", such as {', '.join(question.choices[:9])}" * bool(question.choices)
        return f"--{name} ZONE{such}"
    if question.words:
        return ", or ".join(f"--{name} {quote(each)} ({words})" for each, words in question.options)
    if name == "layout" and question.choices == ("table", "readings"):
        return "--layout table, or --time COLUMN"
    if name == "unit":
        return f"--unit {choices}, or a multiple such as '10000 kW'"
    if name == "roles":
        return f"--role {quote(f'{column}=ROLE')}, where ROLE is {choices}"
    if name == "labels":
        return f"--label {quote(f'{column}:{question.label}=FLOW')}, where FLOW is {choices}"
    if name == "meter" and column and "" in question.choices:
        return (
            f"--meter {quote(column)} for meters, or else --imports LABEL for each imported label"
        )
    if name not in ("meter", "value", "imports"):
        return f"--{name} {choices or 'NAME'}"
    listed = ", ".join(map(repr, question.choices[:12]))
    others = {
        "value": "With several, add --layout meters for a meter each, or readings to add them up",
        "imports": f"If they are meters, give --meter {quote(column or '')}",
        "meter": "If a column names channels, give --role COLUMN=label",
    }
    return f"--{name} with a choice from {listed}. {others[name]}"


def uncertainties(gaussian: Texts, uniform: Texts) -> dict[str, Uncertainty]:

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
