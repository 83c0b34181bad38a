"""One matrix game at given logits: its residual, and Newton's linear system.

The game is first reduced to its legal actions, scaled to range 1, and turned so that the seat with
more actions maximises. With that seat's logits x and policy p, and the other's y and q, the residual is

    F = [x - prior - a A q,  y - prior + b A' p].

Newton's system reduces to (I + G diag(q)) dy = r, where G = a b C' diag(p) C and C is A centred under
p and q. That matrix is similar to a positive definite one, so it needs no pivoting, and it stays
regular when probabilities underflow.

Every float here may be `_lanes` of several games. They keep the actions that are legal in any of them.
"""

import math
from typing import NamedTuple

import numpy as np

from ...envs.checks import Floats, Ints
from ..jit import allocator, helper
from ._lanes import Wide, anywhere, empty, lane, like, where
from ._products import BLOCK, add_rows, dot, times

NEVER = -1e300  # the logit of an illegal action, which no step can move

LOGITS, POLICY, RESIDUAL, STEP, PRIOR, ANCHOR, T1, T2, _T3, _T4, _PAYOFF, _PIVOT, _FACTORS = range(13)


class Work(NamedTuple):
    """One thread's scratch space."""

    payoffs: Floats
    centred: Floats
    gram: Floats
    vectors: Floats
    slots: Ints


class Reduced(NamedTuple):
    """The game in `Work.payoffs`. Its k-th action sits at `Work.slots[k]` among the original m + n."""

    rows: int
    columns: int
    a: float
    b: float
    centre: float
    unit: float  # an original payoff is centre + unit * a reduced one


@allocator
def workspace(wide: Wide, m: int, n: int) -> Work:
    long, short = max(m, n), min(m, n)
    return Work(
        empty(wide, (long, short), np.float64),
        empty(wide, (long, short), np.float64),
        empty(wide, (short, short), np.float64),
        empty(wide, (_FACTORS + 1, m + n), np.float64),
        empty(None, (m + n,), np.int64),
    )


@helper
def one_of(game: Reduced, work: Work, g: int) -> tuple[Reduced, Work]:
    """The game in lane `g`, and a view of its scratch space."""
    a, b, centre, unit = lane(game.a, g), lane(game.b, g), lane(game.centre, g), lane(game.unit, g)
    view = Work(
        lane(work.payoffs, g), lane(work.centred, g), lane(work.gram, g), lane(work.vectors, g), work.slots
    )
    return Reduced(game.rows, game.columns, a, b, centre, unit), view


@helper
def reduce(payoffs: Floats, m: int, prior: Floats, eta_0: float, eta_1: float, work: Work) -> Reduced:
    """Load `payoffs` (m * n). `prior` (m + n) is added to the logits; -inf marks an illegal action."""
    n, slots, table, kept = len(prior) - m, work.slots, work.payoffs, work.vectors[PRIOR]
    legal_0 = legal_1 = 0
    for k in range(m):
        legal_0 += anywhere(prior[k] > NEVER)
    for k in range(n):
        legal_1 += anywhere(prior[m + k] > NEVER)
    turned = legal_1 > legal_0
    rows, columns = max(legal_0, legal_1), min(legal_0, legal_1)
    count = 0
    for k in range(m + n):
        slot = k if not turned else (m + k if k < n else k - n)
        if anywhere(prior[slot] > NEVER):
            slots[count], kept[count] = slot, max(prior[slot], NEVER)
            count += 1
    low, high = like(eta_0, np.inf), like(eta_0, -np.inf)
    for i in range(rows):
        for j in range(columns):
            own, other = slots[i], slots[rows + j]
            entry = table[i, j] = payoffs[other * n + own - m if turned else own * n + other - m]
            legal = min(kept[i], kept[rows + j]) > NEVER
            low, high = min(low, where(legal, entry, np.inf)), max(high, where(legal, entry, -np.inf))
    centre, span = 0.5 * low + 0.5 * high, high - low
    unit = -span if turned else span
    shrink = where(span > 1e-300, 1.0 / unit, 0.0)
    for i in range(rows):
        for j in range(columns):
            table[i, j] = (min(max(table[i, j], low), high) - centre) * shrink
    a, b = (eta_1, eta_0) if turned else (eta_0, eta_1)
    return Reduced(rows, columns, a * span, b * span, centre, unit)


@helper
def _softmax(logits: Floats, policy: Floats) -> None:
    top = -np.inf
    for k in range(len(logits)):
        top = max(top, logits[k])
    total = 0.0
    for k in range(len(logits)):
        logits[k] -= top
        policy[k] = where(logits[k] > -200.0, math.exp(max(logits[k], -200.0)), 0.0)  # denormals are slow
        total += policy[k]
    share = 1.0 / total
    for k in range(len(logits)):
        policy[k] *= share


