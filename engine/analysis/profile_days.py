"""The days behind each segment's profile: what they are like, and their energy by temperature."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from engine.analysis.segmented import KeyedSums, TreeData, cells_of, count_meters, sum_by_cell
from engine.backends.base import MergingPass
from engine.dataset import ShardSource
from engine.dataset.calendar import weekday_numbers
from engine.dataset.documents import to_plain
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.growth.profiles.rows import ProfileReader, sum_curves
from engine.jit import Array
from engine.tree import Tree
from engine.tree.model import ROOT
from engine.tree.profile_terms import PLAUSIBLE_DEGREES, WORKING, distinct_rows
from engine.tree.routing import NO_NODE, Router, Routes

DAY_TYPES = ("Working day", "Saturday", "Sunday or holiday")
N_MONTHS = 12
COLDEST, N_DEGREES = PLAUSIBLE_DEGREES[0], PLAUSIBLE_DEGREES[1] - PLAUSIBLE_DEGREES[0] + 1


class KindOfDay(TypedDict):
    # Both count from 0. A weekly curve is of the first day type.
    month: int
    day_type: int
    # Its share of the segment's rows, and the mean of each term on it.
    share: float
    usual: list[float]


class EnergyAtDegree(TypedDict):
    """The kWh a day of the segment's mean meter, on the curves without gaps."""

    degrees: int
    working: bool
    observed: float
    fitted: float


class SegmentDays(TypedDict):
    node: int
    # A `NodeProfile` as plain data.
    profile: dict[str, Any]
    kinds: list[KindOfDay]
    energy: list[EnergyAtDegree]


class ProfileDays(TypedDict):
    # `ProfileTerms` as plain data.
    terms: dict[str, Any]
    # All together first, and then each segment.
    segments: list[SegmentDays]


@dataclass(frozen=True, eq=False)
class ProfileDaysPass(MergingPass):
    tree: Tree
    reader: ProfileReader
    stage = "Comparing the profiles with the readings"

    def start(self) -> tuple[KeyedSums, KeyedSums]:
        """The terms by leaf, month and day type; and by leaf, working day and degree, the weight,
        the observed and the fitted mean load, and the meters."""
        return KeyedSums(), KeyedSums()

    def add(self, sums: tuple[KeyedSums, KeyedSums], source: ShardSource) -> None:
        rows, tree, terms = self.reader.read(source), self.tree, self.reader.terms
        routes = Routes(tree.attributes, tree.nodes)
        leaves = Router(tree.attributes, rows.shard).leaf_of_rows(routes, np.flatnonzero(rows.used))
        matrix, dates, weights = terms.matrix(rows.days), rows.days.dates, rows.weights * rows.sizes
        examples, cells = distinct_rows(leaves.astype(np.int64) * len(matrix) + rows.day_of_row)
        leaf, day = leaves[examples].astype(np.int64), rows.day_of_row[examples]

        rests = terms.columns(rows.days).get(WORKING, np.ones(len(dates))) < 0.5
        day_types = np.where(rests, 2 - (weekday_numbers(dates) == 5), 0)
        kinds = dates.astype("datetime64[M]").view(np.int64) % N_MONTHS * len(DAY_TYPES) + day_types
        keys, kind = cells_of(leaf, leaf * N_MONTHS * len(DAY_TYPES) + kinds[day])
        sums[0].add(keys, sum_curves(kind, len(keys), matrix[day], np.bincount(cells, weights))[0])

        fitted = np.zeros(len(leaf))
        for own in np.unique(leaf[leaf != NO_NODE]):
            mean_coefficients = tree.profile_of(own).coefficients.mean(axis=1)
            fitted[leaf == own] = matrix[day[leaf == own]] @ mean_coefficients
        degrees = np.nan_to_num(rows.days.temperature).round().astype(np.int64) - COLDEST
        places = ((2 * leaf + rests[day]) * N_DEGREES + degrees[day])[cells]
        kw = rows.curves.mean(axis=1, dtype=float)
        is_known = np.isfinite(kw + rows.days.temperature[rows.day_of_row])
        keys, bins = cells_of(np.where(is_known, leaves, NO_NODE), places)
        by_row = (weights, rows.weights * np.nan_to_num(kw), weights * fitted[cells])
        meters = count_meters(rows.shard, np.where(rows.counted, bins, NO_NODE), len(keys))
        totals = [*(sum_by_cell(bins, len(keys), values) for values in by_row), meters]
        sums[1].add(keys, np.column_stack(totals))


def profile_days(data: TreeData, runner: Runner, floor: int = 1) -> ProfileDays:
    """A degree at which a segment has fewer meters than the floor is left out."""
    floor = max(floor, data.tree.settings.min_meters or 1)
    tree = data.profiled(runner, floor)
    if not (terms := tree.profile_terms):
        raise InputError("The tree has no dated curves to fit profiles to.")
    job = ProfileDaysPass(tree, ProfileReader(terms, data.tree.settings, tree.typical_kw))
    by_kind, by_degree = runner.run(job, runner.reachable(data.shards), 0.9)
    leaf_of_kind, kinds = np.divmod(by_kind.keys, N_MONTHS * len(DAY_TYPES))
    leaf_of_bin, bins = np.divmod(by_degree.keys, 2 * N_DEGREES)
    totals = by_degree.sums.reshape(len(bins), 4)
    is_shown = (totals[:, 3] >= floor) | (floor == 1)

    def describe(node: int) -> SegmentDays:
        profile, is_root = tree.profile_of(node), node == ROOT
        of_kinds = _added_up(kinds, by_kind.sums, is_root | (leaf_of_kind == node))
        of_bins = _added_up(bins, totals, is_shown & (is_root | (leaf_of_bin == node)))
        weight, kwh = sum(sums[0] for sums in of_kinds.values()), 24 * profile.meter_kw
        return {
            "node": node,
            "profile": to_plain(profile),
            "kinds": [
                {
                    "month": kind // len(DAY_TYPES),
                    "day_type": kind % len(DAY_TYPES),
                    "share": sums[0] / weight,
                    "usual": (sums / sums[0]).round(5).tolist(),
                }
                for kind, sums in of_kinds.items()
            ],
            "energy": [
                {
                    "degrees": place % N_DEGREES + COLDEST,
                    "working": place < N_DEGREES,
                    "observed": kwh * sums[1] / sums[0],
                    "fitted": kwh * sums[2] / sums[0],
                }
                for place, sums in of_bins.items()
            ],
        }

    nodes = dict.fromkeys([ROOT, *(leaf.id for leaf in tree.leaves)])
    return {"terms": to_plain(terms), "segments": list(map(describe, nodes))}


def _added_up(keys: Array, sums: Array, chosen: Array) -> dict[int, Array]:
    return {
        key: sums[chosen & (keys == key)].sum(axis=0) for key in np.unique(keys[chosen]).tolist()
    }
