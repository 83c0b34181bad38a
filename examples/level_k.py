"""How many levels of reasoning do the players use, and what are their rewards?

A Poisson cognitive hierarchy (Camerer, Ho and Chong 2004) with logit responses. Level 0 plays at random.
Level k responds to the levels below it, in their proportions. Levels are Poisson with mean tau, which is
estimated with the weights. `--quick` uses fewer plays.
"""

import sys

import numpy as np
from scipy.special import softmax
from scipy.stats import poisson

from quantal import agents, envs, inverse

LEVELS = np.arange(10)


class LevelK(agents.Concept):
    """For games of one step in which every action is legal."""

    def __init__(self):
        self.parameters = {"tau": agents.Parameter(1.0, low=0.0, high=5.0)}

    def log_policies(self, game, rewards, eta, tau):
        shares = poisson.pmf(LEVELS, tau)
        _, m, n = game.shape
        # mu and nu are the play of all the levels so far, taken together.
        mu, nu = np.full(m, 1 / m), np.full(n, 1 / n)
        for level in LEVELS[1:]:
            row = softmax(eta[0] * np.einsum("...ab,...b->...a", rewards[0], nu), axis=-1)
            column = softmax(eta[1] * np.einsum("...ab,...a->...b", rewards[1], mu), axis=-1)
            share = shares[level] / shares[: level + 1].sum()
            mu, nu = mu + share * (row - mu), nu + share * (column - nu)
        return np.log(mu), np.log(nu)


# Forty 3 x 3 games that share their weights. In some of them the levels disagree sharply, and in some an
# action is so bad that only level 0 takes it. Both tell tau apart from the size of the weights.
rng = np.random.default_rng(0)
game = envs.MarkovGame(
    rng.normal(size=(40, 3, 3, 3)),
    weights=[1.0, -0.6, 0.3],
    feature_names=["prize", "effort", "risk"],
    name="forty matrices",
)
ETA, TAU = 3.0, 1.5

players = agents.solve(game, ETA, LevelK(), parameters={"tau": TAU})
data = agents.rollout(game, players, episodes=4000 if "--quick" in sys.argv else 20_000, seed=0)

fit = inverse.fit(game.replace(weights=None), data, eta=ETA, concept=LevelK())
print(fit)
print(f"\nThe true weights are {game.weights}, and the true tau is {TAU}.")
print("95% interval for tau:", np.round(fit.interval("tau"), 2))

qre = inverse.fit(game.replace(weights=None), data, eta=ETA)
print(f"Fitted as a QRE, the same data give the weights {qre.weights.round(2)}.")
