"""The QRE of one matrix game, by damped Newton on logits with continuation in eta.

The game is first reduced to its legal actions, scaled to range 1, and turned so that the seat with
more actions maximises. With that seat's logits x and policy p, and the other's y and q, the residual is

    F = [x - prior - a A q,  y - prior + b A' p].

Newton's system reduces to (I + G diag(q)) dy = r, where G = a b C' diag(p) C and C is A centred under
p and q. That matrix is similar to a positive definite one, so it needs no pivoting, and it stays
regular when probabilities underflow.
"""

import math
from typing import NamedTuple

import numpy as np

from ...envs._checks import Floats, Ints
from .._jit import helper, kernel
from ._rows import add_row, set_row

FIRST_SCALE = 12.0  # eta * range at which Newton starts from uniform play
GROWTH = 5.0  # the largest factor between two etas on the path
LOOSE, CLOSE = 0.25, 1e-8  # on the path: the mean square of the residual at first, |F|^2 after a stall
STAGE_STEPS = 10
STIFF = 100.0  # eta * range from which common actions move in probability, not in logit
ITERATIVE_FROM = 10  # actions from which conjugate gradients beat a factorisation

_LOGITS, _POLICY, _PAYOFF, _RESIDUAL, _STEP, _PRIOR, _ANCHOR, _PIVOT, _T1, _T2, _T3, _T4 = range(12)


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


class Path(NamedTuple):
    """Progress along the path in eta, as shares of the game's own eta."""

    t: float  # the next to try
    reached: float  # the last that was on the path, or 0
    growth: float
    slack: float  # the |F|^2 that counts as on the path
    start: float


@kernel
def workspace(m: int, n: int) -> Work:
    long, short = max(m, n), min(m, n)
    return Work(
        np.empty((long, short)),
        np.empty((long, short)),
        np.empty((short, short)),
        np.empty((12, m + n)),
        np.empty(m + n, np.int64),
    )


@helper
def reduce(payoffs: Floats, prior: Floats, eta_0: float, eta_1: float, work: Work) -> Reduced:
    """Load `payoffs` (m, n). `prior` (m + n) is added to the logits; -inf marks an illegal action."""
    m, n = payoffs.shape
    slots, table = work.slots, work.payoffs
    legal_0 = legal_1 = 0
    for k in range(m):
        legal_0 += prior[k] > -np.inf
    for k in range(n):
        legal_1 += prior[m + k] > -np.inf
    turned = legal_1 > legal_0
    rows, columns = max(legal_0, legal_1), min(legal_0, legal_1)
    count = 0
    for k in range(m + n):
        slot = k if not turned else (m + k if k < n else k - n)
        if prior[slot] > -np.inf:
            slots[count] = slot
            work.vectors[_PRIOR, count] = prior[slot]
            count += 1
    low, high = np.inf, -np.inf
    for i in range(rows):
        for j in range(columns):
            own, other = slots[i], slots[rows + j]
            entry = payoffs[other, own - m] if turned else payoffs[own, other - m]
            table[i, j] = entry
            low, high = min(low, entry), max(high, entry)
    centre, span = 0.5 * low + 0.5 * high, high - low
    unit = -span if turned else span
    shrink = 1.0 / unit if span > 1e-300 else 0.0
    for i in range(rows):
        for j in range(columns):
            table[i, j] = (table[i, j] - centre) * shrink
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
        policy[k] = math.exp(logits[k]) if logits[k] > -200.0 else 0.0  # denormals are slow
        total += policy[k]
    share = 1.0 / total
    for k in range(len(logits)):
        policy[k] *= share


@helper
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@helper
def _centre(vector: Floats, policy: Floats) -> None:
    mean = dot(vector, policy)
    for k in range(len(vector)):
        vector[k] -= mean


@helper
def _seats(game: Reduced, vector: Floats) -> tuple[Floats, Floats]:
    return vector[: game.rows], vector[game.rows : game.rows + game.columns]


