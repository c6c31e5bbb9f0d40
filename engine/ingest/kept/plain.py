"""The import's own records as JSON. Unlike a tree's, they hold sets, counters and odd keys."""

from collections import Counter
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from engine.jit import Array

_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def written(value: Any) -> Any:
    if isinstance(value, str | int | float | NoneType):
        return value
    if is_dataclass(value):
        return {each.name: written(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, dict):
        return [[written(key), written(each)] for key, each in value.items()]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [written(each) for each in value]


def read_back(kind: Any, value: Any) -> Any:
    """A field that this release no longer has is passed over, and a new one takes its default."""
    if not isinstance(value, dict | list):
        return value
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return read_back(next(each for each in inner if each is not NoneType), value)
    if isinstance(value, dict):
        hints = _hints(kind)
        return kind(**{name: read_back(hints[name], value[name]) for name in value.keys() & hints})
    if kind == Array:
        return np.array(value, np.int64)
    if origin in (dict, Counter):
        keys, values = (*inner, int)[:2]
        return origin({read_back(keys, key): read_back(values, each) for key, each in value})
    if origin is tuple and inner[-1] is not ...:
        return tuple(map(read_back, inner, value))
    if origin:
        return origin(read_back(inner[0], each) for each in value)
    return bytes(value) if kind is bytes else kind(*value)
