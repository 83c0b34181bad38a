"""Solve random games of two to four players, and check each fixed point outside the solver.

Usage: python benchmarks/general_sum_robustness.py [GAMES [SEED]]
"""

import itertools
import sys

import numpy as np
from scipy.special import log_softmax

from quantal import agents, envs

KINDS = ["normal", "tied", "symmetric", "tied symmetric", "nearly symmetric", "tied team", "duplicates"]
MOST_ACTIONS = {2: 7, 3: 4, 4: 3}
#: The largest logit residual, as a share of max(1, eta times the payoff range).
ALLOWED = 1e-9


def draw(rng, kind, players, batch):
    """Payoffs (players, batch, ...), each game's with range 1 or 0."""
    sizes = rng.integers(2, MOST_ACTIONS[players] + 1, players)
    shape = (players, batch, *(sizes[[0] * players] if "symmetric" in kind else sizes))
    games = rng.integers(0, rng.integers(2, 5), shape) if "tied" in kind else rng.normal(size=shape)
    if "symmetric" in kind:
        own = sum(games[0].transpose(0, 1, *order) for order in itertools.permutations(range(2, players + 1)))
        games = np.stack([own.swapaxes(1, 1 + i) for i in range(players)])
    if "nearly" in kind:
        games += rng.normal(size=shape) * 10 ** rng.uniform(-4, -1, (batch, *[1] * players))
    if "team" in kind:
        games = games[[0] * players]
    if kind == "duplicates":
        for axis, size in enumerate(sizes, 2):
            games = games.take(rng.integers(size, size=size), axis)
    span = np.ptp(games, axis=tuple(range(2, games.ndim)), keepdims=True).max(axis=0)
    return games / np.where(span > 0, span, 1)


def residuals(payoffs):
    """Each game's logit residual at eta 1, which is infinite if the solver fails on it."""
    players, batch = payoffs.shape[:2]
    try:
        found = agents.solve(
            envs.GeneralSumGame(np.zeros((*payoffs.shape, 0)), known_reward=payoffs, horizon=1)
        )
    except agents.ConvergenceError:
        return (
            np.hstack([residuals(half) for half in np.array_split(payoffs, 2, 1)]) if batch > 1 else [np.inf]
        )
    logs, worst = [own[0] for own in found.log_policies], np.zeros(batch)
    for i in range(players):
        others = (part for j in range(players) if j != i for part in (np.exp(logs[j]), [0, 1 + j]))
        gains = np.einsum(payoffs[i], list(range(players + 1)), *others, [0, 1 + i])
        worst = np.maximum(worst, np.abs(logs[i] - log_softmax(gains, axis=1)).max(axis=1))
    return worst


def study(games, seed, batch=250):
    """For each kind, every game's residual as a share of what is allowed. Three in ten are the sharpest."""
    rng, found = np.random.default_rng(seed), {kind: [] for kind in KINDS}
    cases = itertools.cycle(itertools.product(MOST_ACTIONS, KINDS))
    for players, kind in itertools.islice(cases, games // batch):
        stakes = np.where(rng.random(batch) < 0.3, 1e4, 10 ** rng.uniform(0, 4, batch))
        payoffs = draw(rng, kind, players, batch) * stakes.reshape(-1, *[1] * players)
        found[kind].extend(residuals(payoffs) / (ALLOWED * stakes))
    return {kind: np.array(shares) for kind, shares in found.items()}


if __name__ == "__main__":
    count, seed = (*map(int, sys.argv[1:]), *(105_000, 0)[len(sys.argv) - 1 :])
    results = study(count, seed)
    for kind, shares in results.items():
        worst = f"worst residual {shares.max():.2g} of what is allowed"
        print(f"{len(shares):,} {kind} games: {np.sum(~(shares < 1))} failures, {worst}")
    sys.exit(int(not all(np.all(shares < 1) for shares in results.values())))
