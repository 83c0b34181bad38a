"""Rows in groups: their ranks, their places and their pooled moments."""

from collections.abc import Iterable

import numpy as np

from .checks import Bools, Floats, Ints, Pair


def places(episode: Ints) -> Ints:
    """Each row's place among the rows of its episode, from 0."""
    order, same = _in_order(episode, None)
    index = np.arange(len(episode))
    place = np.zeros_like(index)
    place[order[1:]] = index[1:] - np.maximum.accumulate(np.where(same, 0, index[1:]))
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


def next_rows(episode: Ints, step: Ints | None) -> Ints:
    """For each row the next one of its episode, or -1."""
    order, same = _in_order(episode, step)
    after = np.full(len(episode), -1)
    after[order[:-1]] = np.where(same, order[1:], -1)
    return after


def _in_order(episode: Ints, step: Ints | None) -> tuple[Ints, Bools]:
    """The rows episode by episode and step by step, ties as they come; and which lead on in an episode."""
    order, same = np.arange(len(episode)), episode[1:] == episode[:-1]
    if step is None or not (same & (step[1:] < step[:-1])).any():
        # Most logs list one episode after another, so that no id begins two runs of rows.
        ids = np.sort(np.append(episode[:1], episode[1:][~same]))
        if (ids[1:] != ids[:-1]).all():
            return order, same
    # Sorting numbers is several times quicker than finding their order, so each carries its row.
    ranks, _ = distinct_rows([episode] if step is None else [episode, step], len(episode))
    bits = len(episode).bit_length()
    order = np.sort(ranks << bits | order) & ((1 << bits) - 1)
    ordered = episode[order]
    return order, ordered[1:] == ordered[:-1]
