"""The one rule for whether work is done while a request waits, or by a job."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

# Most of the web server's threads must stay free for pages that read no rows.
_places = threading.BoundedSemaphore(4)


def is_quick(cost: float) -> bool:
    """`cost` is about how many values the work reads."""
    return cost <= int(settings.QUICK_VALUES)


@contextmanager
def inline(cost: float) -> Iterator[bool]:
    """Gives True, and holds one of a few places meanwhile, if the work may be done at once."""
    has_place = is_quick(cost) and _places.acquire(blocking=False)
    try:
        yield has_place
    finally:
        if has_place:
            _places.release()
