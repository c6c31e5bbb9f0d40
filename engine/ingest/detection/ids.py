"""Tell ids from other names by their form, which is the same in every language."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from engine.ingest.formats.header import is_unnamed
from engine.ingest.parsing import vocabulary

# A meter's channels are numbered too, but they are few and their numbers are short.
LEAST_NUMBERED, LEAST_UNNUMBERED = 5, 13
_LONG_NUMBER = re.compile(r"\d{3}")
_TAG = re.compile(r"\d+|(?<![^\W\d_])[a-z](?![^\W\d_])")
_OBIS_CODE = re.compile(r"\d+\.\d+\.\d+")


def without_unit_suffix(name: str) -> str:
    return re.sub(r"(?i)[\s_]*[(\[][km]?wh?[)\]]$|[\s_][km]wh?$", "", name) or name


def are_ids(labels: Sequence[str]) -> bool:
    """Whether the distinct cells of a column can only be the ids of meters."""
    if any(_OBIS_CODE.search(label) for label in labels[:50]):
        return False
    if len(labels) >= LEAST_UNNUMBERED:
        return True
    digits = 3 if len(labels) >= LEAST_NUMBERED else 6
    numbers = {tuple(re.findall(rf"\d{{{digits},}}", label)) for label in labels}
    if len(numbers) == len(labels) and all(numbers):
        return True
    stems = {_stem(label) if _tags(label) else None for label in labels}
    return len(labels) >= LEAST_NUMBERED and len(stems) == 1 and stems.isdisjoint((None, ""))


def is_numbered(labels: Sequence[str]) -> bool:
    return all(map(_tags, labels))


def is_nameless(column: str) -> bool:
    """Whether it has no header, or one that is only set apart by the column's number."""
    return is_unnamed(column) or bool(re.search(r" \(\d+\)$", column))


def shape(name: str) -> tuple[int, int]:
    """Generated names, such as `North_office_Oak`, have the same number of parts."""
    return name.count("_"), name.count(" ")


def numbered_alike(names: Sequence[str], others: Sequence[str]) -> list[str]:
    """The headers that are ids of things of one kind, such as `MT_001` and `House B`.

    Where one of the `others`, such as the time, is named in the same way, the numbers only count
    the columns.
    """
    tagged = [name for name in names if _tags(name) and not _names_a_channel(name)]
    stems = Counter(map(_stem, tagged))
    if len(tagged) < 2 or any(_tags(name) and _stem(name) in stems for name in others):
        return []
    if len(set(map(_tags, tagged))) == len(tagged):
        long_numbers = sum(bool(_LONG_NUMBER.search(name)) for name in tagged)
        is_generated = len(set(map(shape, tagged))) == 1 and shape(tagged[0])[0] >= 2
        bare_numbers = sum(without_unit_suffix(name).isdecimal() for name in tagged)
        if is_generated or 2 * max(long_numbers, bare_numbers) > len(tagged):
            # Beside `MAC001` and its like, `T2M` or `NO1` may be the weather or a price.
            long_stems = {_stem(name) for name in tagged if _LONG_NUMBER.search(name)}
            if len(long_stems) == 1 and long_numbers >= LEAST_NUMBERED and not is_generated:
                return [name for name in tagged if _stem(name) in long_stems]
            return tagged
    stem = stems.most_common(1)[0][0]
    family = [name for name in tagged if _stem(name) == stem]
    numbers = [re.findall(r"\d+", name) or _tags(name) for name in family]
    is_distinct = len(set(map(tuple, numbers) if not stem else map(_tags, family))) == len(family)
    # A few things numbered after a word may be phases or channels, unless it names meters.
    is_sure = not stem or len(family) >= LEAST_NUMBERED or vocabulary.meter_rank(stem) is not None
    are_letters = all(len(name) == 1 and name.isalpha() for name in family)
    is_most = 2 * len(family) > len(tagged) and len(family) > 1
    return family if is_most and is_distinct and is_sure and not are_letters else []


def namesakes(names: Sequence[str], ids: Sequence[str]) -> list[str]:
    """The names that have the form of these ids, as `M3` or `South_school_Wind` may have."""
    stems = {_stem(name) for name in ids if _tags(name)}
    shapes = {shape(name) for name in ids if "_" in name or name.count(" ") > 1}

    def is_alike(name: str) -> bool:
        is_other = vocabulary.is_other_quantity(re.split("[_ ]", name)[0])
        return bool(_tags(name) and _stem(name) in stems) or (
            shape(name) in shapes and not is_other
        )

    known = set(ids)
    return [name for name in names if name in known or is_alike(name)]


def _names_a_channel(name: str) -> bool:
    if is_nameless(name) or _OBIS_CODE.search(name):
        return True
    named = vocabulary.CHANNEL(name) or vocabulary.NUMBERED_REGISTER(name)
    return named or bool(re.search(r"[+-]$|^[+-]", without_unit_suffix(name)))


@lru_cache(maxsize=65536)
def _words(name: str) -> str:
    return " ".join(w for w in vocabulary.plain(name).split() if w not in vocabulary.MEASURES)


@lru_cache(maxsize=65536)
def _tags(name: str) -> tuple[str, ...]:
    """The numbers and lone letters that set it apart from its like."""
    return tuple(_TAG.findall(_words(name)))


@lru_cache(maxsize=65536)
def _stem(name: str) -> str:
    return " ".join(_TAG.sub(" ", _words(name)).split())
