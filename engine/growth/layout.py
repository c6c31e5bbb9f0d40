"""Everything about a fit that is settled before growth starts, and that workers are sent."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.dataset import Schema
from engine.growth.bins import EXACT_LEVELS, WAYS, Binning
from engine.growth.fixed_point import FixedPoint
from engine.growth.survey import Survey
from engine.growth.thresholds import candidate_thresholds
from engine.growth.weighing import Weighing
from engine.jit import CACHE_LINE, Array
from engine.tree.settings import Criterion

# The columns of a code's sums that follow its `points` values.
WEIGHT, ROWS, MISSING_WEIGHTS = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Layout:
    """A node's sums are one int64 matrix, with a line for each code of each attribute.

    A line holds the curve's sums, the weight and the rows; then, if curves have gaps, the weight
    that each slot misses.
    """

    binnings: tuple[Binning, ...]
    fixed_point: FixedPoint
    points: int
    has_gaps: bool
    weighted: bool
    # The fewest meters in a node: `min_meters`, or all of them in a smaller dataset.
    floor: int
    # Distinct meters to remember for each code; 0 where counting rows is enough.
    n_witnesses: int
    # None for curves, which are judged by inertia.
    criterion: Criterion | None = None
    multiway: bool = False

    @classmethod
    def of(cls, schema: Schema, weighing: Weighing, survey: Survey) -> "Layout":
        settings = weighing.settings
        _, weights, values = survey.sample.rows()
        samples = iter(values)
        binnings = []
        for attribute in schema.attributes:
            thresholds = np.empty(0)
            if attribute.kind == "numeric":
                centred = attribute.name in survey.spread_out
                thresholds = candidate_thresholds(next(samples), weights, settings.bins, centred)
            many_levels = attribute.kind == "category" and len(attribute.levels) > EXACT_LEVELS
            competes = len(schema.attributes) > 1 and not settings.multiway
            cross_fitted = many_levels and competes and not attribute.uncertainty
            binnings.append(Binning(attribute, thresholds, cross_fitted))
        weighted = schema.has_weights and settings.use_weights
        weighted |= any(attribute.uncertainty for attribute in schema.attributes)
        floor = min(settings.min_meters or 1, survey.n_meters)
        return cls(
            binnings=tuple(binnings),
            fixed_point=FixedPoint.of(survey, weighted, bool(settings.target)),
            points=len(survey.lowest),
            has_gaps=survey.has_gaps,
            weighted=weighted,
            floor=floor,
            n_witnesses=floor if floor > 1 and survey.n_meters < survey.n_rows else 0,
            criterion=settings.criterion if settings.target else None,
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
    def first_lines(self) -> Array:
        """Where each attribute's lines start, followed by the number of lines."""
        return np.cumsum([0, *(binning.n_codes for binning in self.binnings)])

    @cached_property
    def ways(self) -> Array:
        return np.array([WAYS[binning.attribute.kind] for binning in self.binnings])

    @cached_property
    def cross_fitted(self) -> Array:
        return np.array([binning.cross_fitted for binning in self.binnings])

    @cached_property
    def first_bytes(self) -> Array:
        """Where each attribute's codes start in a binned shard. Over 256 codes take two bytes."""
        return np.cumsum([0, *(1 if binning.n_codes <= 256 else 2 for binning in self.binnings)])

    @cached_property
    def uncertain(self) -> dict[int, slice]:
        """By uncertain attribute: its columns of a binned shard's masses."""
        lines, start = {}, 0
        for index, binning in enumerate(self.binnings):
            if binning.attribute.uncertainty:
                lines[index] = slice(start, start + binning.n_bins)
                start += binning.n_bins
        return lines

    @cached_property
    def n_masses(self) -> int:
        return max((lines.stop for lines in self.uncertain.values()), default=0)

    def masses_of(self, masses: Array, attribute: int) -> Array:
        """(rows, bins)."""
        return masses[:, self.uncertain[attribute]]

    def codes_of(self, codes: Array, attribute: int) -> Array:
        return codes[self.first_bytes[attribute] : self.first_bytes[attribute + 1]]

    def write(self, codes: Array, attribute: int, values: Array) -> None:
        for byte, line in enumerate(self.codes_of(codes, attribute)):
            line[:] = values >> 8 if byte else values

    def read(self, codes: Array, attribute: int, rows: Array) -> Array:
        low, *high = self.codes_of(codes, attribute).take(rows, axis=1).astype(np.uint16)
        values: Array = low + (high[0] << 8) if high else low
        return values

    def n_lines(self, attributes: range) -> int:
        return int(self.first_lines[attributes.stop] - self.first_lines[attributes.start])

    def node_bytes(self, attributes: range) -> int:
        return self.n_lines(attributes) * (self.width + self.n_witnesses + 1) * 8
