"""How a fit's histograms are laid out. This is fixed before growth, and sent to every worker."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.dataset import Schema
from engine.dataset.habits import HABITS
from engine.growth.histogram.binning import EXACT_LEVELS, WAYS, Binning
from engine.growth.histogram.fixed_point import FixedPoint
from engine.growth.histogram.ties import tie_ranks
from engine.growth.rows.scan import TrainingScan
from engine.growth.rows.thresholds import candidate_thresholds, habit_thresholds
from engine.growth.rows.weights import RowWeighter
from engine.jit import CACHE_LINE, Array
from engine.settings import Criterion

# The columns of a histogram's entry that follow its `points` sums.
WEIGHT, ROWS, MISSING_WEIGHTS = 0, 1, 2
# Dates that lie a multiple of 64 times this many days apart count as one, which errs safely.
MOST_DATE_WORDS = 32


@dataclass(frozen=True, eq=False)
class HistogramLayout:
    """A histogram is one int64 matrix, with an entry for each code of each attribute.

    An entry holds the sum of the curves, their weight and their number. If curves have gaps, it
    also holds the weight that each slot misses.
    """

    binnings: tuple[Binning, ...]
    fixed_point: FixedPoint
    points: int
    has_gaps: bool
    weighted: bool
    # The fewest meters in a node: `min_meters`, or all of them in a smaller dataset.
    min_meters: int
    # How many meters each entry's sketch holds. It is 0 where counting rows is enough.
    sketch_size: int
    min_dates: int
    # The 64-bit words of each entry's set of dates. It is 0 where any number of dates will do.
    date_words: int
    # None for curves, which are judged by inertia.
    criterion: Criterion | None = None
    multiway: bool = False

    @classmethod
    def of(cls, schema: Schema, weighter: RowWeighter, scan: TrainingScan) -> "HistogramLayout":
        settings = weighter.settings
        _, weights, values = scan.sample.rows()
        samples = iter(values)
        binnings = []
        for attribute in schema.attributes:
            thresholds, is_habit = np.empty(0), settings.uses_habits and attribute.name in HABITS
            if is_habit:
                thresholds = habit_thresholds(attribute.name, next(samples), weights, settings.bins)
            elif attribute.kind == "numeric":
                centred = attribute.name in scan.spread_out
                thresholds = candidate_thresholds(next(samples), weights, settings.bins, centred)
            many_levels = attribute.kind == "category" and len(attribute.levels) > EXACT_LEVELS
            competes = len(schema.attributes) > 1 and not settings.multiway
            cross_fitted = many_levels and competes and not attribute.uncertainty
            binnings.append(Binning(attribute, thresholds, cross_fitted, is_habit))
        weighted = schema.has_weights and settings.use_weights
        weighted |= any(attribute.uncertainty for attribute in schema.attributes)
        min_meters = min(settings.min_meters or 1, scan.n_meters)
        # Near-empty meters may be among the training rows without counting as meters.
        has_uncounted = weighter.typical_kw and (
            settings.scale == "none" or settings.near_empty_steer
        )
        rows_are_meters = scan.n_meters == scan.n_rows and not has_uncounted
        min_dates = settings.min_dates or 1
        span = max(scan.days) - min(scan.days) + 1 if min_dates > 1 else 0
        return cls(
            binnings=tuple(binnings),
            fixed_point=FixedPoint.of(scan, weighted, settings.predicts_classes),
            points=len(scan.lowest),
            has_gaps=scan.has_gaps,
            weighted=weighted,
            min_meters=min_meters,
            sketch_size=min_meters if min_meters > 1 and not rows_are_meters else 0,
            min_dates=min_dates,
            date_words=min(MOST_DATE_WORDS, -(-span // 64)),
            criterion=settings.criterion if settings.predicts_classes else None,
            multiway=settings.multiway,
        )

    @property
    def by_entropy(self) -> bool:
        return self.criterion in ("entropy", "gain_ratio")

    @cached_property
    def width(self) -> int:
        used = self.points + MISSING_WEIGHTS + (self.points if self.has_gaps else 0)
        return used + -used % (CACHE_LINE // 8)

    @cached_property
    def first_entries(self) -> Array:
        """Where each attribute's entries start, followed by the number of entries."""
        return np.cumsum([0, *(binning.n_codes for binning in self.binnings)])

    @cached_property
    def ways(self) -> Array:
        return np.array([WAYS[binning.attribute.kind] for binning in self.binnings])

    @cached_property
    def tie_ranks(self) -> tuple[int, ...]:
        return tie_ranks([binning.attribute for binning in self.binnings])

    @cached_property
    def cross_fitted(self) -> Array:
        return np.array([binning.cross_fitted for binning in self.binnings])

    @cached_property
    def first_bytes(self) -> Array:
        """Where each attribute's codes start in a binned shard. Over 256 codes take two bytes."""
        return np.cumsum([0, *(1 if binning.n_codes <= 256 else 2 for binning in self.binnings)])

    @cached_property
    def uncertain(self) -> dict[int, slice]:
        """The columns of a binned shard's masses that belong to each uncertain attribute."""
        entries, start = {}, 0
        for index, binning in enumerate(self.binnings):
            if binning.attribute.uncertainty:
                entries[index] = slice(start, start + binning.n_bins)
                start += binning.n_bins
        return entries

    @cached_property
    def n_masses(self) -> int:
        return max((entries.stop for entries in self.uncertain.values()), default=0)

    def columns(self, attributes: range) -> Array:
        """The table that `columns.py` describes, for a histogram of these attributes."""
        bounds = slice(attributes.start, attributes.stop + 1)
        places, entries = self.first_bytes[bounds], self.first_entries[bounds]
        entries = entries - entries[0]
        return np.column_stack([places[:-1], places[1:] - 1, entries[:-1], entries[1:]])

    def codes_of(self, codes: Array, attribute: int) -> Array:
        return codes[self.first_bytes[attribute] : self.first_bytes[attribute + 1]]

    def write(self, codes: Array, attribute: int, values: Array) -> None:
        for byte, entry in enumerate(self.codes_of(codes, attribute)):
            entry[:] = values >> 8 if byte else values

    def read(self, codes: Array, attribute: int, rows: Array) -> Array:
        low, *high = self.codes_of(codes, attribute).take(rows, axis=1).astype(np.uint16)
        values: Array = low + (high[0] << 8) if high else low
        return values

    def n_entries(self, attributes: range) -> int:
        return int(self.first_entries[attributes.stop] - self.first_entries[attributes.start])

    def node_bytes(self, attributes: range) -> int:
        return (
            self.n_entries(attributes) * (self.width + self.sketch_size + 1 + self.date_words) * 8
        )
