"""The value of a formula's factor in each row, and what its functions learn from the rows."""

import ast
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..checks import Floats, Ints, first
from ..tables._labels import Coded, listed
from ..tables.cells import folded, number, text
from ._syntax import OPERATORS, PLAIN, Call, call

#: A column of numbers, or of labels.
Column: TypeAlias = Floats | Coded
#: Knots and polynomials are learned from the rows one by one, or from this many evenly spaced among them.
LEARNING_ROWS = 200_000
#: The most columns that a spline or a polynomial may have.
MAX_BASIS = 100
#: More levels than this are measurements or ids, and a weight for each would fill the memory.
MAX_LEVELS = 1_000
MISSING = "NA"


class Categories(NamedTuple):
    """Each row's index in `levels`, of which the first is the reference."""

    codes: Ints
    levels: list[str]


@dataclass
class Values:
    """Works out syntax trees that `_syntax.parse` has checked.

    Attributes:
        learned: For each call that learns something, that as JSON values.
        weights: How often each row occurred, while `learned` is being filled; afterwards None.
    """

    columns: Mapping[str, Column]
    rows: int
    learned: dict[str, Any]
    weights: Floats | None

    def factor(self, node: ast.expr) -> Floats | dict[int, Floats] | Categories:
        """One column of numbers, the columns of a basis, or categories."""
        found = call(node) if isinstance(node, ast.Call) else None
        if found and found.name in ("poly", "bs", "cr"):
            return self._basis(ast.unparse(node), found)
        if found and found.name == "C":
            return self._categories(node, self._value(found.arguments[0]), found.settings.get("reference"))
        if not isinstance(value := self._value(node), Coded):
            return self._finite(node, value)
        if any(label[-1:].isdigit() and np.isfinite(number(label)) for label in value.labels):
            self._numbers(node, f"; or if these are categories, write C({ast.unparse(node)})")
        return self._categories(node, value, None)

    def _value(self, node: ast.expr) -> Column:
        match node:
            case ast.Name(id=name):
                return self.columns[name]
            case ast.Constant(value=str() as label):
                return Coded(np.zeros(self.rows, dtype=int), [label])
            case ast.Constant(value=int() | float() as value):
                return np.full(self.rows, float(value))
            case ast.UnaryOp(op, operand):
                return _applied(OPERATORS[type(op)], self._numbers(operand))
            case ast.BinOp(left, op, right):
                return _applied(OPERATORS[type(op)], self._numbers(left), self._numbers(right))
            case ast.Compare(left, ops, others):
                return reduce(np.multiply, map(self._compared, [left, *others], ops, others))
        assert isinstance(node, ast.Call)
        name, arguments, _ = call(node)
        if name == "I":
            return self._value(arguments[0])
        if name in PLAIN:
            return _applied(PLAIN[name], *map(self._numbers, arguments))
        if name not in ("center", "scale"):
            raise ValueError(f"{ast.unparse(node)} gives several columns, so it cannot be inside a function")
        return self._standardised(
            ast.unparse(node), name, self._finite(arguments[0], self._numbers(arguments[0]))
        )

    def _numbers(self, node: ast.expr, hint: str = "") -> Floats:
        if isinstance(value := self._value(node), Coded):
            words = [label for label in value.labels if label != MISSING and not label[-1:].isdigit()]
            odd = [label for label in value.labels if label != MISSING and np.isnan(number(label))]
            raise ValueError(
                f"{ast.unparse(node)} holds text, such as {[*odd, *words, *value.labels][0]!r}, where the "
                f"formula needs numbers. Correct it, or name it with --missing (missing= in Python){hint}"
            )
        return value

    def _compared(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Floats:
        sides = self._value(left), self._value(right)
        if not (isinstance(op, ast.Eq | ast.NotEq) and any(isinstance(side, Coded) for side in sides)):
            return _applied(OPERATORS[type(op)], self._numbers(left), self._numbers(right))
        one, other = map(_labelled, sides)
        keys: dict[str, int] = {}
        codes = [
            [keys.setdefault(folded(label), len(keys)) for label in side.labels] for side in (one, other)
        ]
        if self.weights is not None and set(codes[0]).isdisjoint(codes[1]):
            raise ValueError(
                f"{ast.unparse(left)} is never {ast.unparse(right)}: one has {listed(one.labels)}, "
                f"and the other {listed(other.labels)}"
            )
        return _applied(OPERATORS[type(op)], one.through(codes[0]), other.through(codes[1]))

    def _finite(self, node: ast.expr, value: Floats) -> Floats:
        if np.isfinite(value).all():
            return value
        (row,) = first(~np.isfinite(value))
        names = [each.id for each in ast.walk(node) if isinstance(each, ast.Name) and each.id in self.columns]
        cells = {name: _cell(self.columns[name], row) for name in names}
        if absent := [name for name, cell in cells.items() if cell == MISSING]:
            raise ValueError(
                f"{absent[0]} is missing in some rows, and the formula needs a number there. Fill them in, "
                f"or leave them out with --where '{absent[0]}!=NA' (where= in Python)"
            )
        where = ", ".join(f"{name} is {cell}" for name, cell in cells.items())
        raise ValueError(f"{ast.unparse(node)} is not a finite number{where and f' where {where}'}")

    def _categories(self, node: ast.expr, value: Column, reference: Any) -> Categories:
        name, column = ast.unparse(node), _labelled(value)
        if self.weights is not None:
            levels = list(column.merged().labels)
            if len(levels) > MAX_LEVELS:
                raise ValueError(
                    f"{name} has {len(levels):,} categories, and the limit is {MAX_LEVELS:,}; use the "
                    "column as a number, or put it in bins with --bin (bins= in Python)"
                )
            if reference is not None:
                chosen = Coded(np.zeros(1, dtype=int), [text(reference)]).within(levels)[0]
                if chosen < 0:
                    raise ValueError(f"{name} has no level {reference!r}; it has {listed(levels)}")
                levels.insert(0, levels.pop(chosen))
            self.learned[name] = {"levels": levels}
        levels = list(self.learned[name]["levels"])
        codes = column.within(levels)
        if (codes < 0).any():
            raise ValueError(
                f"{name} has the category {column.label(first(codes < 0)[0])!r}, which was not seen before "
                f"and so has no weight; the known ones are {listed(levels)}"
            )
        return Categories(codes, levels)

    def _standardised(self, name: str, function: str, value: Floats) -> Floats:
        if self.weights is not None:
            mean, total = np.average(value, weights=self.weights), self.weights.sum()
            if function == "scale" and not (total > 1 and np.ptp(value[self.weights > 0]) > 0):
                raise ValueError(f"{name} divides by the standard deviation, but the column is constant")
            squares = self.weights @ (value - mean) ** 2
            spread = np.sqrt(squares / (total - 1)) if function == "scale" else 1.0
            self.learned[name] = {"center": float(mean), "scale": float(spread)}
        return (value - float(self.learned[name]["center"])) / float(self.learned[name]["scale"])

    def _basis(self, name: str, found: Call) -> dict[int, Floats]:
        from formulaic.errors import FormulaicError
        from formulaic.transforms import TRANSFORMS

        function: Any = TRANSFORMS[found.name]
        value = self._finite(found.arguments[0], self._numbers(found.arguments[0]))
        # Without this constraint a natural spline holds a constant, and would repeat the term that it varies.
        settings: dict[str, Any] = found.settings | ({"constraints": "center"} if found.name == "cr" else {})
        try:
            size = max(settings.get("df", 0), settings.get("degree", 1), len(settings.get("knots", ())))
            if not 0 < size <= min(MAX_BASIS, np.inf if self.weights is None else len(np.unique(value)) - 1):
                raise ValueError(
                    f"it needs from 1 to {MAX_BASIS} columns, and fewer than its distinct values"
                )
            if self.weights is not None:
                state: dict[str, Any] = {}
                function(_sample(value, self.weights), **settings, _state=state)
                self.learned[name] = json.loads(json.dumps(state, default=lambda array: array.tolist()))
            basis = function(value, **settings, _state=_restored(self.learned[name]))
        except (FormulaicError, TypeError, ValueError) as error:
            cause, learned = str(error), self.learned.get(name, {})
            if "beyond" in cause and "upper_bound" in learned:
                cause = (
                    f"it covers {learned['lower_bound']:g} to {learned['upper_bound']:g}, and some values "
                    "lie outside. Fit it with a wider lower_bound and upper_bound, or use cr()"
                )
            raise ValueError(f"cannot evaluate {name}: {cause}") from None
        columns = basis.values() if isinstance(basis, dict) else np.asarray(basis).T
        return {i: self._finite(found.arguments[0], column) for i, column in enumerate(columns, 1)}


def _applied(function: Any, *columns: Any) -> Floats:
    """A function of each row, which is missing wherever an argument is."""
    with np.errstate(all="ignore"):
        return np.where(reduce(np.logical_or, map(np.isnan, columns)), np.nan, function(*columns))


def _labelled(column: Column) -> Coded:
    """A column as labels, of which NA is one."""
    column = column if isinstance(column, Coded) else Coded.of(column)
    return column.otherwise(Coded(np.zeros(len(column.codes), dtype=int), [MISSING])).take(
        np.arange(len(column.codes))
    )


def _cell(column: Column, row: int) -> str:
    return (column.label(row) if isinstance(column, Coded) else text(column[row])) or MISSING


def _sample(value: Floats, weights: Floats) -> Floats:
    """Each value as often as it occurred, in order; or `LEARNING_ROWS` of them, with both extremes."""
    distinct, codes = np.unique(value, return_inverse=True)
    reached = np.cumsum(np.bincount(codes, weights))
    size = min(max(round(reached[-1]), len(distinct)), LEARNING_ROWS)
    sample = distinct[np.searchsorted(reached, (np.arange(size) + 0.5) * reached[-1] / size)]
    sample[[0, -1]] = distinct[[0, -1]]
    return np.asarray(sample)


def _restored(state: dict[str, Any]) -> dict[str, Any]:
    """What JSON holds of a basis, with the integer keys and the array that formulaic had."""
    restored = {
        key: {int(k): each for k, each in value.items()} if isinstance(value, dict) else value
        for key, value in state.items()
    }
    return restored | ({"constraints": np.array(state["constraints"])} if "constraints" in state else {})
