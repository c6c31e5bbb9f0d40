"""How every Numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels are compiled for each dtype that they meet; their docstrings give shapes.
Array = NDArray[Any]


def kernel(function: Function) -> Function:
    """Compile without the GIL, so that a thread pool runs kernels side by side.

    No `parallel` (it is unsafe in forked or threaded workers) and no `fastmath` (it hides NaN).
    """
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def summing_kernel(function: Function) -> Function:
    """A kernel whose float sums may be reordered, which lets them use vector instructions."""
    compile_it = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc"})
    return cast(Function, compile_it(function))
