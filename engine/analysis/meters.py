"""A segment's meters, and one meter's days. Both are customer data."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from typing_extensions import TypedDict

from engine.analysis.segmented import (
    Segmenter,
    TreeData,
    cells_of,
    curve_sums,
    ratio,
    sum_by_cell,
)
from engine.backends.base import MergingPass
from engine.dataset import Attribute, Shard, ShardSource
from engine.dataset.columns import as_text, contiguous
from engine.dataset.habits import HABITS
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.growth.habits.columns import habits_of
from engine.jit import Array
from engine.tree.routing import NO_NODE
from engine.tree.storage import curve_to_list

MeterOrder = Literal["unusual", "typical", "largest", "smallest", "id"]

LISTED_METERS = 1000
# The first few listed meters come with their mean curves.
DRAWN_METERS = 5
DRAWN_DAYS = 40

Curve = list[float | None]


class MeterRow(TypedDict):
    meter: str
    # All of these are of the meter's curves in the segment.
    curves: int
    energy_kwh: float | None
    mean_kw: float | None
    # The root mean square from the meter's mean curve to the segment's, in what the tree explains.
    # None if no curve of the meter shaped the splits. For a class tree it is in kW.
    distance: float | None
    near_empty: bool
    mean: Curve


class MeterList(TypedDict):
    matching: int
    meters: list[MeterRow]


class MeterSegment(TypedDict):
    node: int
    curves: int
    # Up to DRAWN_DAYS curves in kW, each with the factor that gives what the tree explains.
    labels: list[str]
    days: list[Curve]
    factors: list[float]
    mean_kw: Curve
    mean: Curve


class MeterDays(TypedDict):
    meter: str
    attributes: dict[str, str | None]
    near_empty: bool
    # The segment that holds most of its curves comes first.
    segments: list[MeterSegment]
    # The rest has an entry for every curve, or none if the curves have no dates.
    dates: list[str]
    nodes: list[int]
    mean_kw: Curve


@dataclass
class Ranking:
    matching: int = 0
    rows: list[tuple[float, str, MeterRow]] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class RankPass:
    """Ranks the meters of the segmenter's top node."""

    segmenter: Segmenter
    order: MeterOrder
    search: str
    stage = "Listing the meters"

    def start(self) -> Ranking:
        return Ranking()

    def add(self, ranking: Ranking, source: ShardSource) -> None:
        (shard, weighted, leaves), tree = self.segmenter.route(source), self.segmenter.tree
        assert shard.meters is not None
        ids = shard.meters.take(shard.meter_starts()[:-1]).cast(pa.string())
        matches = pc.match_substring(ids, self.search, ignore_case=True)
        numbers = shard.meter_numbers()
        leaves[~matches.to_numpy(zero_copy_only=False)[numbers]] = NO_NODE
        found, cells = cells_of(leaves, numbers)
        ids, size = ids.take(found), len(found)

        in_kw = curve_sums(shard, cells, size).sum(axis=2)
        mean_kw = ratio(in_kw[:, 1], in_kw[:, 0])
        energy = in_kw[:, 1] * (tree.schema.step_minutes or np.nan) / 60
        if shard.energy_kwh is not None:
            energy = sum_by_cell(cells, size, np.nan_to_num(shard.energy_kwh))
        node = tree.nodes[self.segmenter.top]
        centre, shaped = node.mean, np.where(weighted.in_training, cells, np.int32(NO_NODE))
        if tree.predicts_classes:
            # Its own means are mixes of classes, and its curves are those of all rows.
            centre, shaped = node.mean_kw, cells
        sums = curve_sums(shard, shaped, size, weighted.fit_weights, weighted.factors)
        means = ratio(sums[:, 1], sums[:, 0])
        squares = (means - centre) ** 2
        distance = np.sqrt(ratio(np.nansum(squares, axis=1), np.isfinite(squares).sum(axis=1)))
        curves = sum_by_cell(cells, size)
        near_empty = sum_by_cell(cells, size, weighted.near_empty) == curves

        by = {"unusual": -distance, "typical": distance, "largest": -mean_kw, "smallest": mean_kw}
        keys = np.nan_to_num(by.get(self.order, np.zeros(size)), nan=np.inf)
        first = pc.sort_indices(
            pa.table({"key": keys, "id": ids}), [("key", "ascending"), ("id", "ascending")]
        )
        other = Ranking(size)
        for place, at in enumerate(first[:LISTED_METERS].to_pylist()):
            kwh, kw, away = curve_to_list(np.array([energy[at], mean_kw[at], distance[at]]))
            row = MeterRow(
                meter=ids[at].as_py(),
                curves=int(curves[at]),
                energy_kwh=kwh,
                mean_kw=kw,
                distance=away,
                near_empty=bool(near_empty[at]),
                mean=curve_to_list(means[at]) if place < DRAWN_METERS else [],
            )
            other.rows.append((float(keys[at]), row["meter"], row))
        self.merge(ranking, other)

    def merge(self, ranking: Ranking, other: Ranking) -> Ranking:
        ranking.matching += other.matching
        ranking.rows = sorted(ranking.rows + other.rows, key=lambda row: row[:2])[:LISTED_METERS]
        return ranking


