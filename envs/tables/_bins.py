"""A column of numbers as a few intervals, each of which is closed on the right."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from itertools import count as counting
from itertools import pairwise

import numpy as np

from ..checks import Floats
from ._labels import BLANK, Coded, listed
from ._table import Table
from .cells import INTERVAL

#: Enough digits to write any float without an exponent.
_EXACT = Context(prec=800)


def put_in_bins(table: Table, role: str, bins: int | Sequence[float], plays: Floats, missing: str) -> None:
    """Replace the numbers of `role` by their intervals, and note those. A blank becomes `missing`.

    Args:
        bins: The edges, or how many bins of about equal numbers of `plays` to make.
    """
    values, blank = table.parsed(role)
    table.only(~blank).numbers(role, ", since the column is put in bins")
    if not plays[~blank].any():
        raise ValueError(f"the column {table.heading(role)!r} of {table.name} has no numbers to put in bins")
    edges = _quantiles(values[~blank], plays[~blank], bins) if isinstance(bins, int) else list(bins)
    written = [np.format_float_positional(edge + 0.0, trim="-") for edge in edges]
    labels = [f"{'(' if i else '['}{low}, {high}]" for i, (low, high) in enumerate(pairwise(written))]
    table.check(
        (values < edges[0]) | (values > edges[-1]),
        role,
        lambda row: (
            f"{values[row]:g} is in no bin; widen them, perhaps to -inf or inf, or choose rows with "
            "--where (where= in Python)"
        ),
    )

    def codes(name: str) -> Coded:
        own = table.parsed(name)[0]
        found = np.where(np.isnan(own), len(labels), np.searchsorted(edges[1:-1], own))
        return Coded(found, [*labels, missing])

    binned = {name: codes(name) for name in (role, f"then_{role}") if name in table}
    totals = np.bincount(binned[role].codes, plays, len(labels) + 1)
    shown = [
        f"{label} ({n:,.0f})"
        for label, n in zip([*labels, missing], totals, strict=True)
        if n or label in labels
    ]
    ties = (
        f"; its ties allow no more than {len(labels)}" if isinstance(bins, int) and len(labels) < bins else ""
    )
    table.notes.append(
        f"The bins of {table.heading(role)}, with their plays: {listed(shown, 20, str)}{ties}."
    )
    table.columns |= binned


def _quantiles(values: Floats, plays: Floats, bins: int) -> list[float]:
    """Edges that share the plays out evenly, each with no more decimals than it needs to."""
    distinct, codes = np.unique(values, return_inverse=True)
    reached = np.cumsum(np.bincount(codes, plays))
    bins = min(bins, len(distinct) * 2)
    cuts = np.unique(np.searchsorted(reached, reached[-1] * np.arange(1, bins) / bins * (1 - 1e-12)))
    # A value that holds a whole bin's share goes in the next bin, if there is none after it.
    cuts = np.unique(cuts.clip(max=len(distinct) - 2)) if len(distinct) > 1 else cuts[:0]
    inner, most = [], 0
    for below, above in zip(distinct[cuts].tolist(), distinct[cuts + 1].tolist(), strict=True):
        decimals = next(d for d in counting() if _rounded(below, d, ROUND_CEILING) < above)
        inner.append(_rounded(below, decimals, ROUND_CEILING))
        most = max(most, decimals)
    return [_rounded(distinct[0], most, ROUND_FLOOR), *inner, _rounded(distinct[-1], most, ROUND_CEILING)]


def _rounded(value: float, decimals: int, way: str) -> float:
    return float(Decimal(repr(float(value))).quantize(Decimal(1).scaleb(-decimals), way, _EXACT))


def bin_of(table: Table, role: str, known: Sequence[str]) -> Coded:
    """The labels of `role`. If those `known` are intervals, a number stands for the one that holds it."""
    cells = table.labels(role, blanks=True)
    if not (bins := [found for found in map(INTERVAL.fullmatch, known) if found]):
        return cells
    values, codes = table.parsed(role)[0], np.full(len(table), BLANK)
    for i, found in enumerate(bins):
        above = values >= float(found[1]) if found[0][0] == "[" else values > float(found[1])
        codes[above & (values <= float(found[2]))] = i
    labels = [found[0] for found in bins]
    table.check(
        np.isfinite(values) & (codes == BLANK),
        role,
        lambda row: f"{values[row]:g} is in none of the bins that were played, {listed(labels, 20, str)}",
    )
    return Coded(codes, labels).otherwise(cells)
