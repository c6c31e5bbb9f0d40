"""Which meters and weeks each fold holds out."""

from dataclasses import dataclass

import numpy as np

from engine.dataset import Schema, Shard
from engine.dataset.hashing import hash_integers
from engine.growth.rows.scan import LISTED_METERS, TrainingScan, week_numbers
from engine.jit import Array, frozen
from engine.tree import TreeSettings
from engine.tree.model import HeldOut

# Meters or weeks are too few to hold out when a fold would get less than this.
UNITS_A_FOLD = 2


@dataclass(frozen=True, eq=False)
class Folds:
    """A fold trains on other meters in other weeks, and is scored on its own in its own."""

    count: int
    held_out: HeldOut
    seed: int
    # The meters' hashes at which the next fold starts.
    meter_bounds: Array
    # The weeks are dealt to the folds in turn, so that each fold has every season.
    weeks: Array

    @classmethod
    def plan(cls, schema: Schema, settings: TreeSettings, scan: TrainingScan) -> "Folds | None":
        """None if validation is off, or there is only one meter and one week."""
        weeks = np.unique(week_numbers(np.array([*scan.days], np.int64)))
        dated = any(attribute.varies_by != "meter" for attribute in schema.attributes)
        n_meters, n_weeks = scan.n_meters, len(weeks) if dated and schema.has_dates else 0
        count = min(settings.folds, max(n_meters, n_weeks))
        if count < 2:
            return None
        by_meter, by_week = (units >= UNITS_A_FOLD * count for units in (n_meters, n_weeks))
        if not by_meter and not by_week:
            by_meter, by_week = n_meters >= n_weeks, n_meters < n_weeks
        held_out: HeldOut = "meters" if schema.has_meters else "rows"
        if by_week:
            held_out = "meters and weeks" if by_meter and schema.has_meters else "weeks"
        if n_meters <= LISTED_METERS:
            hashes = hash_integers(frozen(np.concatenate(scan.meter_keys)), settings.seed)
            bounds = np.sort(hashes)[np.arange(1, count) * n_meters // count]
        else:
            bounds = np.array([2**64 * fold // count for fold in range(1, count)], np.uint64)
        return cls(count, held_out, settings.seed, bounds, weeks)

    def of_rows(self, shard: Shard) -> Array:
        """(2, rows): each row's fold by meter and by week; the same twice if one is unused."""
        folds = np.empty((2, shard.n_rows), np.uint8)
        if self.held_out != "weeks":
            hashes = hash_integers(frozen(shard.meter_keys()), self.seed)
            folds[:] = sum((hashes >= bound).view(np.uint8) for bound in self.meter_bounds)
        if "weeks" in self.held_out:
            assert shard.dates is not None
            span = np.arange(self.weeks[0], self.weeks[-1] + 1)
            fold_of_week = (np.searchsorted(self.weeks, span) % self.count).astype(np.uint8)
            folds[1] = fold_of_week.take(week_numbers(shard.dates) - span[0], mode="clip")
            if self.held_out == "weeks":
                folds[0] = folds[1]
        return folds


def trains(folds_of_rows: Array, fold: int) -> Array:
    mask: Array = (folds_of_rows[0] != fold) & (folds_of_rows[1] != fold)
    return mask


def is_scored(folds_of_rows: Array, fold: int) -> Array:
    mask: Array = (folds_of_rows[0] == fold) & (folds_of_rows[1] == fold)
    return mask
