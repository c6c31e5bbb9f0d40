"""How every Numba kernel is compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels are compiled for each dtype that they meet; their docstrings give shapes.
Array = NDArray[Any]

CACHE_LINE = 64


def kernel(function: Function) -> Function:
    """Compile without the GIL, so that a thread pool runs kernels side by side.

    No `parallel` (it is unsafe in forked or threaded workers) and no `fastmath` (it hides NaN).
    """
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def summing_kernel(function: Function) -> Function:
    """A kernel whose float sums may be reordered, which lets them use vector instructions."""
    compile_it = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc"})
    return cast(Function, compile_it(function))


@contextmanager
def when_compiling(tell: Callable[[], None]) -> Iterator[None]:
    """Call `tell` for each kernel that the cache lacks, on the thread that compiles it."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            tell()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


def frozen(array: Array) -> Array:
    """A read-only, contiguous view: arrays in memory and mapped files then share one kernel."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def aligned_zeros(shape: tuple[int, int], dtype: type[np.generic]) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)
