"""How one attribute's values become bins, and a choice of bins becomes a split on raw values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from engine.dataset import Attribute
from engine.dataset.columns import encode_lazily
from engine.errors import InputError
from engine.intrinsics import empty
from engine.jit import Array, frozen, kernel
from engine.tree import LevelSplit, Split, ThresholdSplit

# Up to this many levels, every way to divide them is tried.
EXACT_LEVELS = 12
MISSING_BIN = 0
# The side of a bin that has no rows in the node.
ABSENT = -1
VALUES_AT_ONCE = 512

# The ways to divide bins, by the kind of their attribute.
CUTS, ARCS, SUBSETS = range(3)
WAYS = {"numeric": CUTS, "ordered": CUTS, "cyclic": ARCS, "category": SUBSETS}


@dataclass(frozen=True, eq=False)
class Binning:
    """Bin 0 holds missing values; the others follow the thresholds or the levels.

    A row's code is its bin, except where the attribute is cross-fitted. There each bin has two
    codes, one for each half of the rows.
    """

    attribute: Attribute
    thresholds: Array
    cross_fitted: bool = False
    # Whether all thresholds are short already, so that the most central one can be taken.
    is_rounded: bool = False

    @cached_property
    def n_bins(self) -> int:
        if self.attribute.kind == "numeric":
            return len(self.thresholds) + 2
        return len(self.attribute.levels) + 1

    @cached_property
    def codes_a_bin(self) -> int:
        return 2 if self.cross_fitted else 1

    @cached_property
    def n_codes(self) -> int:
        return self.n_bins * self.codes_a_bin

    def bins(self, attributes: pa.Table) -> Array:
        values, codes = encode_lazily(attributes, self.attribute)
        if self.attribute.kind != "numeric":
            # A dictionary's few entries are binned, and not its many rows.
            levels = np.maximum((values if codes is None else codes) + 1, MISSING_BIN)
            levels = levels.astype(np.int16)
            return np.asarray(levels if codes is None else levels.take(values))
        padded = np.full(2 ** len(self.thresholds).bit_length(), np.inf)
        padded[: len(self.thresholds)] = self.thresholds
        bins = np.empty(len(values), np.uint8)
        if not _bin_numbers(frozen(values), padded, bins):
            raise InputError(
                f"The attribute {self.attribute.name!r} holds an infinite value. "
                "Mark missing values as NaN."
            )
        return bins

    def split(self, sides: Array, heavier: int) -> Split:
        """The split that sends each bin to its side. Unseen values go to the `heavier` child."""
        name, kind = self.attribute.name, self.attribute.kind
        missing_child = heavier if sides[MISSING_BIN] == ABSENT else int(sides[MISSING_BIN])
        sides = sides[1:]
        if kind == "numeric":
            return ThresholdSplit(name, self._threshold(sides), missing_child)
        if kind != "category":
            sides = _fill_between(sides, cyclic=kind == "cyclic")
        levels = np.array(self.attribute.levels, object)
        groups = tuple(tuple(levels[sides == child]) for child in range(max(2, sides.max() + 1)))
        return LevelSplit(name, groups, missing_child, heavier)

    def _threshold(self, sides: Array) -> float | None:
        if not (sides == 1).any():
            return None
        # Every threshold among the empty bins divides the rows alike, so take a short central one.
        gap = self.thresholds[np.flatnonzero(sides == 0)[-1] : np.flatnonzero(sides == 1)[0]]
        middle = (gap[0] + gap[-1]) / 2
        if self.is_rounded:
            return float(gap[np.abs(gap - middle).argmin()])
        return float(min(gap.tolist(), key=lambda value: (_digits(value), abs(value - middle))))


def _digits(value: float) -> int:
    return len(np.format_float_scientific(abs(value), trim="-").partition("e")[0])


def _fill_between(sides: Array, cyclic: bool) -> Array:
    """An absent level joins its neighbours when they agree, so that `Nov-Feb` includes December."""
    present = np.flatnonzero(sides != ABSENT)
    following = np.searchsorted(present, np.arange(len(sides)))
    mode = "wrap" if cyclic else "clip"
    before, after = (sides[present.take(at, mode=mode)] for at in (following - 1, following))  # type: ignore[call-overload]
    return np.where((sides == ABSENT) & (before == after), after, sides)


@kernel
def _bin_numbers(values: Array, thresholds: Array, bins: Array) -> bool:
    """False if a value is infinite. The number of thresholds is a power of two.

    It is a binary search without branches. Many values take each step together, since one
    value's steps would wait for each other.
    """
    finite, below = True, empty(VALUES_AT_ONCE, np.uint32)
    for start in range(0, len(values), VALUES_AT_ONCE):
        some, found = values[start : start + VALUES_AT_ONCE], bins[start:]
        below[:] = 0
        step = np.uint32(len(thresholds) // 2)
        while step:
            ahead = thresholds[step - 1 :]
            for row in range(len(some)):
                below[row] += step if some[row] > ahead[below[row]] else np.uint32(0)
            step = np.uint32(step // 2)
        for row in range(len(some)):
            found[row] = below[row] + 1 if some[row] == some[row] else MISSING_BIN
            finite &= abs(some[row]) != np.inf
    return finite
