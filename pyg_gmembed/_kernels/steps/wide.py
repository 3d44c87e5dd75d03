"""What the steps need of wide `lanes`: reading and writing a table's rows, exp and log.

A row of the table is a whole number of *tiles* of `WIDE` floats. Transposing the tiles of `WIDE`
rows gives one lanes value for each column, with a row in each lane.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pyg_gmembed._kernels.jit import step
from pyg_gmembed._kernels.lanes import WIDE, Lanes, truncated, where

_INTS = Lanes(types.int32, WIDE)
_FLOATS = Lanes(types.float32, WIDE)
_INT_VECTOR = ir.VectorType(ir.IntType(32), WIDE)
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), WIDE)

_LOG_2 = 0.6931471805599453
_MANTISSA_BITS = 23
_BIAS = 127
_ROOT_OF_HALF = 0x3F3504F3  # the bits of √½


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Each lane's number: 0, 1, 2 and so on."""
    return _INTS(), lambda *_: ir.Constant(_INT_VECTOR, list(range(WIDE)))


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Interleaving the first half of the vectors with the second, log2(WIDE) times, transposes."""
    half = WIDE // 2
    interleaved = [k // 2 + WIDE * (k % 2) for k in range(WIDE)]
    low = ir.Constant(_INT_VECTOR, interleaved)
    high = ir.Constant(_INT_VECTOR, [k + half for k in interleaved])
    for _ in range(half.bit_length()):
        vectors = [
            builder.shuffle_vector(vectors[k], vectors[k + half], mask)
            for k in range(half)
            for mask in (low, high)
        ]
    return vectors


def _tile_addresses(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    """Where a tile lies in each lane's row, and where each of its columns lies in the scratch."""
    table, rows, first, columns = args
    array = context.make_array(signature.args[0])(context, builder, table)
    width = builder.extract_value(array.shape, 1)
    in_table, in_scratch = [], []
    for lane in range(WIDE):
        row = builder.zext(builder.extract_element(rows, cgutils.int32_t(lane)), width.type)
        start = builder.gep(array.data, [builder.add(builder.mul(row, width), first)])
        in_table.append(builder.bitcast(start, _FLOAT_VECTOR.as_pointer()))
        in_scratch.append(builder.gep(columns, [builder.add(first, cgutils.intp_t(lane))]))
    return in_table, in_scratch


@intrinsic
def read_tile(_: Any, table: Any, rows: Any, first: Any, columns: Any) -> Any:
    """``columns[f] = table[rows, f]`` for the `WIDE` columns from ``first``."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        in_table, in_scratch = _tile_addresses(context, builder, signature, args)
        tiles = [builder.load(address, align=4) for address in in_table]
        for column, address in zip(_transposed(builder, tiles), in_scratch, strict=True):
            builder.store(column, address)

    return types.none(table, rows, types.intp, columns), lower


@intrinsic
def add_to_tile(_: Any, table: Any, rows: Any, first: Any, columns: Any, factor: Any) -> Any:
    """``table[rows, f] += factor * columns[f]`` for one tile. A repeated row gets every lane's."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        in_table, in_scratch = _tile_addresses(context, builder, signature, args[:4])
        moves = [builder.fmul(builder.load(address), args[4]) for address in in_scratch]
        for move, address in zip(_transposed(builder, moves), in_table, strict=True):
            builder.store(builder.fadd(builder.load(address, align=4), move), address, align=4)

    return types.none(table, rows, types.intp, columns, factor), lower


@intrinsic
def skipped(_: Any, columns: Any, count: Any) -> Any:
    """``columns[count:]``, for scratch."""
    return columns(columns, types.intp), lambda _, builder, __, args: builder.gep(args[0], args[1:])


@intrinsic
def _bits_of(_: Any, value: Any) -> Any:
    return _INTS(_FLOATS), lambda _, builder, __, args: builder.bitcast(args[0], _INT_VECTOR)


@intrinsic
def _from_bits(_: Any, bits: Any) -> Any:
    return _FLOATS(_INTS), lambda _, builder, __, args: builder.bitcast(args[0], _FLOAT_VECTOR)


@step
def minimum(a: Any, b: Any) -> Any:
    return where(a < b, a, b)


@step
def maximum(a: Any, b: Any) -> Any:
    return where(a > b, a, b)


@step
def log(value: Any) -> Any:
    """The logarithm of values from 0 up. LLVM's own would call the C library for each lane."""
    bits = _bits_of(value)
    exponent = ((bits - _ROOT_OF_HALF + (_BIAS << _MANTISSA_BITS)) >> _MANTISSA_BITS) - _BIAS
    mantissa = _from_bits(bits - (exponent << _MANTISSA_BITS))  # from √½ to √2
    t = (mantissa - 1.0) / (mantissa + 1.0)
    square = t * t
    twice_atanh = t * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))
    return twice_atanh + exponent * _LOG_2


@step
def exp(value: Any) -> Any:
    """The exponential, which saturates where float32 would overflow or underflow."""
    value = minimum(maximum(value, -87.0), 87.0)
    biased = truncated(value * (1 / _LOG_2) + (_BIAS + 0.5))
    t = value - (biased - _BIAS) * _LOG_2
    series = 1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720)))
    return (1.0 + t * (1.0 + t * (1 / 2 + t * series))) * _from_bits(biased << _MANTISSA_BITS)


@step
def power(base: Any, exponent: float) -> Any:
    """The power of bases that are not negative."""
    if exponent == 1.0:
        return base
    if exponent == 0.0:
        return base * 0.0 + 1.0
    return exp(log(base) * exponent)
