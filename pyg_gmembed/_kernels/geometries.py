"""Each space's distance between two ends, and the direction in which each end lengthens it.

A routine reads the ends' raw numbers from ``a`` and ``b``, and writes their directions to
``direction_a`` and ``direction_b``. It returns the distance, the factor that turns both directions
into its gradients, and the directions' squared lengths.

A row of the table is a whole number of *tiles* of `WIDE` floats. Transposing the tiles of `WIDE`
rows gives one lanes value for each column, with a row in each lane.
"""

import math
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from pyg_gmembed._kernels.jit import step
from pyg_gmembed._kernels.lanes import WIDE, Lanes, truncated, where

_TINY = 1e-30
_MAX_RADIUS = 20.0  # float32 directions cannot tell points apart long before this

_INTS = Lanes(types.int32, WIDE)
_FLOATS = Lanes(types.float32, WIDE)
_INT_VECTOR = ir.VectorType(ir.IntType(32), WIDE)
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), WIDE)

_LOG_2 = 0.6931471805599453
_MANTISSA_BITS = 23
_BIAS = 127
_ROOT_OF_HALF = 0x3F3504F3  # the bits of √½


class NormedGeometry(NamedTuple):
    dim: int
    p: float
    directed: bool = False  # whether only the coordinates that rise from a to b count


class MixtureGeometry(NamedTuple):
    """Mixtures whose components lie in a row, so far apart that the plan is the monotone one."""

    num_components: int
    dim: int
    order: float
    gap: float
    weight_scale: float  # from raw numbers to cumulative weights, or 0 for equal weights
    mobility: float = 1.0


class HyperbolicGeometry(NamedTuple):
    dim: int
    scale: float


class SphereGeometry(NamedTuple):
    num_floats: int
    pole: float


class ProductGeometry(NamedTuple):
    """Two factors, of which the second may be a product itself."""

    first: Any
    second: Any
    first_floats: int
    num_floats: int
    first_weight: float
    second_weight: float


Geometry = NormedGeometry | MixtureGeometry | HyperbolicGeometry | SphereGeometry | ProductGeometry


@step
def _sign(value: Any) -> Any:
    return where(value > 0.0, 1.0, where(value < 0.0, -1.0, 0.0))


@step
def _normed(geometry: Any, a: Any, b: Any, direction_a: Any, direction_b: Any) -> Any:
    dim, p, directed = geometry
    zero = a[0] * 0.0
    ceiling = zero + (0.0 if directed else math.inf)
    largest = zero
    for f in range(dim):
        direction_a[f] = minimum(ceiling, a[f] - b[f])
        largest = maximum(abs(direction_a[f]), largest)

    # The direction is the gradient times a positive number, and its product with the gap is norm^p.
    product = square = zero
    shrink = 1.0 / maximum(largest, _TINY)  # keeps high powers within range
    is_taken = zero > 0.0
    for f in range(dim):
        gap = direction_a[f] * shrink
        if p == math.inf:
            is_first_largest = (abs(direction_a[f]) == largest) & ~is_taken
            is_taken |= is_first_largest
            direction = where(is_first_largest, _sign(gap), 0.0)
        else:
            direction = _sign(gap) * power(abs(gap), p - 1.0)
        product += direction * gap
        square += direction * direction
        direction_a[f] = direction
        direction_b[f] = 0.0 - direction
    norm = power(product, 1.0 / p)
    return largest * norm, norm / maximum(product, _TINY), square, square


@step
def _raised(square: Any, order: float) -> Any:
    """A length to the power ``order`` − 2, from its square."""
    if order == 1.0:
        return 1.0 / math.sqrt(maximum(square, _TINY))
    return power(square, order / 2 - 1.0)


@step
def _mixture(geometry: Any, a: Any, b: Any, direction_a: Any, direction_b: Any) -> Any:
    count, dim, order, _, weight_scale, mobility = geometry
    first_spread = count * dim
    first_weight = 2 * first_spread
    zero = a[0] * 0.0
    width = first_weight + (count if weight_scale else 0)
    for f in range(first_weight, width):
        direction_a[f] = direction_b[f] = zero

    # Lengths count in units of the largest gap, which keeps high powers within range.
    unit = zero + 1.0
    if order > 2.0:
        unit = zero + 1e-15
        for f in range(first_weight):
            unit = maximum(abs(a[f] - b[f]), unit)
    shrink = 1.0 / unit

    # Most of each component's mass stays with its partner. The directions are ∂(total) / order.
    total = zero
    for k in range(count):
        square = zero
        for f in range(k * dim, (k + 1) * dim):
            for own in (f, f + first_spread):
                direction_a[own] = (a[own] - b[own]) * shrink
                square += direction_a[own] * direction_a[own]
        raised = _raised(square, order)
        mass = zero + 1.0 / count
        if weight_scale:
            mass += _unshared(geometry, k, raised * square / order, a, b, direction_a, direction_b)
        total += mass * raised * square
        for f in range(k * dim, (k + 1) * dim):
            for own in (f, f + first_spread):
                direction_a[own] *= mass * raised
                direction_b[own] = 0.0 - direction_a[own]
    if weight_scale:
        for k in range(count - 1):
            total += _crossing(geometry, k, a, b, direction_a, direction_b)

    square_a = square_b = zero
    for f in range(width):
        m = mobility if f >= first_weight else 1.0
        square_a += direction_a[f] * direction_a[f] * m
        square_b += direction_b[f] * direction_b[f] * m
        direction_a[f] *= m
        direction_b[f] *= m
    root = power(total, 1.0 / order)
    outer = root / maximum(total, _TINY)
    return where(total > 0.0, unit * root, 0.0), outer, square_a, square_b


