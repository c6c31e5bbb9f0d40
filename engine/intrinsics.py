"""What kernels need of the processor, and Numba has no function for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic

from engine.jit import CACHE_LINE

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


@intrinsic  # type: ignore[untyped-decorator]
def zeroed(typing_context: Any, array: Any) -> Any:
    """`zeroed(np.empty(...))` is `np.zeros(...)`, which takes five times as long to compile."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own = context.make_array(array)(context, builder, arguments[0])
        cgutils.memset(builder, own.data, builder.mul(own.nitems, own.itemsize), 0)
        return impl_ret_borrowed(context, builder, array, arguments[0])

    return (array(array), generate) if array.is_contig else None
