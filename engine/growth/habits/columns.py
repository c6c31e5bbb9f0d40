"""A dataset's shards with the habits that a tree asks about, worked out as they are loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from engine.dataset import Schema, Shard, ShardFile, ShardSource
from engine.dataset.habits import BY_INTERVAL, BY_WEATHER, HABITS
from engine.errors import InputError
from engine.growth.checks import offered_habits
from engine.growth.habits.figures import MeterHabits
from engine.growth.rows.weights import passes_filter
from engine.jit import Array
from engine.tree import RowFilter, Tree
from engine.tree.routing import RoutableNode

ByMeter = tuple[Array, dict[str, Array]]


@dataclass(frozen=True)
class HabitReader:
    # The dataset's own schema.
    schema: Schema
    rows: RowFilter
    names: tuple[str, ...] = ()

    def attach(self, shards: Sequence[ShardSource]) -> list[ShardSource]:
        """Any habits that the shards were given before are replaced."""
        return [
            HabitFile(**_file_fields(each), reader=self)
            if isinstance(each, ShardFile)
            else self.added(each.load())
            for each in shards
        ]

    def by_meter(self, shard: Shard) -> ByMeter:
        """Whether each meter has habits, and their values."""
        kept = passes_filter(self.rows, replace(shard, has_habits=None))
        found = MeterHabits(self.schema, shard, kept)
        return found.known, found.columns(self.names)

    def added(self, shard: Shard, by_meter: ByMeter | None = None) -> Shard:
        (known, columns), meters = by_meter or self.by_meter(shard), shard.meter_numbers()
        cells = dict(zip(shard.attributes.schema.names, shard.attributes.columns, strict=True))
        cells |= {name: values.take(meters) for name, values in columns.items()}
        return replace(shard, attributes=pa.table(cells), has_habits=known.take(meters))


@dataclass(frozen=True)
class HabitFile(ShardFile):
    reader: HabitReader = field(kw_only=True)

    @cached_property
    def _by_meter(self) -> ByMeter:
        return self.reader.by_meter(super().load())

    def load(self) -> Shard:
        return self.reader.added(super().load(), self._by_meter)


def _file_fields(file: ShardFile) -> dict[str, Any]:
    return {each.name: getattr(file, each.name) for each in fields(ShardFile)}


def habits_of(tree: Tree, nodes: Mapping[int, RoutableNode] | None = None) -> tuple[str, ...]:
    """The habits that the tree splits on, or that these nodes would."""
    names = (node.split.attribute for node in (nodes or tree.nodes).values() if node.split)
    return tuple(n for n in dict.fromkeys(names) if n in HABITS and tree.settings.uses_habits)


def with_habits(
    tree: Tree,
    schema: Schema,
    shards: Sequence[ShardSource],
    nodes: Mapping[int, RoutableNode] | None = None,
) -> Sequence[ShardSource]:
    """The shards as the tree needs them at any of its sizes, or as these nodes do."""
    if not (tree.settings.uses_habits and shards):
        return shards
    names = habits_of(tree, nodes or tree.unpruned.nodes)
    check_habits(tree, schema, names)
    return HabitReader(schema, tree.settings.rows, names).attach(shards)


def with_habits_elsewhere(
    tree: Tree, schema: Schema, shards: Sequence[ShardSource], rows: RowFilter
) -> Sequence[ShardSource]:
    """The same for any dataset, at the tree's present size and under another filter."""
    applied = replace(tree, settings=replace(tree.settings, rows=rows))
    return with_habits(applied, schema, shards, tree.nodes)


def without_habits(shards: Sequence[ShardSource]) -> Sequence[ShardSource]:
    """The dataset's own shards again, for a fit that works all habits out itself."""
    return [
        ShardFile(**_file_fields(each))
        if isinstance(each, HabitFile)
        else replace(each, has_habits=None)
        if isinstance(each, Shard)
        else each
        for each in shards
    ]


def check_habits(tree: Tree, schema: Schema, names: Sequence[str]) -> None:
    """Refuse a dataset that cannot give these habits with the meaning that the tree knows."""
    offered = {each.name for each in offered_habits(schema)}
    for name in names:
        if name not in offered:
            lack = "a temperature" if name in BY_WEATHER else "dates or a known hemisphere"
            raise InputError(f"The tree splits on {name!r}, and the dataset lacks {lack} for it.")
        if name in BY_INTERVAL and schema.step_minutes != tree.schema.step_minutes:
            raise InputError(
                f"The tree splits on {name!r}, which changes with the interval of the readings. "
                f"Import the dataset in steps of {tree.schema.step_minutes:g} minutes."
            )
