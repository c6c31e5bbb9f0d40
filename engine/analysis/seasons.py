"""Each node's mean curve by season and day type, which is how kinds of customer are shown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.analysis.privacy.slots import METERS, count_by_slot, hidden_slots
from engine.dataset import Attribute, Shard, ShardSource
from engine.dataset.calendar import SEASONS, calendar_attributes, season_names
from engine.dataset.columns import encode
from engine.dataset.schema import WEEKDAYS
from engine.growth.compute import Runner
from engine.growth.node_stats import add_moments, add_up, mean_of
from engine.growth.rows.weights import RowWeighter
from engine.jit import Array
from engine.tree import Tree
from engine.tree.routing import NO_NODE, assign

DAY_TYPES = ("Mon–Fri", "Sat–Sun", "")
N_CELLS = (len(SEASONS) + 1) * len(DAY_TYPES)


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
    weighter: RowWeighter
    stage = "Averaging by season and day type"

    def start(self) -> list[Array]:
        """Moments of the shapes and of kW, and counts of meters, by node id and cell."""
        size, points = (max(self.tree.nodes) + 1) * N_CELLS, self.tree.schema.points
        return [*np.zeros((2, size, 3, points)), np.zeros((2, size, points), np.int64)]

    def add(self, sums: list[Array], source: ShardSource) -> None:
        shard = source.load()
        assert shard.curves is not None
        rows, centre = self.weighter.weigh(shard), np.zeros(self.tree.schema.points)
        cells = (assign(self.tree, shard) * N_CELLS + self._cells(shard)).astype(np.int32)
        cells[~rows.kept] = NO_NODE
        add_moments(sums[1], cells, shard.curves, rows.weights, None, centre)
        count_by_slot(sums[2], shard, cells, rows.in_training, self.tree.settings.min_meters or 1)
        cells[~rows.in_training] = NO_NODE
        add_moments(sums[0], cells, shard.curves, rows.weights, rows.factors, centre)

    def merge(self, sums: list[Array], other: list[Array]) -> list[Array]:
        return [mine + theirs for mine, theirs in zip(sums, other, strict=True)]

    def _cells(self, shard: Shard) -> Array:
        names = season_names(self.tree.schema.southern)
        season = self._codes(shard, Attribute("season", "cyclic", names))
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
    tree: Tree, shards: Sequence[ShardSource], weighter: RowWeighter, runner: Runner
) -> dict[int, tuple[SeasonCurve, ...]]:
    """By node id, for a tree that puts each meter in one leaf.

    Slots of fewer meters than `min_meters` are left out, and so are the same slots of their
    siblings and of those below them. So is a curve with nothing left.
    """
    shapes, kw, counts = runner.run(SeasonPass(tree, weighter), shards)
    shapes, kw, counts = (
        sums.reshape(-1, N_CELLS, *sums.shape[1:]) for sums in (shapes, kw, counts.swapaxes(0, 1))
    )
    for sums in (shapes, kw, counts):
        add_up(sums, tree.nodes, tree.order)
    counts = np.moveaxis(counts, 2, 0)
    shown = (counts[METERS] > 0) & ~hidden_slots(tree, counts, tree.settings.min_meters or 1)
    names = (*season_names(tree.schema.southern), "")
    return {
        node: tuple(
            SeasonCurve(
                names[cell // len(DAY_TYPES)],
                DAY_TYPES[cell % len(DAY_TYPES)],
                *(
                    np.where(shown[node, cell], mean_of(m[node, cell]), np.nan)
                    for m in (shapes, kw)
                ),
            )
            # The last cell has neither a season nor a day type.
            for cell in range(N_CELLS - 1)
            if shown[node, cell].any()
        )
        for node in tree.nodes
    }
