"""Match other rows' columns and levels to a tree's, as an import would."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from engine.analysis.segmented import split_on, sum_by_cell
from engine.apply.counts import UnmatchedCounts
from engine.dataset import Attribute, Shard
from engine.dataset.calendar import calendar_attributes, holiday_region
from engine.dataset.columns import as_text, contiguous
from engine.dataset.schema import MONTHS, WEEKDAYS
from engine.errors import InputError, MissingOption
from engine.ingest.attributes.columns import folded
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.cells import MISSING_WORDS
from engine.jit import Array
from engine.tree import Tree

CALENDAR = ("weekday", "month", "season", "holiday")
# So many unseen levels are listed for each attribute. Further ones are counted together.
LISTED_LEVELS = 100
OTHER_LEVELS = "(others)"
FULL_NAMES = {
    WEEKDAYS: "monday tuesday wednesday thursday friday saturday sunday",
    MONTHS: "january february march april may june july august september october november december",
}


def used_attributes(tree: Tree) -> list[Attribute]:
    names = split_on(tree.walk())
    used = {item.name: item for item in tree.schema.attributes if item.name in names}
    # An uncertain number may take its spread from another column.
    spreads = [item.uncertainty.spread for item in used.values() if item.uncertainty]
    more = {name: Attribute(name) for name in spreads if isinstance(name, str)}
    return list((used | more).values())


def holds_numbers(attribute: Attribute) -> bool:
    return attribute.kind == "numeric" or bool(attribute.bands)


def find_column(name: str, columns: Collection[str]) -> str | None:
    """The column of that name, or else the only one that differs just in how it is written."""
    if name in columns:
        return name
    for key in (folded, lambda text: vocabulary.plain(text.removesuffix(" (mean)")) or text):
        found = [column for column in columns if key(column) == key(name)]
        if len(found) == 1:
            return found[0]
    return None


def find_columns(tree: Tree, columns: Collection[str]) -> dict[str, str]:
    """Find the column of each attribute that the tree uses, where there is one."""
    found = {}
    for attribute in used_attributes(tree):
        free = [name for name in columns if name == attribute.name or name not in tree.attributes]
        if column := find_column(attribute.name, free):
            found[attribute.name] = column
    return found


@dataclass
class Matcher:
    """Brings rows into the tree's terms, and counts the levels that the tree has never seen."""

    tree: Tree
    # The country whose public holidays fill the attribute `holiday`.
    holidays: str | None = None
    counts: UnmatchedCounts = field(default_factory=UnmatchedCounts)
    # Attributes that no split needs, and that are passed on if the rows have them.
    optional: Sequence[Attribute] = ()

    def require(self, found: Iterable[str], has_dates: bool, source: str) -> None:
        """Name every attribute that neither a column nor the date gives."""
        given = {*found, *(self.taken_from_dates() if has_dates else ())}
        missing = [item.name for item in used_attributes(self.tree) if item.name not in given]
        if not missing:
            return
        message = (
            f"{source} lacks columns that the tree splits on: {', '.join(map(repr, missing))}."
        )
        if not has_dates and (dated := [name for name in missing if name in CALENDAR[:3]]):
            message += f" A column of dates would give {', '.join(dated)}."
        if "holiday" in missing:
            message += " With dates, a country's public holidays give holiday."
            raise MissingOption(message, "holidays")
        raise InputError(message)

    def taken_from_dates(self) -> list[str]:
        """The attributes that the tree splits on and that a date can give."""
        made = self.calendar(np.zeros(1, "datetime64[D]"))
        return [item.name for item in used_attributes(self.tree) if item.name in made]

    def needs_dates(self, found: Collection[str]) -> bool:
        return any(item.name not in found for item in (*used_attributes(self.tree), *self.optional))

    def matched(
        self,
        n_rows: int,
        columns: dict[str, pa.Array],
        dates: Array | None,
        times: Array | None = None,
    ) -> Shard:
        """Make a shard from `columns` and the dates' calendar. `times` is how often rows count."""
        if dates is not None and self.needs_dates(columns):
            columns = self.calendar(dates) | columns
        used = {item.name for item in used_attributes(self.tree)}
        given = [item for item in self.optional if item.name in columns.keys() - used]
        matched = {
            item.name: columns[item.name]
            if holds_numbers(item) or pa.types.is_nested(columns[item.name].type)
            else self._levels(item, columns[item.name], times)
            for item in (*given, *used_attributes(self.tree))
        }
        weights = np.ones(n_rows, np.int64) if times is None else times
        for name, column in matched.items():
            self.counts.rows[name] += int(weights.sum())
            self.counts.missing[name] += int(weights[_is_missing(column)].sum())
        return Shard(n_rows, pa.table(matched), dates=dates)

    def calendar(self, dates: Array) -> dict[str, pa.Array]:
        """The columns of the tree's attributes that follow from the dates."""
        schema, unknown = self.tree.schema, np.isnat(dates)
        days, day_of_row = np.unique(dates[~unknown], return_inverse=True)
        rows = np.zeros(len(dates), np.int64)
        rows[~unknown] = day_of_row
        region = holiday_region(self.holidays, schema.timezone) if self.holidays else None
        table, made = calendar_attributes(days, region, schema.southern, schema.period)
        terms, columns = self.tree.profile_terms, {}
        if terms and terms.holiday and region:
            columns[terms.holiday] = contiguous(table["holiday"]).take(pa.array(rows, mask=unknown))
        # A column of the user's own may be called `month` and hold something else.
        return columns | {
            item.name: contiguous(table[item.name]).take(pa.array(rows, mask=unknown))
            for item in made
            if (own := self.tree.attributes.get(item.name))
            and own.levels
            and set(map(folded, own.levels)) <= set(map(folded, item.levels))
        }

    def _levels(self, attribute: Attribute, column: pa.Array, times: Array | None) -> pa.Array:
        if not pa.types.is_dictionary(column.type):
            column = column.dictionary_encode()
        labels, own, spellings = as_text(column.dictionary).to_pylist(), set(attribute.levels), None
        counts = sum_by_cell(
            column.indices.cast(pa.int64()).fill_null(-1).to_numpy(), len(labels), times
        )
        for position, label in enumerate(labels):
            if label is None or label in own:
                continue
            spellings = spellings or levels_by_key(attribute)
            labels[position] = level = spellings.get(level_key(label), label)
            if level == label and counts[position]:
                unseen = self.counts.unseen.setdefault(attribute.name, Counter())
                listed = label in unseen or len(unseen) < LISTED_LEVELS
                unseen[label if listed else OTHER_LEVELS] += int(counts[position])
        return pa.DictionaryArray.from_arrays(column.indices, pa.array(labels, pa.string()))


