"""A cheap start for Newton's method: the seats take turns to move their logits part of the way to a response.

This is successive over-relaxation (Young 1954) on the logit equations. If s is the largest singular value of
their coupling, the best share of the way is 2 / (1 + sqrt(1 + s^2)), and errors then shrink about as fast as
under conjugate gradients. s is estimated as for a random matrix, so in another game the turns may lead
nowhere. Newton's method judges the result, and single precision is enough.
"""

import math
from typing import NamedTuple

import numpy as np

from ...envs.checks import Floats
from ..jit import allocator, helper
from ._lanes import Wide, anywhere, empty, like, where
from ._matrix import ANCHOR, PRIOR, Reduced, Work, seats
from ._products import BLOCK, add_rows, times

REACH = 16.0  # eta times the payoffs' standard deviation, past which a turn gains too little
MARGIN = (
    1.28  # on the estimate of s: too long a move circles the QRE for ever, and a short one is only slower
)
PURE = 0.8  # how much of the coupling a pure strategy takes away; all of it would let the move be a whole one
ROUND = 3  # turns between two estimates of s, and between two looks at the progress
#: A round must leave at most this share of |F|^2. Larger games get more, as their Newton steps cost more.
PROGRESS, ROUNDS, ROUNDS_PER_ACTION = 0.8, 5, 0.2
FINEST = 1e-11  # the mean square of the residual that single precision allows

_LOGITS, _WEIGHTS, _PAYOFFS, _PRIOR = range(4)


class Rough(NamedTuple):
    """Scratch space in single precision."""

    payoffs: Floats
    vectors: Floats


@allocator
def workspace(wide: Wide, m: int, n: int) -> Rough:
    return Rough(empty(wide, (max(m, n), min(m, n)), np.float32), empty(wide, (4, m + n), np.float32))


@helper
def _turn(vectors: Floats, low: int, high: int, gain: float, share: float) -> tuple[float, float, float]:
    """Move one seat's logits, and weigh its actions.

    Returns |F|^2 before the move, what turns the weights into probabilities, and this seat's part in s.
    """
    error = total = squares = like(share, 0.0)
    top, floor = like(share, -np.inf), like(share, -30.0)
    for k in range(np.uint64(low), np.uint64(high)):
        residual = gain * vectors[_PAYOFFS, k] - vectors[_LOGITS, k]
        vectors[_LOGITS, k] += share * residual
        logit = vectors[_WEIGHTS, k] = vectors[_LOGITS, k] + vectors[_PRIOR, k]
        vectors[_PAYOFFS, k], top, error = 0.0, max(top, logit), error + residual * residual
    for k in range(np.uint64(low), np.uint64(high)):
        weight = vectors[_WEIGHTS, k] = math.exp(max(vectors[_WEIGHTS, k] - top, floor))
        total, squares = total + weight, squares + weight * weight
    squares /= total * total
    return error, like(share, 1.0 / total), like(share, math.sqrt(squares * (1.0 - PURE * squares)))


@helper
def relax(game: Reduced, work: Work, rough: Rough) -> tuple[float, float]:
    """Write logits to the anchor. Returns the share of eta that they are for, and about their |F|^2."""
    (table, vectors), rows, size = rough, game.rows, game.rows + game.columns
    mean = square = zero = like(table[0, 0], 0.0)
    for i in range(rows):
        for j in range(game.columns):
            entry = table[i, j] = like(zero, work.payoffs[i, j])
            mean, square = mean + entry, square + entry * entry
    cells = rows * game.columns
    strength = math.sqrt(game.a * game.b * max(square / cells - mean * mean / (cells * cells), 0.0))
    t = min(1.0, REACH / strength)
    for k in range(size):
        vectors[_LOGITS, k], vectors[_PAYOFFS, k] = 0.0, 0.0
        vectors[_WEIGHTS, k], vectors[_PRIOR, k] = 1.0, max(work.vectors[PRIOR, k], -1e30)
    (p, q), (u, v) = seats(game, vectors[_WEIGHTS]), seats(game, vectors[_PAYOFFS])
    a, b, scale = like(zero, t * game.a), like(zero, -t * game.b), like(zero, MARGIN * t * strength)
    weight, norms = like(zero, 1 / len(q)), like(zero, math.sqrt(1 / len(p)) + math.sqrt(1 / len(q)))
    error, before = like(zero, np.inf), like(t, np.inf)
    for _ in range(ROUNDS + int(ROUNDS_PER_ACTION * game.columns)):
        share = like(zero, 2.0 / (1.0 + math.sqrt(1.0 + scale * norms * scale * norms)))
        for _ in range(ROUND):
            for i in range(0, rows, BLOCK):
                times(table, i, q, u)
            error, weight, own = _turn(vectors, 0, rows, a * weight, share)
            for i in range(0, rows, BLOCK):
                add_rows(table, i, p, v, len(v))
            other, weight, theirs = _turn(vectors, rows, size, b * weight, share)
            error, norms = error + other, own + theirs
        going = (error > FINEST * size) & (error < PROGRESS * before)
        if not anywhere(going):
            break
        before = where(going, error, 0.0)  # A game that has stalled does not hold up the others again.
    for k in range(size):
        work.vectors[ANCHOR, k] = work.vectors[PRIOR, k] + vectors[_LOGITS, k]
    return t, like(t, error)