@helper
def _evaluate(game: Reduced, t: float, work: Work) -> float:
    """Fill in the policies, each action's payoff and the residual at eta times `t`; return |F|^2."""
    vectors, table = work.vectors, work.payoffs
    x, y = _seats(game, vectors[_LOGITS])
    p, q = _seats(game, vectors[_POLICY])
    u, v = _seats(game, vectors[_PAYOFF])
    f, g = _seats(game, vectors[_RESIDUAL])
    x0, y0 = _seats(game, vectors[_PRIOR])
    _softmax(x, p)
    _softmax(y, q)
    for j in range(len(q)):
        v[j] = 0.0
    for i in range(len(p)):
        total, weight = 0.0, p[i]
        for j in range(len(q)):
            total += table[i, j] * q[j]
            v[j] += table[i, j] * weight
        u[i] = total
        f[i] = x[i] - x0[i] - t * game.a * total
    for j in range(len(q)):
        g[j] = y[j] - y0[j] + t * game.b * v[j]
    _centre(f, p)
    _centre(g, q)
    return dot(f, f) + dot(g, g)


@helper
def _centre_payoffs(game: Reduced, work: Work) -> None:
    u, v = _seats(game, work.vectors[_PAYOFF])
    mean = dot(u, work.vectors[_POLICY])
    table, centred = work.payoffs, work.centred
    for i in range(len(u)):
        shift = mean - u[i]
        for j in range(len(v)):
            centred[i, j] = table[i, j] - v[j] + shift


@helper
def _factor(game: Reduced, t: float, work: Work) -> None:
    """Eliminate in I + G diag(q). What remains of G stays symmetric, so one triangle serves."""
    p, q = _seats(game, work.vectors[_POLICY])
    centred, gram, pivots = work.centred, work.gram, work.vectors[_PIVOT]
    size, strength = len(q), t * game.a * t * game.b
    for k in range(size):
        for j in range(k + 1):
            gram[k, j] = 0.0
    for i in range(len(p)):
        if p[i] > 0.0:
            for k in range(size):
                weight = strength * p[i] * centred[i, k]
                for j in range(k + 1):
                    gram[k, j] += weight * centred[i, j]
    for k in range(size - 1, -1, -1):
        pivots[k] = 1.0 / (1.0 + max(gram[k, k], 0.0) * q[k])
        share = q[k] * pivots[k]
        for i in range(k):
            weight = gram[k, i] * share
            for j in range(i + 1):
                gram[i, j] -= weight * gram[k, j]


