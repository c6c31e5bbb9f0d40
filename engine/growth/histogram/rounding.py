"""Turn one row's curve into integers, as vector instructions.

A point becomes round((value * factor - centre) * multiplier), or 0 if it is missing. LLVM would
spend longer checking for overlaps and ends in so short a loop than it does on the points.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
_INDEX = ir.IntType(64)


def _for_rounded(
    context: Any, builder: Any, signature: Any, arguments: Any, use: Callable[[Any, Any], None]
) -> Any:
    """Call `use` with each vector and the slot at which it starts. True if there is a gap."""
    curves, row, factor, centre, multiplier = arguments[:5]
    kind = context.get_data_type(signature.args[0].dtype)
    curves = context.make_array(signature.args[0])(context, builder, curves)
    centre = context.make_array(signature.args[3])(context, builder, centre).data
    points = builder.extract_value(curves.shape, 1)
    curve = builder.gep(curves.data, [builder.mul(row, points)])
    has_gap, start = cgutils.alloca_once_value(builder, cgutils.false_bit), _INDEX(0)
    for lanes in (LANES, LANES // 4, 1):
        doubles, end = ir.VectorType(ir.DoubleType(), lanes), builder.and_(points, _INDEX(-lanes))
        rint = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(doubles, [doubles]), f"llvm.rint.v{lanes}f64"
        )
        factors, multipliers = (_repeated(builder, one, doubles) for one in (factor, multiplier))
        with cgutils.for_range_slice(builder, start, end, _INDEX(lanes)) as (slot, _):
            values = _load(builder, builder.gep(curve, [slot]), ir.VectorType(kind, lanes))
            values = values if values.type == doubles else builder.fpext(values, doubles)
            middles = _load(builder, builder.gep(centre, [slot]), doubles)
            values = builder.fmul(builder.fsub(builder.fmul(values, factors), middles), multipliers)
            missing = builder.fcmp_unordered("uno", values, values)
            bits = builder.bitcast(missing, ir.IntType(lanes))
            any_missing = builder.icmp_unsigned("!=", bits, bits.type(0))
            builder.store(builder.or_(builder.load(has_gap), any_missing), has_gap)
            use(slot, builder.call(rint, [builder.select(missing, doubles(None), values)]))
        start = end
    return builder.load(has_gap)


def _repeated(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


def _load(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=4)


def _signature(curves: Any, centre: Any) -> Any:
    assert curves.is_c_contig
    assert centre.is_c_contig
    number = types.float64
    return types.boolean(curves, types.intp, number, centre, number, types.int64, types.int64)


@intrinsic  # type: ignore[untyped-decorator]
def add_rounded(
    _: Any, curves: Any, row: Any, factor: Any, centre: Any, multiplier: Any, one: Any, other: Any
) -> Any:
    """Add the row to the int64 sums at two addresses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def add(slot: Any, values: Any) -> None:
            whole = builder.fptosi(values, ir.VectorType(_INDEX, values.type.count))
            for address in arguments[5:]:
                address = builder.add(address, builder.mul(slot, _INDEX(8)))
                sums = builder.inttoptr(address, whole.type.as_pointer())
                builder.store(builder.add(builder.load(sums, align=8), whole), sums, align=8)

        return _for_rounded(context, builder, signature, arguments, add)

    return _signature(curves, centre), generate


@intrinsic  # type: ignore[untyped-decorator]
def put_rounded(
    _: Any, curves: Any, row: Any, factor: Any, centre: Any, multiplier: Any, first: Any, step: Any
) -> Any:
    """Write the row as int32, LANES points at the address `first` and at each `step` after it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def put(slot: Any, values: Any) -> None:
            whole = builder.fptosi(values, ir.VectorType(ir.IntType(32), values.type.count))
            tile, lane = builder.udiv(slot, _INDEX(LANES)), builder.urem(slot, _INDEX(LANES))
            offset = builder.add(builder.mul(tile, arguments[6]), builder.mul(lane, _INDEX(4)))
            target = builder.inttoptr(builder.add(arguments[5], offset), whole.type.as_pointer())
            builder.store(whole, target, align=4)

        return _for_rounded(context, builder, signature, arguments, put)

    return _signature(curves, centre), generate
