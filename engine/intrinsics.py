"""What kernels need of the processor, and Numba has no function for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from engine.jit import CACHE_LINE, Array

READ, TO_OUTER_CACHES, DATA = 0, 2, 1
# How early a loop should ask for a row.
ROWS_AHEAD = 8


@intrinsic  # type: ignore[untyped-decorator]
def pointer_to(typing_context: Any, address: Any) -> Any:
    """For `numba.carray`: arrays of several types can then come in one list of addresses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_row(typing_context: Any, matrix: Any, row: Any) -> Any:
    """Ask for a row from main memory without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        flags = [flag(value) for value in (READ, TO_OUTER_CACHES, DATA)]
        array = context.make_array(matrix)(context, builder, arguments[0])
        size = builder.extract_value(array.strides, 0)
        start = builder.gep(builder.bitcast(array.data, pointer), [builder.mul(arguments[1], size)])
        end = builder.add(size, size.type(CACHE_LINE - 1))
        with cgutils.for_range_slice(builder, end.type(0), end, end.type(CACHE_LINE)) as (at, _):
            builder.call(prefetch, [builder.gep(start, [at]), *flags])
        return context.get_dummy_value()

    return types.void(matrix, types.intp), generate


def _allocation(shape: Any, dtype: Any, is_cleared: bool) -> Any:
    is_tuple = isinstance(shape, types.BaseTuple)
    kind = types.Array(dtype.instance_type, len(shape) if is_tuple else 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Here, since only a process that compiles need wait for this module.
        from numba.np.arrayobj import _empty_nd_impl

        sizes = cgutils.unpack_tuple(builder, arguments[0]) if is_tuple else arguments[:1]
        array = _empty_nd_impl(context, builder, kind, sizes)
        if is_cleared:
            cgutils.memset(builder, array.data, builder.mul(array.nitems, array.itemsize), 0)
        return array._getvalue()

    return kind(types.UniTuple(types.intp, kind.ndim) if is_tuple else types.intp, dtype), generate


# For NumPy's own, Numba would compile up to three more functions for each kind of array.
Allocator = Callable[[Any, type[np.generic]], Array]
zeros: Allocator = intrinsic(lambda _, shape, dtype: _allocation(shape, dtype, True))
empty: Allocator = intrinsic(lambda _, shape, dtype: _allocation(shape, dtype, False))
