"""Add up the load of rows that the profiles have not seen, beside what they predict for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.backends.base import MergingPass, merge
from engine.dataset import Attribute, ShardSource
from engine.dataset.calendar import weekday_numbers
from engine.growth.compute import Runner
from engine.growth.grower import GrownTree
from engine.growth.node_stats import add_moments, mean_of
from engine.growth.profiles.regression import Nodes, fit_profiles
from engine.growth.profiles.rows import ProfileReader, ProfileRows, sum_curves
from engine.growth.rows.folds import Folds, is_scored, trains
from engine.jit import Array
from engine.tree import Tree
from engine.tree.model import BareNode
from engine.tree.profile_terms import NodeProfile, distinct_rows
from engine.tree.routing import NO_NODE, Router, Routes

# The baseline has a mean for each month, on weekdays, Saturdays and Sundays.
N_MONTHS, N_DAY_TYPES = 12, 3


@dataclass(frozen=True, eq=False)
class SummedLoads:
    """kW by date and slot. Each meter's predictions are scaled to its energy on these dates."""

    dates: Array
    # NaN where no meter has a reading.
    actual: Array
    baseline: Array
    # One for each number of splits that was asked for.
    profiles: Array

    def error(self, predicted: Array) -> float:
        """The mean absolute error, as a share of the mean absolute load."""
        return float(np.nansum(np.abs(predicted - self.actual)) / np.nansum(np.abs(self.actual)))


@dataclass(frozen=True, eq=False)
class BaselinePass(MergingPass):
    reader: ProfileReader
    folds: Folds | None
    points: int
    stage = "Averaging by month and day type"

    def start(self) -> Array:
        return np.zeros(
            (self.folds.count if self.folds else 1, N_MONTHS * N_DAY_TYPES, 3, self.points)
        )

    def add(self, moments: Array, source: ShardSource) -> None:
        rows = self.reader.read(source)
        folds = self.folds.of_rows(rows.shard) if self.folds else None
        kinds, factors = _month_and_day_type(rows), (1 / rows.sizes.clip(min=1e-30)).astype("f4")
        for fold, own in enumerate(moments):
            chosen = rows.used if folds is None else rows.used & trains(folds, fold)
            cells = np.where(chosen, kinds, NO_NODE).astype(np.int32)
            add_moments(
                own, cells, rows.curves, rows.weights * rows.sizes, factors, np.zeros(self.points)
            )


@dataclass(frozen=True, eq=False)
class FoldModel:
    routes: Routes
    profiles: dict[int, NodeProfile]
    # (sizes, nodes): the node whose profile a leaf's rows get at each size.
    node_at_size: Array
    # (months and day types, points)
    baseline: Array


@dataclass(frozen=True, eq=False)
class SummedLoadPass(MergingPass):
    reader: ProfileReader
    attributes: dict[str, Attribute]
    folds: Folds | None
    models: Sequence[FoldModel]
    stage = "Testing the profiles on unseen rows"

    def start(self) -> dict[int, Array]:
        """By date: the readings' weight, their sum, the baseline, and the profiles of each size."""
        return {}

    def add(self, by_date: dict[int, Array], source: ShardSource) -> None:
        rows = self.reader.read(source)
        router, matrix = Router(self.attributes, rows.shard), self.reader.terms.matrix(rows.days)
        folds = self.folds.of_rows(rows.shard) if self.folds else None
        for fold, model in enumerate(self.models):
            scored = np.flatnonzero(
                rows.used if folds is None else rows.used & is_scored(folds, fold)
            )
            if len(scored):
                leaves = router.leaf_of_rows(model.routes, scored)[scored]
                merge(by_date, _sums_by_date(rows, scored, leaves, matrix, model))


