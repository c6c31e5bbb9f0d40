"""Find files that give other readings for the same meters and times, and rank them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from engine.formatting import count_of
from engine.ingest.detection.plan import Plan
from engine.ingest.ledger import ACCEPTED
from engine.ingest.mapping import open_question, which_copy
from engine.ingest.readings.clocks import Timeline
from engine.jit import Array

# Fewer differences are slips where two exports meet, unless the files share so many readings
# that one is a copy of the other.
LEAST_CLASHES, COPY_READINGS = 4, 24
# With more files in question, one answer covers them all.
ASKED_APART = 3
Pair = tuple[int, int]


@dataclass
class Overlaps:
    """For each pair of files, the earlier first: readings that both have, and those that differ."""

    shared: Counter[Pair] = field(default_factory=Counter)
    differing: Counter[Pair] = field(default_factory=Counter)

    def add(self, line: Timeline, kwh: Array) -> None:
        """Compare each reading with the one before it, and with the first, of its time."""
        readings = line.readings
        if (line.instant[1:] != line.instant[:-1]).all():
            return
        at = np.flatnonzero(line.status == ACCEPTED)
        repeats = (np.diff(line.instant[at]) == 0) & (np.diff(readings.of("series", at)) == 0)
        later = np.flatnonzero(repeats) + 1
        firsts = np.maximum.accumulate(np.where(repeats, 0, np.arange(1, len(at))))[later - 1]
        far = firsts < later - 1
        compared = at[np.array([np.append(later - 1, firsts[far]), np.append(later, later[far])])]
        sources = np.sort(readings.groups["source"][readings.group[compared]], axis=0)
        differs = ~np.isclose(*kwh[compared], rtol=1e-6, atol=0, equal_nan=True)
        apart = sources[0] != sources[1]
        for counts, chosen in ((self.shared, apart), (self.differing, apart & differs)):
            pairs, sizes = np.unique(sources[:, chosen], axis=1, return_counts=True)
            counts.update(dict(zip(map(tuple, pairs.T.tolist()), sizes.tolist(), strict=True)))

    def merge(self, other: "Overlaps") -> None:
        self.shared += other.shared
        self.differing += other.differing


def rank_files(plans: Sequence[Plan], overlaps: Overlaps) -> Array:
    """Each file's rank: where two differ, the higher counts. Asks which that is to be."""
    ranks, undecided = np.zeros(len(plans), np.int64), list[Pair]()
    for (first, last), differing in sorted(overlaps.differing.items()):
        shared, choice = overlaps.shared[first, last], plans[last].mapping.copies
        many = differing >= LEAST_CLASHES
        if many and 2 * differing > shared:
            _check_one_meter(plans[first], plans[last])
        if choice:
            ranks[last] = {"last": last, "first": -last, "both": ranks[first]}[choice]
        elif many or shared >= COPY_READINGS:
            undecided.append((first, last))
    if not undecided:
        return ranks
    first, last = undecided[0]
    later = list(dict.fromkeys(plans[last].name for _, last in undecided))
    problem = (
        f"{plans[first].name} and {plans[last].name} share "
        f"{count_of(overlaps.shared[first, last], 'reading')}, and differ in "
        f"{overlaps.differing[first, last]:,}."
    )
    if len(later) > ASKED_APART:
        problem += f" {len(later) - 1:,} more files differ from earlier ones."
    later = later if len(later) > ASKED_APART else later[:1]
    raise which_copy(problem, plans[first].name, later, "Neither: use their mean")


def _check_one_meter(first: Plan, last: Plan) -> None:
    if not (first.has_meter_ids or last.has_meter_ids) and last.mapping.meter_per_file is None:
        raise open_question(
            "meter_per_file",
            f"{first.name} and {last.name} name no meter, and readings of the same times differ. "
            "Is each file a meter of its own?",
        )
