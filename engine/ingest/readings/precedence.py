"""Let better readings replace others of the same time, where the files tell which is better."""

import numpy as np

from engine.ingest import limits
from engine.ingest.ledger import ACCEPTED, REPLACED
from engine.ingest.readings.clocks import Timeline
from engine.ingest.readings.steps import SURE_RUN
from engine.intrinsics import zeros
from engine.jit import Array, kernel

# The longest interval holds fewer minutes than this. The limit bounds the work when a missing
# column of ids puts every meter on the same stamps.
MAX_OVERLAPPING = 400


def replace_across_steps(line: Timeline, seconds: Array, file_ranks: Array) -> None:
    """Where two files cover the same time in different steps, let only one of them count.

    `seconds` are the steps of the merged stamps, which are those of the finer file. A longer
    reading gets its own length back if it is the better one, and otherwise gives way.
    """
    readings = line.readings
    sources = readings.groups["source"]
    if sources.min() == sources.max():
        return
    again = np.flatnonzero(line.instant[1:] == line.instant[:-1])
    # Files of one step share stamps that follow each other.
    if (np.diff(line.instant[again]) > np.abs(seconds[again[:-1]])).sum() < SURE_RUN:
        return
    own = _steps_by_file(line)
    is_shared = np.zeros(len(own), bool)
    is_shared[again] = is_shared[again + 1] = True
    is_longer = is_shared & (own > np.abs(seconds)) & (own <= limits.MAX_STEP_SECONDS)
    if not (is_longer := is_longer & (readings.of("duration") == 0)).any():
        return
    is_judged = np.logical_or.reduceat(is_longer, readings.starts[:-1])
    at = np.flatnonzero(is_judged.repeat(np.diff(readings.starts)))
    # Among equals, the finer readings count.
    precedence = (2 * _precedence(line, file_ranks)[readings.group] + ~is_longer)[at]
    spans = np.where(is_longer, own, 1)[at]
    opens = line.instant[at] - (spans - 1) * readings.of("ending", at)
    series = readings.of("series", at)
    order = np.lexsort((opens, series))
    starts = np.append(np.flatnonzero(np.diff(series, prepend=-1)), len(at))
    groups = order.astype(readings.group.dtype)
    lengths = spans.astype(readings.groups["duration"].dtype)
    beaten = _beaten(starts, opens[order], line.status[at[order]], groups, lengths, precedence)
    line.status[at[order[beaten]]] = REPLACED
    seconds[is_longer] = own[is_longer]


def _steps_by_file(line: Timeline) -> Array:
    """Each reading's step among the stamps of its own file, or 0 where no long run proves one."""
    series, source = line.readings.of("series"), line.readings.of("source")
    order = np.lexsort((source, series))
    distances = np.append(np.diff(line.instant[order]), 0)
    distances[:-1] *= (np.diff(series[order]) == 0) & (np.diff(source[order]) == 0)
    lengths = np.diff(np.flatnonzero(np.diff(distances, prepend=-1)), append=len(order))
    sure = distances * (lengths >= SURE_RUN).repeat(lengths)
    steps = np.empty(len(order), np.int64)
    # The stamp that closes a run has its step too.
    steps[order] = np.where(sure, sure, np.roll(sure, 1))
    return steps


def replace_superseded(line: Timeline, file_ranks: Array | None = None) -> None:
    """Within a series the better stream wins, then the later version, then an actual reading.

    Where none of these tells, the user's ranking of the files does.
    """
    if (precedence := _precedence(line, file_ranks)).any():
        keep_best(line, line.readings.starts, precedence)


def _precedence(line: Timeline, file_ranks: Array | None) -> Array:
    """By group, from 0 up."""
    groups = line.readings.groups
    keys = [groups["rank"], groups["version"], ~groups["estimated"]]
    keys += [] if file_ranks is None else [file_ranks[groups["source"]]]
    if keys := [key for key in keys if key.min() != key.max()]:
        return np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()
    return np.zeros(len(groups["rank"]), np.int64)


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
