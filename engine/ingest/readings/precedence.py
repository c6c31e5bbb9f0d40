"""Let better readings replace others of the same time, where the files tell which is better."""

import numpy as np

from engine.ingest.ledger import ACCEPTED, REPLACED
from engine.ingest.readings.clocks import Timeline
from engine.intrinsics import zeros
from engine.jit import Array, kernel

# The longest interval holds fewer minutes than this. The limit bounds the work when a missing
# column of ids puts every meter on the same stamps.
MAX_OVERLAPPING = 400


def replace_superseded(line: Timeline, file_ranks: Array | None = None) -> None:
    """Within a series the better stream wins, then the later version, then an actual reading.

    Where none of these tells, the user's ranking of the files does.
    """
    groups = line.readings.groups
    keys = [groups["rank"], groups["version"], ~groups["estimated"]]
    keys += [] if file_ranks is None else [file_ranks[groups["source"]]]
    if keys := [key for key in keys if key.min() != key.max()]:
        precedence = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1]
        keep_best(line, line.readings.starts, precedence.ravel())


def keep_best(line: Timeline, starts: Array, precedence: Array) -> None:
    """Mark the readings that one of higher `precedence`, which is by group, overlaps.

    Readings are compared within the runs that begin at `starts`, which are sorted by time.
    """
    readings = line.readings
    # Where the file states no duration, only readings with the same stamp surely overlap.
    seconds = np.maximum(readings.groups["duration"], 1)
    beaten = _beaten(starts, line.instant, line.status, readings.group, seconds, precedence)
    line.status[beaten] = REPLACED


@kernel
def _beaten(
    starts: Array, instant: Array, status: Array, group: Array, seconds: Array, precedence: Array
) -> Array:
    beaten = zeros(len(instant), np.bool_)
    for run in range(len(starts) - 1):
        for at in range(starts[run], starts[run + 1]):
            if status[at] != ACCEPTED:
                continue
            own, end = precedence[group[at]], instant[at] + seconds[group[at]]
            for later in range(at + 1, min(starts[run + 1], at + MAX_OVERLAPPING)):
                if instant[later] >= end:
                    break
                if status[later] == ACCEPTED and precedence[group[later]] != own:
                    beaten[at if own < precedence[group[later]] else later] = True
    return beaten
