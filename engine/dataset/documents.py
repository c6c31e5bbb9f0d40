"""Read the versioned JSON documents that hold datasets, trees and ensembles."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from datetime import date
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from engine.errors import InputError
from engine.jit import Array

Parsed = TypeVar("Parsed")

_types_of_fields: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def check_format(document: Any, kind: str, version: int, source: str) -> None:
    """Refuse a document that is of another kind, or from a later release."""
    if not isinstance(document, dict) or document.get("format") != kind:
        raise InputError(f"{source} is not a {kind.removeprefix('loadtree-')} file of LoadTree.")
    if document.get("version") not in range(1, version + 1):
        raise InputError(
            f"{source} has format version {document.get('version')}, and this LoadTree reads "
            f"up to version {version}. Upgrade LoadTree to open it."
        )


@contextmanager
def reading(document: Any, kind: str, version: int, source: str) -> Iterator[None]:
    """Check a document's format, and report it as damaged if the block cannot read it."""
    check_format(document, kind, version, source)
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{source} is damaged: {error!r}") from error


def from_plain(kind: type[Parsed], plain: dict[str, Any]) -> Parsed:
    """The dataclass that `asdict` and JSON made these plain values from, by its fields' types."""
    types = _types_of_fields(kind)
    return kind(**{name: _parse(types[name], value) for name, value in plain.items()})


def to_plain(value: Any) -> Any:
    """What JSON can hold of a value, and `from_plain` reads back. NaN in an array becomes None."""
    if is_dataclass(value):
        return {name: to_plain(getattr(value, name)) for name in value.__dataclass_fields__}
    if isinstance(value, dict):
        return {key: to_plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [each if isinstance(each, str) else to_plain(each) for each in value]
    if isinstance(value, np.ndarray):
        return np.where(np.isnan(value), None, value).tolist()  # type: ignore[call-overload]
    if isinstance(value, np.generic):
        return value.item()
    return value.isoformat() if isinstance(value, date) else value


def _parse(kind: Any, value: Any) -> Any:
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        options = [each for each in inner if each is not NoneType]
        if isinstance(value, dict):
            # The dataclasses of a union are told apart by the names of their fields.
            options = [each for each in options if value.keys() <= _types_of_fields(each).keys()]
        return None if value is None else _parse(options[0], value)
    if kind == Array:
        return np.array(value, float)
    if origin is tuple:
        return tuple(value if inner[0] is str else (_parse(inner[0], each) for each in value))
    if origin is dict:
        return {key: _parse(inner[1], each) for key, each in value.items()}
    if kind is date:
        return date.fromisoformat(value)
    return from_plain(kind, value) if isinstance(kind, type) and is_dataclass(kind) else value
