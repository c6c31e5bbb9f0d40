"""Each node's mean curve by season and day type, which is how kinds of customer are shown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.analysis.segmented import CurveArray, Segmenter, count_meters
from engine.backends.base import MergingPass
from engine.dataset import Attribute, Schema, Shard, ShardSource
from engine.dataset.calendar import SEASONS, calendar_attributes, season_names
from engine.dataset.columns import encode
from engine.dataset.schema import WEEKDAYS
from engine.growth.compute import Runner
from engine.growth.node_stats import add_moments, add_up, mean_of
from engine.jit import Array
from engine.tree import Tree
from engine.tree.routing import NO_NODE

# The year is divided into periods, one for each season and day type. The last season and the last
# day type stand for rows that do not tell.
DAY_TYPES = ("Mon–Fri", "Sat–Sun", "")
N_PERIODS = (len(SEASONS) + 1) * len(DAY_TYPES)


@dataclass(frozen=True, eq=False)
class SeasonCurve:
    # Either is empty where the rows do not tell.
    season: str
    day_type: str
    shape: CurveArray
    kw: CurveArray


def has_seasons(tree: Tree) -> bool:
    return tree.settings.by_customer and tree.schema.has_meters


def period_of_rows(schema: Schema, shard: Shard) -> Array:
    """Each row's season times the number of day types, plus its day type."""

    def codes(attribute: Attribute) -> Array:
        # The dataset's own column comes first, since it knows the hemisphere best.
        found = np.full(shard.n_rows, -1)
        if attribute.name in shard.attributes.schema.names:
            found = shard.column(attribute)
        if shard.dates is not None and (found < 0).all():
            table, _ = calendar_attributes(shard.dates, None, schema.southern, schema.period)
            if attribute.name in table.schema.names:
                found = encode(table, attribute)
        return found

    season = codes(Attribute("season", "cyclic", season_names(schema.southern)))
    weekday = codes(Attribute("weekday", "cyclic", WEEKDAYS))
    day_type = np.where(weekday < 0, len(DAY_TYPES) - 1, weekday >= WEEKDAYS.index("Sat"))
    periods: Array = np.where(season < 0, len(SEASONS), season) * len(DAY_TYPES) + day_type
    return periods


@dataclass(frozen=True, eq=False)
class SeasonPass(MergingPass):
    """By node id and period: the moments of the shapes and of kW, and the number of meters."""

    segmenter: Segmenter
    stage = "Averaging by season and day type"

    def start(self) -> tuple[Array, Array, Array]:
        tree = self.segmenter.tree
        size = (max(tree.nodes) + 1) * N_PERIODS
        shapes, kw = np.zeros((2, size, 3, tree.schema.points))
        return shapes, kw, np.zeros(size, np.int64)

    def add(self, sums: tuple[Array, Array, Array], source: ShardSource) -> None:
        (shapes, kw, meters), schema = sums, self.segmenter.tree.schema
        shard, rows, leaves = self.segmenter.route(source)
        assert shard.curves is not None
        cells = (leaves * N_PERIODS + period_of_rows(schema, shard)).astype(np.int32)
        cells[leaves == NO_NODE] = NO_NODE
        add_moments(kw, cells, shard.curves, rows.weights, None, np.zeros(schema.points))
        cells[~rows.in_training] = NO_NODE
        add_moments(
            shapes, cells, shard.curves, rows.fit_weights, rows.factors, np.zeros(schema.points)
        )
        meters += count_meters(shard, cells, len(meters))


def season_curves(
    segmenter: Segmenter, shards: Sequence[ShardSource], runner: Runner
) -> dict[int, tuple[SeasonCurve, ...]]:
    """By node id, for a tree that puts each meter in one leaf.

    A curve of fewer meters than the tree's `min_meters` is left out.
    """
    tree, found = segmenter.tree, runner.run(SeasonPass(segmenter), shards)
    shapes, kw, meters = (sums.reshape(-1, N_PERIODS, *sums.shape[1:]) for sums in found)
    for sums in (shapes, kw, meters):
        add_up(sums, tree.nodes, tree.order)
    names = (*season_names(tree.schema.southern), "")
    return {
        node: tuple(
            SeasonCurve(
                names[period // len(DAY_TYPES)],
                DAY_TYPES[period % len(DAY_TYPES)],
                mean_of(shapes[node, period]),
                mean_of(kw[node, period]),
            )
            # The last period has neither a season nor a day type.
            for period in range(N_PERIODS - 1)
            if meters[node, period] >= (tree.settings.min_meters or 1)
        )
        for node in tree.nodes
    }