@step
def _unshared(
    geometry: Any, k: int, cost: Any, a: Any, b: Any, direction_a: Any, direction_b: Any
) -> Any:
    """What the cumulative weights on either side add to the mass that stays at component k."""
    count, dim, _, _, weight_scale, _ = geometry
    top = 2 * count * dim + k
    change = cost * 0.0
    pull = cost * weight_scale
    if k < count - 1:
        change += minimum(a[top], b[top])
        direction_a[top] += where(a[top] > b[top], 0.0, pull)
        direction_b[top] += where(a[top] > b[top], pull, 0.0)
    if k > 0:
        bottom = top - 1
        change -= maximum(a[bottom], b[bottom])
        direction_a[bottom] -= where(a[bottom] > b[bottom], pull, 0.0)
        direction_b[bottom] -= where(a[bottom] > b[bottom], 0.0, pull)
    return change * weight_scale


@step
def _crossing(geometry: Any, k: int, a: Any, b: Any, direction_a: Any, direction_b: Any) -> Any:
    """The cost of the mass that crosses the gap between components k and k + 1."""
    count, dim, order, gap, weight_scale, _ = geometry
    first_spread = count * dim
    boundary = 2 * first_spread + k
    excess = (a[boundary] - b[boundary]) * weight_scale
    goes_up = excess > 0.0  # from a's component k to b's k + 1
    shift = where(goes_up, -gap, gap) / math.sqrt(dim)

    square = excess * 0.0
    for f in range(k * dim, (k + 1) * dim):
        mean = _across(goes_up, a, b, f, dim) + shift
        spread = _across(goes_up, a, b, f + first_spread, dim)
        square += mean * mean + spread * spread
    raised = _raised(square, order)

    for f in range(k * dim, (k + 1) * dim):
        for own in (f, f + first_spread):
            offset = shift if own == f else shift * 0.0
            pull = abs(excess) * raised * (_across(goes_up, a, b, own, dim) + offset)
            direction_a[own] += where(goes_up, pull, 0.0)
            direction_b[own + dim] -= where(goes_up, pull, 0.0)
            direction_a[own + dim] += where(goes_up, 0.0, pull)
            direction_b[own] -= where(goes_up, 0.0, pull)
    pull = _sign(excess) * raised * square * (weight_scale / order)
    direction_a[boundary] += pull
    direction_b[boundary] -= pull
    return abs(excess) * raised * square


@step
def _across(goes_up: Any, a: Any, b: Any, f: int, dim: int) -> Any:
    return where(goes_up, a[f] - b[f + dim], a[f + dim] - b[f])


@step
def _sinh(x: Any) -> Any:
    grown = exp(x)
    series = x * (1.0 + x * x * (1 / 6 + x * x * (1 / 120)))
    return where(abs(x) < 0.25, series, 0.5 * (grown - 1.0 / grown))


@step
def _length(dim: int, x: Any) -> Any:
    square = x[0] * 0.0
    for f in range(dim):
        square += x[f] * x[f]
    return maximum(math.sqrt(square), 1e-15)


