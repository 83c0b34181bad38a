"""Indexing and loops, which are most of a kernel, in a third of the LLVM instructions that Numba uses.

The meaning is Numba's. Fewer instructions are quicker to write, to parse and to optimise.
"""

# mypy: disable-error-code="no-untyped-call"

from typing import Any

from numba import types
from numba.core import cgutils, lowering
from numba.core.ir_utils import get_definition, guard
from numba.np.arrayobj import load_item, store_item


class Lower(lowering.Lower):
    """Numba's translation to LLVM, with short ways for `array[i, j]` and for `for i in range(...)`."""

    def lower_getitem(self, wanted: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if not self._is_plain(array, signature):
            return super().lower_getitem(wanted, expression, array, index, signature)
        place, (source, _), kind = (
            self._locate(array, index, signature),
            signature.args,
            signature.return_type,
        )
        if len(_axes(signature)) < source.ndim:
            found = self._last_axes(self.loadvar(array.name), source, kind, place)
        else:
            found = load_item(self.context, self.builder, source, place)
        self.incref(kind, found)
        return self.context.cast(self.builder, found, kind, wanted)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        kind, _, given = signature.args
        if not (self._is_plain(array, signature) and len(_axes(signature)) == kind.ndim):
            return super().lower_setitem(array, index, value, signature)
        item = self.context.cast(self.builder, self._cast_var(value, given), given, kind.dtype)
        return store_item(self.context, self.builder, kind, item, self._locate(array, index, signature))

    def lower_expr(self, wanted: Any, expression: Any) -> Any:
        if expression.op == "getiter" and self._counts_up(expression.value):
            return self._start_loop(self.loadvar(expression.value.name))
        if expression.op == "iternext" and isinstance(
            self.typeof(expression.value.name), types.RangeIteratorType
        ):
            return self._next_in_loop(self.loadvar(expression.value.name))
        return super().lower_expr(wanted, expression)

    def delvar(self, name: str) -> None:
        """Without reference counts, the end of a variable needs no code."""
        if self.context.enable_nrt:
            super().delvar(name)

    def _is_plain(self, array: Any, signature: Any) -> bool:
        """Whether this indexes an array of numbers by whole numbers alone."""
        kind, axes = self.typeof(array.name), _axes(signature)
        if self.context.enable_boundscheck:  # NUMBA_BOUNDSCHECK=1
            return False
        if type(kind) is not types.Array or isinstance(kind.dtype, types.Record) or not axes:
            return False
        return all(isinstance(axis, types.Integer) for axis in axes)

    def _locate(self, variable: Any, index: Any, signature: Any) -> Any:
        """A pointer to the entry, or to the first of those that are left by too few indices."""
        (kind, key), axes, builder = signature.args[:2], _axes(signature), self.builder
        array, given = self.loadvar(variable.name), self._cast_var(index, key)
        indices = cgutils.unpack_tuple(builder, given) if isinstance(key, types.BaseTuple) else [given]
        field, contiguous = self.context.data_model_manager[kind].get_field_position, kind.layout == "C"
        data, offset = builder.extract_value(array, field("data")), None
        for k in range(kind.ndim if contiguous else len(axes)):
            length = builder.extract_value(array, [field("shape"), k])
            if k and contiguous:
                offset = builder.mul(offset, length)
            if k < len(axes):
                at = self.context.cast(builder, indices[k], axes[k], types.intp)
                if axes[k].signed:
                    at = builder.select(cgutils.is_neg_int(builder, at), builder.add(at, length), at)
                if not contiguous:
                    at = builder.mul(at, builder.extract_value(array, [field("strides"), k]))
                offset = builder.add(offset, at) if k else at
        if contiguous:
            return builder.gep(data, [offset], inbounds=True)
        return builder.bitcast(builder.gep(builder.bitcast(data, cgutils.voidptr_t), [offset]), data.type)

    def _last_axes(self, array: Any, source: Any, kind: Any, data: Any) -> Any:
        """A view of type `kind`, from `data` on."""
        builder, view, size = self.builder, self.context.get_value_type(kind)(None), None
        field = self.context.data_model_manager[kind].get_field_position
        for name in ("meminfo", "parent", "itemsize"):
            view = builder.insert_value(view, builder.extract_value(array, field(name)), field(name))
        for k in range(kind.ndim):
            for name in ("strides", "shape"):
                length = builder.extract_value(array, [field(name), source.ndim - kind.ndim + k])
                view = builder.insert_value(view, length, [field(name), k])
            size = builder.mul(size, length) if k else length
        return builder.insert_value(builder.insert_value(view, size, field("nitems")), data, field("data"))

    def _counts_up(self, variable: Any) -> bool:
        """Whether this is a `range` without a step."""
        call = guard(get_definition, self.func_ir, variable)
        if getattr(call, "op", None) != "call" or call.vararg or len(call.args) > 2:
            return False
        return getattr(self.typeof(call.func.name), "typing_key", None) is range

    def _start_loop(self, bounds: Any) -> Any:
        """Numba's iterator: where the next index is kept, the stop, the step, and where the count is kept."""
        builder = self.builder
        start, stop, step = (builder.extract_value(bounds, k) for k in range(3))
        at, left = cgutils.alloca_once(builder, start.type), cgutils.alloca_once(builder, start.type)
        builder.store(start, at)
        builder.store(builder.sub(stop, start), left)
        return cgutils.make_anonymous_struct(builder, (at, stop, step, left))

    def _next_in_loop(self, iterator: Any) -> Any:
        """The next index, and whether there is one."""
        builder = self.builder
        at, step, left = (builder.extract_value(iterator, k) for k in (0, 2, 3))
        index, count = builder.load(at), builder.load(left)
        builder.store(builder.add(index, step), at)
        builder.store(builder.sub(count, count.type(1), flags=["nsw"]), left)
        return cgutils.make_anonymous_struct(builder, (index, builder.icmp_signed(">", count, count.type(0))))


def _axes(signature: Any) -> tuple[Any, ...]:
    key = signature.args[1]
    return key.types if isinstance(key, types.Tuple | types.UniTuple) else (key,)
