"""Operations on rows of C-contiguous float64 matrices, which kernels compile to vector instructions.

A row holds one derivative for each parameter, so it is short. LLVM's own vectoriser needs dozens of
entries before it leaves its scalar loop, and cannot know which rows a sparse product will read next.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from ...envs._checks import Floats

#: How many entries of a sparse matrix ahead of its use a row is fetched.
AHEAD = 16
_LINE = 8  # floats in a cache line


def add_row(target: Floats, i: int, weight: float, source: Floats, k: int) -> None:
    target[i] += weight * source[k]


def set_row(target: Floats, i: int, weight: float, source: Floats, k: int) -> None:
    target[i] = weight * source[k]


def fetch_row(source: Floats, k: int) -> None:
    """Start to move `source[k]` into the cache."""


def _row(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[Any, Any]:
    """The address and length of a row, given the types and values of a matrix and an index."""
    matrix = context.make_array(kinds[0])(context, builder, values[0])
    index, length = (
        context.cast(builder, values[1], kinds[1], types.intp),
        builder.extract_value(matrix.shape, 1),
    )
    return builder.gep(matrix.data, [builder.mul(index, length)]), length


def _combine(adding: bool, context: Any, builder: Any, signature: Any, values: Any) -> None:
    target, length = _row(context, builder, signature.args[:2], values[:2])
    source, _ = _row(context, builder, signature.args[3:], values[3:])
    start = length.type(0)
    for width in (4, 1):
        vector, stop = ir.VectorType(ir.DoubleType(), width), builder.and_(length, length.type(-width))
        weights = vector(None)
        for lane in range(width):
            weights = builder.insert_element(weights, values[2], cgutils.int32_t(lane))
        with cgutils.for_range_slice(builder, start, stop, length.type(width)) as (j, _):
            into, out_of = (
                builder.bitcast(builder.gep(row, [j]), vector.as_pointer()) for row in (target, source)
            )
            result = builder.fmul(weights, builder.load(out_of, align=8), flags=["contract"])
            if adding:
                result = builder.fadd(builder.load(into, align=8), result, flags=["contract"])
            builder.store(result, into, align=8)
        start = stop


def _fetch(context: Any, builder: Any, signature: Any, values: Any) -> None:
    source, length = _row(context, builder, signature.args, values)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # for reading, into every level, as data
    end = builder.add(length, length.type(_LINE - 1))  # a row need not start where a line does
    with cgutils.for_range_slice(builder, length.type(0), end, length.type(_LINE)) as (j, _):
        builder.call(prefetch, [builder.bitcast(builder.gep(source, [j]), cgutils.voidptr_t), *hints])


def _is_matrix(kind: Any) -> bool:
    return isinstance(kind, types.Array) and (kind.dtype, kind.ndim, kind.layout) == (types.float64, 2, "C")


def _type_combine(target: Any, i: Any, weight: Any, source: Any, k: Any) -> Any:
    return types.void if _is_matrix(target) and _is_matrix(source) and weight == types.float64 else None


def _type_fetch(source: Any, k: Any) -> Any:
    return types.void if _is_matrix(source) else None


_ROW = (types.Array, types.Integer)
for _function, _adding in ((add_row, True), (set_row, False)):
    extending.type_callable(_function)(lambda _: _type_combine)
    extending.lower_builtin(_function, *_ROW, types.Float, *_ROW)(partial(_combine, _adding))
extending.type_callable(fetch_row)(lambda _: _type_fetch)
extending.lower_builtin(fetch_row, *_ROW)(_fetch)
