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
_FLAGS = ir.VectorType(cgutils.bool_t, WIDTH)
_MANTISSA, _BIAS = WORDS([52] * WIDTH), 1023  # a float's exponent is stored above these bits, plus the bias


class _Vector(types.Type):
    """`WIDTH` values side by side, to which the Numba types `scalars` widen."""

    def __init__(self, name: str, scalars: tuple[type, ...]) -> None:
        super().__init__(name)
        self.scalars = scalars

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, self.scalars) else None


LANES, MASK = _Vector("lanes", (types.Float, types.Integer)), _Vector("mask", (types.Boolean,))


@extending.register_model(_Vector)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, FLOATS if kind == LANES else _FLAGS)  # type: ignore[no-untyped-call]


def splat(builder: Any, value: Any) -> Any:
    """`value` in every lane."""
    blank = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    first = builder.insert_element(blank, value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(cgutils.int32_t, WIDTH)(None))


def _widen(context: Any, builder: Any, kind: Any, vector: _Vector, value: Any) -> Any:
    return splat(
        builder, context.cast(builder, value, kind, types.float64 if vector == LANES else types.boolean)
    )


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(result or ir.VoidType(), [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def define(function: Any, typer: Callable[..., Any], emit: Callable[..., Any], *kinds: Any) -> None:
    """Let kernels call `function` on `kinds`. `typer` gives a signature for the arguments, or None."""
    generic = {"generic": lambda _, args, keywords: typer(*args) if len(args) == len(kinds) else None}
    infer_global(function)(type("Template", (AbstractTemplate,), generic))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if _has_vector(getattr(kind, "dtype", kind) for kind in signature.args):
            builder.function.attributes.add(
                "optsize"
            )  # these loops are short; unrolling only slows compiling
        return emit(context, builder, signature, values)

    extending.lower_builtin(function, *kinds)(lower)


def instruction(function: Any, signature: Any, emit: Callable[..., Any]) -> None:
    """Define `function` as `emit(builder, *values)`. A signature with a vector leaves plain calls alone."""

    def typer(*kinds: Any) -> Any:
        return signature if _has_vector(kinds) == _has_vector(signature.args) else None

    define(function, typer, lambda _, builder, __, values: emit(builder, *values), *signature.args)


def _has_vector(kinds: Any) -> bool:
    return any(isinstance(kind, _Vector) for kind in kinds)


def _floats(value: float) -> Any:
    return FLOATS([value] * WIDTH)


def _compare(sign: str, builder: Any, x: Any, y: Any) -> Any:
    return builder.fcmp_ordered(sign, x, y)


def _pick(sign: str, builder: Any, x: Any, y: Any) -> Any:
    return builder.select(_compare(sign, builder, y, x), y, x)


def _apply(name: str, builder: Any, x: Any) -> Any:
    return call(builder, f"{name}.v{WIDTH}f64", FLOATS, x)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """By Estrin's scheme, whose steps do not wait for each other as Horner's do."""
    terms = [_floats(each) for each in coefficients]
    while terms[1:]:
        pairs, odd = zip(terms[::2], terms[1::2], strict=False), terms[len(terms) // 2 * 2 :]
        terms, x = [builder.fadd(low, builder.fmul(high, x)) for low, high in pairs] + odd, builder.fmul(x, x)
    return terms[0]


def _exp(builder: Any, x: Any) -> Any:
    """For x from -700 to 700: a power of two, times Taylor's series in what is left."""
    whole = _apply("rint", builder, builder.fmul(x, _floats(1 / math.log(2))))
    rest = builder.fsub(x, builder.fmul(whole, _floats(math.log(2))))
    stored = builder.add(
        builder.sext(builder.fptosi(whole, ir.VectorType(cgutils.int32_t, WIDTH)), WORDS),
        WORDS([_BIAS] * WIDTH),
    )
    series = _polynomial(builder, rest, [1 / math.factorial(k) for k in range(14)])
    return builder.fmul(series, builder.bitcast(builder.shl(stored, _MANTISSA), FLOATS))


def _log(builder: Any, x: Any) -> Any:
    """For x from 1e-300 to 1e300: a power of two, and 2 atanh((r - 1) / (r + 1)) for the rest r."""
    stored = builder.lshr(builder.bitcast(builder.fmul(x, _floats(math.sqrt(2))), WORDS), _MANTISSA)
    whole = builder.sub(stored, WORDS([_BIAS] * WIDTH))
    rest = builder.bitcast(builder.sub(builder.bitcast(x, WORDS), builder.shl(whole, _MANTISSA)), FLOATS)
    ratio = builder.fdiv(builder.fsub(rest, _floats(1.0)), builder.fadd(rest, _floats(1.0)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / k for k in range(1, 23, 2)])
    powers = builder.fmul(builder.sitofp(whole, FLOATS), _floats(math.log(2)))
    return builder.fadd(powers, builder.fmul(ratio, series))


for _scalar in (types.Number, types.Boolean):
    extending.lower_cast(_scalar, _Vector)(_widen)
for _name, _method in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        instruction(_function, LANES(LANES, LANES), getattr(ir.IRBuilder, _method))
for _name, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")):
    instruction(getattr(operator, _name), MASK(LANES, LANES), partial(_compare, _sign))
instruction(operator.neg, LANES(LANES), ir.IRBuilder.fneg)
instruction(operator.and_, MASK(MASK, MASK), ir.IRBuilder.and_)
instruction(operator.or_, MASK(MASK, MASK), ir.IRBuilder.or_)
instruction(max, LANES(LANES, LANES), partial(_pick, ">"))
instruction(min, LANES(LANES, LANES), partial(_pick, "<"))
instruction(abs, LANES(LANES), partial(_apply, "fabs"))
instruction(math.sqrt, LANES(LANES), partial(_apply, "sqrt"))
instruction(math.exp, LANES(LANES), _exp)
instruction(math.log, LANES(LANES), _log)
