"""What kernels need of the processor, and Numba has no function for."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from engine.jit import CACHE_LINE, Array, kernel

READ, TO_OUTER_CACHES, DATA = 0, 2, 1
# How early a loop should ask for a row.
ROWS_AHEAD = 8


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        flags = [flag(value) for value in (READ, TO_OUTER_CACHES, DATA)]
        builder.call(prefetch, [builder.inttoptr(arguments[0], pointer), *flags])
        return context.get_dummy_value()

    return types.void(types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def pointer_to(typing_context: Any, address: Any) -> Any:
    """For `numba.carray`: arrays of several types can then come in one list of addresses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.uint64), generate


@kernel
def prefetch_row(matrix: Array, row: int) -> None:
    """Ask for a row from main memory without waiting for it."""
    start = np.uint64(matrix.ctypes.data) + np.uint64(row) * np.uint64(matrix.strides[0])
    for offset in range(0, matrix.strides[0] + CACHE_LINE - 1, CACHE_LINE):
        _prefetch(start + np.uint64(offset))
