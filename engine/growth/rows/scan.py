"""The first pass over the rows, which finds what binning, fixed-point sums and folds need."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from engine.backends.base import MergingPass, merged_by
from engine.dataset import Attribute, Schema, ShardSource
from engine.dataset.masses import has_spread, spreads
from engine.errors import InputError
from engine.growth.rows.sample import HashSample, row_hashes
from engine.growth.rows.weights import RowWeighter, refuse_infinite
from engine.jit import Array, check_shape, frozen, or_empty, summing_kernel
from engine.tree import RowFilter

SAMPLED_ROWS_A_BIN = 256
LEAST_SAMPLE = 16_384
# Up to this many meters are dealt into folds evenly; chance evens out more.
LISTED_METERS = 2048
# Within this limit, a weight times a squared value neither overflows nor vanishes.
LARGEST = 1e50


def week_numbers(dates: Array) -> Array:
    """Weeks run from Monday, and 1970 began on a Thursday."""
    return (dates.view(np.int64) + 3) // 7


def _first_listed(meters: list[str], more: list[str]) -> list[str]:
    return sorted(meters + more)[:LISTED_METERS]


def _ends(dates: tuple[date, ...], more: tuple[date, ...]) -> tuple[date, ...]:
    return (min(both), max(both)) if (both := dates + more) else ()


@dataclass
class TrainingScan:
    """What is known of the training rows."""

    lowest: Array = field(metadata=merged_by(np.minimum))
    highest: Array = field(metadata=merged_by(np.maximum))
    sample: HashSample
    n_rows: int = 0
    n_meters: int = 0
    has_gaps: bool = False
    # False if every kept row is trained on, which shows that no curve is blank.
    has_blanks: bool = False
    max_weight: float = field(default=0.0, metadata=merged_by(max))
    total_weight: float = 0.0
    # How many rows' sizes have each binary exponent. A size is weight times total absolute value.
    size_exponents: Counter[int] = field(default_factory=Counter)
    # The list is complete only while `n_meters` is at most LISTED_METERS.
    meter_keys: list[Array] = field(default_factory=list)
    # The dates, as days since 1970.
    days: set[int] = field(default_factory=set)
    # The first and the last date of all rows that pass the filter, trained on or not.
    dates: tuple[date, ...] = field(default=(), metadata=merged_by(_ends))
    # The first LISTED_METERS near-empty meters by id, and how many there are in all.
    near_empty_meters: list[str] = field(default_factory=list, metadata=merged_by(_first_listed))
    n_near_empty: int = 0
    # The meter ids in the filter that the dataset has.
    named_meters: set[str] = field(default_factory=set)
    # The uncertain numbers that have some spread.
    spread_out: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class ScanPass(MergingPass):
    schema: Schema
    weighter: RowWeighter
    stage = "Surveying the curves"

    def start(self) -> TrainingScan:
        size = max(LEAST_SAMPLE, SAMPLED_ROWS_A_BIN * self.weighter.settings.bins)
        # Habits are hundreds of columns, and their thresholds are coarse.
        size //= 4 if self.weighter.settings.uses_habits else 1
        nothing = np.full(self.weighter.settings.width(self.schema), np.inf)
        return TrainingScan(nothing, -nothing, HashSample(size))

    def add(self, scan: TrainingScan, source: ShardSource) -> None:
        shard = source.load()
        rows = self.weighter.weigh(shard)
        check_shape("curves", rows.vectors, shard.n_rows, len(scan.lowest))
        training = np.flatnonzero(rows.in_training)
        factors = or_empty(rows.factors, np.float32)
        scan.has_blanks |= bool((rows.kept != rows.in_training).any())
        weights, sizes = rows.all_fit_weights, np.empty(len(training))
        vectors = frozen(rows.vectors)
        scan.has_gaps |= _widen(vectors, factors, training, scan.lowest, scan.highest, sizes)
        exponents = np.frexp(sizes)[1] + np.frexp(weights.take(training))[1]
        scan.size_exponents.update(_tally(exponents[sizes > 0]))
        scan.max_weight = max(scan.max_weight, weights.max(initial=0, where=rows.in_training))
        scan.total_weight += weights.clip(max=LARGEST).sum(where=rows.in_training)
        scan.n_rows += len(training)

        keys = shard.meter_keys()
        first_rows = training if shard.meters is None else training[_is_new(keys.take(training))]
        scan.n_meters += len(first_rows)
        if scan.n_meters <= LISTED_METERS:
            scan.meter_keys.append(keys.take(first_rows))
        if shard.dates is not None:
            scan.days.update(_tally(shard.dates.view(np.int64).take(training)))
            if len(kept := shard.dates[rows.kept]):
                scan.dates = _ends(scan.dates, (kept.min().item(), kept.max().item()))
        if shard.meters is not None and self.weighter.settings.scale == "meter":
            empty = np.flatnonzero(rows.near_empty)
            meters = shard.meters.take(empty[_is_new(keys[empty])]).to_pylist()
            scan.near_empty_meters = _first_listed(scan.near_empty_meters, meters)
            scan.n_near_empty += len(meters)
        row_filter = self.weighter.settings.rows
        if shard.meters is not None and (
            named := {*row_filter.meters, *row_filter.excluded_meters}
        ):
            scan.named_meters |= named.intersection(shard.meters.dictionary.to_pylist())

        numeric = [attribute for attribute in self.schema.attributes if attribute.kind == "numeric"]
        columns = [shard.column(attribute) for attribute in numeric]
        scan.sample.add(row_hashes(shard, columns), weights, columns, rows.in_training)
        for name, uncertainty in self.weighter.settings.uncertain.items():
            # Averaging has no use for a spread, but a negative one shows that the column is wrong.
            spreads(shard.attributes, Attribute(name, uncertainty=uncertainty))
        scan.spread_out.update(
            each.name for each in numeric if each.uncertainty and has_spread(shard.attributes, each)
        )


def check_scan(scan: TrainingScan, rows: RowFilter) -> None:
    # A mistyped id would silently keep a meter that was meant to be left out.
    if unknown := {*rows.meters, *rows.excluded_meters} - scan.named_meters:
        raise InputError(f"The dataset has no meter {min(unknown)!r}.")
    if not scan.n_rows:
        raise InputError(
            "No curve is left to explain: every one is filtered out, blank, without weight "
            "or (when explaining shapes) without load."
        )
    measured = scan.lowest <= scan.highest
    ends = np.append(scan.lowest[measured], scan.highest[measured])
    refuse_infinite(ends)
    for what, largest in (("value", np.abs(ends).max(initial=0)), ("weight", scan.max_weight)):
        if largest and not 1 / LARGEST <= largest <= LARGEST:
            raise InputError(
                f"The largest {what} is {largest:.3g}, and it must lie between {1 / LARGEST:.0e} "
                f"and {LARGEST:.0e}. Correct it, or give the {what}s in another unit."
            )


def _tally(numbers: Array) -> dict[int, int]:
    """How often each integer occurs. It is quick for integers that lie close together."""
    least = int(numbers.min()) if len(numbers) else 0
    counts = np.bincount(numbers - least).tolist()
    return {least + offset: count for offset, count in enumerate(counts) if count}


def _is_new(keys: Array) -> Array:
    """Whether each key differs from the one before."""
    return np.append(True, keys[1:] != keys[:-1])[: len(keys)]


@summing_kernel
def _widen(
    curves: Array, factors: Array, rows: Array, lowest: Array, highest: Array, sizes: Array
) -> bool:
    """Widen each slot's range to hold these rows, note their sizes, and say if any has a gap."""
    n_missing = 0
    for index in range(len(rows)):
        row, size = rows[index], 0.0
        factor = np.float64(factors[row]) if len(factors) else 1.0
        for slot in range(curves.shape[1]):
            value = curves[np.uint64(row), slot] * factor
            lowest[slot] = value if value < lowest[slot] else lowest[slot]
            highest[slot] = value if value > highest[slot] else highest[slot]
            n_missing += value != value
            size += abs(value) if value == value else 0.0
        sizes[index] = size
    return n_missing > 0
