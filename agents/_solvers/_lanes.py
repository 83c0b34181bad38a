"""Starting points and gradients for many small matrix games, vectorised across the games.

One 5x5 game is too small to fill a vector register, so here the games lie along the last axis. The
steps and the path in eta are those of `_newton`, without its safeguards: the solver still checks and
finishes each game.
"""

from typing import cast

import numba
import numpy as np

from ...envs._checks import Floats
from .._jit import F, helper, kernel, spread, threads

LANES = 128
MOST_ACTIONS = 8
# In eta times a typical difference of payoffs: where the path starts, and how far unguarded steps can go.
FIRST, MILD = 4.0, 50.0
GROWTH, LOOSE = 2.0, 3.0  # eta grows by this factor after a step from a squared residual below that
STEPS = 20
STRIDE = 1.0  # the longest step, as a standard deviation of the logits' change
STRAGGLERS = 6  # games of a block that are cheaper to finish one at a time

_POLICY, _PAID, _STEP, _GAINS, _SPARE = range(5)


def _inlined(function: F) -> F:
    return cast(F, numba.njit(inline="always")(function))


@_inlined
def _softmax(logits: Floats, policy: Floats, total: Floats) -> None:
    """With exp(x) as the 128th power of a Taylor polynomial, which vectorises where a call does not."""
    for g in range(LANES):
        total[g] = 0.0
    for k in range(len(logits)):
        for g in range(LANES):
            x, power = logits[k, g] / 128, 1.0
            for degree in range(9, 0, -1):
                power = 1.0 + power * x * (1.0 / degree)
            for _ in range(7):
                power *= power
            policy[k, g] = power
            total[g] += power
    for g in range(LANES):
        total[g] = 1.0 / total[g]
    for k in range(len(logits)):
        for g in range(LANES):
            policy[k, g] *= total[g]


@_inlined
def _add(out: Floats, left: Floats, right: Floats, sign: float) -> None:
    for g in range(LANES):
        out[g] += sign * left[g] * right[g]


@_inlined
def _spill(out: Floats, scale: Floats, left: Floats, right: Floats) -> None:
    for g in range(LANES):
        out[g] += scale[g] * left[g] * right[g]


@_inlined
def _set(out: Floats, left: Floats, right: Floats) -> None:
    for g in range(LANES):
        out[g] = left[g] * right[g]


@_inlined
def _dot(out: Floats, left: Floats, right: Floats) -> None:
    _set(out, left[0], right[0])
    for k in range(1, len(left)):
        _add(out, left[k], right[k], 1.0)


@_inlined
def _zero(rows: Floats) -> None:
    for k in range(len(rows)):
        for g in range(LANES):
            rows[k, g] = 0.0


@_inlined
def _load(payoffs: Floats, etas: Floats, first: int, table: Floats, gains: Floats) -> None:
    """Lay a block's payoffs along the lanes, and give each action its seat's eta, negative for player 1."""
    m, n, _ = table.shape
    for g in range(LANES):
        for i in range(m):
            for j in range(n):
                table[i, j, g] = payoffs[first + g, i, j] - payoffs[first + g, 0, 0]
        row = min(first + g, len(etas) - 1)
        for k in range(m + n):
            gains[k, g] = etas[row, 0] if k < m else -etas[row, 1]


@_inlined
def _multiply(table: Floats, vector: Floats, out: Floats) -> None:
    """Each action's payoff against the other seat's part of `vector`."""
    m, n, _ = table.shape
    _zero(out)
    for i in range(m):
        for j in range(n):
            _add(out[i], table[i, j], vector[m + j], 1.0)
            _add(out[m + j], table[i, j], vector[i], 1.0)


@_inlined
def _centre(vector: Floats, policy: Floats, mean: Floats) -> None:
    _dot(mean, vector, policy)
    for k in range(len(vector)):
        for g in range(LANES):
            vector[k, g] -= mean[g]


@helper
def _factor(table: Floats, vectors: Floats, centred: Floats, gram: Floats) -> None:
    """Eliminate in I + G diag(q); the last column of `gram` gets the pivots' inverses."""
    m, n, _ = table.shape
    policy, paid, work, share = vectors[_POLICY], vectors[_PAID], vectors[_SPARE, 0], vectors[_SPARE, 1]
    mean = gram[0, n]
    _dot(mean, paid[:m], policy[:m])
    for k in range(n):
        _zero(gram[k, : k + 1])
    for i in range(m):
        _set(share, vectors[_GAINS, 0], vectors[_GAINS, m])
        for k in range(n):
            for g in range(LANES):
                centred[i, k, g] = table[i, k, g] - paid[i, g] - paid[m + k, g] + mean[g]
            for g in range(LANES):
                work[g] = share[g] * policy[i, g] * centred[i, k, g]
            for j in range(k + 1):
                _add(gram[k, j], work, centred[i, j], -1.0)
    for k in range(n - 1, -1, -1):
        for g in range(LANES):
            gram[k, n, g] = 1.0 / (1.0 + max(gram[k, k, g], 0.0) * policy[m + k, g])
        _set(share, gram[k, n], policy[m + k])
        for i in range(k):
            _set(work, gram[k, i], share)
            for j in range(i + 1):
                _add(gram[i, j], work, gram[k, j], -1.0)


