"""New customers: a table with their annual kWh, and tables such as weather that join to it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from engine.apply.matching import Matcher, find_column, find_columns, holds_numbers
from engine.apply.tables import TableReader, opened_tables
from engine.dataset import Attribute
from engine.errors import InputError, MissingOption
from engine.ingest import Mapping
from engine.ingest.attributes.columns import DATE, METER
from engine.ingest.attributes.join_keys import JoinTargets
from engine.ingest.attributes.joins import AttributeTable, join_tables
from engine.ingest.parsing import vocabulary
from engine.jit import Array
from engine.tree import ThresholdSplit, Tree
from engine.tree.uncertain_routing import is_fractional
from engine.tree.weather import find_weather

ANNUAL = vocabulary.Words("annual* year* jahr* annuel* anual* annu[oa]* jaar* eac")
ENERGY = vocabulary.Words("[kmg]?wh energy consum* consom* usage *verbrauch* *verbruik* eac")
A_YEAR = r"(?i)(/|per)[ _]?(a|yr|year)\b"
NOT_CONSUMPTION = (
    *(vocabulary.OTHER_MEASURE, vocabulary.COST, vocabulary.MONEY, vocabulary.NOT_ACTIVE),
    *(vocabulary.EXPORTED, vocabulary.GENERATED),
)


@dataclass(frozen=True, eq=False)
class Customers:
    # The names of the tables, for messages.
    source: str
    names: pl.Series
    annual_kwh: Array
    energy_column: str
    # The customers' values for each attribute of the tree.
    attributes: dict[str, pa.Array]
    # The keys that other tables join on, those tables, and the column of each attribute in them.
    keys: pl.DataFrame
    tables: list[AttributeTable]
    joined: dict[str, str]
    unreadable: Counter[str]

    @classmethod
    def read(
        cls,
        matcher: Matcher,
        file: str | Path,
        weather: Sequence[str | Path],
        energy: str | None,
        mapping: Mapping,
    ) -> "Customers":
        tree = matcher.tree
        mapping = replace(mapping, timezone=tree.schema.timezone, period=tree.schema.period)
        with opened_tables([file], mapping) as own, opened_tables(weather, mapping) as others:
            readers = TableReader.best_of(tree, own, mapping)
            reader = readers[0]
            energy = _energy_column(reader, energy)
            headers = [name for table, _ in others for name in table.columns]
            shared = [
                name
                for name in reader.table.columns
                if name != reader.meter and find_column(name, headers)
            ]
            keys, annual, attributes = _read_all(readers, energy, shared)
            known = [
                Attribute(name, "category", tuple(keys[name].drop_nulls().unique()), "meter")
                for name in shared
            ]
            tables = join_tables(
                others, JoinTargets(keys[METER].to_list(), reader.meter, True, known), mapping, []
            )
        joined = find_columns(tree, [item.name for table in tables for item in table.attributes])
        joined = _of_days(tree, [item for table in tables for item in table.attributes]) | joined
        source = " with ".join([reader.table.name, *(table.name for table in tables)])
        matcher.require([*attributes, *joined], True, source)
        return cls(
            source, keys[METER], annual, energy, attributes, keys, tables, joined, reader.unreadable
        )

    @property
    def weather(self) -> list[str]:
        """List the tree's attributes that are numbers from a table by date."""
        dated = [item for table in self.tables if DATE in table.keys for item in table.attributes]
        numbers = {item.name for item in dated if item.kind == "numeric"}
        return [name for name, column in self.joined.items() if column in numbers]

    def usual_year(self) -> int:
        """The year that most of the weather is from."""
        for table in self.tables:
            if DATE in table.keys and len(table.frame):
                return int(np.bincount(table.frame[DATE].dt.year().to_numpy()).argmax())
        raise MissingOption("Say which year the profiles are for.", "year")

    def first_alike(self, tree: Tree) -> Array:
        """For each customer, the first one whose profile differs from theirs only in its size."""
        traits = [pl.Series(np.sign(self.annual_kwh))]
        traits += [_as_split(tree, name, values) for name, values in self.attributes.items()]
        if self.joined:
            traits += [self.keys[key] for table in self.tables for key in table.keys if key != DATE]
        frame = pl.DataFrame({str(place): trait for place, trait in enumerate(traits)})
        first = pl.col("index").min().over(frame.columns)
        return frame.with_row_index().select(first).to_series().to_numpy()

    def on_dates(self, some: Array, dates: Array) -> dict[str, pa.Array]:
        """The attributes of each of these customers on each date."""
        rows = some.repeat(len(dates))
        columns = {name: values.take(rows) for name, values in self.attributes.items()}
        if not self.joined:
            return columns
        frame = self.keys[rows].with_columns(pl.Series(DATE, np.resize(dates, len(rows))))
        for table in self.tables:
            frame, lacking = table.join(frame)
            if len(lacking) and DATE in table.keys:
                example = " and ".join(map(str, lacking.row(0)))
                raise InputError(f"{table.name} has no row for {example}. It must cover all dates.")
        return {name: frame[own].to_arrow() for name, own in self.joined.items()} | columns


