"""Curves and weights as integers, whose sums are exact in any order and under subtraction."""

from dataclasses import dataclass
from math import frexp

import numpy as np

from engine.errors import InputError
from engine.growth.rows.scan import TrainingScan
from engine.jit import Array

# Four values must add up within an int32.
VALUE_BITS = 28
# The total of all rows must be exact in a float64.
TOTAL_BITS = 52
# A typical value must span this many steps, or else differences between rows are rounded away.
AMPLE_STEPS, FEWEST_STEPS = 2**12, 2**8


@dataclass(frozen=True)
class FixedPoint:
    """A row adds round(weight * (curve - centre) / value_step) and round(weight / weight_step).

    Steps are powers of two and the centre is the middle of each slot's range, so shifting all
    curves changes no integer.
    """

    centre: Array
    value_step: float
    weight_step: float
    # True where a few rows dwarf the rest. Those then take over 32 bits, and a slower kernel.
    wide: bool = False

    @classmethod
    def of(cls, scan: TrainingScan, weighted: bool, counts: bool = False) -> "FixedPoint":
        """With `counts` the centre is 0, so that each sum is the weight of a class."""
        measured = scan.lowest <= scan.highest
        lowest, highest = np.where(measured, [scan.lowest, scan.highest], 0.0)
        if counts:
            lowest, highest = -np.ones_like(lowest), np.ones_like(highest)
        reach = float((highest - lowest).max()) / 2 * scan.max_weight
        value_step = _power_of_two_above(reach) / 2**VALUE_BITS
        if sizes := scan.size_exponents:
            exponents, n_rows = np.array(sorted(sizes.items())).T
            median = exponents[n_rows.cumsum().searchsorted(n_rows.sum() / 2)]
            typical = 2.0**median / (1 if counts else len(lowest))
            if reach and typical < AMPLE_STEPS * value_step:
                return cls._wide(scan, weighted, typical, float(n_rows @ 2.0**exponents))
        # Resampling may repeat rows, so leave room for twice as many.
        weight_bits = TOTAL_BITS - (2 * scan.n_rows).bit_length()
        if scan.has_gaps:
            # The weight that a slot misses is added up like a value.
            weight_bits = min(weight_bits, VALUE_BITS)
        weight_step = _power_of_two_above(scan.max_weight) / 2**weight_bits if weighted else 1.0
        return cls((lowest + highest) / 2, value_step, weight_step)

    @classmethod
    def _wide(
        cls, scan: TrainingScan, weighted: bool, typical: float, total: float
    ) -> "FixedPoint":
        """Steps as fine as the total of all rows allows, rather than the largest row."""
        value_step = _power_of_two_above(total) / 2**TOTAL_BITS
        # The margin leaves room for resampling, and keeps a total of 1 clear of a power of two.
        weight_step = _power_of_two_above(1.5 * scan.total_weight) / 2**TOTAL_BITS
        if typical < FEWEST_STEPS * value_step:
            largest = max(-scan.lowest.min(), scan.highest.max())
            raise InputError(
                "A few rows are too large beside the rest for both to be told apart: the largest "
                f"value is {largest:.3g} and the largest weight {scan.max_weight:.3g}. "
                "Correct those rows, or leave them out."
            )
        return cls(np.zeros(len(scan.lowest)), value_step, weight_step if weighted else 1.0, True)

    def mean(self, sums: Array, weights: Array) -> Array:
        """NaN in slots without weight."""
        means = np.divide(sums, weights, out=np.full(len(sums), np.nan), where=weights > 0)
        curve: Array = self.centre + means * (self.value_step / self.weight_step)
        return curve

    def inertia(self, gain: float) -> float:
        """A gain that was worked out from the integers, in the curves' own units."""
        return gain * self.value_step**2 / self.weight_step


def _power_of_two_above(value: float) -> float:
    return 2.0 ** frexp(value)[1]
