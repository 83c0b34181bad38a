"""Rows in groups: their ranks, their places and their pooled moments."""

from collections.abc import Iterable

import numpy as np

from ._checks import Bools, Floats, Ints, Pair


def places(episode: Ints) -> Ints:
    """Each row's place among the rows of its episode, from 0."""
    order = np.argsort(episode, kind="stable")
    place = np.empty_like(order)
    place[order] = np.arange(len(order)) - np.searchsorted(episode[order], episode[order])
    return place


def pooled(groups: Ints, count: Floats, mean: Floats, variance: Floats) -> Pair[Floats]:
    """Each group's mean and variance, from those of its rows. A variance is over n, not n - 1."""
    total = np.bincount(groups, count)
    share = count / np.where(total > 0, total, 1.0)[groups]
    centre = np.bincount(groups, share * mean)
    return np.asarray(centre), np.asarray(
        np.bincount(groups, share * (variance + (mean - centre[groups]) ** 2))
    )


def distinct_rows(keys: Iterable[Ints | Bools], rows: int) -> tuple[Ints, int]:
    """Each row's rank among the distinct rows of `keys`, and their number."""

    def ranked(codes: Ints, size: int) -> tuple[Ints, int]:
        if size > 4 * rows + 1024:
            distinct, ranks = np.unique(codes, return_inverse=True)
            return ranks, len(distinct)
        seen = np.zeros(size, dtype=bool)
        seen[codes] = True
        return (np.cumsum(seen) - 1)[codes], int(seen.sum())

    groups: Ints = np.zeros(rows, dtype=np.int64)
    size = 1
    for key in keys:
        low = int(key.min(initial=0))
        span = int(key.max(initial=0)) - low + 1
        digits, span = (
            ranked(key.astype(np.int64), 2**63) if span > 2**31 else (key.astype(np.int64) - low, span)
        )
        if size * span > 2**62:
            groups, size = ranked(groups, size)
        groups *= span
        groups += digits
        size *= span
    return ranked(groups, size)


def consecutive(episode: Ints, step: Ints | None) -> Pair[Ints]:
    """The rows whose episode has a later row, and for each the first such row."""
    order = np.argsort(episode, kind="stable") if step is None else np.lexsort((step, episode))
    same = episode[order[1:]] == episode[order[:-1]]
    return order[:-1][same], order[1:][same]