@helper
def _substitute(game: Reduced, work: Work, dy: Floats) -> None:
    _, q = _seats(game, work.vectors[_POLICY])
    gram, pivots = work.gram, work.vectors[_PIVOT]
    for k in range(len(q) - 1, 0, -1):
        weight = dy[k] * q[k] * pivots[k]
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
    p, q = _seats(game, work.vectors[_POLICY])
    size, strength, centred = len(q), t * game.a * t * game.b, work.centred
    vectors = work.vectors
    left, direction, image, found = vectors[_T1, :size], vectors[_T2], vectors[_T3], vectors[_T4]
    weighted = vectors[_PIVOT]
    norm = 0.0
    for j in range(size):
        left[j] = direction[j] = dy[j]
        found[j] = 0.0
        norm += q[j] * dy[j] * dy[j]
    for _ in range(8 + size // 2):
        if dot(left, left) <= goal or norm == 0.0:
            for j in range(size):
                dy[j] = found[j] + (left[j] if norm == 0.0 else 0.0)
            return True
        for j in range(size):
            weighted[j] = q[j] * direction[j]
            image[j] = direction[j]
        for i in range(len(p)):
            total = 0.0
            for j in range(size):
                total += centred[i, j] * weighted[j]
            total *= strength * p[i]
            for j in range(size):
                image[j] += centred[i, j] * total
        length, previous, norm = norm / dot(weighted[:size], image), norm, 0.0
        for j in range(size):
            found[j] += length * direction[j]
            left[j] -= length * image[j]
            norm += q[j] * left[j] * left[j]
        for j in range(size):
            direction[j] = left[j] + norm / previous * direction[j]
    return False


@helper
def _respond(game: Reduced, t: float, work: Work, change: Floats, goal: float) -> None:
    """Turn a centred direct change of the logits into the change at equilibrium, in place.

    `goal` is the squared residual that an iterative solve may leave.
    """
    p, q = _seats(game, work.vectors[_POLICY])
    dx, dy = _seats(game, change)
    centred = work.centred
    for i in range(len(p)):
        weight = t * game.b * p[i] * dx[i]
        for j in range(len(q)):
            dy[j] -= weight * centred[i, j]
    if not (len(q) >= ITERATIVE_FROM and _conjugate_gradients(game, t, work, dy, goal)):
        _factor(game, t, work)
        _substitute(game, work, dy)
    for i in range(len(p)):
        total = 0.0
        for j in range(len(q)):
            total += centred[i, j] * q[j] * dy[j]
        dx[i] += t * game.a * total


@helper
def _bend(step: float, stiffness: float) -> float:
    """The change of a logit for a Newton step in it.

    The residual is linear in a rare action's logit, but nearly linear in a common action's
    probability once eta is large. Moving each along its own straight line keeps steps long.
    """
    if stiffness < 1.0 or abs(step) < 1e-9:
        return step
    return math.log1p(step) if step > -0.9 else step - 1.4


@helper
def _descend(game: Reduced, t: float, work: Work, goal: float, limit: int) -> tuple[float, int]:
    """Take Newton steps until |F|^2 <= `goal`, `limit` steps or a stall; return |F|^2 and the steps."""
    size = game.rows + game.columns
    logits, residual, step = work.vectors[_LOGITS], work.vectors[_RESIDUAL], work.vectors[_STEP]
    base, stiffness, policies = work.vectors[_T1], work.vectors[_T2], work.vectors[_POLICY]
    strength = t * math.sqrt(game.a * game.b)
    strength = strength if strength > STIFF else 0.0
    error = _evaluate(game, t, work)
    taken = 0
    while not error <= goal and taken < limit:
        taken += 1
        for k in range(size):
            step[k] = -residual[k]
        _centre_payoffs(game, work)
        _respond(game, t, work, step, max(0.1 * goal, 1e-3 * error * min(1.0, error)))
        for k in range(size):
            base[k], stiffness[k] = logits[k], strength * policies[k]
        length = 1.0
        while True:
            for k in range(size):
                logits[k] = base[k] + _bend(length * step[k], stiffness[k])
            trial = _evaluate(game, t, work)
            if trial < (1.0 - 1e-4 * length) * error:
                break
            if length < 0.002:
                return trial, taken
            length *= 0.5
        error = trial
    return error, taken


@helper
def next_stage(path: Path, on_path: bool, taken: int, longest: float, close: float) -> Path:
    """Where to try next, after a try that took `taken` steps.

    The first attempt keeps only loosely to the path. If that stalls, the second keeps within `close`,
    and shortens its stride at each stall. No stride multiplies eta by more than `longest`.
    """
    t, reached, growth, slack, start = path
    if on_path:
        growth = min(longest, growth**2) if taken <= 4 else growth
        return Path(min(1.0, t * growth), t, growth, slack, start)
    if slack > close or not reached:
        return Path(start / 4.0, 0.0, growth, close, start / 4.0)
    growth = math.sqrt(t / reached)
    return Path(reached * growth, reached, growth, slack, start)


@helper
def _follow(game: Reduced, work: Work, goal: float, enough: float, limit: int) -> float:
    """Follow the QRE from a small eta up to the game's own; return |F|^2 there."""
    size = game.rows + game.columns
    logits, anchor, prior = work.vectors[_LOGITS], work.vectors[_ANCHOR], work.vectors[_PRIOR]
    start = min(1.0, FIRST_SCALE / math.sqrt(game.a * game.b + 1e-300))
    t, reached, growth, slack = start, 0.0, GROWTH, LOOSE * size
    while limit > 0:
        for k in range(size):
            logits[k] = anchor[k] if reached else prior[k]
        last = t == 1.0
        error, taken = _descend(game, t, work, goal if last else slack, min(STAGE_STEPS * (1 + last), limit))
        limit -= max(taken, 1)
        if last and error <= enough:
            return error
        on_path = not last and error <= slack
        if on_path:
            for k in range(size):
                anchor[k] = logits[k]
        path = Path(t, reached, growth, slack, start)
        t, reached, growth, slack, start = next_stage(path, on_path, taken, GROWTH, CLOSE)
    return _evaluate(game, 1.0, work)


@helper
def solve(game: Reduced, work: Work, log_policies: Floats, warm: bool, limit: int) -> tuple[float, bool]:
    """Write the QRE to `log_policies` (m + n), which is also the start if `warm`.

    Returns the norm of the residual, and whether it converged within `limit` steps.
    """
    size, slots, logits = game.rows + game.columns, work.slots, work.vectors[_LOGITS]
    scale = max(game.a, game.b)
    enough = min(1e-10 * max(1.0, scale), 1e-3) ** 2  # where rounding stalls Newton short of the goal
    goal = min((1e-11 + 2e-15 * scale * size) ** 2, enough)
    error, taken = np.inf, 0
    if warm:
        for k in range(size):
            logits[k] = max(log_policies[slots[k]], -1e300)
        error, taken = _descend(game, 1.0, work, goal, min(STAGE_STEPS, limit))
    if not error <= goal:
        error = _follow(game, work, goal, enough, limit - taken)

    for k in range(len(log_policies)):
        log_policies[k] = -np.inf
    for start, stop in ((0, game.rows), (game.rows, size)):
        top = 0.0
        for k in range(start, stop):
            top = max(top, work.vectors[_POLICY, k])
        shift = math.log(top)  # the largest logit is 0
        for k in range(start, stop):
            log_policies[slots[k]] = logits[k] + shift
    return math.sqrt(error), error <= enough


@helper
def expected_payoff(game: Reduced, work: Work) -> float:
    """Player 0's payoff, without entropy, at the policies that `solve` left."""
    return game.centre + game.unit * dot(work.vectors[_PAYOFF, : game.rows], work.vectors[_POLICY])


@helper
def scatter_policies(game: Reduced, work: Work, policies: Floats) -> None:
    """Write the probabilities that `solve` or `linearise` left to `policies` (m + n)."""
    for k in range(len(policies)):
        policies[k] = 0.0
    for k in range(game.rows + game.columns):
        policies[work.slots[k]] = work.vectors[_POLICY, k]


@helper
def linearise(game: Reduced, work: Work, log_policies: Floats) -> None:
    """Prepare `respond` at the equilibrium `log_policies`."""
    for k in range(game.rows + game.columns):
        work.vectors[_LOGITS, k] = log_policies[work.slots[k]]
    _evaluate(game, 1.0, work)
    _centre_payoffs(game, work)
    _factor(game, 1.0, work)


@helper
def respond(game: Reduced, work: Work, changes: Floats) -> None:
    """Turn direct changes of the logits into the changes of the QRE's log-probabilities, in place.

    `changes` is (m + n + 1, columns), with a last row for scratch; rows of illegal actions are left alone.
    This is `_respond` across many columns, which vectorises where one short column does not.
    """
    rows, size, mean = game.rows, game.rows + game.columns, len(changes) - 1
    slots, policy, pivots = work.slots, work.vectors[_POLICY], work.vectors[_PIVOT]
    for start, stop in ((0, rows), (rows, size)):
        set_row(changes, mean, policy[start], changes, slots[start])
        for k in range(start + 1, stop):
            add_row(changes, mean, policy[k], changes, slots[k])
        for k in range(start, stop):
            add_row(changes, slots[k], -1.0, changes, mean)
    for i in range(rows):
        for k in range(rows, size):
            add_row(changes, slots[k], -game.b * policy[i] * work.centred[i, k - rows], changes, slots[i])
    for k in range(size - 1, rows, -1):
        share = policy[k] * pivots[k - rows]
        for i in range(rows, k):
            add_row(changes, slots[i], -work.gram[k - rows, i - rows] * share, changes, slots[k])
    for k in range(rows, size):
        for i in range(rows, k):
            add_row(changes, slots[k], -work.gram[k - rows, i - rows] * policy[i], changes, slots[i])
        set_row(changes, slots[k], pivots[k - rows], changes, slots[k])
    for i in range(rows):
        for k in range(rows, size):
            add_row(changes, slots[i], game.a * policy[k] * work.centred[i, k - rows], changes, slots[k])
