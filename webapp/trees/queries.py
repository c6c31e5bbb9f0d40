"""An analysis's parameters in an address. A part of one has a dotted name: `tariff.price`."""

import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, get_args

from django.http import QueryDict

from engine.errors import InputError
from engine.reports.analyses.base import Analysis

MOST_DOTS = 3
# 1,234 is left as it is, and refused, since its comma may also part the thousands.
DECIMAL_COMMA = re.compile(r"-?0,\d+|-?\d+,(?!\d{3}$)\d+")


def parameters_in(query: QueryDict, kind: type[Analysis[Any]]) -> dict[str, Any]:
    """What is left empty is left out."""
    defaults = {field.name: field.default for field in fields(kind)}
    texts = {field.name for field in fields(kind) if str in (field.type, *get_args(field.type))}
    given: dict[str, Any] = {}
    for name in query:
        *path, last = name.split(".", MOST_DOTS)
        if query[name] and [*path, last][0] in defaults:
            holder = given
            for step in path:
                if not isinstance(holder := holder.setdefault(step, {}), dict):
                    raise InputError(f"The address gives {step!r} both whole and in parts.")
            is_list = isinstance(defaults.get(name), tuple)
            holder[last] = query.getlist(name) if is_list else query[name]
            if name not in texts and DECIMAL_COMMA.fullmatch(str(holder[last])):
                holder[last] = holder[last].replace(",", ".")
    return given


def as_query(parameters: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """What `parameters_in` reads back."""
    query: dict[str, Any] = {}
    for name, value in parameters.items():
        if isinstance(value, list | tuple) and value and isinstance(value[0], dict):
            query |= as_query(dict(enumerate(value)), f"{prefix}{name}.")
        elif isinstance(value, dict):
            query |= as_query(value, f"{prefix}{name}.")
        elif value is not None:
            query[f"{prefix}{name}"] = value
    return query
