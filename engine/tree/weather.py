"""Which attributes hold the temperature."""

import re
from collections.abc import Iterable

from engine.dataset import Attribute
from engine.dataset.weather import names_temperature
from engine.tree.profile_terms import Weather


def is_temperature(attribute: Attribute) -> bool:
    """A number that changes over time, and is named as a temperature."""
    is_named_so = names_temperature(attribute.name)
    return is_named_so and attribute.kind == "numeric" and attribute.varies_by != "meter"


def find_weather(attributes: Iterable[Attribute]) -> Weather | None:
    """Which attributes hold the day's mean temperature and its maximum."""
    names = [each.name for each in attributes if is_temperature(each)]
    means = [name for name in names if not re.search("min|max", name.lower())] or names
    maxima = [name for name in names if "max" in name.lower() and name != means[0]]
    return Weather(means[0], "".join(maxima[:1])) if means else None
