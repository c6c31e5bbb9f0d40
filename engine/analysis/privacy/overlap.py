"""Compare a tree's groups with those that were published before.

Two groups can each be large and still differ by one meter, whose curve is then one less the
other. So every published copy keeps a fingerprint of who is in each of its groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from engine.analysis.privacy.census import Census
from engine.analysis.seasons import N_PERIODS, has_seasons, period_of_rows
from engine.analysis.segmented import (
    KeyedSums,
    Segmenter,
    cells_of,
    day_cells,
    groups_and_days,
    meter_numbers,
)
from engine.backends.base import MergingPass
from engine.dataset import Shard, ShardSource
from engine.dataset.hashing import hash_integers, mix_into
from engine.growth.node_stats import add_up
from engine.jit import Array, frozen
from engine.tree.model import ROOT
from engine.tree.routing import NO_NODE

# What is smaller than this, in a combination of groups, is rounding error.
NEGLIGIBLE = 1e-7


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Who is in each node of a tree. It holds hashes, and no ids or readings."""

    # An entry for each node and each meter that has rows in it: the node's id, the meter's key,
    # a hash of those rows, and whether the meter counts towards the floor.
    nodes: Array
    meters: Array
    hashes: Array
    counted: Array
    # The dates of the tree's rows and, by node id, whether the node has rows on each.
    dates: Array
    has_date: Array

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **vars(self))

    @classmethod
    def load(cls, path: Path) -> "Fingerprint":
        with np.load(path) as arrays:
            return cls(**arrays)

    def only(self, nodes: Sequence[int]) -> "Fingerprint":
        kept = np.isin(self.nodes, nodes)
        by_entry = ("nodes", "meters", "hashes", "counted")
        return replace(self, **{name: getattr(self, name)[kept] for name in by_entry})


@dataclass
class MeterHashes:
    """Unlike other passes' results this grows with the meters, though not with their rows."""

    # For each shard, arrays with an entry for each leaf and meter: the leaf's id, the hash of the
    # meter's rows there, its key, whether it counts, and a bit for each period that it has rows in.
    entries: list[tuple[Array, ...]] = field(default_factory=list)
    # Keyed by leaf and date.
    days: KeyedSums = field(default_factory=KeyedSums)


@dataclass(frozen=True, eq=False)
class FingerprintPass(MergingPass):
    segmenter: Segmenter
    # The slots that most meters report. One that lacks any cannot hide another's reading there.
    slots: Array
    stage = "Noting who is in each group"

    def start(self) -> MeterHashes:
        return MeterHashes()

    def add(self, found: MeterHashes, source: ShardSource) -> None:
        shard, rows, leaves = self.segmenter.route(source)
        tree, starts, meters = self.segmenter.tree, shard.meter_starts()[:-1], meter_numbers(shard)
        kept = leaves != NO_NODE
        days, _ = day_cells(leaves, shard.dates)
        found.days.add(days, np.ones(len(days)))
        counted = np.logical_or.reduceat(self.segmenter.weighter.counted(shard, rows), starts)
        if shard.curves is not None:
            reported = np.logical_or.reduceat(np.isfinite(shard.curves) & kept[:, None], starts)
            counted &= reported[:, self.slots].all(axis=1)
        periods = period_of_rows(tree.schema, shard) * has_seasons(tree)
        period_bits = np.bitwise_or.reduceat(kept << periods, starts)
        keys, entry_of_row = cells_of(leaves, leaves.astype(np.int64) * len(starts) + meters)
        hashes = np.zeros(len(keys), np.uint64)
        np.add.at(hashes, entry_of_row[kept], _row_hashes(shard, rows.all_weights)[kept])
        leaf, meter = np.divmod(keys, len(starts))
        by_meter = (shard.meter_keys()[starts], counted, period_bits)
        found.entries.append((leaf, hashes, *(values[meter] for values in by_meter)))


def _row_hashes(shard: Shard, weights: Array) -> Array:
    """They change with a row's date, weight or readings, so a corrected row is another row."""
    hashes = hash_integers(frozen(weights.view(np.uint64)))
    if shard.dates is not None:
        mix_into(hashes, frozen(shard.dates.view(np.uint64)))
    if shard.curves is not None:
        multipliers = hash_integers(frozen(np.arange(shard.curves.shape[1], dtype=np.uint64)))
        mix_into(hashes, frozen(np.einsum("rp,p->r", shard.curves.view(np.uint32), multipliers)))
    return hashes


def take_fingerprint(census: Census) -> Fingerprint:
    tree = census.segmenter.tree
    slot_meters = (
        census.slot_meters(tree.root.meters)[ROOT, 0] if tree.schema.points else np.empty(0)
    )
    slots = slot_meters > tree.root.meters / 2
    found = census.runner.run(FingerprintPass(census.segmenter, slots), census.shards)
    leaves, hashes, keys, counted, period_bits = map(
        np.concatenate, zip(*found.entries, strict=True)
    )
    # Likewise, a meter that lacks one of the usual seasons cannot hide another meter's there.
    periods = period_bits[:, None] >> np.arange(N_PERIODS) & 1 == 1
    counted &= periods[:, periods.mean(axis=0) > 0.5].all(axis=1)

    below: dict[int, Array] = {}
    entries = []
    for node in reversed(list(tree.walk())):
        parts = [below.pop(child) for child in node.children] or [np.flatnonzero(leaves == node.id)]
        rows = below[node.id] = np.concatenate(parts)
        meters, first, positions = np.unique(keys[rows], return_index=True, return_inverse=True)
        # Hashes add up, so a group has the same one however its tree divides it further.
        sums = np.zeros(len(meters), np.uint64)
        np.add.at(sums, positions, hashes[rows])
        entries.append((np.full(len(meters), node.id), meters, sums, counted[rows[first]]))

    leaf_of_cell, days = groups_and_days(found.days.keys)
    dates, columns = np.unique(days, return_inverse=True)
    cells = np.zeros((max(tree.nodes) + 1, len(dates)), int)
    cells[leaf_of_cell, columns] = 1
    add_up(cells, tree.nodes, tree.order)
    nodes, meters, sums, counts = map(np.concatenate, zip(*entries, strict=True))
    return Fingerprint(nodes, meters, sums, counts, dates, cells > 0)


