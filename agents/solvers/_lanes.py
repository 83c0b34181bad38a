"""A number for kernels that holds `WIDTH` floats, so that one line of source serves that many games.

One 5x5 game is too small to fill a vector register, but eight games side by side fill it. Lanes add,
multiply and compare as floats do, and a float that meets them is copied to every lane. Code that
branches only through `where` and `anywhere` therefore compiles for both. Annotations call both `float`.

A kernel chooses by its argument `wide`, which is True or None, and compiles once for each. The Python
bodies below say what each function means for one lane; the rest of the file compiles them.
"""

import math
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from ...envs.checks import Floats
from ._vectors import FLOATS, LANES, MASK, SINGLES, WIDTH, WORDS, call, define, instruction, splat

Wide: TypeAlias = bool | None
FAR = 4096  # how many bytes ahead of their use `stream` fetches an array's entries


def where(condition: bool, yes: float, no: float) -> float:
    return yes if condition else no


def anywhere(condition: bool) -> bool:
    return condition


def like(sample: float, value: float) -> float:
    """`value`, as the type of `sample`. What a helper receives must have one type from the start."""
    return np.float64(value)


def lane(source: Any, g: int) -> Any:
    """Lane `g` of a number, or a view of it in an array. Floats are their own only lane."""
    return source


def width(wide: Wide) -> int:
    """The number of lanes. A kernel that asks for it, and has several, is optimised for size."""
    return 1


def empty(wide: Wide, shape: tuple[int, ...], dtype: Any) -> Any:
    """An array of `dtype`, or of lanes of it."""
    return np.empty(shape, dtype)


def zeros(wide: Wide, shape: tuple[int, ...], dtype: Any) -> Any:
    return np.zeros(shape, dtype)


def aligned(shape: tuple[int, ...]) -> Floats:
    """Zeros (*shape, WIDTH), each row of which is one cache line. For Python to give to `packed`."""
    size = WIDTH * math.prod(shape)
    room = np.zeros(size + WIDTH)
    skip = -room.ctypes.data // 8 % WIDTH
    return room[skip : skip + size].reshape(*shape, WIDTH)


def packed(floats: Floats) -> Floats:
    """C-contiguous floats (..., WIDTH), as lanes (...)."""
    return floats[..., 0]


def take(matrix: Floats, i: int, j: int) -> float:
    """`matrix[i, j : j + WIDTH]` as lanes, with zeros past the end of the row."""
    return float(matrix[i, j : j + 1].sum())


def put(matrix: Floats, i: int, j: int, value: float) -> None:
    """The reverse of `take`."""
    matrix[i, j : j + 1] = value


def down(wide: Wide, matrix: Floats, first: int, last: int, j: int) -> float:
    """`matrix[first : last + 1, j]` as lanes, the spare ones of which repeat the last."""
    return float(matrix[first, j])


def item_size(array: Any) -> int:
    """`array.itemsize`, as a constant of the compiled code."""
    return int(array.itemsize)


def fetch(array: Any, k: int) -> None:
    """Start to move entry `k` of a flattened C-contiguous array into the cache. It may be out of range."""


def stream(array: Any, first: int, end: int) -> None:
    """Fetch what lies some way after these entries. Among scattered reads, the processor would not."""


