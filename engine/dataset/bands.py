"""Numbers cut at the user's own edges."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from math import inf, isnan
from numbers import Real
from typing import Any

import numpy as np

from engine.dataset.schema import OTHER, Attribute
from engine.errors import InputError
from engine.settings import Band


def parse_bands(name: str, given: Any, unit: str = "") -> tuple[Band, ...]:
    """Read bands from edges, from (low, high) pairs and single values, or from a dict of those.

    An end of None is open. Bands that are named after their ends also name the `unit`.
    """
    try:
        if isinstance(given, Mapping):
            bands = [replace(_band(ends), name=str(label)) for label, ends in given.items()]
        elif all(isinstance(edge, Real) for edge in given):
            bands = [_band(ends, unit) for ends in pairwise(given)]
        else:
            bands = [ends if isinstance(ends, Band) else _band(ends, unit) for ends in given]
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot read the bands of {name!r}: {error}") from error
    check_bands(name, bands)
    return tuple(sorted(bands, key=lambda band: band.ends))


def bands_from_text(name: str, text: str) -> tuple[Band, ...]:
    """`0, 20, 40` as edges, or a list such as `auto=-1, low=0..101, high=101..`."""
    parts = [part.strip() for part in text.split(",")]
    try:
        if not any(".." in part or "=" in part for part in parts):
            return parse_bands(name, [float(part) for part in parts])
        bands = []
        for label, _, span in (part.rpartition("=") for part in parts):
            ends = [float(end) if end.strip() else None for end in span.split("..")]
            band = _band(ends if len(ends) > 1 else ends * 2)
            bands.append(replace(band, name=label.strip() or band.name))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"Cannot read the bands of {name!r} from {text!r}. "
            "Write edges as 0,20,40 or bands as low=0..20,high=20.."
        ) from error
    return parse_bands(name, bands)


def check_bands(name: str, bands: list[Band]) -> None:
    if not bands:
        raise InputError(f"{name!r} needs at least one band, which takes two edges.")
    for band in bands:
        if not band.ends[0] <= band.ends[1]:
            raise InputError(f"The band {band.name!r} of {name!r} ends before it starts.")
    for band, following in pairwise(sorted(bands, key=lambda band: band.ends)):
        if following.ends[0] < band.ends[1] or following.ends[0] == band.ends[0]:
            raise InputError(f"The bands {band.name!r} and {following.name!r} of {name!r} overlap.")
    if len({OTHER, *(band.name for band in bands)}) <= len(bands):
        raise InputError(f"The bands of {name!r} need different names, none of them {OTHER!r}.")


def banded(attribute: Attribute, bands: tuple[Band, ...]) -> Attribute:
    """The category that a number becomes. Its column still holds the numbers."""
    if attribute.kind != "numeric":
        raise InputError(f"{attribute.name!r} is not a number, so it cannot be cut into bands.")
    levels = (*(band.name for band in bands), OTHER)
    return replace(attribute, kind="category", levels=levels, bands=bands)


def _band(ends: Any, unit: str = "") -> Band:
    low, high = (ends, ends) if isinstance(ends, Real) else ends
    low, high = -inf if low is None else float(low), inf if high is None else float(high)
    if isnan(low) or isnan(high):
        raise ValueError("an edge is not a number")
    start, end = (np.format_float_positional(value, trim="-") for value in (low, high))
    unit = f" {unit}" if unit else ""
    label = f"{start}{unit}" if low == high else f"{start} to under {end}{unit}"
    if low == -inf or high == inf:
        label = f"under {end}{unit}" if low == -inf else f"{start}{unit} and over"
    return Band(label, None if low == -inf else low, None if high == inf else high)