class Overlap:
    """Admits a new tree's groups, one split at a time, if they reveal nobody beside the others."""

    def __init__(self, new: Fingerprint, earlier: Sequence[Fingerprint], floor: int) -> None:
        self._new, self._earlier, self._floor = new, earlier, floor
        everyone = (new, *earlier)
        keys = np.unique(np.concatenate([each.meters for each in everyone]))
        # By fingerprint, each entry's position among the meters of them all.
        self._meters = {each: keys.searchsorted(each.meters) for each in everyone}
        self._counted = np.ones(len(keys), bool)
        for each in everyone:
            self._counted[self._meters[each][~each.counted]] = False
        self._groups = [
            group
            for each in earlier
            for group in self._of_whole_meters(each, np.unique(each.nodes).tolist())
        ]

    def conflict(self, nodes: Sequence[int]) -> int | None:
        """The position of an earlier copy beside which these nodes would reveal some meters.

        If there is none, the nodes count as published from then on.
        """
        for position, earlier in enumerate(self._earlier):
            if any(self._nearly_matches(node, earlier) for node in nodes):
                return position
        groups = self._groups + self._of_whole_meters(self._new, nodes)
        if self._earlier and (self._isolated(groups) & ~self._isolated_before).any():
            return len(self._earlier) - 1
        self._groups = groups
        return None

    def _hashes_in(self, fingerprint: Fingerprint, node: int) -> Array:
        """For every meter, the hash of its rows in the node, or 0 if it has none."""
        hashes, own = np.zeros(len(self._counted), np.uint64), fingerprint.nodes == node
        hashes[self._meters[fingerprint][own]] = fingerprint.hashes[own]
        return hashes

    def _nearly_matches(self, node: int, earlier: Fingerprint) -> bool:
        """Whether an earlier group differs from this one by some meters, but by too few."""
        hashes, meters = self._hashes_in(self._new, node), self._meters[earlier]
        is_member = hashes != 0

        def too_few_differ(differs: Array) -> Array:
            def count(among: Array) -> Array:
                # All new members differ from a group, except those that its entries account for.
                changes = among[meters] * (differs.astype(int) - is_member[meters])
                by_group = np.bincount(earlier.nodes, changes, len(earlier.has_date))
                return np.asarray(by_group + among[is_member].sum())

            few: Array = count(self._counted) < self._floor
            return few & (count(np.ones_like(self._counted)) > 0)

        # After a day is added or a unit is corrected, every meter's rows differ. So groups that
        # cover the same dates, as far as both trees go, are also compared by their members alone.
        _, mine, theirs = np.intersect1d(self._new.dates, earlier.dates, return_indices=True)
        dates = self._new.has_date[node, mine]
        same_dates = dates.any() & (earlier.has_date[:, theirs] == dates).all(axis=1)
        by_rows = too_few_differ(earlier.hashes != hashes[meters])
        by_members = too_few_differ(~is_member[meters]) & same_dates
        return bool((by_rows | by_members)[earlier.nodes].any())

    def _of_whole_meters(self, fingerprint: Fingerprint, nodes: Sequence[int]) -> list[Array]:
        """The members of those nodes that hold either all of a meter's rows or none."""
        of_root = self._hashes_in(fingerprint, ROOT)
        groups = (self._hashes_in(fingerprint, node) for node in nodes)
        return [hashes != 0 for hashes in groups if ((hashes == of_root) | (hashes == 0)).all()]

    @cached_property
    def _isolated_before(self) -> Array:
        """A floor that has risen can expose meters in what is published already."""
        return self._isolated(self._groups)

    def _isolated(self, groups: list[Array]) -> Array:
        """Whether each meter is among too few that remain of some sum and difference of groups."""
        # Meters that are in the same groups can never be told apart, so they make one cell.
        members = np.array(groups)
        _, first, cell_of_meter = np.unique(
            np.packbits(members, axis=0), axis=1, return_index=True, return_inverse=True
        )
        cells, sizes = members[:, first].astype(float), np.bincount(cell_of_meter, self._counted)
        is_small = sizes < self._floor
        large = cells[:, ~is_small]
        # The combinations of groups in which all large cells cancel, and what they leave.
        strengths, combinations = np.linalg.eigh(large @ large.T)
        left = combinations[:, strengths < NEGLIGIBLE].T @ cells[:, is_small]
        _, strengths, directions = np.linalg.svd(left, full_matrices=False)
        basis = directions[strengths > NEGLIGIBLE]
        # Each row of the projection on them is such a remainder: the nearest to one cell alone.
        remains = np.abs(basis.T @ basis) > NEGLIGIBLE
        isolated = np.zeros(len(sizes), bool)
        isolated[is_small] = remains[remains @ sizes[is_small] < self._floor].any(axis=0)
        by_meter: Array = isolated[cell_of_meter]
        return by_meter