@helper
def _substitute(vectors: Floats, centred: Floats, gram: Floats, left: Floats, right: Floats) -> None:
    """Solve Newton's system for `vectors[_STEP]`, in place.

    Its off-diagonal entries are scaled by `left` on the left and by `right` on the right. Those are 1
    and the policies, or the other way round for the transposed system.
    """
    m, n, _ = centred.shape
    step, gains, work = vectors[_STEP], vectors[_GAINS], vectors[_SPARE, 0]
    for i in range(m):
        for g in range(LANES):
            work[g] = gains[m, g] * right[i, g] * step[i, g]
        for k in range(n):
            _spill(step[m + k], left[m + k], centred[i, k], work)
    for k in range(n - 1, -1, -1):
        for g in range(LANES):
            work[g] = -right[m + k, g] * gram[k, n, g] * step[m + k, g]
        for i in range(k):
            _spill(step[m + i], left[m + i], gram[k, i], work)
    for k in range(n):
        for g in range(LANES):
            step[m + k, g] *= gram[k, n, g]
        for g in range(LANES):
            work[g] = -right[m + k, g] * step[m + k, g]
        for j in range(k + 1, n):
            _spill(step[m + j], left[m + j], gram[j, k], work)
        for g in range(LANES):
            work[g] *= -gains[0, g]
        for i in range(m):
            _spill(step[i], left[i], centred[i, k], work)


def suit(count: int, m: int, n: int) -> bool:
    """Whether `count` games of m x n are enough, and small enough, for the lanes."""
    return count >= LANES and max(m, n) <= MOST_ACTIONS


def guess(payoffs: Floats, etas: Floats, logits: Floats) -> None:
    """Overwrite `logits` (B, m + n) for those games of `payoffs` (B, m, n) whose QRE the lanes come near."""

    def run(low: int, high: int) -> None:
        _guess(payoffs, etas, low * LANES, high * LANES, logits)

    spread(run, len(payoffs) // LANES, threads(payoffs.size))


@kernel
def _guess(payoffs: Floats, etas: Floats, low: int, high: int, logits: Floats) -> None:
    _, m, n = payoffs.shape
    table, centred, gram = np.empty((m, n, LANES)), np.empty((m, n, LANES)), np.empty((n, n + 1, LANES))
    vectors, z, error = np.empty((5, m + n, LANES)), np.empty((m + n, LANES)), np.empty(LANES)
    policy, paid, step, gains = vectors[_POLICY], vectors[_PAID], vectors[_STEP], vectors[_GAINS]
    work, ones = vectors[_SPARE, 0], np.ones((m + n, LANES))
    final, share = np.empty((m + n, LANES)), np.empty(LANES)
    for first in range(low, high - LANES + 1, LANES):
        _load(payoffs, etas, first, table, final)
        _dot(work, table.reshape(m * n, LANES), table.reshape(m * n, LANES))
        mild = 0
        for g in range(LANES):
            sharpness = max(final[0, g], -final[m, g]) * np.sqrt(work[g] / (m * n))
            mild += sharpness <= MILD
            share[g] = min(1.0, FIRST / sharpness)
        if 2 * mild < LANES:
            continue
        _zero(z)
        for _ in range(STEPS):
            _softmax(z[:m], policy[:m], work)
            _softmax(z[m:], policy[m:], work)
            _multiply(table, policy, paid)
            for k in range(m + n):
                for g in range(LANES):
                    gains[k, g] = share[g] * final[k, g]
                for g in range(LANES):
                    step[k, g] = gains[k, g] * paid[k, g] - z[k, g]
            _centre(step[:m], policy[:m], work)
            _centre(step[m:], policy[m:], work)
            _dot(error, step, step)
            _factor(table, vectors, centred, gram)
            _substitute(vectors, centred, gram, ones, policy)
            for k in range(m + n):
                _set(paid[k], step[k], policy[k])
            _dot(work, paid, step)
            far = 0
            for g in range(LANES):
                work[g] = 1.0 / np.sqrt(max(1.0, work[g] / STRIDE**2))
                grown = min(1.0, GROWTH * share[g]) if error[g] < LOOSE else share[g]
                error[g], share[g] = error[g] if share[g] == 1.0 else np.inf, grown
                far += not error[g] < 1e-12
            for k in range(m + n):
                _add(z[k], step[k], work, 1.0)
            if far <= STRAGGLERS:  # convergence is quadratic, so this step has finished the others
                break
        for g in range(LANES):
            for k in range(m + n if error[g] < 0.1 else 0):
                logits[first + g, k] = z[k, g]


@kernel
def pull(
    payoffs: Floats,
    etas: Floats,
    policies: Floats,
    cotangent: Floats,
    low: int,
    high: int,
    out: Floats,
    d_etas: Floats,
) -> int:
    """`_sweeps.pull` for whole blocks of matrix games from `low`; returns the first game that is left."""
    _, m, n = payoffs.shape
    table, centred, gram = np.empty((m, n, LANES)), np.empty((m, n, LANES)), np.empty((n, n + 1, LANES))
    vectors, ones = np.empty((5, m + n, LANES)), np.ones((m + n, LANES))
    policy, paid, force, gains = vectors[_POLICY], vectors[_PAID], vectors[_STEP], vectors[_GAINS]
    for first in range(low, high - LANES + 1, LANES):
        _load(payoffs, etas, first, table, gains)
        for g in range(LANES):
            for start, stop in ((0, m), (m, m + n)):
                total = 0.0
                for k in range(start, stop):
                    total += cotangent[first + g, k]
                for k in range(start, stop):
                    policy[k, g] = policies[first + g, k]
                    force[k, g] = gains[k, g] * (cotangent[first + g, k] - total * policy[k, g])
        _multiply(table, policy, paid)
        _factor(table, vectors, centred, gram)
        _substitute(vectors, centred, gram, policy, ones)
        for k in range(m + n):
            for g in range(LANES):
                d_etas[first + g, int(k >= m)] += force[k, g] * paid[k, g]
        for g in range(LANES):
            for i in range(m):
                for j in range(n):
                    out[first + g, i, j] = force[i, g] * policy[m + j, g] + policy[i, g] * force[m + j, g]
    return high - (high - low) % LANES