def list_meters(
    data: TreeData, node: int, runner: Runner, order: MeterOrder = "unusual", search: str = ""
) -> MeterList:
    """The first LISTED_METERS of a node's meters whose id contains `search`."""
    _need_meters(data)
    job = RankPass(replace(data.segmenter, top=node), order, search)
    ranking = runner.run(job, runner.reachable(data.shards), 1)
    rows = [row for _, _, row in ranking.rows]
    for row in rows[DRAWN_METERS:]:
        row["mean"] = []
    return {"matching": ranking.matching, "meters": rows}


@dataclass(frozen=True, eq=False)
class MeterPass(MergingPass):
    segmenter: Segmenter
    meter: str
    attributes: tuple[Attribute, ...]
    stage = "Finding the meter"

    def start(self) -> list[MeterDays]:
        return []

    def add(self, found: list[MeterDays], source: ShardSource) -> None:
        whole = source.load()
        assert whole.meters is not None
        starts = whole.meter_starts()
        at = pc.index(whole.meters.take(starts[:-1]).cast(pa.string()), self.meter).as_py()
        if at >= 0:
            own = whole.select(slice(int(starts[at]), int(starts[at + 1])))
            found += self._days(own)

    def _days(self, shard: Shard) -> list[MeterDays]:
        _, weighted, segments = self.segmenter.read(shard)
        assert shard.curves is not None
        kept, leaves = np.flatnonzero(weighted.kept), self.segmenter.tree.leaves
        if not len(kept):
            return []
        if shard.dates is not None:
            kept = kept[shard.dates[kept].argsort(kind="stable")]
        labels = np.char.add("Curve ", np.arange(1, shard.n_rows + 1).astype(str))
        labels = labels if shard.dates is None else shard.dates.astype(str)
        factors = np.ones(shard.n_rows) if weighted.factors is None else weighted.factors
        in_kw = curve_sums(shard, segments, len(leaves))
        # A near-empty day among full ones would swamp their mean shape.
        shaped = np.where(
            weighted.in_training | ~weighted.in_training.any(), segments, np.int32(NO_NODE)
        )
        explained = curve_sums(shard, shaped, len(leaves), None, weighted.factors)

        def segment(position: int) -> MeterSegment:
            rows = kept[segments[kept] == position]
            drawn = rows[np.unique(np.linspace(0, len(rows) - 1, DRAWN_DAYS).round().astype(int))]
            assert shard.curves is not None
            return {
                "node": leaves[position].id,
                "curves": len(rows),
                "labels": labels[drawn].tolist(),
                "days": list(map(curve_to_list, shard.curves[drawn])),
                "factors": factors[drawn].tolist(),
                "mean_kw": curve_to_list(ratio(in_kw[position, 1], in_kw[position, 0])),
                "mean": curve_to_list(ratio(explained[position, 1], explained[position, 0])),
            }

        dated = kept[:0] if shard.dates is None else kept
        curves: Array = shard.curves[dated]
        days = MeterDays(
            meter=self.meter,
            attributes={
                attribute.name: _first_value(shard, attribute) for attribute in self.attributes
            },
            near_empty=bool(weighted.near_empty[kept].all()),
            segments=sorted(map(segment, np.unique(segments[kept])), key=lambda s: -s["curves"]),
            dates=labels[dated].tolist(),
            nodes=[leaves[position].id for position in segments[dated]],
            mean_kw=curve_to_list(
                ratio(np.nansum(curves, axis=1), np.isfinite(curves).sum(axis=1))
            ),
        )
        return [days]


def meter_days(data: TreeData, meter: str, runner: Runner) -> MeterDays | None:
    """None if the tree has no curve of this meter."""
    _need_meters(data)
    own = tuple(attribute for attribute in data.schema.attributes if attribute.varies_by == "meter")
    own += tuple(HABITS[name] for name in habits_of(data.tree))
    found = runner.run(MeterPass(data.segmenter, meter, own), runner.reachable(data.shards), 1)
    return found[0] if found else None


def _first_value(shard: Shard, attribute: Attribute) -> str | None:
    """Samples are shown by their mean, and probabilities by the likeliest level."""
    cells = contiguous(shard.attributes[attribute.name])[:1]
    if not pa.types.is_nested(cells.type):
        text: str | None = as_text(cells)[0].as_py()
        return text
    value = shard.column(attribute)[0]
    if attribute.kind == "numeric":
        return None if np.isnan(value) else f"{value:g} on average"
    return f"likeliest {attribute.levels[value]}" if value >= 0 else None


def _need_meters(data: TreeData) -> None:
    data.require_curves()
    if not data.schema.has_meters:
        raise InputError("These curves have no meter ids.")
