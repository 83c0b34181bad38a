"""Can the defender's allocations alone reveal what the targets are worth?

Ling et al. 2018, experiment C: two targets, five resources, and an attacker who is never observed and
strikes once or twice. Writes ling_security.png; `--quick` makes a rough one in seconds.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from quantal import agents, envs, inverse

sizes, draws = ([500, 5000], 3) if "--quick" in sys.argv else ([500, 1500, 5000, 15_000, 50_000], 60)
figure = Figure(figsize=(5, 3.4), layout="constrained")
panel = figure.subplots()
for stages in (1, 2):
    errors = np.empty((draws, len(sizes)))
    for draw in range(draws):
        rng = np.random.default_rng(draw)
        values = rng.uniform(0, 2, 2)
        game = envs.make_game("security", stages=stages, weights=values)
        for k, size in enumerate(sizes):
            data = agents.rollout(game, agents.solve(game, eta=1.0), size, seed=rng)
            fit = inverse.fit(game.replace(weights=None), data.replace(action_1=None), eta=1.0)
            errors[draw, k] = np.mean((fit.weights - values) ** 2)

    low, median, high = np.quantile(errors, [0.25, 0.5, 0.75], axis=0)
    for size, error in zip(sizes, median, strict=True):
        print(f"{stages} stage(s), N = {size:>6,}: median MSE {error:.2g}")
    panel.loglog(sizes, median, "o-", label=("one stage", "two stages")[stages - 1])
    panel.fill_between(sizes, low, high, alpha=0.2)
    panel.plot(sizes, median[-1] * sizes[-1] / np.array(sizes), "k:", label="1 / N" if stages == 2 else None)

print(f"\nThe last draw's true values: {values.round(3)}\n\n{fit}")
panel.set_title(f"Target values: median and middle half of {draws} draws", fontsize=10)
panel.set(xlabel="allocations seen, N", ylabel="mean squared error")
panel.legend(loc="upper right")
figure.savefig("ling_security.png", dpi=110)