def _width(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    if signature.args[0] == types.none:
        return cgutils.intp_t(1)
    builder.function.attributes.add("optsize")  # Loops over lanes are short; unrolling only slows compiling.
    return cgutils.intp_t(WIDTH)


def _type_new(wide: Any, shape: Any, dtype: Any) -> Any:
    item = dtype.dtype if wide == types.none else {types.float64: LANES, types.float32: SINGLES}[dtype.dtype]
    result = types.Array(item, len(shape), "C", aligned=wide == types.none)
    return result(wide, types.UniTuple(types.intp, len(shape)), dtype)


def _new(cleared: bool, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """An array that starts on a cache line."""
    kind, shape = signature.return_type, cgutils.unpack_tuple(builder, values[1])
    strides = [cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in reversed(shape):
        strides.insert(0, builder.mul(length, strides[0]))
    array = context.make_array(kind)(context, builder)
    memory = context.nrt.meminfo_alloc_aligned(builder, strides[0], 64)
    data = context.nrt.meminfo_data(builder, memory)
    if cleared:
        cgutils.memset(builder, data, strides[0], 0)
    populate_array(array, builder.bitcast(data, array.data.type), shape, strides[1:], strides[-1], memory)
    return array._getvalue()


def _array(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, values[0])


def _view(context: Any, builder: Any, signature: Any, values: Any, offset: Any) -> Any:
    """The leading axes of the first argument as the return type, from `offset` of that type's items on."""
    source, kind = _array(context, builder, signature, values), signature.return_type
    view = context.make_array(kind)(context, builder)
    data = builder.gep(builder.bitcast(source.data, view.data.type), [offset])
    shape, strides = (
        cgutils.unpack_tuple(builder, axes)[: kind.ndim] for axes in (source.shape, source.strides)
    )
    populate_array(view, data, shape, strides, context.get_abi_sizeof(data.type.pointee), source.meminfo)
    if context.enable_nrt:
        context.nrt.incref(builder, kind, view._getvalue())
    return view._getvalue()


def _type_lane(kind: Any, _: Any) -> Any:
    if not isinstance(kind, types.Array):
        return types.float64(kind, types.intp)
    return (kind.copy(dtype=types.float64, layout="A") if kind.dtype == LANES else kind)(kind, types.intp)


def _lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, (source, g) = signature.args[0], values
    if not isinstance(kind, types.Array):
        return builder.extract_element(source, g) if kind == LANES else source
    return _view(context, builder, signature, values, g if kind.dtype == LANES else g.type(0))


def _type_packed(kind: Any) -> Any:
    if not (isinstance(kind, types.Array) and (kind.dtype, kind.layout) == (types.float64, "C")):
        return None
    return types.Array(LANES, kind.ndim - 1, "C", not kind.mutable, aligned=False)(kind)


def _type_part(kind: Any, i: Any, j: Any, *value: Any) -> Any:
    result, given = (types.void, (LANES,)) if value else (LANES, ())
    return result(kind, types.intp, types.intp, *given) if _type_packed(kind) and kind.ndim == 2 else None


def _part(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    matrix, i, j = _array(context, builder, signature, values), values[1], values[2]
    length = builder.extract_value(matrix.shape, 1)
    start = builder.gep(matrix.data, [builder.add(builder.mul(i, length), j)])
    inside = builder.icmp_signed("<", WORDS(list(range(WIDTH))), splat(builder, builder.sub(length, j)))
    place = (builder.bitcast(start, FLOATS.as_pointer()), cgutils.int32_t(8), inside)
    if values[3:]:
        return call(builder, f"masked.store.v{WIDTH}f64.p0", None, values[3], *place)
    return call(builder, f"masked.load.v{WIDTH}f64.p0", FLOATS, *place, FLOATS(None))


def _type_down(wide: Any, kind: Any, *_: Any) -> Any:
    item = types.float64 if wide == types.none else LANES
    return item(wide, kind, *[types.intp] * 3) if _type_packed(kind) and kind.ndim == 2 else None


def _down(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    matrix, (first, last, j) = context.make_array(signature.args[1])(context, builder, values[1]), values[2:]
    length, column = builder.extract_value(matrix.shape, 1), builder.gep(matrix.data, [j])
    if signature.return_type != LANES:
        return builder.load(builder.gep(column, [builder.mul(first, length)]))
    found = FLOATS(None)
    for g in range(WIDTH):
        row = call(builder, "smin.i64", j.type, builder.add(first, j.type(g)), last)
        entry = builder.load(builder.gep(column, [builder.mul(row, length)]))
        found = builder.insert_element(found, entry, cgutils.int32_t(g))
    return found


def _item_size(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(signature.args[0].dtype)))


def _fetch(context: Any, builder: Any, signature: Any, values: Any) -> None:
    place = builder.gep(_array(context, builder, signature, values).data, [values[1]])
    hints = map(cgutils.int32_t, (0, 3, 1))  # for reading, into every level, as data
    call(builder, "prefetch.p0", None, builder.bitcast(place, cgutils.voidptr_t), *hints)


define(like, lambda kind, _: kind(kind, kind), lambda _, __, ___, values: values[1], types.Any, types.Any)
instruction(anywhere, types.boolean(types.boolean), lambda builder, flag: flag)
instruction(
    anywhere,
    types.boolean(MASK),
    lambda builder, flags: call(builder, f"vector.reduce.or.v{WIDTH}i1", cgutils.bool_t, flags),
)


def _stream(context: Any, builder: Any, signature: Any, values: Any) -> None:
    size = _item_size(context, builder, signature, values).constant
    with cgutils.for_range_slice(builder, values[1], values[2], cgutils.intp_t(64 // size)) as (k, _):
        _fetch(context, builder, signature, (values[0], builder.add(k, k.type(FAR // size))))


for _number, _flag in ((LANES, MASK), (types.float64, types.boolean)):
    instruction(where, _number(_flag, _number, _number), lambda builder, *values: builder.select(*values))
define(width, types.intp, _width, types.Any)
for _function in (empty, zeros):
    define(_function, _type_new, partial(_new, _function is zeros), types.Any, types.Any, types.Any)
define(lane, _type_lane, _lane, types.Any, types.Integer)
define(packed, _type_packed, partial(_view, offset=cgutils.intp_t(0)), types.Array)
define(take, _type_part, _part, types.Array, types.Integer, types.Integer)
define(put, _type_part, _part, types.Array, types.Integer, types.Integer, LANES)
define(down, _type_down, _down, *[types.Any] * 5)
define(item_size, types.intp, _item_size, types.Array)
define(stream, lambda kind, *_: types.void(kind, types.intp, types.intp), _stream, *[types.Any] * 3)
define(fetch, lambda kind, _: types.void(kind, types.intp), _fetch, types.Array, types.Integer)
