"""Keep NumPy's linear algebra to the thread that calls it.

Our matrices are small, and each core has a thread of ours. BLAS's own threads would gain nothing,
and after each product they spin on those cores for a tenth of a second, waiting for the next.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# The limit holds for the whole process, so its first user sets it and its last lifts it.
_lock, _limit, _n_users = threading.Lock(), ExitStack(), 0
_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    global _n_users
    with _lock:
        if not _n_users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            if not _n_users:
                _limit.close()
