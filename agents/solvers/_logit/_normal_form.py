"""The logit equations of one game in normal form, or of one in each of the `_lanes`.

The players' actions lie side by side on one axis, of length A. Player i's are `starts[i]` to `starts[i + 1]`.
Joint actions are flat, with player 0's changing slowest; there are J. With q(x) the expected payoffs of
each action, times its player's eta, the equations in the log-probabilities x are

    x = log_softmax(offset + t drift + (held + (1 - held) t) q(x))
"""

import math
from typing import NamedTuple

import numpy as np

from ....envs.checks import Floats, Ints
from ...jit import allocator, helper
from .._lanes import Wide, anywhere, like, where, zeros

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
    #: (A + 3, A). First `[b, a]` is the payoff of action a if another player takes action b. Later each row
    #: is a column of Newton's system, then its two right-hand sides, then a spare for `_subtract`.
    columns: Floats
    shift: Floats  # (A,): what normalising added to x
    spare: Floats  # (2, J)


@allocator
def workspace(wide: Wide, players: int, actions: int, cells: int) -> Work:
    rows = zeros(wide, (7, actions + 1), np.float64)  # idle lanes must hold numbers too
    legal, offset, drift = rows[0, :actions], rows[1, :actions], rows[2, :actions]
    tables = zeros(wide, (players + 2, cells), np.float64)
    columns = zeros(wide, (actions + 3, actions), np.float64)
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
    scratch, partial = work.spare[0], work.spare[1]
    for i in range(players):
        low, own = starts[i], starts[i + 1] - starts[i]
        table = work.tables[i]
        for j in range(players):
            if j == i:
                continue
            size = len(table) // (starts[j + 1] - starts[j])
            for b in range(starts[j + 1] - starts[j]):
                block = table[b * size : (b + 1) * size]
                for k in range(j + 1, players):
                    if k != i:
                        rest = scratch[: len(block) // (starts[k + 1] - starts[k])]
                        _average(rest, policy[starts[k] : starts[k + 1]], block)
                        block = rest
                out = work.columns[starts[j] + b, low : low + own]
                for a in range(own):
                    out[a] = block[a]
            _average(partial[:size], policy[starts[j] : starts[j + 1]], table)
            table = partial[:size]
        for a in range(own):
            work.gains[low + a] = table[a]


@helper
def _average(out: Floats, chances: Floats, rows: Floats) -> None:
    """out = chances @ rows, for flat `rows`. `out` may be the first of them."""
    size, done = len(out), 1
    for k in range(size):
        out[k] = chances[0] * rows[k]
    while done + 4 <= len(chances):  # Four at a time, so that `out` is stored a quarter as often.
        w, x, y, z = chances[done], chances[done + 1], chances[done + 2], chances[done + 3]
        first, apart = np.uint64(done * size), np.uint64(size)
        second, third, fourth = first + apart, first + apart + apart, first + apart + apart + apart
        for a in range(apart):
            out[a] += w * rows[first + a] + x * rows[second + a] + y * rows[third + a] + z * rows[fourth + a]
        done += 4
    for b in range(done, len(chances)):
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
    """Solve the system in `columns`, in its right-hand sides. Returns its determinant.

    Its first `known` rows and columns, which are player 0's, meet in an identity matrix.
    """
    size = columns.shape[1]
    determinant = like(columns[0, 0], 1.0)
    for r in range(size):
        columns[size + 2, r] = like(determinant, 0.0)
    for c in range(known, size + 2, 2):
        _subtract(columns, c, 0, known, known)
    for k in range(known, size):
        for r in range(k + 1, size):
            swap = abs(columns[k, r]) > PIVOT_GAIN * abs(columns[k, k])
            if anywhere(swap):
                determinant = where(swap, -determinant, determinant)
                for c in range(k, size + 2):
                    upper, lower = columns[c, k], columns[c, r]
                    columns[c, k], columns[c, r] = where(swap, lower, upper), where(swap, upper, lower)
        determinant *= columns[k, k]
        inverse = 1.0 / columns[k, k]
        for c in range(k + 1, size + 2, 2):
            columns[c, k] *= inverse
            columns[c + 1, k] *= inverse
            _subtract(columns, c, k, k + 1, k + 1)
    first, second = columns[size], columns[size + 1]
    for k in range(size - 1, known - 1, -1):
        column, x, y = columns[k], first[k], second[k]
        for r in range(k):
            first[r] -= x * column[r]
            second[r] -= y * column[r]
    return determinant


@helper
def _subtract(columns: Floats, c: int, first: int, end: int, low: int) -> None:
    """From row `low` down, subtract from column `c` each column from `first` to `end`, times c's entry there.

    Column c + 1 is done with it, and four columns are subtracted at once, to spare loads and stores.
    """
    one, two, rows = columns[c], columns[c + 1], range(np.uint64(low), np.uint64(columns.shape[1]))
    while first + 4 <= end:
        p, q, r, s = columns[first], columns[first + 1], columns[first + 2], columns[first + 3]
        a, b = one[first : first + 4], two[first : first + 4]
        a0, a1, a2, a3, b0, b1, b2, b3 = a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]
        for k in rows:
            w, x, y, z = p[k], q[k], r[k], s[k]
            one[k] -= a0 * w + a1 * x + a2 * y + a3 * z
            two[k] -= b0 * w + b1 * x + b2 * y + b3 * z
        first += 4
    for j in range(first, end):
        p, a0, b0 = columns[j], one[j], two[j]
        for k in rows:
            w = p[k]
            one[k] -= a0 * w
            two[k] -= b0 * w