@helper
def _centre(vector: Floats, policy: Floats) -> None:
    mean = dot(vector, policy)
    for k in range(len(vector)):
        vector[k] -= mean


@helper
def seats(game: Reduced, vector: Floats) -> tuple[Floats, Floats]:
    return vector[: game.rows], vector[game.rows : game.rows + game.columns]


@helper
def evaluate(game: Reduced, t: float, work: Work) -> float:
    """Fill in the policies, each action's payoff and the residual at eta times `t`; return |F|^2, or inf."""
    vectors, table = work.vectors, work.payoffs
    x, y = seats(game, vectors[LOGITS])
    p, q = seats(game, vectors[POLICY])
    u, v = seats(game, vectors[_PAYOFF])
    f, g = seats(game, vectors[RESIDUAL])
    x0, y0 = seats(game, vectors[PRIOR])
    _softmax(x, p)
    _softmax(y, q)
    for j in range(len(q)):
        v[j] = 0.0
    for i in range(0, len(p), BLOCK):
        times(table, i, q, u)
        add_rows(table, i, p, v, len(v))
    for i in range(len(p)):
        f[i] = x[i] - x0[i] - t * game.a * u[i]
    for j in range(len(q)):
        g[j] = y[j] - y0[j] + t * game.b * v[j]
    _centre(f, p)
    _centre(g, q)
    error = 0.0
    for k in range(len(p) + len(q)):
        residual = vectors[RESIDUAL, k] = where(vectors[PRIOR, k] > NEVER, vectors[RESIDUAL, k], 0.0)
        error += residual * residual
    return where(error < np.inf, error, np.inf)


@helper
def _centre_payoffs(game: Reduced, work: Work) -> None:
    u, v = seats(game, work.vectors[_PAYOFF])
    mean = dot(u, work.vectors[POLICY])
    table, centred = work.payoffs, work.centred
    for i in range(len(u)):
        shift = mean - u[i]
        for j in range(len(v)):
            centred[i, j] = table[i, j] - v[j] + shift


@helper
def _factor(game: Reduced, t: float, work: Work) -> None:
    """Eliminate in I + G diag(q). What remains of G stays symmetric, so one triangle serves."""
    p, q = seats(game, work.vectors[POLICY])
    centred, gram, pivots = work.centred, work.gram, work.vectors[_PIVOT]
    size, strength = len(q), t * game.a * t * game.b
    for k in range(size):
        for j in range(k + 1):
            gram[k, j] = 0.0
    weights = work.vectors[_FACTORS, : len(p)]
    for first in range(0, len(p), BLOCK):
        rows, mass = range(np.uint64(first), np.uint64(min(first + BLOCK, len(p)))), 0.0
        for i in rows:
            mass += p[i]
        for k in range(size if anywhere(mass > 0.0) else 0):
            for i in rows:
                weights[i] = strength * p[i] * centred[i, k]
            add_rows(centred, first, weights, gram[k], k + 1)
    weights = weights[:size]
    for k in range(size - 1, -1, -1):
        for i in range(np.uint64(k + 1), np.uint64(size)):
            weights[i] = -gram[i, k] * (q[i] * pivots[i])
        for first in range(k + 1, size, BLOCK):
            add_rows(gram, first, weights, gram[k], k + 1)
        pivots[k] = 1.0 / (1.0 + max(gram[k, k], 0.0) * q[k])


@helper
def _substitute(game: Reduced, work: Work, dy: Floats) -> None:
    _, q = seats(game, work.vectors[POLICY])
    gram, pivots = work.gram, work.vectors[_PIVOT]
    for k in range(len(q) - 1, 0, -1):
        weight = dy[k] * (q[k] * pivots[k])
        for j in range(k):
            dy[j] -= gram[k, j] * weight
    for k in range(len(q)):
        total = dy[k]
        for j in range(k):
            total -= gram[k, j] * q[j] * dy[j]
        dy[k] = total * pivots[k]


