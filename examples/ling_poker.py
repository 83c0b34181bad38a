"""Can betting reveal which cards the players believe to be likely?

Ling et al. 2018, experiment B: one-card poker with an uneven deck of four. The payoffs are nonlinear in
the cards' probabilities. Writes ling_poker.png; `--quick` makes a rough one in seconds.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.special import softmax

from quantal import agents, envs, inverse

even = envs.make_game("one_card_poker")
stakes = even.rewards()[0] / even.chance


def cards(logits):
    return softmax(np.append(logits, 0.0))


def rewards(logits):
    """Chance enters a tree's QRE only as a factor of each leaf's reward."""
    return stakes * envs.leaf_chances(cards(logits))


sizes, draws = ([500, 5000], 2) if "--quick" in sys.argv else ([500, 1500, 5000, 15_000, 50_000], 40)
errors = np.empty((draws, len(sizes)))
for draw in range(draws):
    rng = np.random.default_rng(draw)
    deck = rng.dirichlet(np.ones(4))
    game = envs.make_game("one_card_poker", probabilities=deck)
    for k, size in enumerate(sizes):
        data = agents.rollout(game, agents.solve(game, eta=1.0), size, seed=rng)
        fit = inverse.fit_nonlinear(even, data, rewards, np.zeros(3), eta=1.0, quantities={"card": cards})
        errors[draw, k] = np.mean((cards(fit.parameters) - deck) ** 2)

print(f"The last draw's true deck: {deck.round(3)}\n\n{fit}\n")
low, median, high = np.quantile(errors, [0.25, 0.5, 0.75], axis=0)
for size, error in zip(sizes, median, strict=True):
    print(f"N = {size:>6,}: median MSE {error:.2g}")

figure = Figure(figsize=(5, 3.4), layout="constrained")
panel = figure.subplots()
panel.loglog(sizes, median, "o-", label=f"median of {draws} draws")
panel.fill_between(sizes, low, high, alpha=0.2, label="middle half")
panel.plot(sizes, median[-1] * sizes[-1] / np.array(sizes), "k:", label="1 / N")
panel.set(title="Card probabilities", xlabel="hands played, N", ylabel="mean squared error")
panel.legend()
figure.savefig("ling_poker.png", dpi=110)
