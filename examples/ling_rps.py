"""Can play in many contexts reveal how the stakes depend on the context?

Ling et al. 2018, experiment A: rock-paper-scissors whose three stakes are linear in two features. Each
context is played once. Writes ling_rps.png; `--quick` makes a rough one in seconds.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from quantal import agents, envs, inverse

sizes, draws = ([500, 2000], 2) if "--quick" in sys.argv else ([500, 1000, 2000, 5000, 10_000], 15)
errors = np.empty((2, draws, len(sizes)))
for draw in range(draws):
    rng = np.random.default_rng(draw)
    weights = rng.uniform(0, 10, 6)
    unseen = envs.make_game("featurized_rps", contexts=rng.random((1000, 2)), weights=weights)
    true_play = np.stack(agents.solve(unseen, eta=1.0).policies)
    for k, size in enumerate(sizes):
        game = envs.make_game("featurized_rps", contexts=rng.random((size, 2)), weights=weights)
        first, second = (
            rng.multinomial(1, p[0]).argmax(axis=1) for p in agents.solve(game, eta=1.0).policies
        )
        data = envs.Rollouts(state=np.arange(size), action_0=first, action_1=second)
        fit = inverse.fit(game.replace(weights=None), data, eta=1.0)
        errors[0, draw, k] = np.mean((fit.weights - weights) ** 2)
        errors[1, draw, k] = np.mean((np.stack(fit.predict(unseen).policies) - true_play) ** 2)

print(f"The last draw's true weights: {weights.round(2)}\n\n{fit}\n")
for size, (weight_error, play_error) in zip(sizes, np.median(errors, axis=1).T, strict=True):
    print(f"N = {size:>6,}: median MSE {weight_error:.2g} in the weights, {play_error:.2g} in new contexts")

figure = Figure(figsize=(8, 3.4), layout="constrained")
panels = figure.subplots(1, 2)
for panel, table, title in zip(panels, errors, ("Weights", "Play in new contexts"), strict=True):
    low, median, high = np.quantile(table, [0.25, 0.5, 0.75], axis=0)
    panel.loglog(sizes, median, "o-", label=f"median of {draws} draws")
    panel.fill_between(sizes, low, high, alpha=0.2, label="middle half")
    panel.plot(sizes, median[-1] * sizes[-1] / np.array(sizes), "k:", label="1 / N")
    panel.set(title=title, xlabel="contexts played, N", ylabel="mean squared error")
    panel.set_xticks(sizes, [f"{size:,}" for size in sizes])
    panel.set_xticks([], minor=True)
panels[1].legend()
figure.savefig("ling_rps.png", dpi=110)
