"""Solve hard random matrix games, and judge each answer outside the solver.

Usage: python benchmarks/robustness.py [GAMES [SEED]]
"""

import sys

import numpy as np
from scipy.special import log_softmax, logsumexp

from quantal import agents

#: Large batches of small games start from vectorised guesses, so both sizes are tried.
SMALL, LARGE = 50, 1250


def draw(rng, kind, batch, m, n):
    """A batch of games of one kind, each with range 1 or 0."""
    shape = (batch, m, n)
    games = rng.normal(size=shape)
    if kind == "ties":
        games = rng.integers(0, rng.integers(2, 5), shape).astype(float)
    elif kind == "duplicates":
        games = games[:, rng.integers(m, size=m)][:, :, rng.integers(n, size=n)]
    elif kind == "near duplicates":
        games = games[:, rng.integers(m, size=m)] + 10 ** rng.uniform(-10, -2) * rng.normal(size=shape)
    elif kind == "low rank":
        games = rng.normal(size=(batch, m, 1)) * rng.normal(size=(batch, 1, n))
    elif kind == "scaled rows":
        games *= 10 ** rng.uniform(-6, 0, (batch, m, 1)) * 10 ** rng.uniform(-3, 0, (batch, 1, n))
    elif kind == "scaled entries":
        games *= 10 ** rng.uniform(-8, 0, shape)
    elif kind == "sparse":
        games *= rng.random(shape) < 0.25
    span = np.ptp(games, axis=(1, 2), keepdims=True)
    return games / np.where(span > 0, span, 1)


KINDS = [
    "normal",
    "ties",
    "duplicates",
    "near duplicates",
    "low rank",
    "scaled rows",
    "scaled entries",
    "sparse",
]


def errors(payoffs, eta):
    """Each game's regularised duality gap and logit residual, as shares of what is allowed."""
    solved = agents.solve_matrix(payoffs, eta)
    (mu, nu), (log_mu, log_nu) = solved.policies, solved.log_policies
    payoffs = payoffs - payoffs[:, :1, :1]  # an offset would cost the judge its own digits
    rows, columns = eta * np.einsum("gab,gb->ga", payoffs, nu), -eta * np.einsum("gab,ga->gb", payoffs, mu)
    gap = logsumexp(rows, axis=1) + logsumexp(columns, axis=1) + (mu * log_mu).sum(1) + (nu * log_nu).sum(1)
    residuals = np.hstack([log_mu - log_softmax(rows, axis=1), log_nu - log_softmax(columns, axis=1)])
    allowed = 1e-9 * np.maximum(1, eta * np.ptp(payoffs, axis=(1, 2)))
    return np.abs(gap) / allowed, np.abs(residuals).max(axis=1) / allowed


def study(games, seed, batch=SMALL, largest=10):
    """The worst gap and residual among `games` games, as shares of what is allowed."""
    rng = np.random.default_rng(seed)
    worst = np.zeros(2)
    for i in range(games // batch):
        unit = 10 ** rng.uniform(-6, 6)
        sharpness = 10 ** rng.uniform(-6, 7, (batch, 1, 1))
        payoffs = draw(rng, KINDS[i % len(KINDS)], batch, *rng.integers(2, largest + 1, 2)) + rng.choice(
            [0, 0, 100]
        )
        worst = np.maximum(worst, np.max(errors(payoffs * sharpness * unit, 1 / unit), axis=1))
    return worst


if __name__ == "__main__":
    count, seed = (*map(int, sys.argv[1:]), *(1_000_000, 0)[len(sys.argv) - 1 :])
    found = {batch: study(count, seed, batch) for batch in (SMALL, LARGE)}
    for batch, (gap, residual) in found.items():
        worst = f"worst gap {gap:.2g} and worst residual {residual:.2g} of what is allowed"
        print(f"{count:,} games in batches of {batch:,}: {worst}")
    sys.exit(int(not np.max(list(found.values())) < 1))
