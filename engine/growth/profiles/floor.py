"""Keep profiles to the floor on meters.

A term that few meters have, such as a holiday on which only one reported, would give their load
away. A node and its siblings then keep their parent's coefficient.
"""

from dataclasses import dataclass, field

import numpy as np

from engine.backends.base import merged_by
from engine.growth.profiles.rows import ProfileRows
from engine.intrinsics import empty, zeros
from engine.jit import Array, frozen, kernel
from engine.tree.profile_terms import (
    HARMONICS,
    ON_WORKING_DAYS,
    WORKING,
    ProfileTerms,
    day_of_year,
)
from engine.tree.routing import NO_NODE

# Meters are counted for each of up to 64 kinds of day, which are the bits of one integer: each
# quarter of the year, and for each term the days on which it is zero and those on which it is not.
QUARTERS = 4
BITS = np.uint64(1) << np.arange(64, dtype=np.uint64)


@dataclass
class MeterCounts:
    """By group and slot. A node has two groups: its working days, and its other days."""

    # For each bit, the meters with a load. Counting stops at the floor.
    meters: Array
    # The bits for which any meter has a load, even one that does not count.
    reported: Array = field(metadata=merged_by(np.bitwise_or))

    @classmethod
    def empty(cls, n_nodes: int, points: int) -> "MeterCounts":
        shape = (2 * n_nodes, points)
        return cls(np.zeros((*shape, len(BITS)), np.int32), np.zeros(shape, np.uint64))

    def add(
        self,
        terms: ProfileTerms,
        rows: ProfileRows,
        matrix: Array,
        leaves: Array,
        parents: Array,
        floor: int,
    ) -> None:
        """`matrix` holds the terms of the distinct days, and `leaves` each row's leaf."""
        is_zero = matrix[:, [terms.names.index(name) for name in _plain_names(terms)]] == 0
        quarters = day_of_year(rows.days.dates)[:, None] // 92 == np.arange(QUARTERS)
        kinds = np.column_stack([quarters, is_zero, ~is_zero])
        masks = (kinds * BITS[: kinds.shape[1]]).sum(axis=1)[rows.day_of_row]
        works = (
            matrix[:, terms.names.index(WORKING)] > 0.5
            if WORKING in terms.names
            else quarters[:, 0] < 0
        )
        groups = np.where(leaves == NO_NODE, NO_NODE, 2 * leaves + works[rows.day_of_row])
        above = np.where(
            parents[:, None] == NO_NODE, NO_NODE, 2 * parents[:, None] + [0, 1]
        ).ravel()
        lacking = ((self.meters < floor) * BITS).sum(axis=2)
        by_row = (frozen(rows.curves), groups.astype(np.int64), masks, rows.counted)
        starts = rows.shard.meter_starts()
        _count_meters(self.meters, self.reported, lacking, *by_row, starts, above, floor)

    def thin_terms(self, terms: ProfileTerms, node: int, floor: int) -> Array:
        """(points, terms): whether the coefficient would rest on some meters, but too few."""
        groups, plain = slice(2 * node, 2 * node + 2), _plain_names(terms)
        is_reported = self.reported[groups, :, None] & BITS != 0
        is_thin = is_reported & (self.meters[groups] < floor)
        kinds = is_thin.any(axis=0)
        zero, other = np.split(kinds[:, QUARTERS : QUARTERS + 2 * len(plain)], 2, axis=1)
        thin = zero | other
        thin[:, np.isin(plain, HARMONICS)] |= kinds[:, :QUARTERS].any(axis=1, keepdims=True)
        # The constant is about all days, so enough meters in either group will do for it.
        constant = QUARTERS + len(plain)
        thin[:, 0] &= (self.meters[groups, :, constant] < floor).all(axis=0)
        thin[:, 1:] |= kinds[:, constant, None]
        positions = [plain.index(name.removesuffix(ON_WORKING_DAYS)) for name in terms.names]
        return np.asarray(thin[:, positions])


def _plain_names(terms: ProfileTerms) -> list[str]:
    return [name for name in terms.names if not name.endswith(ON_WORKING_DAYS)]


@kernel
def _count_meters(
    meters: Array,
    reported: Array,
    lacking: Array,
    curves: Array,
    groups: Array,
    masks: Array,
    counted: Array,
    meter_starts: Array,
    parents: Array,
    floor: int,
) -> None:
    """`lacking` has, by group and slot, the bits that have not reached the floor yet."""
    nothing = np.uint64(0)
    # The bits that the current meter has, and the groups in which it has any.
    own, touched = zeros(lacking.shape, np.uint64), empty(len(parents), np.int64)
    # The bits of a group that need no more meters in any slot.
    is_touched, settled = zeros(len(parents), np.bool_), zeros(len(parents), np.uint64)
    for meter in range(len(meter_starts) - 1):
        n_touched = 0
        for row in range(meter_starts[meter], meter_starts[meter + 1]):
            group = groups[row]
            while group != NO_NODE and masks[row] & ~settled[group]:
                for slot in range(curves.shape[1]):
                    bits = masks[row] if abs(curves[row, slot]) > 0 else nothing
                    reported[group, slot] |= bits
                    own[group, slot] |= bits if counted[row] else nothing
                if not is_touched[group]:
                    is_touched[group], touched[n_touched] = True, group
                    n_touched += 1
                group = parents[group]
        for group in touched[:n_touched]:
            is_touched[group], settled[group] = False, ~nothing
            for slot in range(curves.shape[1]):
                new, own[group, slot] = own[group, slot] & lacking[group, slot], nothing
                for bit in range(64 if new else 0):
                    if new & BITS[bit]:
                        meters[group, slot, bit] += 1
                        if meters[group, slot, bit] >= floor:
                            lacking[group, slot] ^= BITS[bit]
                settled[group] &= ~lacking[group, slot]
