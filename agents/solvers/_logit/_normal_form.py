"""The logit equations of one game in normal form, or of one in each of the `_lanes`.

The players' actions lie side by side on one axis, of length A. Player i's are `starts[i]` to `starts[i + 1]`.
Joint actions are flat, with player 0's changing slowest; there are J. With q(x) the expected payoffs of
each action, times its player's eta, the equations in the log-probabilities x are

    x = log_softmax(offset + t drift + (held + (1 - held) t) q(x))
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ....envs.checks import Floats, Ints
from ...jit import helper
from .._lanes import Wide, anywhere, empty, like, where

#: A probability whose log is below this counts as 0, so that no product is a slow denormal number.
NEGLIGIBLE = -100.0
#: Rows are swapped only for a pivot this many times larger, since a swap in one lane delays them all.
PIVOT_GAIN = 8.0


class Work(NamedTuple):
    """A game, and the room to linearise it."""

    tables: Floats  # (N, J): each player's payoffs, with its own action changing fastest
    legal: Floats  # (A,), 1 or 0
    offset: Floats
    drift: Floats
    logs: Floats  # (A + 1,): x, then t
    policy: Floats
    gains: Floats  # (A,): q
    #: (A + 2, A). First `[b, a]` is the payoff of action a if another player takes action b. Later each row
    #: is a column of Newton's system, the last two being its right-hand sides.
    columns: Floats
    shift: Floats  # (A,): what normalising added to x
    spare: Floats  # (2, J)


@register_jitable
def workspace(wide: Wide, players: int, actions: int, cells: int) -> Work:
    rows = empty(wide, (7, actions + 1))
    legal, offset, drift = rows[0, :actions], rows[1, :actions], rows[2, :actions]
    tables, columns = empty(wide, (players + 2, cells)), empty(wide, (actions + 2, actions))
    return Work(
        tables[:players], legal, offset, drift, rows[3], rows[4], rows[5], columns, rows[6], tables[players:]
    )


@helper
def normalise(starts: Ints, work: Work) -> None:
    """Make `logs` log-probabilities, with 0 at illegal actions, and set `policy`."""
    logs, policy, legal = work.logs, work.policy, work.legal
    for i in range(len(starts) - 1):
        top, total = like(logs[0], -math.inf), like(logs[0], 0.0)
        for a in range(starts[i], starts[i + 1]):
            top = max(top, where(legal[a] > 0.0, logs[a], -math.inf))
        for a in range(starts[i], starts[i + 1]):
            below = logs[a] - top
            policy[a] = where((below > NEGLIGIBLE) & (legal[a] > 0.0), math.exp(max(below, NEGLIGIBLE)), 0.0)
            total += policy[a]
        level, share = top + math.log(total), 1.0 / total
        for a in range(starts[i], starts[i + 1]):
            work.shift[a] = -level * legal[a]
            logs[a] += work.shift[a]
            policy[a] *= share


@helper
def contract(starts: Ints, work: Work) -> None:
    """Set `gains`, and `columns` outside each player's own block, by averaging over one player at a time."""
    players, policy = len(starts) - 1, work.policy
    chances, partial = work.spare[0], work.spare[1]
    for i in range(players):
        low, own = starts[i], starts[i + 1] - starts[i]
        table = work.tables[i]
        for j in range(players):
            if j == i:
                continue
            rest, count = _joint(starts, policy, i, j + 1, chances), starts[j + 1] - starts[j]
            size = rest * own
            for b in range(count):
                block, out = table[b * size : (b + 1) * size], work.columns[starts[j] + b, low : low + own]
                _average(out, chances[:rest], block)
            _average(partial[:size], policy[starts[j] : starts[j + 1]], table)
            table = partial
        for a in range(own):
            work.gains[low + a] = table[a]


@helper
def _joint(starts: Ints, policy: Floats, skipped: int, first: int, out: Floats) -> int:
    """The probabilities of the joint actions of the players from `first` on, but one. Returns how many."""
    out[0], size = like(policy[0], 1.0), 1
    for j in range(len(starts) - 2, first - 1, -1):
        if j != skipped:
            count = starts[j + 1] - starts[j]
            for b in range(count - 1, -1, -1):
                for k in range(size):
                    out[np.uint64(b * size + k)] = policy[starts[j] + b] * out[k]
            size *= count
    return size