@helper
def _conjugate_gradients(game: Reduced, t: float, work: Work, dy: Floats, goal: float) -> bool:
    """Solve for `dy` to a squared residual of `goal`, or leave it and say that factoring is cheaper."""
    p, q = seats(game, work.vectors[POLICY])
    size, strength, centred = len(q), t * game.a * t * game.b, work.centred
    vectors = work.vectors
    left, direction, image, found = vectors[T1, :size], vectors[T2], vectors[_T3], vectors[_T4]
    weighted, weights = vectors[_PIVOT, :size], vectors[_FACTORS, : len(p)]
    norm = 0.0
    for j in range(size):
        left[j] = direction[j] = dy[j]
        found[j] = 0.0
        norm += q[j] * dy[j] * dy[j]
    for _ in range(8 + size // 2):
        going = (dot(left, left) > goal) & (norm > 0.0)
        if not anywhere(going):
            for j in range(size):
                dy[j] = found[j] + where(norm > 0.0, 0.0, left[j])
            return True
        for j in range(size):
            weighted[j] = q[j] * direction[j]
            image[j] = direction[j]
        for first in range(0, len(p), BLOCK):
            times(centred, first, weighted, weights)
            for i in range(first, min(first + BLOCK, len(p))):
                weights[i] *= strength * p[i]
            add_rows(centred, first, weights, image, size)
        length, previous, norm = where(going, norm / dot(weighted, image), 0.0), norm, 0.0
        for j in range(size):
            found[j] += length * direction[j]
            left[j] -= length * image[j]
            norm += q[j] * left[j] * left[j]
        turn = where(going, norm / previous, 0.0)
        for j in range(size):
            direction[j] = left[j] + turn * direction[j]
    return False


@helper
def _to_columns(game: Reduced, t: float, work: Work, dx: Floats, dy: Floats) -> None:
    """Add to `dy` what a change `dx` of the rows' logits does to the columns'."""
    p, centred = work.vectors[POLICY], work.centred
    for i in range(len(dx)):
        weight = t * game.b * p[i] * dx[i]
        for j in range(len(dy)):
            dy[j] -= weight * centred[i, j]


@helper
def _to_rows(game: Reduced, t: float, work: Work, dx: Floats, dy: Floats) -> None:
    """The reverse of `_to_columns`."""
    q, centred = work.vectors[POLICY, len(dx) :], work.centred
    for i in range(len(dx)):
        total = 0.0
        for j in range(len(dy)):
            total += centred[i, j] * q[j] * dy[j]
        dx[i] += t * game.a * total


@helper
def newton_step(game: Reduced, t: float, work: Work, goal: float, reuse: bool, iterate: bool | None) -> bool:
    """Fill in the step from what `evaluate` left. Returns whether it leaves a factorisation to `reuse`.

    With `iterate`, conjugate gradients are tried first, and may leave a squared residual `goal`.
    """
    step, residual = work.vectors[STEP], work.vectors[RESIDUAL]
    for k in range(game.rows + game.columns):
        step[k] = -residual[k]
    dx, dy = seats(game, step)
    if not reuse:
        _centre_payoffs(game, work)
    _to_columns(game, t, work, dx, dy)
    direct = True
    if iterate is not None:  # noqa: SIM102  (alone, this test keeps the branch from being compiled)
        if iterate and not reuse:
            direct = not _conjugate_gradients(game, t, work, dy, goal)
    if direct:
        if not reuse:
            _factor(game, t, work)
        _substitute(game, work, dy)
    _to_rows(game, t, work, dx, dy)
    return direct


@helper
def set_logits(game: Reduced, work: Work, log_policies: Floats) -> None:
    """Take the logits from `log_policies` (m + n)."""
    for k in range(game.rows + game.columns):
        work.vectors[LOGITS, k] = max(log_policies[work.slots[k]], NEVER)


@helper
def get_policies(game: Reduced, work: Work, policies: Floats) -> None:
    """Write the probabilities that `evaluate` left to `policies` (m + n)."""
    for k in range(len(policies)):
        policies[k] = 0.0
    for k in range(game.rows + game.columns):
        policies[work.slots[k]] = work.vectors[POLICY, k]


@helper
def expected_payoff(game: Reduced, work: Work) -> float:
    """Player 0's payoff, without entropy, at the policies that `evaluate` left."""
    return game.centre + game.unit * dot(work.vectors[_PAYOFF, : game.rows], work.vectors[POLICY])


@helper
def restore(game: Reduced, work: Work, log_policies: Floats, policies: Floats) -> None:
    """`evaluate` at the equilibrium `log_policies`, and write its probabilities to `policies`."""
    set_logits(game, work, log_policies)
    evaluate(game, like(game.a, 1.0), work)
    get_policies(game, work, policies)


@helper
def linearise(game: Reduced, work: Work) -> None:
    """Prepare `respond` at the equilibrium that `restore` left."""
    _centre_payoffs(game, work)
    _factor(game, like(game.a, 1.0), work)


@helper
def respond(game: Reduced, work: Work, change: Floats, spare: Floats) -> None:
    """Turn a direct change of the logits (m + n) into the change of the QRE's log-probabilities, in place.

    One game may be given lanes of changes. Entries of illegal actions mean nothing afterwards.
    """
    size = game.rows + game.columns
    for k in range(size):
        spare[k] = change[work.slots[k]]
    (dx, dy), (p, q) = seats(game, spare), seats(game, work.vectors[POLICY])
    _centre(dx, p)
    _centre(dy, q)
    _to_columns(game, like(game.a, 1.0), work, dx, dy)
    _substitute(game, work, dy)
    _to_rows(game, like(game.a, 1.0), work, dx, dy)
    for k in range(size):
        change[work.slots[k]] = spare[k]
