"""The likely cause of a change, from a meter's mean day since and the one that was expected."""

from typing import Literal

import numpy as np

from engine.analysis.changes.hours import HOURS
from engine.jit import Array

Cause = Literal[
    "stopped",
    "stopped reporting",
    "started",
    "stuck at one value",
    "runs backwards",
    "reads low",
    "midday dip",
    "new night block",
    "new morning block",
    "new daytime block",
    "new evening block",
    "block gone",
    "uses more",
    "uses less",
    "moved to another segment",
]
# By the hour at which each part of the day ends.
BLOCKS: dict[int, Cause] = {
    6: "new night block",
    10: "new morning block",
    16: "new daytime block",
    22: "new evening block",
    HOURS: "new night block",
}
MIDDAY, EVENING, NIGHT = slice(10, 15), slice(18, 23), slice(0, 6)
# A change is a block if this many hours hold this share of it.
BLOCK_HOURS, BLOCK_SHARE = 8, 0.75
# An absence of fewer days than this may be a holiday.
HOLIDAY = 14


def block_at(hour: int) -> Cause:
    return next(cause for end, cause in BLOCKS.items() if hour % HOURS < end)


def cause_of(expected: Array, after: Array, is_rise: bool, n_days: int) -> Cause | None:
    """Both curves are by hour, with 0 where either is unknown. None for what may be a holiday."""
    was, now = np.abs(expected).sum(), np.abs(after).sum()
    if now <= 0.03 * was:
        return "stopped"
    known = (expected != 0) | (after != 0)
    if (after[known] < 0).all() and (expected >= 0).all():
        return "runs backwards"
    if was <= 0.1 * now:
        return "started"
    # A level line near the base load is what an empty building shows.
    is_level = np.ptp(after[known]) < np.ptp(expected[known]) / 1000
    if is_level and after.max() > 1.5 * np.abs(expected[known]).min():
        return "stuck at one value"
    moved = (after - expected if is_rise else expected - after).clip(min=0)
    is_block = _sums(moved, BLOCK_HOURS).max() >= BLOCK_SHARE * moved.sum()
    if is_rise:
        return block_at(int(_sums(moved, 3).argmax()) + 1) if is_block else "uses more"

    def lost(hours: slice | Array) -> float:
        return float(
            (expected - after)[hours].sum() / max(np.abs(expected[hours]).sum(), was / 1e3)
        )

    quiet, _, busy = np.split(expected.argsort(), 3)
    # An empty building loses its midday load too, but stays level at its base load.
    is_empty = after.std() < 0.3 * expected.std() and lost(quiet) < lost(busy) / 2
    if lost(MIDDAY) > 2 * max(lost(EVENING), lost(NIGHT), 0.02) and not is_empty:
        return "midday dip"
    if n_days < HOLIDAY:
        losses = lost(quiet), lost(busy), lost(NIGHT), lost(EVENING)
        return "reads low" if min(losses) > 0.8 * max(losses) else None
    if min(lost(quiet), lost(busy)) > 0.6 * max(lost(quiet), lost(busy)):
        return "reads low"
    return "block gone" if is_block and lost(EVENING) < 0.5 and not is_empty else "uses less"


def _sums(curve: Array, hours: int) -> Array:
    """From each hour on, past midnight too."""
    return np.convolve(np.append(curve, curve[: hours - 1]), np.ones(hours), "valid")
