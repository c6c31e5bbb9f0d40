"""Compare a tree's groups with those that were published before.

Two groups can each be large and still differ by one meter, whose curve is then one less the
other. So every published copy keeps a fingerprint of who is in each of its groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from engine.analysis.privacy.census import Census, absolute_energy
from engine.analysis.privacy.policy import Privacy
from engine.analysis.seasons import N_PERIODS, has_seasons, period_of_rows
from engine.analysis.segmented import (
    KeyedSums,
    Segmenter,
    cells_of,
    day_cells,
    groups_and_days,
    sum_by_cell,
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
    """Who is in each node of a tree. It holds no ids or curves, and readers never get it."""

    # An entry for each node and each meter that has rows in it: the node's id, the meter's key,
    # a hash of those rows, their energy, and whether the meter counts towards the floor.
    nodes: Array
    meters: Array
    hashes: Array
    energy: Array
    counted: Array
    # The dates of the tree's rows and, by node id, whether the node has rows on each.
    dates: Array
    has_date: Array
    # By node id: whether the split that made it chose meters, and not days.
    by_meters: Array

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **vars(self))

    @classmethod
    def load(cls, path: Path) -> "Fingerprint":
        with np.load(path) as arrays:
            return cls(**arrays)

    def only(self, nodes: Sequence[int]) -> "Fingerprint":
        kept = np.isin(self.nodes, nodes)
        by_entry = ("nodes", "meters", "hashes", "energy", "counted")
        return replace(self, **{name: getattr(self, name)[kept] for name in by_entry})


@dataclass
class MeterHashes:
    """Unlike other passes' results this grows with the meters, though not with their rows."""

    # For each shard, arrays with an entry for each leaf and meter: the leaf's id, the hash and
    # energy of its rows there, its key, whether it counts, and a bit for each of its periods.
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
        tree, starts, meters = self.segmenter.tree, shard.meter_starts()[:-1], shard.meter_numbers()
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
        energy = sum_by_cell(entry_of_row, len(keys), absolute_energy(shard))
        found.entries.append((leaf, hashes, energy, *(values[meter] for values in by_meter)))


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
    leaves, hashes, energy, keys, counted, period_bits = map(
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
        by_meter = (meters, sums, np.bincount(positions, energy[rows]), counted[rows[first]])
        entries.append((np.full(len(meters), node.id), *by_meter))

    leaf_of_cell, days = groups_and_days(found.days.keys)
    dates, columns = np.unique(days, return_inverse=True)
    cells = np.zeros((max(tree.nodes) + 1, len(dates)), int)
    cells[leaf_of_cell, columns] = 1
    add_up(cells, tree.nodes, tree.order)
    by_meters = np.zeros(len(cells), bool)
    for fork in tree.walk():
        if fork.split and tree.attributes[fork.split.attribute].varies_by == "meter":
            by_meters[list(fork.children)] = True
    nodes, meters, sums, energy, counts = map(np.concatenate, zip(*entries, strict=True))
    return Fingerprint(nodes, meters, sums, energy, counts, dates, cells > 0, by_meters)


class Overlap:
    """Admits a new tree's groups, one split at a time, if they reveal nobody beside the others."""

    def __init__(self, new: Fingerprint, earlier: Sequence[Fingerprint], policy: Privacy) -> None:
        self._new, self._earlier, self._floor, self._cap = new, earlier, policy.floor, policy.cap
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

    def _by_meter(self, fingerprint: Fingerprint, node: int, values: Array) -> Array:
        """For every meter, the value of its entry in the node, or 0 if it has none."""
        spread, own = np.zeros(len(self._counted), values.dtype), fingerprint.nodes == node
        spread[self._meters[fingerprint][own]] = values[own]
        return spread

    def _nearly_matches(self, node: int, earlier: Fingerprint) -> bool:
        """Whether an earlier group differs from this one by too few meters, or mostly by one."""
        new, meters = self._new, self._meters[earlier]
        hashes, energy = (self._by_meter(new, node, values) for values in (new.hashes, new.energy))
        is_member = hashes != 0

        def difference(of_entries: Array, of_members: Array) -> Array:
            """By earlier group: the sum over its entries and the new members that it lacks."""
            changes = of_entries.astype(float) - of_members[meters]
            by_group = np.bincount(earlier.nodes, changes, len(earlier.has_date))
            return np.asarray(by_group + of_members.sum())

        def too_few(differs: Array) -> Array:
            counted = difference(differs & self._counted[meters], is_member & self._counted)
            few: Array = (counted < self._floor) & (difference(differs, is_member) > 0)
            return few

        other_rows = earlier.hashes != hashes[meters]
        if (difference(other_rows, is_member)[earlier.nodes] == 0).any():
            # This very group has been published already.
            return False
        # After a day is added or a unit is corrected, every meter's rows differ. So groups on the
        # same dates are also compared by their members alone. So are groups that were chosen by
        # meter and share any date, since other groups or seasons may make up the other dates.
        _, mine, theirs = np.intersect1d(new.dates, earlier.dates, return_indices=True)
        dates, their_dates = new.has_date[node, mine], earlier.has_date[:, theirs]
        same_dates = dates.any() & (their_dates == dates).all(axis=1)
        both_by_meters = new.by_meters[node] & earlier.by_meters
        comparable = same_dates | (both_by_meters & (their_dates & dates).any(axis=1))
        if (too_few(other_rows) | (too_few(~is_member[meters]) & comparable))[earlier.nodes].any():
            return True
        # One meter can lead a difference only if that is small beside the largest meter.
        gaps = difference(np.abs(earlier.energy - energy[meters]), energy)
        is_small = same_dates & (self._cap * gaps < max(energy.max(), earlier.energy.max()))
        for group in np.unique(earlier.nodes[is_small[earlier.nodes]]):
            gap = np.abs(energy - self._by_meter(earlier, group, earlier.energy))
            if gap.max() > self._cap * gap.sum() + NEGLIGIBLE * energy.sum():
                return True
        return False

    def _of_whole_meters(self, fingerprint: Fingerprint, nodes: Sequence[int]) -> list[Array]:
        """The members of those nodes that hold either all of a meter's rows or none."""
        of_root = self._by_meter(fingerprint, ROOT, fingerprint.hashes)
        groups = (self._by_meter(fingerprint, node, fingerprint.hashes) for node in nodes)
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
        # Projecting one small cell on these remainders gives the one that is most like it alone.
        remains = np.abs(basis.T @ basis) > NEGLIGIBLE
        isolated = np.zeros(len(sizes), bool)
        isolated[is_small] = remains[remains @ sizes[is_small] < self._floor].any(axis=0)
        by_meter: Array = isolated[cell_of_meter]
        return by_meter
