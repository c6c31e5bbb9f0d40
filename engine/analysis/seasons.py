"""Each node's mean curve by season and day type, which is how kinds of customer are shown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.dataset import Attribute, Shard, ShardSource
from engine.dataset.calendar import SEASONS, calendar_attributes
from engine.dataset.columns import encode
from engine.dataset.schema import WEEKDAYS
from engine.growth.compute import Runner
from engine.growth.moments import NO_NODE, add_moments, add_up, mean_of
from engine.growth.weighing import Weighing
from engine.jit import Array
from engine.tree import Tree
from engine.tree.routing import assign

SEASON_NAMES = (*SEASONS, "")
DAY_TYPES = ("Mon–Fri", "Sat–Sun", "")
N_CELLS = len(SEASON_NAMES) * len(DAY_TYPES)


@dataclass(frozen=True, eq=False)
class SeasonCurve:
    # Either is empty where the rows do not tell.
    season: str
    day_type: str
    shape: Array
    kw: Array


@dataclass(frozen=True, eq=False)
class SeasonPass:
    tree: Tree
    weighing: Weighing
    stage = "Averaging by season and day type"

    def start(self) -> list[Array]:
        """Moments of the shapes and of kW, and counts of meters, by node id and cell."""
        size = (max(self.tree.nodes) + 1) * N_CELLS
        return [*np.zeros((2, size, 3, self.tree.schema.points)), np.zeros(size, np.int64)]

    def add(self, sums: list[Array], source: ShardSource) -> None:
        shard = source.load()
        assert shard.curves is not None
        rows, centre = self.weighing.weigh(shard), np.zeros(self.tree.schema.points)
        cells = (assign(self.tree, shard) * N_CELLS + self._cells(shard)).astype(np.int32)
        cells[~rows.kept] = NO_NODE
        add_moments(sums[1], cells, shard.curves, rows.weights, None, centre)
        cells[~rows.steers] = NO_NODE
        add_moments(sums[0], cells, shard.curves, rows.weights, rows.factors, centre)
        lengths, size = np.diff(shard.meter_starts()), len(sums[2])
        pairs = np.arange(len(lengths)).repeat(lengths) * size + cells
        sums[2] += np.bincount(np.unique(pairs[rows.steers]) % size, minlength=size)

    def merge(self, sums: list[Array], other: list[Array]) -> list[Array]:
        return [mine + theirs for mine, theirs in zip(sums, other, strict=True)]

    def _cells(self, shard: Shard) -> Array:
        season = self._codes(shard, Attribute("season", "cyclic", SEASONS))
        weekday = self._codes(shard, Attribute("weekday", "cyclic", WEEKDAYS))
        day_type = np.where(weekday < 0, len(DAY_TYPES) - 1, weekday >= WEEKDAYS.index("Sat"))
        cells: Array = np.where(season < 0, len(SEASONS), season) * len(DAY_TYPES) + day_type
        return cells

    def _codes(self, shard: Shard, attribute: Attribute) -> Array:
        """From the dataset's own column, which knows the hemisphere best, or else the dates."""
        codes, schema = np.full(shard.n_rows, -1), self.tree.schema
        if attribute.name in shard.attributes.schema.names:
            codes = shard.column(attribute)
        if shard.dates is not None and (codes < 0).all():
            table, _ = calendar_attributes(shard.dates, None, schema.southern, schema.period)
            if attribute.name in table.schema.names:
                codes = encode(table, attribute)
        return codes


def season_curves(
    tree: Tree, shards: Sequence[ShardSource], weighing: Weighing, runner: Runner
) -> dict[int, tuple[SeasonCurve, ...]]:
    """By node id, for a tree that puts each meter in one leaf.

    A curve of fewer meters than `min_meters` is left out, and so are its siblings' and those
    below them, or it could be had from its parent's by subtraction.
    """
    shapes, kw, meters = (
        sums.reshape(-1, N_CELLS, *sums.shape[1:])
        for sums in runner.run(SeasonPass(tree, weighing), shards)
    )
    for sums in (shapes, kw, meters):
        add_up(sums, tree.nodes, tree.order)
    hidden = (meters > 0) & (meters < (tree.settings.min_meters or 1))
    for fork in tree.order:
        children = list(tree.nodes[fork].children)
        hidden[children] = hidden[[fork, *children]].any(axis=0)
    return {
        node: tuple(
            SeasonCurve(
                SEASON_NAMES[cell // len(DAY_TYPES)],
                DAY_TYPES[cell % len(DAY_TYPES)],
                mean_of(shapes[node, cell]),
                mean_of(kw[node, cell]),
            )
            # The last cell has neither a season nor a day type.
            for cell in range(N_CELLS - 1)
            if meters[node, cell] and not hidden[node, cell]
        )
        for node in tree.nodes
    }
