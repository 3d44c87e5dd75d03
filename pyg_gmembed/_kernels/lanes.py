"""Vector registers for numba, so that code written for one problem solves `WIDTH` at once.

A *lanes* value holds one number for each problem. Operators work lane by lane, `where` takes the
place of a branch, and indexing with lanes gathers or scatters. Every function here also takes plain
numbers, so the same source runs one problem a thread on a GPU.

The solver's lanes are `WIDTH` numbers of 64 bits. Training's are `WIDE` numbers of 32 bits.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 4
WIDE = 16
_INTEGERS = {WIDTH: types.int64, WIDE: types.int32}
_FLOATS = {WIDTH: types.float64, WIDE: types.float32}


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"lanes({dtype}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def _width(*kinds: Any) -> int:
    return max(getattr(kind, "width", WIDTH) for kind in kinds)


def _holds(kind: Any, family: type) -> bool:
    return isinstance(getattr(kind, "dtype", kind), family)


def _common(*kinds: Any) -> Lanes:
    """The narrowest lanes that hold all of these numbers or lanes."""
    width = _width(*kinds)
    if any(_holds(kind, types.Float) for kind in kinds):
        return Lanes(_FLOATS[width], width)
    if all(_holds(kind, types.Boolean) for kind in kinds):
        return Lanes(types.boolean, width)
    return Lanes(_INTEGERS[width], width)


def _has_lanes(*kinds: Any) -> bool:
    return any(isinstance(kind, Lanes) for kind in kinds)


def _pack(context: Any, builder: Any, kind: Lanes, values: list[Any]) -> Any:
    vector = ir.Constant(context.get_value_type(kind), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, cgutils.int32_t(lane))
    return vector


def _unpack(builder: Any, vector: Any) -> list[Any]:
    return [
        builder.extract_element(vector, cgutils.int32_t(lane)) for lane in range(vector.type.count)
    ]


def _widen(context: Any, builder: Any, value: Any, kind: Any, to: Lanes) -> Any:
    if not isinstance(kind, Lanes):
        number = context.cast(builder, value, kind, to.dtype)
        return _pack(context, builder, to, [number] * to.width)
    if kind == to:
        return value
    if kind.dtype == types.int32:
        return builder.sitofp(value, context.get_value_type(to))
    # The solver's integers are never negative, and AVX2 has no fast way to convert signed ones.
    convert = builder.zext if _holds(to, types.Integer) else builder.uitofp
    return convert(value, context.get_value_type(to))


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *operands: Any) -> Any:
        vector = operands[0].type
        signature = ir.FunctionType(vector, [x.type for x in operands])
        symbol = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, signature, symbol), operands
        )

    return call


def _define_binary(function: Any, on_ints: Any, on_floats: Any, compares: bool = False) -> None:
    def typer(a: Any, b: Any) -> Lanes | None:
        if not _has_lanes(a, b):
            return None
        return Lanes(types.boolean, _width(a, b)) if compares else _common(a, b)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = _common(*signature.args)
        a, b = (_widen(context, builder, args[k], signature.args[k], kind) for k in range(2))
        return (on_floats if _holds(kind, types.Float) else on_ints)(builder, a, b)

    type_callable(function)(lambda _: typer)
    lower_builtin(function, Lanes, Lanes)(lower)
    for plain in (types.Number, types.Boolean):
        lower_builtin(function, Lanes, plain)(lower)
        lower_builtin(function, plain, Lanes)(lower)


def _define_unary(function: Any, instruction: Any) -> None:
    type_callable(function)(lambda _: lambda a: a if _has_lanes(a) else None)
    lower_builtin(function, Lanes)(lambda _, builder, __, args: instruction(builder, args[0]))


def _define_operators() -> None:
    build = ir.IRBuilder
    arithmetic = {
        "add": (build.add, build.fadd),
        "sub": (build.sub, build.fsub),
        "mul": (build.mul, build.fmul),
        "truediv": (None, build.fdiv),
        "pow": (None, _llvm("pow")),
        "and": (build.and_, None),
        "or": (build.or_, None),
        "xor": (build.xor, None),
        "lshift": (build.shl, None),
        "rshift": (build.lshr, None),  # unlike Python's, it fills with zeros
    }
    for name, instructions in arithmetic.items():
        _define_binary(getattr(operator, f"__{name}__"), *instructions)
        _define_binary(getattr(operator, f"__i{name}__"), *instructions)
    for name, sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        _define_binary(
            getattr(operator, name),
            lambda builder, a, b, sign=sign: builder.icmp_signed(sign, a, b),
            lambda builder, a, b, sign=sign: builder.fcmp_ordered(sign, a, b),
            compares=True,
        )
    _define_unary(operator.invert, build.not_)
    _define_unary(math.sqrt, _llvm("sqrt"))
    _define_unary(abs, _llvm("fabs"))


_define_operators()


def _addresses(context: Any, builder: Any, signature: Any, args: Any) -> tuple[list[Any], Any]:
    """Where each lane's index points, in a flat array or in that lane of some scratch."""
    holder = signature.args[0]
    indices = _unpack(builder, args[1])
    if isinstance(holder, types.Array):
        data = context.make_array(holder)(context, builder, args[0]).data
        return [builder.gep(data, [index]) for index in indices], holder.dtype
    element = holder.dtype.dtype
    rows = [builder.gep(args[0], [index]) for index in indices]
    rows = [builder.bitcast(row, context.get_value_type(element).as_pointer()) for row in rows]
    return [builder.gep(row, [cgutils.intp_t(lane)]) for lane, row in enumerate(rows)], element


