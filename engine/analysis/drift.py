"""One tree on two datasets: how the segments' shares and curves have moved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from engine.analysis.drift_band import DriftBand, find_bands
from engine.analysis.privacy.census import Census, thin_slots
from engine.analysis.privacy.hiding import with_siblings
from engine.analysis.privacy.policy import Privacy
from engine.analysis.segmented import Segmenter, TreeData, ratio, split_on
from engine.backends.base import MergingPass
from engine.dataset import Attribute, Schema, ShardSource
from engine.dataset.columns import MISSING, UNSEEN
from engine.dataset.targets import load_unit
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.growth.habits.columns import habits_of, with_habits_elsewhere
from engine.growth.node_stats import NodeTotalsPass, inertia_about, mean_of
from engine.growth.rows.weights import RowWeighter
from engine.growth.scoring import PredictionPass
from engine.jit import Array
from engine.settings import DEFAULT_MIN_METERS
from engine.tree import RowFilter, Tree
from engine.tree.ensemble import Ensemble
from engine.tree.storage import curve_to_list
from engine.tree.uncertain_routing import is_fractional


class SegmentElsewhere(TypedDict):
    meters: int
    curves: int
    share: float
    # In a class tree, the curves that have one of its classes.
    classed: int | None
    # What the tree explains: for a class tree, the mix of classes.
    mean: list[float | None]
    mean_kw: list[float | None]
    # The root mean square of the change in the curve, over that of the fitted curve.
    change: float | None
    change_kw: float | None


class SegmentDrift(TypedDict):
    node: int
    fitted_share: float
    # None where the other dataset has too few meters in the segment or, for privacy, beside it.
    other: SegmentElsewhere | None
    empty: bool
    # What chance and weather alone would give. A result for readers lacks it.
    band: NotRequired[DriftBand]


class UnseenValues(TypedDict):
    """Curves whose value the tree never saw. They follow each split's default branch."""

    attribute: str
    unseen: int
    missing: int


class Drift(TypedDict):
    curves: int
    meters: int
    # What the tree's filter on levels leaves out: curves, and meters of which no curve is left.
    filtered_curves: int
    filtered_meters: int
    # These are counted, but have no part in the shapes or the score.
    near_empty_meters: int
    explained: float | None
    # Only a class tree has one.
    accuracy: float | None
    segments: list[SegmentDrift]
    unseen_values: list[UnseenValues]
    # For kinds of customer: the meters that both datasets have, and those now in another segment.
    # A result for readers lacks them.
    shared_meters: NotRequired[int]
    moved_meters: NotRequired[int]


@dataclass
class Misfits:
    # By attribute: the curves with an unseen value, and with an unexpectedly missing one.
    values: Array
    # Those that the filter leaves out.
    curves: int = 0
    meters: int = 0
    near_empty_meters: int = 0


@dataclass(frozen=True)
class MisfitPass(MergingPass):
    """Counts the rows that the tree leaves out, or has no branch for."""

    attributes: tuple[Attribute, ...]
    weighter: RowWeighter
    stage = "Looking for new levels"

    def start(self) -> Misfits:
        return Misfits(np.zeros((len(self.attributes), 2), np.int64))

    def add(self, counts: Misfits, source: ShardSource) -> None:
        shard = source.load()
        rows, starts = self.weighter.weigh(shard), shard.meter_starts()[:-1]
        kept = rows.kept
        is_kept, is_used, is_near_empty = (
            np.logical_or.reduceat(flags, starts)
            for flags in (kept, rows.in_training, rows.near_empty)
        )
        counts.curves += int((~kept).sum())
        counts.meters += int((~is_kept).sum())
        counts.near_empty_meters += int((is_near_empty & ~is_used).sum())
        for own, attribute in zip(counts.values, self.attributes, strict=True):
            values = shard.column(attribute)[kept]
            if attribute.kind == "numeric":
                values = np.where(np.isnan(values), MISSING, 0)
            own += (values == UNSEEN).sum(), (values == MISSING).sum() * (not attribute.has_missing)


@dataclass(frozen=True, eq=False)
class MeterSegmentPass(MergingPass):
    """Two datasets divide their meters between shards differently, so each meter must be listed."""

    segmenter: Segmenter
    stage = "Finding each meter’s segment"

    def start(self) -> list[Array]:
        """For each shard, the hashes of its meters over their segments."""
        return []

    def add(self, found: list[Array], source: ShardSource) -> None:
        shard, _, leaves = self.segmenter.route(source)
        starts = shard.meter_starts()[:-1]
        leaves = np.maximum.reduceat(leaves, starts)
        found.append(np.vstack([shard.meter_keys()[starts].view(np.int64), leaves])[:, leaves >= 0])