def _sums_by_date(
    rows: ProfileRows, scored: Array, leaves: Array, matrix: Array, model: FoldModel
) -> dict[int, Array]:
    curves, days, meters = rows.curves[scored], rows.day_of_row[scored], rows.series[scored]
    weights, has_gap = rows.weights[scored], np.isnan(curves).any(axis=1)
    # Rows of one leaf on one day share a prediction, unless they have gaps of their own.
    keys = np.where(has_gap, -1 - scored, leaves.astype(np.int64) * len(matrix) + days)
    examples, cells = distinct_rows(keys)
    present, x = ~np.isnan(curves[examples]), matrix[days[examples]]
    dates, date_of_cell = np.unique(rows.days.dates[days[examples]], return_inverse=True)
    energy = np.bincount(meters, np.nansum(curves, axis=1, dtype=float))

    def by_date(of_cells: Array, of_rows: Array) -> Array:
        return sum_curves(date_of_cell, len(dates), of_cells, np.bincount(cells, of_rows))[0]

    def scaled(predicted: Array) -> Array:
        totals = np.bincount(meters, (predicted @ np.ones(curves.shape[1]))[cells])
        scales = np.divide(energy, totals, out=np.zeros(len(totals)), where=totals != 0)
        return by_date(
            predicted, weights if rows.shard.meters is None else weights * scales[meters]
        )

    sums = [
        by_date(present.astype(float), weights),
        sum_curves(date_of_cell[cells], len(dates), curves, weights)[0],
        scaled(model.baseline[_month_and_day_type(rows)[scored[examples]]] * present),
    ]
    predicted, before = np.empty(present.shape), np.full(len(examples), NO_NODE)
    for nodes in model.node_at_size[:, leaves[examples]]:
        # Sizes are nested, so few cells get another profile from one to the next.
        for node in np.unique(nodes[nodes != before]):
            own = np.flatnonzero(nodes == node)
            predicted[own] = x[own] @ model.profiles[node].coefficients * present[own]
        sums.append(scaled(predicted))
        before = nodes
    return dict(zip(dates.view(np.int64).tolist(), np.stack(sums, axis=1), strict=True))


def summed_loads(
    tree: Tree,
    fold_trees: Sequence[GrownTree | Tree],
    n_splits: Sequence[int],
    training: ProfileReader,
    testing: ProfileReader,
    folds: Folds | None,
    shards: Sequence[ShardSource],
    runner: Runner,
) -> SummedLoads:
    """Without `folds` there is one fold tree, and the readers' filters keep the rows apart."""
    schema, floor = tree.schema, tree.settings.min_meters or 1
    nodes = [_first_splits(each, max(n_splits)) for each in fold_trees]
    profiles = fit_profiles(training, schema, nodes, shards, runner, floor, folds)
    moments = runner.run(BaselinePass(training, folds, schema.points), shards, 0.3)
    models = [
        FoldModel(Routes(schema.by_name, own), fitted, _nodes_at(each, n_splits), _baseline(sums))
        for each, own, fitted, sums in zip(fold_trees, nodes, profiles, moments, strict=True)
    ]
    by_date = runner.run(SummedLoadPass(testing, schema.by_name, folds, models), shards, 0.9)
    dates = np.array(sorted(by_date))
    weights, *loads = np.stack([by_date[date] for date in dates], axis=1)
    actual, *predicted = np.where(weights > 0, loads, np.nan)
    # Rows without meter ids have not been scaled yet, and are scaled together.
    baseline, *sizes = (each * np.nansum(actual) / (np.nansum(each) or 1) for each in predicted)
    return SummedLoads(dates.astype("datetime64[D]"), actual, baseline, np.array(sizes))


def _first_splits(tree: GrownTree | Tree, n_splits: int) -> Nodes:
    later = tree.order[n_splits:]
    gone = {child for fork in later for child in tree.nodes[fork].children}
    return {
        at: BareNode(node.mean) if at in later else node
        for at, node in tree.nodes.items()
        if at not in gone
    }


def _nodes_at(tree: GrownTree | Tree, n_splits: Sequence[int]) -> Array:
    found = np.tile(np.arange(max(tree.nodes) + 1), (len(n_splits), 1))
    for nodes, count in zip(found, n_splits, strict=True):
        for fork in tree.order[count:]:
            nodes[list(tree.nodes[fork].children)] = nodes[fork]
    return found


def _month_and_day_type(rows: ProfileRows) -> Array:
    dates = rows.days.dates
    months = dates.astype("datetime64[M]").view(np.int64) % N_MONTHS
    kinds: Array = months * N_DAY_TYPES + (weekday_numbers(dates) - 4).clip(min=0)
    return kinds[rows.day_of_row]


def _baseline(moments: Array) -> Array:
    """A month that was never seen takes the mean of its day type, or else that of all days."""
    by_day_type = moments.reshape(N_MONTHS, N_DAY_TYPES, *moments.shape[1:]).sum(axis=0)
    means = np.array([mean_of(each) for each in moments])
    for wider in (np.tile(by_day_type, (N_MONTHS, 1, 1)), [moments.sum(axis=0)]):
        means = np.where(np.isnan(means), [mean_of(each) for each in wider], means)
    return np.where(np.isnan(means), 1.0, means)
