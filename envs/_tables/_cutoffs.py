"""Telling episodes that ended from a panel that was cut off."""

import numpy as np

from .._checks import Bools, Ints
from .._groups import distinct_rows
from ._log import Log

UNLIKELY = 1e-6


def check_not_cut(log: Log, play: list[Ints], stops: Bools, over: Bools) -> None:
    """Refuse a log whose episodes all stop at its last step, when the same play earlier often went on.

    In a stationary game the chance of an ending depends only on `play`, the state and the actions. Given
    how many rows of each such cell are `over`, the chance that its last rows all are is hypergeometric.
    `stops` marks the rows whose ending nothing explains.
    """
    if log.step is not None:
        last = log.step == log.step.max()
    elif "closes" in log.table.columns:  # a long log keeps only this mark of its last step
        last = log.table.flags("closes")
    else:
        return
    if not (over[last].all() and stops[last].any()):
        return
    from scipy.special import gammaln

    cell, size = distinct_rows(play, len(last))
    rows, ends, lasts = (np.bincount(cell, log.count * marked, size) for marked in (1, over, last))
    ways = [gammaln(count + 1) - gammaln(np.maximum(count - lasts, 0) + 1) for count in (ends, rows)]
    if np.sum(ways[0] - ways[1]) < np.log(UNLIKELY):
        raise ValueError(
            f"{lasts.sum():,.0f} episodes of {log.table.name} stop at its last step, though the same play "
            "often goes on at earlier steps, so they cannot all have ended there. Mark the rows that were "
            "cut off in a truncated column, or give a horizon if the game has a last step"
        )
