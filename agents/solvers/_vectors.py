"""The Numba types behind `_lanes`, and their arithmetic as LLVM vector instructions."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, config
from numba.core.typeconv.castgraph import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global

WIDTH = 1 if config.DISABLE_JIT else 8  # type: ignore[attr-defined]
FLOATS, WORDS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)
_SHORTS, _FLAGS = ir.VectorType(cgutils.int32_t, WIDTH), ir.VectorType(cgutils.bool_t, WIDTH)
_MANTISSA, _BIAS = WORDS([52] * WIDTH), 1023  # a float's exponent is stored above these bits, plus the bias


class _Vector(types.Type):
    """`WIDTH` values of the Numba type `scalar` side by side, which are `stored` as that LLVM type."""

    def __init__(self, name: str, scalar: Any, stored: Any) -> None:
        super().__init__(name)
        self.scalar, self.stored = scalar, stored

    def can_convert_from(self, context: Any, other: Any) -> Any:
        if self == MASK:
            return Conversion.safe if isinstance(other, types.Boolean) else None
        if isinstance(other, types.Float | types.Integer) or other == SINGLES:
            return Conversion.safe
        return Conversion.unsafe if other == LANES else None


LANES, MASK = _Vector("lanes", types.float64, FLOATS), _Vector("mask", types.boolean, _FLAGS)
#: Lanes in single precision. They keep it when they meet a plain number, and lose it when they meet `LANES`.
SINGLES = _Vector("singles", types.float32, ir.VectorType(ir.FloatType(), WIDTH))


@extending.register_model(_Vector)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, kind.stored)  # type: ignore[no-untyped-call]


def splat(builder: Any, value: Any) -> Any:
    """`value` in every lane."""
    blank = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    first = builder.insert_element(blank, value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, blank, _SHORTS(None))


def _convert(context: Any, builder: Any, kind: Any, vector: _Vector, value: Any) -> Any:
    if isinstance(kind, _Vector):
        return (builder.fpext if vector == LANES else builder.fptrunc)(value, vector.stored)
    return splat(builder, context.cast(builder, value, kind, vector.scalar))


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(result or ir.VoidType(), [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def define(function: Any, typer: Callable[..., Any], emit: Callable[..., Any], *kinds: Any) -> None:
    """Let kernels call `function` on `kinds`. `typer` gives a signature for the arguments, or None."""
    generic = {"generic": lambda _, args, keywords: typer(*args) if len(args) == len(kinds) else None}
    infer_global(function)(type("Template", (AbstractTemplate,), generic))
    extending.lower_builtin(function, *kinds)(emit)


def instruction(function: Any, signature: Any, emit: Callable[..., Any]) -> None:
    """Define `function` as `emit(builder, *values)`. It serves calls whose widest type is its own."""

    def typer(*kinds: Any) -> Any:
        return signature if _widest(kinds) == _widest(signature.args) else None

    define(function, typer, lambda _, builder, __, values: emit(builder, *values), *signature.args)


def _widest(kinds: Any) -> Any:
    return LANES if LANES in kinds or MASK in kinds else SINGLES if SINGLES in kinds else None


def _same(sample: Any, value: float) -> Any:
    return sample.type([value] * WIDTH)


def _divide(builder: Any, x: Any, y: Any) -> Any:
    """With flags of its own, or LLVM may move a quotient into a loop that multiplies by it."""
    return builder.fdiv(x, y, flags=("nsz",))


def _compare(sign: str, builder: Any, x: Any, y: Any) -> Any:
    return builder.fcmp_ordered(sign, x, y)


def _pick(sign: str, builder: Any, x: Any, y: Any) -> Any:
    return builder.select(_compare(sign, builder, y, x), y, x)


def _apply(name: str, builder: Any, x: Any) -> Any:
    return call(builder, f"{name}.v{WIDTH}f{64 if x.type == FLOATS else 32}", x.type, x)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """By Estrin's scheme, whose steps do not wait for each other as Horner's do."""
    terms = [_same(x, each) for each in coefficients]
    while terms[1:]:
        pairs, odd = zip(terms[::2], terms[1::2], strict=False), terms[len(terms) // 2 * 2 :]
        terms, x = [builder.fadd(low, builder.fmul(high, x)) for low, high in pairs] + odd, builder.fmul(x, x)
    return terms[0]


def _exp(builder: Any, x: Any) -> Any:
    """For x from -700 to 700, or -80 to 80 in singles: a power of two, times Taylor's series in the rest."""
    whole = _apply("rint", builder, builder.fmul(x, _same(x, 1 / math.log(2))))
    rest = builder.fsub(x, builder.fmul(whole, _same(x, math.log(2))))
    exponent = builder.fptosi(whole, _SHORTS)
    if x.type == FLOATS:
        terms, exponent, bias, bits = 14, builder.sext(exponent, WORDS), _BIAS, 52
    else:
        terms, bias, bits = 7, 127, 23
    power = builder.shl(builder.add(exponent, _same(exponent, bias)), _same(exponent, bits))
    series = _polynomial(builder, rest, [1 / math.factorial(k) for k in range(terms)])
    return builder.fmul(series, builder.bitcast(power, x.type))


def _log(builder: Any, x: Any) -> Any:
    """For x from 1e-300 to 1e300: a power of two, and 2 atanh((r - 1) / (r + 1)) for the rest r."""
    stored = builder.lshr(builder.bitcast(builder.fmul(x, _same(x, math.sqrt(2))), WORDS), _MANTISSA)
    whole = builder.sub(stored, WORDS([_BIAS] * WIDTH))
    rest = builder.bitcast(builder.sub(builder.bitcast(x, WORDS), builder.shl(whole, _MANTISSA)), FLOATS)
    ratio = builder.fdiv(builder.fsub(rest, _same(x, 1.0)), builder.fadd(rest, _same(x, 1.0)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / k for k in range(1, 23, 2)])
    powers = builder.fmul(builder.sitofp(whole, FLOATS), _same(x, math.log(2)))
    return builder.fadd(powers, builder.fmul(ratio, series))


for _source in (types.Number, types.Boolean, _Vector):
    extending.lower_cast(_source, _Vector)(_convert)
for _kind in (LANES, SINGLES):
    for _name, _emit in (
        ("add", ir.IRBuilder.fadd),
        ("sub", ir.IRBuilder.fsub),
        ("mul", ir.IRBuilder.fmul),
        ("truediv", _divide),
    ):
        for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
            instruction(_function, _kind(_kind, _kind), _emit)
    for _name, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")):
        instruction(getattr(operator, _name), MASK(_kind, _kind), partial(_compare, _sign))
    instruction(operator.neg, _kind(_kind), ir.IRBuilder.fneg)
    instruction(max, _kind(_kind, _kind), partial(_pick, ">"))
    instruction(min, _kind(_kind, _kind), partial(_pick, "<"))
    instruction(abs, _kind(_kind), partial(_apply, "fabs"))
    instruction(math.sqrt, _kind(_kind), partial(_apply, "sqrt"))
    instruction(math.exp, _kind(_kind), _exp)
instruction(operator.and_, MASK(MASK, MASK), ir.IRBuilder.and_)
instruction(operator.or_, MASK(MASK, MASK), ir.IRBuilder.or_)
instruction(math.log, LANES(LANES), _log)
