"""The one rule for whether work is done while a request waits, or by a job."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

# Most of the web server's threads must stay free for pages that read no rows.
PLACES = 4

_lock = threading.Lock()
_costs_in_hand: list[float] = []


def is_quick(cost: float) -> bool:
    """`cost` is about how many values the work reads."""
    return cost <= int(settings.QUICK_VALUES)


@contextmanager
def inline(cost: float) -> Iterator[bool]:
    """Gives True, and holds one of a few places meanwhile, if the work may be done at once."""
    with _lock:
        # Requests share the cores, so work is quick only if it is so with all the rest in hand.
        has_place = len(_costs_in_hand) < PLACES and is_quick(cost + sum(_costs_in_hand))
        if has_place:
            _costs_in_hand.append(cost)
    try:
        yield has_place
    finally:
        if has_place:
            with _lock:
                _costs_in_hand.remove(cost)
