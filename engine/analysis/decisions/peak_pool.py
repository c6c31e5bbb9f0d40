"""The real meters that groups of new connections are drawn from, side by side on the same dates."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from engine.analysis.decisions.whole_meters import MeterReader
from engine.analysis.segmented import KeyedSums, TreeData, ratio
from engine.backends.base import MergingPass
from engine.dataset import Attribute, ShardSource
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.intrinsics import zeros
from engine.jit import Array, kernel, summing_kernel
from engine.tree.model import ROOT
from engine.tree.weather import find_weather

# Beyond these, a random sample stands for a segment, so that memory does not follow the meters.
MOST_METERS, MOST_VALUES, LEAST_SAMPLE = 2000, 2**25, 100
# A time is left out if fewer than this share of a segment's best number of meters were read.
LEAST_READ = 0.5


@dataclass(frozen=True, eq=False)
class Pool:
    node: int
    # All of the segment's meters, of which `loads` may hold a sample.
    n_meters: int
    # (dates, meters, points) in kW, without gaps, and each meter's chance of being drawn.
    loads: Array
    chances: Array
    # (dates, points): whether enough meters were read, and one drawn meter's moments and most.
    is_read: Array
    mean: Array
    variance: Array
    highest: Array
    filled_share: float


@dataclass(frozen=True, eq=False)
class Pools:
    dates: Array
    # The mean temperature of each date, or NaN.
    temperatures: Array
    by_node: dict[int, Pool]


@dataclass
class Candidates:
    """The meters with the lowest hashes, which are a random sample whoever saw which shard."""

    count: int = 0
    keys: Array = field(default_factory=lambda: np.empty(0, np.uint64))

    def merge(self, other: "Candidates") -> None:
        self.count += other.count
        self.keys = np.union1d(self.keys, other.keys)[:MOST_METERS]


@dataclass(frozen=True, eq=False)
class ChoicePass(MergingPass):
    reader: MeterReader
    # By node: its leaf's position, or None for the whole tree.
    positions: dict[int, int | None]
    temperature: Attribute | None
    stage = "Choosing the meters to draw from"

    def start(self) -> tuple[dict[int, Candidates], KeyedSums]:
        return {node: Candidates() for node in self.positions}, KeyedSums()

    def add(self, found: tuple[dict[int, Candidates], KeyedSums], source: ShardSource) -> None:
        meters = self.reader.read(source)
        shard, keys = meters.shard, meters.firsts.meter_keys()
        assert shard.dates is not None
        for node, position in self.positions.items():
            own = keys[(meters.weights > 0) & (position is None or meters.segments == position)]
            found[0][node].merge(Candidates(len(own), own))
        days, columns = np.unique(shard.dates.view(np.int64), return_inverse=True)
        degrees = (
            shard.column(self.temperature) if self.temperature else np.full(shard.n_rows, np.nan)
        )
        parts = np.nan_to_num(degrees), np.isfinite(degrees)
        found[1].add(days, np.column_stack([np.bincount(columns, part) for part in parts]))


@dataclass(frozen=True, eq=False)
class GatherPass(MergingPass):
    """By meter: its weight, the positions of its dates, and its curves."""

    reader: MeterReader
    keys: Array
    dates: Array
    stage = "Reading the meters to draw from"

    def start(self) -> dict[int, tuple[float, Array, Array]]:
        return {}

    def add(self, found: dict[int, tuple[float, Array, Array]], source: ShardSource) -> None:
        meters = self.reader.read(source)
        shard, keys = meters.shard, meters.firsts.meter_keys()
        assert shard.dates is not None
        assert shard.curves is not None
        for meter in np.flatnonzero(np.isin(keys, self.keys)):
            rows = slice(*meters.starts[meter : meter + 2])
            days = self.dates.searchsorted(shard.dates[rows])
            # A view would keep the whole shard in memory.
            found[int(keys[meter])] = meters.weights[meter], days, shard.curves[rows].copy()


def read_pools(data: TreeData, nodes: Sequence[int], runner: Runner) -> Pools:
    """`nodes` are leaves or the root."""
    reader, schema, shards = MeterReader.of(data), data.schema, runner.reachable(data.shards)
    leaves = [leaf.id for leaf in data.tree.leaves]
    positions = {node: None if node == ROOT else leaves.index(node) for node in nodes}
    weather = find_weather(schema.attributes)
    temperature = schema.by_name[weather.mean] if weather else None
    candidates, by_day = runner.run(ChoicePass(reader, positions, temperature), shards, 0.3)
    dates = by_day.keys.astype("datetime64[D]")
    room = MOST_VALUES // (len(dates) * schema.points)
    counts = np.sort([len(each.keys) for each in candidates.values()])
    # Small segments leave their part of the room to the large ones.
    most = ((room - counts.cumsum() + counts) // np.arange(len(counts), 0, -1)).max()
    chosen = {node: each.keys[: max(most, LEAST_SAMPLE)] for node, each in candidates.items()}
    read = runner.run(GatherPass(reader, np.concatenate([*chosen.values()]), dates), shards, 0.7)

    def pool(node: int) -> Pool:
        meters = [read[key] for key in chosen[node].tolist()]
        sizes = np.array([_mean_size(curves) for _, _, curves in meters])
        meters = [meters[at] for at in sizes.argsort(kind="stable") if sizes[at] >= 0]
        if not meters:
            raise InputError(f"The segment with the id {node} has no meter with a reading.")
        loads = np.full((len(dates), len(meters), schema.points), np.nan, np.float32)
        for at, (_, days, curves) in enumerate(meters):
            loads[days, at] = curves
        weights = np.array([weight for weight, _, _ in meters])
        readings = _fill_gaps(loads)
        is_read = readings >= LEAST_READ * readings.max()
        chances, filled = weights / weights.sum(), 1 - readings[is_read].mean() / len(meters)
        mean, variance, highest = _moments(loads, chances)
        count = candidates[node].count - (len(sizes) - len(meters))
        return Pool(node, count, loads, chances, is_read, mean, variance, highest, float(filled))

    return Pools(dates, ratio(*by_day.sums.T), {node: pool(node) for node in nodes})


@summing_kernel
def _mean_size(curves: Array) -> float:
    """NaN without any reading."""
    total, count = 0.0, 0.0
    for value in curves.ravel():
        total += abs(value) if value == value else 0.0
        count += value == value
    return total / count


@kernel
def _fill_gaps(loads: Array) -> Array:
    """Give each gap the reading of the nearest meter in size, and count the real readings.

    A mean in its place would smooth away the spikes that make a small group's peak.
    """
    n_dates, n_meters, points = loads.shape
    readings = np.full((n_dates, points), n_meters)
    for day in range(n_dates):
        known = ~np.isnan(loads[day])
        if not known.all():
            readings[day] = known.sum(axis=0)
        for slot in np.flatnonzero(readings[day] < n_meters):
            donors = np.flatnonzero(known[:, slot])
            for meter in np.flatnonzero(~known[:, slot]):
                at = np.searchsorted(donors, meter)
                if at == len(donors) or (at and meter - donors[at - 1] < donors[at] - meter):
                    at -= 1
                loads[day, meter, slot] = loads[day, donors[at], slot] if len(donors) else 0.0
    return readings


@kernel
def _moments(loads: Array, chances: Array) -> tuple[Array, Array, Array]:
    shape = len(loads), loads.shape[2]
    mean, squares, highest = (
        zeros(shape, np.float64),
        zeros(shape, np.float64),
        zeros(shape, np.float64),
    )
    for day in range(len(loads)):
        for meter in range(len(chances)):
            for slot in range(shape[1]):
                value = np.float64(loads[day, meter, slot])
                mean[day, slot] += chances[meter] * value
                squares[day, slot] += chances[meter] * value * value
                highest[day, slot] = value if value > highest[day, slot] else highest[day, slot]
    return mean, np.maximum(squares - mean * mean, 0), highest
