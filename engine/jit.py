"""How every Numba kernel is compiled."""

import inspect
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.runtime import rtsys
from numpy.typing import NDArray

from engine.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels are compiled for each dtype that they meet; their docstrings give shapes.
Array = NDArray[Any]

CACHE_LINE = 64


def kernel(function: Function) -> Function:
    """Compile without the GIL, so that a thread pool runs kernels side by side.

    No `parallel` (it is unsafe in forked or threaded workers) and no `fastmath` (it hides NaN).
    """
    return _compiled(function)


def summing_kernel(function: Function) -> Function:
    """A kernel whose float sums may be reordered, which lets them use vector instructions."""
    return _compiled(function, fastmath={"reassoc"})


def _compiled(function: Function, **options: object) -> Function:
    # Numba's cache watches only a kernel's own file, though it holds the code of those it calls.
    # It is filed by name, so a name that follows the other files keeps it fresh after an upgrade.
    if others := _imported_kernel_files(function):
        sources = b"".join(Path(name).read_bytes() for name in sorted(others))
        function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(function, **options)
    try:
        compiled._cache = KernelCache(function)
    except RuntimeError:
        # Neither the package nor the home folder can be written, as for many service accounts.
        _warn_of_no_cache()
    return cast(Function, compiled)


class KernelCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that it can compile, which takes longer than a small fit.
        # Code that is compiled already needs only the runtime.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            found = self._load_overload(signature, context)
            # Two processes that save one kernel for different types may swap its files.
            return found if found and found.signature.args == signature else None


def _imported_kernel_files(function: Callable[..., Any]) -> set[str]:
    """The files of the kernels and intrinsics that its module imports by name, and so on."""
    values = function.__globals__.values()
    kernels = (inspect.unwrap(each) for each in values if isinstance(each, Dispatcher | _Intrinsic))
    imported = {inspect.getfile(other): other for other in kernels}
    imported.pop(inspect.getfile(function), None)
    return set(imported).union(*map(_imported_kernel_files, imported.values()))


@cache
def _warn_of_no_cache() -> None:
    warnings.warn(
        "LoadTree has nowhere to keep compiled code, so every start is slow. "
        "Set NUMBA_CACHE_DIR to a folder that this user can write to.",
        stacklevel=1,
    )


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


def or_empty(values: Array | None, dtype: type[np.generic]) -> Array:
    """An empty array in the place of None, which spares compiling a kernel twice."""
    return frozen(np.empty(0, dtype) if values is None else values.astype(dtype, copy=False))


def check_shape(what: str, array: Array, *shape: int) -> None:
    """Kernels check no bounds, so an array of another shape would corrupt the process's memory."""
    if array.shape != shape:
        raise InputError(
            f"The {what} have the shape {array.shape} where {shape} is needed. "
            "The rows do not match the schema or the tree that they were given with."
        )


def check_indices(what: str, indices: Array, end: int, start: int = 0) -> None:
    """The same for an array of positions that a kernel reads or writes at."""
    if len(indices) and not start <= indices.min() <= indices.max() < end:
        raise IndexError(f"The {what} must be from {start} to {end - 1}.")


def aligned(
    make: Callable[[int, type[np.uint8]], Array], shape: tuple[int, ...], dtype: type[np.generic]
) -> Array:
    """`np.zeros` or `np.empty`, starting on a cache line, so that no vector load straddles two."""
    size = prod(shape) * np.dtype(dtype).itemsize
    memory = make(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)
