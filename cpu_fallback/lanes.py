"""Vectors of eight 32-bit lanes, as values in Numba.

Numba's own vectoriser neither keeps loads aligned nor finds the instruction that multiplies pairs
of 16-bit numbers, and each costs a factor of two. These are LLVM's portable vectors, and compile
for any processor. They support ``+ - * & | ^ << >>`` with another vector or an integer, and
``abs``. Arithmetic wraps round, and ``>>`` shifts zeros in.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8
Lanes: TypeAlias = Any

# Callers of an intrinsic omit its first parameter, which Numba's annotations do not say.
intrinsic: Any = extending.intrinsic

# The element type of an array of vectors.
CELL = np.dtype([("lanes", np.uint32, LANES)])


class _Vector(types.Type):
    def __init__(self, bits: int) -> None:
        super().__init__(f"Lanes{bits}")
        self.bits = bits


def _vector_of(bits: int, count: int = 0) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), count or 32 * LANES // bits)


register_model(_Vector)(lambda manager, t: models.PrimitiveModel(manager, t, _vector_of(t.bits)))
_BYTES, _WORDS, _WIDE = _Vector(8), _Vector(32), _Vector(64)


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: _Vector) -> Any:
    if isinstance(given, _Vector):
        return value
    kind = _vector_of(wanted.bits)
    scalar = context.cast(builder, value, given, types.Integer.from_bitwidth(wanted.bits))
    first = builder.insert_element(kind(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _vector_of(32, kind.count)(None))


def _define(function: Callable[..., Any], emit: Callable[..., Any], operands: int = 2) -> None:
    """Make an operator work on vectors. Its second operand may be an integer."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        spread = partial(_as_vector, context, builder, wanted=signature.return_type)
        return emit(builder, *map(spread, values, signature.args))

    def result(a: Any, b: Any = None) -> Any:
        return a if isinstance(a, _Vector) else None

    type_callable(function)(lambda _context: result)
    lower_builtin(function, *(_Vector, types.Any)[:operands])(lower)


for _name, _emit in {
    "add": ir.IRBuilder.add,
    "sub": ir.IRBuilder.sub,
    "mul": ir.IRBuilder.mul,
    "and": ir.IRBuilder.and_,
    "or": ir.IRBuilder.or_,
    "xor": ir.IRBuilder.xor,
    "lshift": ir.IRBuilder.shl,
    "rshift": ir.IRBuilder.lshr,
}.items():
    _define(getattr(operator, f"__{_name}__"), _emit)
    _define(getattr(operator, f"__i{_name}__"), _emit)
_define(abs, lambda b, v: b.select(b.icmp_signed("<", v, v.type(0)), b.neg(v), v), 1)


def _pointer(context: Any, builder: Any, kind: Any, place: Any, to: Any) -> Any:
    array, at = place
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at], inbounds=True), to.as_pointer())


@intrinsic
def load(_typing: Any, array: Any, at: Any) -> Any:
    """Read 32 bytes from ``array[at]`` on."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values, _vector_of(32)), align=1)

    return _WORDS(array, types.intp), emit


@intrinsic
def store(_typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write 32 bytes from ``array[at]`` on."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, values[:2], values[2].type)
        builder.store(values[2], pointer, align=1)

    return types.void(array, types.intp, vector), emit


@intrinsic
def gather(_typing: Any, array: Any, starts: Any, at: Any) -> Any:
    """Read four bytes for each lane, from ``array[starts[lane] + at]`` on."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        vector, word = _vector_of(32)(None), ir.IntType(32)
        for lane in range(LANES):
            index = builder.add(builder.extract_value(values[1], lane), values[2])
            pointer = _pointer(context, builder, array, (values[0], index), word)
            vector = builder.insert_element(vector, builder.load(pointer, align=1), word(lane))
        return vector

    return _WORDS(array, starts, types.intp), emit


@intrinsic
def spread(_typing: Any, number: Any) -> Any:
    """Put an integer in every lane."""
    return _WORDS(number), lambda c, b, _s, values: _as_vector(c, b, values[0], number, _WORDS)


@intrinsic
def as_bytes(_typing: Any, vector: Any) -> Any:
    """The same bits, as 32 lanes of one byte."""
    return _BYTES(vector), lambda _c, builder, _s, values: builder.bitcast(values[0], _vector_of(8))


@intrinsic
def at_least(_typing: Any, a: Any, b: Any) -> Any:
    """All ones where ``a ≥ b`` as unsigned numbers, and zero elsewhere."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.sext(builder.icmp_unsigned(">=", *values), values[0].type)

    return a(a, b), emit


@intrinsic
def choose(_typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """``a`` where the condition is not zero, and ``b`` elsewhere."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.select(builder.icmp_signed("!=", values[0], values[0].type(0)), *values[1:])

    return a(condition, a, b), emit


@intrinsic
def dot_halves(_typing: Any, a: Any, b: Any) -> Any:
    """Multiply the lanes' signed 16-bit halves, and add each lane's two products."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        halves = (builder.bitcast(value, _vector_of(16)) for value in values)
        products = builder.mul(*(builder.sext(half, _vector_of(32, 16)) for half in halves))
        picks = (_vector_of(32)(list(range(first, 16, 2))) for first in (0, 1))
        return builder.add(*(builder.shuffle_vector(products, products, pick) for pick in picks))

    return a(a, b), emit


@intrinsic
def high_halves(_typing: Any, a: Any, b: Any) -> Any:
    """``a >> 16 | b & 0xFFFF0000``, as one shuffle."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        halves = (builder.bitcast(value, _vector_of(16)) for value in values)
        pick = _vector_of(32, 16)([k + of_b for k in range(1, 16, 2) for of_b in (0, 16)])
        return builder.bitcast(builder.shuffle_vector(*halves, pick), values[0].type)

    return a(a, b), emit


@intrinsic
def rounded_quotient(_typing: Any, a: Any, b: Any) -> Any:
    """``a / b`` in float32, rounded to the nearest integer."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        floats = ir.VectorType(ir.FloatType(), LANES)
        quotient = builder.fdiv(*(builder.sitofp(value, floats) for value in values))
        return builder.fptosi(_call(builder, "llvm.rint.v8f32", floats, quotient), values[0].type)

    return a(a, b), emit


@intrinsic
def widen(_typing: Any, vector: Any) -> Any:
    """The even and the odd lanes, as two vectors of four unsigned 64-bit numbers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = builder.bitcast(values[0], _vector_of(64))
        parts = builder.and_(wide, wide.type(0xFFFFFFFF)), builder.lshr(wide, wide.type(32))
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_WIDE, 2)(vector), emit


@intrinsic
def total(_typing: Any, vector: Any) -> Any:
    """The sum of the lanes, at their own width."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        kind = values[0].type
        return _call(
            builder, f"llvm.vector.reduce.add.v{kind.count}{kind.element}", kind.element, *values
        )

    return types.Integer.from_bitwidth(vector.bits)(vector), emit


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)