@helper
def _average(out: Floats, chances: Floats, rows: Floats) -> None:
    """out = chances @ rows, for flat `rows`. `out` may be the first of them."""
    size = len(out)
    for k in range(size):
        out[k] = chances[0] * rows[k]
    for b in range(1, len(chances)):
        chance = chances[b]
        for k in range(size):
            out[k] += chance * rows[np.uint64(b * size + k)]


@helper
def assemble(starts: Ints, work: Work, held: float) -> float:
    """Turn `columns` into Newton's system, for the step at fixed t and for dx/dt. Returns the residual."""
    columns, policy, legal = work.columns, work.policy, work.legal
    actions, t = len(legal), work.logs[len(legal)]
    gain = held + (1.0 - held) * t
    for a in range(actions):
        columns[actions, a] = work.offset[a] + t * work.drift[a] + gain * work.gains[a] - work.logs[a]
        columns[actions + 1, a] = work.drift[a] + (1.0 - held) * work.gains[a]
    for i in range(len(starts) - 1):
        low, high = np.uint64(starts[i]), np.uint64(starts[i + 1])
        for b in range(actions + 2):
            column = columns[b]
            if starts[i] <= b < starts[i + 1]:
                for a in range(low, high):
                    column[a] = like(t, 0.0)
                column[b] = like(t, 1.0)
            else:  # The derivative of log_softmax takes off the player's mean.
                mean, factor = like(t, 0.0), -gain * policy[b] if b < actions else like(t, 1.0)
                for a in range(low, high):
                    mean += policy[a] * column[a]
                for a in range(low, high):
                    column[a] = (column[a] - mean) * factor * legal[a]
    residual = total = like(t, 0.0)
    for a in range(actions):
        residual, total = max(residual, abs(columns[actions, a])), total + columns[actions, a]
    return where(abs(total) < math.inf, residual, math.inf)


@helper
def eliminate(columns: Floats, known: int) -> float:
    """Solve the system in `columns`, in its last two. Returns the sign of its determinant.

    Its first `known` rows and columns, which are player 0's, meet in an identity matrix.
    """
    size = columns.shape[1]
    sign = like(columns[0, 0], 1.0)
    for c in range(known, size + 2):
        _subtract(columns, c, 0, known, known)
    for k in range(known, size):
        for r in range(k + 1, size):
            swap = abs(columns[k, r]) > PIVOT_GAIN * abs(columns[k, k])
            if anywhere(swap):
                sign = where(swap, -sign, sign)
                for c in range(k, size + 2):
                    upper, lower = columns[c, k], columns[c, r]
                    columns[c, k], columns[c, r] = where(swap, lower, upper), where(swap, upper, lower)
        sign = where(columns[k, k] < 0.0, -sign, sign)
        inverse = 1.0 / columns[k, k]
        for c in range(k + 1, size + 2):
            columns[c, k] *= inverse
            _subtract(columns, c, k, k + 1, k + 1)
    first, second = columns[size], columns[size + 1]
    for k in range(size - 1, known - 1, -1):
        column, x, y = columns[k], first[k], second[k]
        for r in range(k):
            first[r] -= x * column[r]
            second[r] -= y * column[r]
    return sign


@helper
def _subtract(columns: Floats, c: int, first: int, end: int, low: int) -> None:
    """From row `low` of column `c` down, subtract each column from `first` to `end` times c's entry there."""
    out, rows = columns[c], range(np.uint64(low), np.uint64(columns.shape[1]))
    while first + 4 <= end:  # Four at a time, so that `out` is stored a quarter as often.
        p, q, r, s = columns[first], columns[first + 1], columns[first + 2], columns[first + 3]
        w, x, y, z = out[first], out[first + 1], out[first + 2], out[first + 3]
        for k in rows:
            out[k] -= w * p[k] + x * q[k] + y * r[k] + z * s[k]
        first += 4
    for j in range(first, end):
        p, w = columns[j], out[j]
        for k in rows:
            out[k] -= w * p[k]
