"""Which attribute wins when two of them split the rows equally well."""

import re
from collections.abc import Sequence

from engine.dataset import Attribute

PLACE = re.compile(
    r"(?i)(?<![a-z])(sites?|campus|location|address|street|town|city|district|region|zone|"
    r"post(al)?.?code|zip(.?code)?|feeder|substation|transformer|lat(itude)?|lon(gitude)?|id)"
    r"(?![a-z])"
)
# Such as `A-13` or `F007`, but not `10-20 years`.
CODE = re.compile(r"[A-Za-z]{1,3}[-_ ]?\d+[A-Za-z]?")


def tie_ranks(attributes: Sequence[Attribute]) -> tuple[int, ...]:
    """A rank for each attribute. The lowest wins, as the likeliest to hold for new customers.

    A new school is still a school, but it stands at a new site. So places and codes come last, and
    categories with few levels take the turns of those with many. Otherwise the earlier one wins.
    """
    categories = [at for at, each in enumerate(attributes) if each.kind == "category"]
    by_levels = iter(sorted(categories, key=lambda at: len(attributes[at].levels)))
    order = [next(by_levels) if at in categories else at for at in range(len(attributes))]
    order.sort(key=lambda at: _is_place_or_code(attributes[at]))
    return tuple(map(order.index, range(len(attributes))))


def _is_place_or_code(attribute: Attribute) -> bool:
    has_codes = attribute.kind == "category" and all(map(CODE.fullmatch, attribute.levels))
    return has_codes or PLACE.search(attribute.name) is not None