def _of_days(tree: Tree, offered: Sequence[Attribute]) -> dict[str, str]:
    """The column for each attribute of the profiles. A temperature may have another name."""
    if not (terms := tree.profile_terms):
        return {}
    found = {}
    if terms.weather and (
        given := find_weather(replace(each, varies_by="row") for each in offered)
    ):
        found = {terms.weather.mean: given.mean, terms.weather.maximum: given.maximum}
    for each in terms.attributes:
        alike = [own.name for own in offered if holds_numbers(own) == holds_numbers(each)]
        found[each.name] = find_column(each.name, alike) or found.get(each.name, "")
    return {name: column for name, column in found.items() if name and column}


def _as_split(tree: Tree, name: str, values: pa.Array) -> pl.Series:
    """Replace numbers by their interval among the tree's thresholds, so that equals route alike."""
    if is_fractional(tree.attributes) or not pa.types.is_floating(values.type):
        return pl.Series(values)
    numbers = values.to_numpy(zero_copy_only=False)
    splits = [node.split for node in tree.walk() if node.split and node.split.attribute == name]
    cuts = [split for split in splits if isinstance(split, ThresholdSplit)]
    if not cuts:
        return pl.Series(values)
    thresholds = sorted(cut.threshold for cut in cuts if cut.threshold is not None)
    return pl.Series(np.where(np.isfinite(numbers), np.searchsorted(thresholds, numbers), numbers))


def _energy_column(reader: TableReader, chosen: str | None) -> str:
    columns, name = reader.table.columns, reader.table.name
    if chosen:
        if found := find_column(chosen, columns):
            return found
        raise InputError(f"{name} has no column {chosen!r}.")
    # Neither a word for the year nor a bare unit goes before the other: both may be meant.
    annual = [
        column
        for column in columns
        if (ANNUAL(column) or vocabulary.plain(column) in vocabulary.MEASURES)
        and ((unit := reader.unit_of(column)) or ENERGY(column))
        and not (unit and unit.is_power)
        and not any(says(column) for says in NOT_CONSUMPTION)
    ]
    if len(annual) != 1:
        raise MissingOption(
            f"{name} needs one column of annual energy, such as 'annual kWh'. "
            f"Name it: the columns are {', '.join(map(repr, columns))}.",
            "energy",
        )
    return annual[0]


def _read_all(
    readers: Sequence[TableReader], energy: str, shared: Sequence[str]
) -> tuple[pl.DataFrame, Array, dict[str, pa.Array]]:
    keys, annual, attributes = [], [], []
    for reader in readers:
        if (unit := reader.unit_of(energy)) and unit.is_power:
            raise InputError(f"{reader.table.name}: {energy!r} is in {unit.name}, not an energy.")
        if vocabulary.is_qualified(re.sub(A_YEAR, "", energy)):
            raise InputError(
                f"{reader.table.name}: {energy!r} is a multiple or a rate. "
                "Give each customer's year in plain kWh or MWh."
            )
        for rows in reader.blocks():
            kwh = reader.numbers(rows, energy)
            if not np.isfinite(kwh).all():
                line = rows.lines[np.isfinite(kwh).argmin()]
                raise InputError(f"{reader.table.name}, line {line}: {energy!r} has no value.")
            lines = pl.Series([f"line {line}" for line in rows.lines])
            names = rows.text(reader.meter).fill_null(lines) if reader.meter else lines
            keys.append(pl.DataFrame([names.rename(METER), *map(rows.text, shared)]))
            annual.append(kwh * reader.kwh_in_a_unit(energy))
            attributes.append(reader.attributes(rows))
    if not keys:
        raise InputError(f"{readers[0].table.name} has no customers.")
    found = pl.concat(keys)
    if len(twice := found[METER].filter(found[METER].is_duplicated())):
        raise MissingOption(
            f"{readers[0].table.name} has {twice[0]!r} twice in {readers[0].meter!r}. Keep one row "
            "for each customer, or name the column that tells them apart.",
            "meter",
        )
    columns = {
        name: pa.concat_arrays([part[name] for part in attributes]) for name in attributes[0]
    }
    return found, np.concatenate(annual), columns
