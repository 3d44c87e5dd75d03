"""Vector registers for numba, so that code written for one problem solves `WIDTH` at once.

A *lanes* value holds one number for each problem. Operators work lane by lane, `where` takes the
place of a branch, and indexing with lanes gathers or scatters. Every function here also takes plain
numbers, so the same source runs one problem a thread on a GPU.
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


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


_BOOL, _INT, _FLOAT = _Lanes(types.boolean), _Lanes(types.int64), _Lanes(types.float64)


def _common(*kinds: Any) -> _Lanes:
    """The narrowest lanes that hold all of these numbers or lanes."""
    dtypes = [getattr(kind, "dtype", kind) for kind in kinds]
    if any(isinstance(dtype, types.Float) for dtype in dtypes):
        return _FLOAT
    return _BOOL if all(isinstance(dtype, types.Boolean) for dtype in dtypes) else _INT


def _has_lanes(*kinds: Any) -> bool:
    return any(isinstance(kind, _Lanes) for kind in kinds)


def _pack(context: Any, builder: Any, kind: _Lanes, values: list[Any]) -> Any:
    vector = ir.Constant(context.get_value_type(kind), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, cgutils.int32_t(lane))
    return vector


def _unpack(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, cgutils.int32_t(lane)) for lane in range(WIDTH)]


def _widen(context: Any, builder: Any, value: Any, kind: Any, to: _Lanes) -> Any:
    if not isinstance(kind, _Lanes):
        return _pack(context, builder, to, [context.cast(builder, value, kind, to.dtype)] * WIDTH)
    if kind == to:
        return value
    convert = builder.sitofp if kind == _INT else builder.zext if to == _INT else builder.uitofp
    return convert(value, context.get_value_type(to))


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *operands: Any) -> Any:
        signature = ir.FunctionType(operands[0].type, [x.type for x in operands])
        symbol = f"llvm.{name}.v{WIDTH}f64"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, signature, symbol), operands
        )

    return call


def _define_binary(function: Any, on_ints: Any, on_floats: Any, compares: bool = False) -> None:
    def typer(a: Any, b: Any) -> _Lanes | None:
        return None if not _has_lanes(a, b) else _BOOL if compares else _common(a, b)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = _common(*signature.args)
        a, b = (_widen(context, builder, args[k], signature.args[k], kind) for k in range(2))
        return (on_floats if kind == _FLOAT else on_ints)(builder, a, b)

    type_callable(function)(lambda _: typer)
    lower_builtin(function, _Lanes, _Lanes)(lower)
    for plain in (types.Number, types.Boolean):
        lower_builtin(function, _Lanes, plain)(lower)
        lower_builtin(function, plain, _Lanes)(lower)


def _define_unary(function: Any, instruction: Any) -> None:
    type_callable(function)(lambda _: lambda a: a if _has_lanes(a) else None)
    lower_builtin(function, _Lanes)(lambda _, builder, __, args: instruction(builder, args[0]))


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


_define_operators()


def _addresses(context: Any, builder: Any, signature: Any, args: Any) -> tuple[list[Any], Any]:
    """Where each lane's index points, in a flat array or in that lane of some scratch."""
    holder, indices = signature.args[0], _unpack(builder, args[1])
    if isinstance(holder, types.Array):
        data = context.make_array(holder)(context, builder, args[0]).data
        return [builder.gep(data, [index]) for index in indices], holder.dtype
    element = holder.dtype.dtype
    rows = [builder.gep(args[0], [index]) for index in indices]
    rows = [builder.bitcast(row, context.get_value_type(element).as_pointer()) for row in rows]
    return [builder.gep(row, [cgutils.intp_t(lane)]) for lane, row in enumerate(rows)], element


@type_callable(operator.getitem)
def _type_gather(_: Any) -> Any:
    return lambda holder, index: _common(holder.dtype) if _has_lanes(index) else None


@lower_builtin(operator.getitem, types.Array, _Lanes)
@lower_builtin(operator.getitem, types.CPointer, _Lanes)
def _gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    addresses, element = _addresses(context, builder, signature, args)
    kind = signature.return_type
    values = [context.cast(builder, builder.load(a), element, kind.dtype) for a in addresses]
    return _pack(context, builder, kind, values)


@type_callable(operator.setitem)
def _type_scatter(_: Any) -> Any:
    return lambda holder, index, value: types.none if _has_lanes(index) else None


@lower_builtin(operator.setitem, types.Array, _Lanes, _Lanes)
@lower_builtin(operator.setitem, types.CPointer, _Lanes, _Lanes)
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
        kind = _common(chosen, otherwise)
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


type_callable(truncated)(lambda _: lambda value: _INT if _has_lanes(value) else types.int64)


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
    bits = builder.bitcast(args[0], ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, 2 and so on."""
    return _INT(), lambda context, *_: ir.Constant(context.get_value_type(_INT), list(range(WIDTH)))


@intrinsic
def scratch_like(_: Any, example: Any, size: Any) -> Any:
    """Room on the stack for ``size`` lanes values of the example's kind. Call it outside loops."""
    kind = _common(example)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.alloca(context.get_value_type(kind), size=args[1])

    return types.CPointer(kind)(example, size), lower
