"""Find a node's best split in its histogram."""

from dataclasses import dataclass

import numpy as np

from engine.growth.histogram.binning import (
    ABSENT,
    EXACT_LEVELS,
    MISSING_BIN,
    SUBSETS,
    WAYS,
    Binning,
)
from engine.growth.histogram.build import Histogram
from engine.growth.histogram.coverage import count_meters
from engine.growth.histogram.layout import MISSING_WEIGHTS, ROWS, WEIGHT, HistogramLayout
from engine.growth.splitting.candidates import (
    Coverage,
    best_along,
    child_for_each,
    flips_for,
    totals_by_side,
)
from engine.growth.splitting.categorical import cross_fitted_gain, divide_levels, gain_limit
from engine.growth.splitting.criteria import TIE
from engine.growth.splitting.threshold_bounds import best_cut
from engine.intrinsics import empty, zeros
from engine.jit import Array, kernel
from engine.tree import Split

# A category that fails cross-fitting still ranks above no split at all.
LAST_RESORT = 1e-7
ROUNDED_ENTROPY = 1e-12
# An uncertain row is rounded once in each bin that it is spread over.
COPIES_A_ROW = 256


@dataclass(frozen=True, eq=False)
class SplitCandidate:
    """The best split on one attribute. Figures are in fixed-point units."""

    attribute: int
    binning: Binning
    gain: float
    # Candidates are ranked by this: the gain, a cross-fitted gain or the gain ratio.
    score: float
    # Among equal scores, the lowest rank wins.
    rank: int
    # Each bin's child, or ABSENT.
    sides: Array
    # Each child's rows as one group (see `criteria`), and their number.
    totals: Array
    rows: Array

    def beats(self, other: "SplitCandidate | None") -> bool:
        if other is None or self.score > other.score * (1 + TIE):
            return True
        return self.rank < other.rank and self.score * (1 + TIE) >= other.score

    def split(self) -> Split:
        weights = self.totals[:, self.totals.shape[1] // 2 :].sum(axis=1)
        return self.binning.split(self.sides, int(weights.argmax()))


class SplitSearch:
    def __init__(
        self, layout: HistogramLayout, node: Histogram, min_meters: int, shortcuts: bool = True
    ) -> None:
        self._layout, self._node, self._min_meters = layout, node, min_meters
        self._entropy = layout.by_entropy
        self._shortcuts = shortcuts and layout.criterion is not None
        # How many thresholds a class tree had to choose from, and how many it evaluated.
        self.n_cuts = self.n_evaluations = 0

    def best(self) -> SplitCandidate | None:
        """Try the attributes from the most promising down, for as long as one could still win."""
        best, limits, attributes = None, self._limits(), self._node.attributes
        for position in np.argsort(-limits, kind="stable").tolist():
            to_beat = best.score if best else 0
            if limits[position] == 0 or limits[position] * (1 + TIE) < to_beat:
                break
            if (candidate := self.on(attributes[position], to_beat)) and candidate.beats(best):
                best = candidate
        return best

    def _limits(self) -> Array:
        layout, node = self._layout, self._node
        if layout.criterion:
            # These limits are on inertia. A class tree is sped up by `threshold_bounds` instead.
            return np.full(len(node.attributes), np.inf)
        first, end = node.attributes.start, node.attributes.stop
        return gain_limits(
            node.sums,
            node.meter_sketch,
            node.date_sets,
            layout.first_entries[first : end + 1] - layout.first_entries[first],
            layout.ways[first:end],
            layout.cross_fitted[first:end],
            layout.points,
            layout.has_gaps,
            self._min_meters,
            layout.min_dates,
        )

    def on(self, attribute: int, to_beat: float = 0.0) -> SplitCandidate | None:
        """None if the attribute offers no split, or none that is worth `to_beat`."""
        binning = self._layout.binnings[attribute]
        groups, rows, present = self._groups(attribute, binning.codes_a_bin)
        if len(present) < 2:
            return None
        limit = np.inf
        if binning.cross_fitted:
            halves = self._groups(attribute, 1, keep_empty=True)[0]
            limit = cross_fitted_gain(halves.reshape(binning.n_bins, 2, -1)[present], self._entropy)
            scale = groups[:, : self._layout.points].sum() if self._entropy else gain_limit(groups)
            limit = max(limit, LAST_RESORT * float(scale))
            if limit * (1 + TIE) < to_beat and self._layout.criterion != "gain_ratio":
                return None

        sketch, dates = self._sketch(attribute)[present], self._dates(attribute)[present]
        coverage = (sketch, rows, dates, self._min_meters, self._layout.min_dates)
        has_missing = bool(present[0] == MISSING_BIN)
        gain, sides = self._divide(binning, groups, coverage, has_missing, to_beat)
        if gain <= 0:
            return None
        score, totals = min(gain, limit), totals_by_side(groups, sides)
        if self._layout.criterion == "gain_ratio":
            shares = totals[:, -1] / totals[:, -1].sum()
            score /= float(-(shares * np.log(shares)).sum())
        if score * (1 + TIE) < to_beat or gain <= self._rounding_gain(groups, rows):
            return None

        if len(totals) == 2 and sides[int(has_missing)]:
            # Child 0 takes the lowest value, or the first level.
            sides, totals = 1 - sides, totals[::-1]
        all_sides = np.full(binning.n_bins, ABSENT, np.int16)
        all_sides[present] = sides
        rank, sizes = self._layout.tie_ranks[attribute], np.bincount(sides, rows)
        return SplitCandidate(attribute, binning, gain, score, rank, all_sides, totals, sizes)

    def _divide(
        self,
        binning: Binning,
        groups: Array,
        coverage: Coverage,
        has_missing: bool,
        to_beat: float,
    ) -> tuple[float, Array]:
        kind, entropy = binning.attribute.kind, self._entropy
        if self._layout.multiway and kind != "numeric":
            return child_for_each(groups, coverage, entropy)
        if kind == "category":
            return divide_levels(groups, coverage, has_missing, entropy)
        flips = flips_for(WAYS[kind], len(groups), has_missing)
        if kind == "cyclic" or has_missing or not self._shortcuts:
            return best_along(groups, coverage, flips, entropy)
        # The gain ratio of another attribute gives no bound on the gain that this one needs.
        least_gain = 0.0 if self._layout.criterion == "gain_ratio" else float(to_beat)
        gain, sides, evaluations = best_cut(groups, coverage, entropy, least_gain)
        self.n_cuts += len(groups) - 1
        self.n_evaluations += evaluations
        return gain, sides

    def total(self) -> Array:
        """All of the node's rows as one group."""
        total: Array = self._groups(self._node.attributes.start, 1)[0].sum(axis=0)
        return total

    def count_meters(self) -> int:
        """Count the node's meters, up to `min_meters`."""
        attribute = self._node.attributes.start
        _, rows, present = self._groups(attribute, self._layout.binnings[attribute].codes_a_bin)
        one_side = np.zeros(len(rows), np.int8)
        return count_meters(self._sketch(attribute)[present], rows, one_side, 0, self._min_meters)

    def _rounding_gain(self, groups: Array, rows: Array) -> float:
        """The most that rounding the rows to integers could give, if they were all alike."""
        points = self._layout.points
        if self._entropy:
            return float(ROUNDED_ENTROPY * groups[:, :points].sum())
        n_terms = float(rows.sum()) * (COPIES_A_ROW if self._layout.uncertain else 1)
        return float(points * n_terms**2 / max(1.0, groups[:, points:].sum(axis=0).max()))

    def _entries(self, attribute: int) -> slice:
        first_entries = self._layout.first_entries
        offset = first_entries[self._node.attributes.start]
        return slice(first_entries[attribute] - offset, first_entries[attribute + 1] - offset)

    def _sketch(self, attribute: int) -> Array:
        binning = self._layout.binnings[attribute]
        width = binning.codes_a_bin * self._layout.sketch_size
        return self._node.meter_sketch[self._entries(attribute)].reshape(binning.n_bins, width)

    def _dates(self, attribute: int) -> Array:
        binning = self._layout.binnings[attribute]
        shape = binning.n_bins, binning.codes_a_bin, self._layout.date_words
        by_code = self._node.date_sets[self._entries(attribute)].reshape(shape)
        by_bin: Array = np.bitwise_or.reduce(by_code, axis=1)
        return by_bin

    def _groups(
        self, attribute: int, entries_a_group: int, keep_empty: bool = False
    ) -> tuple[Array, Array, Array]:
        entries, layout = self._node.sums[self._entries(attribute)], self._layout
        return as_groups(entries, entries_a_group, layout.points, layout.has_gaps, keep_empty)


@kernel
def gain_limits(
    sums: Array,
    meter_sketch: Array,
    date_sets: Array,
    first_entries: Array,
    ways: Array,
    cross_fitted: Array,
    points: int,
    has_gaps: bool,
    min_meters: int,
    min_dates: int,
) -> Array:
    """The most inertia that each attribute can remove: exact, or a bound for many levels."""
    limits = zeros(len(ways), np.float64)
    # Numba would compile the kernels below once more for a plain False.
    no = len(ways) < 0
    for attribute in range(len(ways)):
        first, end = first_entries[attribute], first_entries[attribute + 1]
        codes_a_bin = 1 + int(cross_fitted[attribute])
        groups, rows, present = as_groups(sums[first:end], codes_a_bin, points, has_gaps, no)
        if len(present) < 2:
            continue
        has_missing = present[0] == MISSING_BIN
        if codes_a_bin > 1 or (
            ways[attribute] == SUBSETS and len(groups) - has_missing > EXACT_LEVELS
        ):
            limits[attribute] = gain_limit(groups)
            continue
        # Numba takes far longer to compile `meter_sketch[present]`.
        sketch = empty((len(present), meter_sketch.shape[1]), np.uint64)
        dates = empty((len(present), date_sets.shape[1]), np.uint64)
        for index in range(len(present)):
            for place in range(sketch.shape[1]):
                sketch[index, place] = meter_sketch[first + present[index], place]
            for word in range(dates.shape[1]):
                dates[index, word] = date_sets[first + present[index], word]
        coverage = (sketch, rows, dates, min_meters, min_dates)
        flips = flips_for(ways[attribute], len(groups), has_missing)
        limits[attribute] = best_along(groups, coverage, flips, no)[0]
    return limits


@kernel
def as_groups(
    entries: Array, entries_a_group: int, points: int, has_gaps: bool, keep_empty: bool
) -> tuple[Array, Array, Array]:
    """A histogram's entries as groups (see `criteria`), with their rows and their positions."""
    n_groups = len(entries) // entries_a_group
    groups = zeros((n_groups, 2 * points), np.float64)
    rows = zeros(n_groups, np.int64)
    positions = zeros(n_groups, np.int64)
    count = 0
    for position in range(n_groups):
        occupied, at = keep_empty, np.uint64(count)
        for index in range(position * entries_a_group, (position + 1) * entries_a_group):
            entry, weight = np.uint64(index), entries[index, points + WEIGHT]
            if weight or entries[entry, points + ROWS]:
                occupied = True
                rows[at] += entries[entry, points + ROWS]
                for slot in range(points):
                    column = np.uint64(points + MISSING_WEIGHTS + slot)
                    groups[at, slot] += entries[entry, slot]
                    missing = entries[entry, column] if has_gaps else 0
                    groups[at, np.uint64(points + slot)] += weight - missing
        positions[count] = position
        count += occupied
    return groups[:count], rows[:count], positions[:count]
