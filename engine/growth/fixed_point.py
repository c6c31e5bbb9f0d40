"""Curves and weights as integers, whose sums are exact in any order and under subtraction."""

from dataclasses import dataclass
from math import frexp

import numpy as np

from engine.growth.survey import Survey
from engine.jit import Array

# Four values must add up within an int32.
VALUE_BITS = 28
# The total weight must be exact in a float64.
TOTAL_WEIGHT_BITS = 52


def _power_of_two_above(value: float) -> float:
    return 2.0 ** frexp(value)[1]


@dataclass(frozen=True)
class FixedPoint:
    """A row adds round(weight * (curve - centre) / value_step) and round(weight / weight_step).

    Steps are powers of two and the centre is the middle of each slot's range, so shifting all
    curves changes no integer.
    """

    centre: Array
    value_step: float
    weight_step: float

    @classmethod
    def of(cls, survey: Survey, weighted: bool, counts: bool = False) -> "FixedPoint":
        """With `counts` the centre is 0, so that sums are the weights of classes."""
        measured = survey.lowest <= survey.highest
        lowest, highest = np.where(measured, [survey.lowest, survey.highest], 0.0)
        if counts:
            lowest, highest = -np.ones_like(lowest), np.ones_like(highest)
        reach = float((highest - lowest).max()) / 2 * survey.max_weight
        # Resampling may repeat rows, so leave room for twice as many.
        weight_bits = TOTAL_WEIGHT_BITS - (2 * survey.n_rows).bit_length()
        if survey.has_gaps:
            # The weight that a slot misses is added up like a value.
            weight_bits = min(weight_bits, VALUE_BITS)
        return cls(
            centre=(lowest + highest) / 2,
            value_step=_power_of_two_above(reach) / 2**VALUE_BITS,
            weight_step=_power_of_two_above(survey.max_weight) / 2**weight_bits
            if weighted
            else 1.0,
        )

    def mean(self, sums: Array, weights: Array) -> Array:
        """NaN in slots without weight."""
        means = np.divide(sums, weights, out=np.full(len(sums), np.nan), where=weights > 0)
        curve: Array = self.centre + means * (self.value_step / self.weight_step)
        return curve

    def inertia(self, gain: float) -> float:
        """A gain that was worked out from the integers, in the curves' own units."""
        return gain * self.value_step**2 / self.weight_step