@type_callable(operator.getitem)
def _type_gather(_: Any) -> Any:
    return lambda holder, index: _common(holder.dtype, index) if _has_lanes(index) else None


@lower_builtin(operator.getitem, types.Array, Lanes)
@lower_builtin(operator.getitem, types.CPointer, Lanes)
def _gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    addresses, element = _addresses(context, builder, signature, args)
    kind = signature.return_type
    values = [context.cast(builder, builder.load(a), element, kind.dtype) for a in addresses]
    return _pack(context, builder, kind, values)


@type_callable(operator.setitem)
def _type_scatter(_: Any) -> Any:
    return lambda holder, index, value: types.none if _has_lanes(index) else None


@lower_builtin(operator.setitem, types.Array, Lanes, Lanes)
@lower_builtin(operator.setitem, types.CPointer, Lanes, Lanes)
def _scatter(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    addresses, element = _addresses(context, builder, signature, args)
    for address, value in zip(addresses, _unpack(builder, args[2]), strict=True):
        builder.store(context.cast(builder, value, signature.args[2].dtype, element), address)
    return context.get_dummy_value()


def where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """``chosen if condition else otherwise``, lane by lane."""
    return chosen if condition else otherwise


@type_callable(where)
def _type_where(_: Any) -> Any:
    def typer(condition: Any, chosen: Any, otherwise: Any) -> Any:
        kind = _common(condition, chosen, otherwise)
        return kind if _has_lanes(condition) else kind.dtype

    return typer


@lower_builtin(where, types.Any, types.Any, types.Any)
def _lower_where(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.return_type
    convert = _widen if _has_lanes(kind) else lambda _, *rest: context.cast(*rest)
    options = (convert(context, builder, args[k], signature.args[k], kind) for k in (1, 2))
    return builder.select(args[0], *options)


def truncated(value: Any) -> Any:
    """``int(value)``, lane by lane."""
    return int(value)


@type_callable(truncated)
def _type_truncated(_: Any) -> Any:
    def typer(value: Any) -> Any:
        return Lanes(_INTEGERS[value.width], value.width) if _has_lanes(value) else types.int64

    return typer


@lower_builtin(truncated, types.Any)
def _lower_truncated(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.fptosi(args[0], context.get_value_type(signature.return_type))


def any_lane(condition: Any) -> bool:
    """Whether the condition holds for any of the problems."""
    return bool(condition)


type_callable(any_lane)(lambda _: lambda condition: types.boolean)


@lower_builtin(any_lane, types.Any)
def _lower_any_lane(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    if not _has_lanes(*signature.args):
        return args[0]
    bits = builder.bitcast(args[0], ir.IntType(signature.args[0].width))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@intrinsic
def lane_numbers(_: Any) -> Any:
    """The lanes value 0, 1, 2 and so on."""
    kind = Lanes(types.int64, WIDTH)
    return kind(), lambda context, *_: ir.Constant(context.get_value_type(kind), list(range(WIDTH)))


@intrinsic
def scratch_like(_: Any, example: Any, size: Any) -> Any:
    """Room on the stack for ``size`` lanes values of the example's kind. Call it outside loops."""
    kind = _common(example)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.alloca(context.get_value_type(kind), size=args[1])

    return types.CPointer(kind)(example, size), lower
