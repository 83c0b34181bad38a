"""From a formula and some columns to a design matrix, and to the same columns for new rows."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..checks import Floats, affordable
from ..tables._labels import Coded, unknown
from ..tables.cells import heading
from ._syntax import Parsed, parse
from ._values import Categories, Column, Values


@dataclass(frozen=True)
class Design:
    """A formula with what it learned from its first rows. Every field is a JSON value.

    Attributes:
        intercept, absorbed: As given to `design_matrix`.
        names: The columns of the matrix.
        learned: The levels, means, scales and knots of each factor that has any.
        left_out: The formula's terms that have no column.
    """

    text: str
    intercept: bool
    absorbed: Sequence[str] | None
    names: Sequence[str]
    learned: dict[str, Any]
    left_out: Sequence[str] = ()

    def matrix(self, columns: Mapping[str, Any], rows: int | None = None) -> Floats:
        """(rows, names) for new rows. A category that the first rows did not have is an error."""
        matrix, design = _built(self, columns, rows, None)
        if list(design.names) != list(self.names):
            raise ValueError(
                f"in these rows the formula {self.text!r} gives other columns than it did at first; "
                "each column must hold numbers if it did then, and otherwise text"
            )
        return matrix


def design_matrix(
    formula: str,
    columns: Mapping[str, Any],
    weights: Floats | None = None,
    *,
    intercept: bool = True,
    absorbed: Collection[str] | None = None,
) -> tuple[Floats, Design]:
    """The (rows, k) matrix of `formula`, and the `Design` that names its columns and serves new rows.

    No part of the formula is run as code.

    Args:
        columns: A dict or a frame of numbers or text, such as `game.contexts`.
        weights: How often each row occurred, for the means and the knots; once by default.
        intercept: Whether there is one unless the formula says `- 1`.
        absorbed: If given, a constant has no effect, and nor has any term of these columns alone. Such terms
            get no column, and the other terms' categories are coded as if they had.

    Example:
        >>> columns = {"foot": ["left", "right", "right"], "minute": [10, 20, 60]}
        >>> matrix, design = design_matrix("foot + center(minute)", columns)
        >>> design.names, matrix[2].tolist()
        (('Intercept', 'foot[T.right]', 'center(minute)'), [1.0, 1.0, 30.0])
    """
    rows = _length(columns) if weights is None else len(weights)
    blank = Design(formula, intercept, None if absorbed is None else list(absorbed), (), {})
    return _built(
        blank, columns, rows, np.ones(rows) if weights is None else np.asarray(weights, dtype=float)
    )


def variables(formula: str) -> list[str]:
    """The columns that `formula` reads, as it spells them."""
    return parse(formula).variables


def matching(name: str, known: Collection[str]) -> str | None:
    """The entry of `known` that `name` means: itself, or the only one that differs in case or spacing."""
    alike = [each for each in known if heading(each) == heading(name)]
    return name if name in known else alike[0] if len(alike) == 1 else None


def _length(columns: Mapping[str, Any]) -> int:
    return max((len(getattr(column, "codes", column)) for _, column in columns.items()), default=1)


def _column(name: str, columns: Mapping[str, Any]) -> Column:
    if (found := matching(name, list(columns))) is None:
        raise ValueError(f"in the formula, {unknown('column', name, list(columns))}")
    if isinstance(column := columns[found], Coded):
        return column
    array = np.asarray(column)
    return array.astype(float, copy=False) if array.dtype.kind in "iuf" else Coded.of(array.astype(object))


def _built(
    design: Design, columns: Mapping[str, Any], rows: int | None, weights: Floats | None
) -> tuple[Floats, Design]:
    """The matrix of `design`. Given `weights`, it learns from these rows."""
    parsed, rows = parse(design.text, design.intercept), _length(columns) if rows is None else rows
    values = Values(
        {name: _column(name, columns) for name in parsed.variables}, rows, design.learned, weights
    )
    factors = {name: values.factor(node) for name, node in parsed.factors.items()}
    idle = [] if design.absorbed is None else _absorbed_terms(parsed, factors, design.absorbed)
    own = [term for term in parsed.terms if frozenset(term) not in map(frozenset, idle)]
    matrix, names = _crossed([*idle, *own], factors, rows)
    skipped = sum(map(len, names[: len(idle)]))
    has_columns = {term for term, each in zip(own, names[len(idle) :], strict=True) if each}
    return matrix[:, skipped:], replace(
        design,
        names=tuple(name for each in names[len(idle) :] for name in each),
        left_out=[":".join(term) or "1" for term in parsed.terms if term not in has_columns],
    )


def _absorbed_terms(
    parsed: Parsed, factors: dict[str, Any], absorbed: Collection[str]
) -> list[tuple[str, ...]]:
    """The terms without effect: a constant, and what is left of a term summed over the other categories."""
    terms = {frozenset[str](): tuple[str, ...]()}
    for term in parsed.terms:
        idle = tuple(name for name in term if set(parsed.columns[name]) <= set(absorbed))
        if all(isinstance(factors[name], Categories) for name in set(term) - set(idle)):
            terms.setdefault(frozenset(idle), idle)
    return sorted(terms.values(), key=len)


def _crossed(
    terms: list[tuple[str, ...]], factors: dict[str, Any], rows: int
) -> tuple[Floats, list[list[str]]]:
    """The columns of `terms` and each one's names. Categories lose a level where earlier terms span it."""
    from formulaic import SimpleFormula
    from formulaic.parser.types import Factor, Term

    widths = {name: len(own.levels if isinstance(own, Categories) else own) for name, own in factors.items()}
    widths |= {name: 1 for name, own in factors.items() if isinstance(own, np.ndarray)}
    width = sum(math.prod(map(widths.__getitem__, term)) for term in terms)
    affordable(f"a formula of up to {width:,} columns, in {rows:,} rows,", 24.0 * rows * width)
    if not terms:
        return np.zeros((rows, 0)), []
    ready = {
        name: pd.Series(pd.Categorical.from_codes(own.codes, pd.Index(own.levels)))
        if isinstance(own, Categories)
        else own
        for name, own in factors.items()
    }
    # A factor that is looked up is never evaluated, whatever its name.
    looked_up = [Term([Factor(name, eval_method="lookup") for name in term]) for term in terms if term]
    constant = [Term([Factor("1", eval_method="literal")])] * (() in terms)
    found: Any = SimpleFormula([*constant, *looked_up], _ordering="none").get_model_matrix(
        pd.DataFrame(index=range(rows)), context=ready, output="numpy", na_action="ignore"
    )
    names = [list(term.columns) for term in found.model_spec.structure]
    return np.asarray(found, dtype=float).reshape(rows, -1), names