def _is_missing(column: pa.Array) -> Array:
    missing: Array = column.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    if pa.types.is_dictionary(column.type) and column.dictionary.null_count:
        missing = missing | _is_missing(column.dictionary)[column.indices.fill_null(0).to_numpy()]
    return missing


def level_key(label: str) -> str:
    """Make one key of `Gas` and `gas `, or of 3, 03 and 3.0, as spreadsheets rewrite them."""
    key = folded(label)
    if number := re.fullmatch(r"(-?)0*(\d+)(?:[.,](\d*?)0*)?", key):
        return f"{number[1]}{number[2]}.{number[3] or ''}"
    return key


def levels_by_key(attribute: Attribute) -> dict[str, str | None]:
    """The level that each `level_key` stands for, or None where it means missing."""
    levels = set(attribute.levels)
    others: dict[str, str | None] = dict.fromkeys(MISSING_WORDS)
    for level in attribute.levels:
        key = folded(level)
        if key in ("yes", "no") and len(levels) <= 2:
            others |= dict.fromkeys(("1", "y") if key == "yes" else ("0", "n"), level)
        for cycle, names in FULL_NAMES.items():
            for place, name in enumerate(names.split(), start=1):
                if attribute.kind == "cyclic" and key in (name, name[:3]):
                    # Weekdays are numbered in too many ways to tell.
                    numbers = [str(place)] if cycle == MONTHS else []
                    others |= dict.fromkeys([name, name[:3], *numbers], level)
    keys = Counter(map(level_key, attribute.levels))
    own = {level_key(level): level for level in attribute.levels if keys[level_key(level)] == 1}
    return {level_key(text): level for text, level in others.items()} | own
