"""How fast do estimates and feasible sets converge to a matrix game's rewards?

One game is identified. The other has more weights than equilibrium conditions, so the best that any
method can do is to find the exact feasible set; both methods fit its frequencies exactly, so their
estimates agree. Writes matrix_games.png. `--quick` runs 1 repetition in place of 10, at two sizes.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from quantal import agents, envs, inverse

QUICK = "--quick" in sys.argv
ETA, RADIUS, REPETITIONS = 0.5, 4.0, 1 if QUICK else 10
SIZES = np.array([1_000, 1_000_000] if QUICK else [1_000, 10_000, 100_000, 1_000_000])
METHODS = ("least_squares", "likelihood")

rng = np.random.default_rng(0)
games = {
    "identified": envs.MarkovGame(rng.normal(size=(1, 4, 6, 2)), [0.8, -0.6]),
    "partly identified": envs.MarkovGame(rng.normal(size=(1, 2, 2, 3)), [0.8, -0.6, 0.5]),
}

figure = Figure(figsize=(10, 7), layout="constrained")
for column, (name, game) in zip(figure.subplots(2, 2, sharex=True).T, games.items(), strict=True):
    equilibrium, unknown = agents.solve(game, ETA), game.replace(weights=None)
    exact = inverse.exact_set(unknown, equilibrium, ETA, radius=RADIUS)

    # For each size, method and repetition: two errors, and whether the set holds the true weights.
    results = np.empty((3, len(SIZES), len(METHODS), REPETITIONS))
    for i, size in enumerate(SIZES):
        for repetition in range(REPETITIONS):
            data = agents.rollout(game, equilibrium, size, seed=rng, counts=True)
            papers, default = (inverse.fit(unknown, data, ETA, method=method) for method in METHODS)
            sets = papers.feasible_set(kappa=1000 / size, radius=RADIUS), default.feasible_set(radius=RADIUS)
            for j, (fit, feasible) in enumerate(zip((papers, default), sets, strict=True)):
                error = np.linalg.norm(fit.weights - exact.minimum_norm())
                distance = np.nan if feasible.is_empty else feasible.distance(exact).value
                results[:, i, j, repetition] = error, distance, game.weights in feasible

    title = f"{name}: rank {papers.ranks[0]}, {len(game.weights)} weights"
    errors, distances = np.nanmean(results[:2], axis=3)
    print(f"\n{title}\n{'N':>9}  {'method':<14}{'error':>8}{'Hausdorff':>11}  set holds the truth")
    for (i, j), holds in np.ndenumerate(results[2].sum(axis=2)):
        figures = f"{errors[i, j]:8.4f}{distances[i, j]:11.4f}"
        print(f"{SIZES[i]:9,}  {METHODS[j]:<14}{figures}  {holds:.0f} of {REPETITIONS}")

    column[0].loglog(SIZES, errors[:, 0], "o-", markersize=10, label="least squares")
    column[0].loglog(SIZES, errors[:, 1], "o--", label="likelihood")
    column[0].set(title=title, ylabel="distance to the least-norm weights")
    column[1].loglog(SIZES, distances, "o-", label=["set (6), kappa = 1000 / N", "likelihood set, 95%"])
    column[1].set(xlabel="plays, N", ylabel="Hausdorff distance to the exact set")
    for axes, table in zip(column, (errors, distances), strict=True):
        axes.loglog(SIZES, 0.6 * table[0].min() * np.sqrt(SIZES[0] / SIZES), "k:", label="slope -1/2")
        axes.legend(frameon=False)

figure.savefig("matrix_games.png", dpi=110)
print("\nwrote matrix_games.png")