def find_drift(
    data: TreeData,
    schema: Schema,
    shards: Sequence[ShardSource],
    runner: Runner,
    privacy: Privacy | None = None,
) -> Drift:
    """The tree's filter on levels applies to the other dataset too, but not its dates or meters.

    `privacy` holds for the other dataset, which may be personal even where the tree's own is not.
    """
    tree, rows = data.tree, RowFilter(levels=data.tree.settings.rows.levels)
    names = split_on(tree.walk())
    classes, target = tree.settings.classes, tree.settings.target
    class_column = [target] if classes and not load_unit(data.schema, target) else []
    ways = (tree.attributes[name].uncertainty for name in names)
    spreads = [way.spread for way in ways if way and isinstance(way.spread, str)]
    supplied = [name for name in names if name not in habits_of(tree)]
    _check_fit(tree, schema, [*supplied, *rows.levels, *class_column, *spreads])
    shards = with_habits_elsewhere(tree, schema, shards, rows)
    shards, used = runner.reachable(shards), tuple(tree.attributes[name] for name in names)
    weighter = RowWeighter(replace(tree.settings, rows=rows), tree.typical_kw)
    misfits = runner.run(MisfitPass(used, weighter), shards, 0.2)
    centre, score = np.nan_to_num(tree.root.mean), None
    if classes or is_fractional(tree.attributes):
        # Such trees are scored row by row, as they are when rows are held out.
        score = runner.run(PredictionPass([Ensemble.of_one(tree)], weighter), shards, 0.4)
    job = NodeTotalsPass(tree.attributes, tree.nodes, weighter, centre, schema.points)
    tallies = runner.run(job, shards, 0.4)
    total = int(tallies.curves.sum())
    if not total:
        habits = ", with enough days for habits" * tree.settings.uses_habits
        raise InputError(f"No curve of the other dataset passes this tree's filter{habits}.")

    withheld = tallies.counted_meters < (tree.settings.min_meters or 1)
    hidden = np.zeros((len(withheld), schema.points), bool)
    if privacy and schema.personal:
        policy = privacy.for_tree(tree, DEFAULT_MIN_METERS)
        # The other dataset's meters are near-empty by its own standard.
        applied = replace(tree, settings=weighter.settings, typical_kw=0.0, grown=None)
        census = Census.of(TreeData(applied, schema, shards), runner)
        withheld |= with_siblings(tree, census.sizes().failing(policy))
        if schema.points:
            hidden = with_siblings(tree, thin_slots(census.slot_meters(policy.floor), policy.floor))

    segments: list[SegmentDrift] = []
    left = spread = 0.0
    for leaf in tree.leaves:
        moments, curves = tallies.explained[leaf.id], int(tallies.curves[leaf.id])
        left += inertia_about(moments, leaf.mean - centre).sum()
        spread += inertia_about(moments, tree.root.mean - centre).sum()
        mean = centre + mean_of(moments)
        explains_kw = tree.settings.scale == "none" and not classes
        mean_kw = mean if explains_kw else mean_of(tallies.in_kw[leaf.id])
        mean_kw = np.where(hidden[leaf.id], np.nan, mean_kw)
        mean = mean if classes else np.where(hidden[leaf.id], np.nan, mean)
        other = SegmentElsewhere(
            meters=int(tallies.meters[leaf.id]),
            curves=curves,
            share=curves / total,
            classed=int(tallies.classed_rows[leaf.id]) if classes else None,
            mean=curve_to_list(mean),
            mean_kw=curve_to_list(mean_kw),
            change=_change(leaf.mean_kw, mean_kw) if classes else _change(leaf.mean, mean),
            change_kw=_change(leaf.mean_kw, mean_kw),
        )
        segments.append(
            {
                "node": leaf.id,
                "fitted_share": leaf.curves / tree.root.curves,
                "other": None if withheld[leaf.id] else other,
                "empty": not curves,
            }
        )
    if data.shards and (bands := find_bands(data, shards, rows, runner)):
        for segment, band in zip(segments, bands, strict=True):
            segment["band"] = band
    if score:
        left, spread = score.inertia_left, score.inertia
    drift: Drift = {
        "curves": total,
        "meters": int(tallies.meters[tree.root.id]),
        "filtered_curves": misfits.curves,
        "filtered_meters": misfits.meters * schema.has_meters,
        "near_empty_meters": misfits.near_empty_meters,
        "explained": float(1 - left / spread) if spread > 0 else None,
        "accuracy": score.accuracy if score and classes and score.weight else None,
        "segments": segments,
        "unseen_values": [
            {"attribute": name, "unseen": unseen, "missing": missing}
            for name, (unseen, missing) in zip(names, misfits.values.tolist(), strict=True)
            if unseen or missing
        ],
    }
    if tree.settings.by_customer and schema.has_meters and data.schema.has_meters and data.shards:
        own = runner.run(MeterSegmentPass(data.segmenter), runner.reachable(data.shards))
        there = runner.run(MeterSegmentPass(replace(data.segmenter, weighter=weighter)), shards)
        (keys, before), (other_keys, after) = np.hstack(own), np.hstack(there)
        _, here, at = np.intersect1d(keys, other_keys, return_indices=True)
        drift["shared_meters"] = len(here)
        drift["moved_meters"] = int((before[here] != after[at]).sum())
    return drift


def _change(before: Array, after: Array) -> float | None:
    known = np.isfinite(before - after)
    squares = ratio(((after - before)[known] ** 2).sum(), (before[known] ** 2).sum())
    return None if np.isnan(squares) else float(np.sqrt(squares))


def _check_fit(tree: Tree, schema: Schema, needed: list[str]) -> None:
    own = tree.schema
    if bool(schema.points) != bool(own.points):
        raise InputError("One of the datasets has load curves, and the other is a plain table.")
    if (schema.points, schema.period) != (own.points, own.period):
        raise InputError(
            f"The tree's curves have {own.points} points a {own.period}, and the other dataset's "
            f"have {schema.points} a {schema.period}. Import it with the same interval."
        )
    present = {attribute.name for attribute in schema.attributes}
    if missing := [name for name in dict.fromkeys(needed) if name not in present]:
        raise InputError(
            f"The other dataset lacks {'columns' if missing[1:] else 'a column'} that the tree "
            f"needs: {', '.join(missing)}."
        )