@step
def _hyperbolic(geometry: Any, a: Any, b: Any, direction_a: Any, direction_b: Any) -> Any:
    """Hyperbolic distance. Its directions are Riemannian gradients, away from the other end."""
    dim, scale = geometry
    length_a, length_b = _length(dim, a), _length(dim, b)
    shrink_a, shrink_b = 1.0 / length_a, 1.0 / length_b
    radius_a = minimum(length_a * scale, _MAX_RADIUS)
    radius_b = minimum(length_b * scale, _MAX_RADIUS)
    sinh_a, sinh_b = _sinh(radius_a), _sinh(radius_b)
    chord = length_a * 0.0  # squared, between the two directions
    for f in range(dim):
        direction_a[f] = a[f] * shrink_a - b[f] * shrink_b
        chord += direction_a[f] * direction_a[f]

    half = _sinh((radius_a - radius_b) * 0.5)
    haversine = half * half + sinh_a * sinh_b * chord * 0.25  # sinh²(distance / 2)
    sinh = math.sqrt(haversine)
    cosh = math.sqrt(haversine + 1.0)
    distance = 2.0 * where(sinh < 0.05, sinh * (1.0 - haversine / 6.0), log(sinh + cosh))

    outer = 1.0 / maximum(sinh * cosh, _TINY)
    along = half * math.sqrt(half * half + 1.0)
    outward_a = outer * (math.sqrt(sinh_a * sinh_a + 1.0) * sinh_b * chord * 0.25 + along)
    outward_b = outer * (math.sqrt(sinh_b * sinh_b + 1.0) * sinh_a * chord * 0.25 - along)
    around_a = 0.5 * outer * sinh_b * radius_a / sinh_a
    around_b = 0.5 * outer * sinh_a * radius_b / sinh_b
    for f in range(dim):
        gap = direction_a[f]
        direction_a[f] = (outward_a - around_a * chord * 0.5) * a[f] * shrink_a + around_a * gap
        direction_b[f] = (outward_b - around_b * chord * 0.5) * b[f] * shrink_b - around_b * gap
    one = distance * 0.0 + 1.0
    return distance, one * scale, one, one


@step
def _arctangent(x: Any) -> Any:
    """The arctangent of x from 0 to 1. Halving the angle twice makes the series short."""
    for _ in range(2):
        x = x / (1.0 + math.sqrt(1.0 + x * x))
    square = x * x
    return 4.0 * x * (1.0 - square * (1 / 3 - square * (1 / 5 - square * (1 / 7))))


@step
def _sphere(geometry: Any, a: Any, b: Any, direction_a: Any, direction_b: Any) -> Any:
    count, pole = geometry
    a[0] += pole
    b[0] += pole
    shrink_a, shrink_b = 1.0 / _length(count, a), 1.0 / _length(count, b)
    apart = together = a[0] * 0.0  # the squares of the unit vectors' difference and sum
    for f in range(count):
        direction_a[f] = a[f] * shrink_a - b[f] * shrink_b
        total = a[f] * shrink_a + b[f] * shrink_b
        apart += direction_a[f] * direction_a[f]
        together += total * total
    angle = 4.0 * _arctangent(math.sqrt(apart) / (math.sqrt(together) + 2.0))

    outer = 2.0 / maximum(math.sqrt(apart * together), _TINY)  # 1 / sin(angle)
    for f in range(count):
        gap = direction_a[f]
        direction_a[f] = (gap - 0.5 * apart * a[f] * shrink_a) * (outer * shrink_a)
        direction_b[f] = (0.0 - gap - 0.5 * apart * b[f] * shrink_b) * (outer * shrink_b)
    return angle, angle * 0.0 + 1.0, shrink_a * shrink_a, shrink_b * shrink_b


@step
def _product(geometry: Any, a: Any, b: Any, direction_a: Any, direction_b: Any) -> Any:
    split = geometry.first_floats
    one, factor_1, square_a1, square_b1 = measure(geometry.first, a, b, direction_a, direction_b)
    other, factor_2, square_a2, square_b2 = measure(
        geometry.second,
        skipped(a, split),
        skipped(b, split),
        skipped(direction_a, split),
        skipped(direction_b, split),
    )
    one = one * geometry.first_weight
    other = other * geometry.second_weight
    distance = math.sqrt(one * one + other * other)

    # The chain rule scales each factor's directions.
    shrink = 1.0 / maximum(distance, _TINY)
    scale_1 = one * shrink * geometry.first_weight * factor_1
    scale_2 = other * shrink * geometry.second_weight * factor_2
    for f in range(geometry.num_floats):
        scale = scale_1 if f < split else scale_2
        direction_a[f] *= scale
        direction_b[f] *= scale
    square_a = scale_1 * scale_1 * square_a1 + scale_2 * scale_2 * square_a2
    square_b = scale_1 * scale_1 * square_b1 + scale_2 * scale_2 * square_b2
    return distance, distance * 0.0 + 1.0, square_a, square_b


_ROUTINES = {
    NormedGeometry: _normed,
    MixtureGeometry: _mixture,
    HyperbolicGeometry: _hyperbolic,
    SphereGeometry: _sphere,
    ProductGeometry: _product,
}


def measure(geometry: Any, a: Any, b: Any, direction_a: Any, direction_b: Any) -> Any:
    """Call the geometry's routine. A kernel is compiled with that one alone."""
    return _ROUTINES[type(geometry)](geometry, a, b, direction_a, direction_b)


@overload(measure, jit_options={"forceinline": True, "error_model": "numpy"})
def _choose_routine(geometry: Any, a: Any, b: Any, direction_a: Any, direction_b: Any) -> Any:
    return _ROUTINES[geometry.instance_class]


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
