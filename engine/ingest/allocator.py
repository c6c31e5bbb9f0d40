"""Have the C library keep freed memory while an import runs."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The numbers of glibc's settings, from malloc.h.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3
# A thread's memory comes in heaps of this size.
_HEAP_BYTES = 64 * 2**20
_USUAL_PAD = 2**17


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Let each partition reuse the memory of the last, and hand it all back at the end.

    glibc would return it at once, and fresh pages then take a fifth of an import's time.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    # These two stay, since glibc raises them as far by itself once it sees large arrays.
    libc.mallopt(_MMAP_THRESHOLD, _HEAP_BYTES // 2)
    libc.mallopt(_TRIM_THRESHOLD, _HEAP_BYTES)
    libc.mallopt(_TOP_PAD, _HEAP_BYTES)
    try:
        yield
    finally:
        libc.mallopt(_TOP_PAD, _USUAL_PAD)
        libc.malloc_trim(0)
