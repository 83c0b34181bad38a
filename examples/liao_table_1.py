"""How does the default estimator compare with the paper's?

Redraws Table 1 and Figures 1 and 2 of Liao et al. 2025 on random linear Markov games with unknown
transitions, beside the likelihood. Writes liao_figure_1.png and liao_figure_2.png. `--quick` runs 3
repetitions in place of 100.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from quantal import agents, envs, inverse

ETA, REPETITIONS = 0.5, 3 if "--quick" in sys.argv else 100
PAPER = {10_000: (2.46, 7.08), 20_000: (1.90, 5.11), 50_000: (1.56, 3.28), 100_000: (1.44, 2.41)}
METHODS = {
    "least squares": {"method": "least_squares", "per_step": True},
    "likelihood, per step": {"per_step": True},
    "likelihood, shared (default)": {},
}

# For each size, method, repetition and step: the reward error, raw and centred, and the QRE error.
errors = np.empty((3, len(PAPER), len(METHODS), REPETITIONS, 6))
rng = np.random.default_rng(0)
for repetition in range(REPETITIONS):
    game = envs.make_game("linear", seed=rng)
    equilibrium, unknown = agents.solve(game, ETA), game.replace(weights=None, transitions=None)
    for i, episodes in enumerate(PAPER):
        data = agents.rollout(game, equilibrium, episodes, seed=rng, counts=True)
        for j, options in enumerate(METHODS.values()):
            weights = inverse.fit(unknown, data, ETA, **options).weights
            gaps = (game.rewards(weights) - game.rewards()).reshape(-1, game.live.size)
            policies = agents.solve(game.replace(weights=weights), ETA).policies
            pairs = zip(policies, equilibrium.policies, strict=True)
            raw, centred, qre = errors[:, i, j, repetition]
            raw[:] = np.linalg.norm(gaps, axis=1)
            centred[:] = np.linalg.norm(gaps - gaps.mean(axis=1, keepdims=True), axis=1)
            qre[:] = sum(np.abs(own - true).sum(axis=2).mean(axis=1) / 2 for own, true in pairs)

# Table 1. Play cannot reveal a constant added to a step's rewards, so the raw reward error levels off.
raw, centred, qre = errors.mean(axis=4)
for title, table, column in [
    ("Reward error", raw, 0),
    ("Reward error, less each step's constant", centred, None),
    ("QRE error x 1000", 1000 * qre, 1),
]:
    print(f"\n{title}\n{'episodes':>9}{'paper':>7}" + "".join(f"{name:>30}" for name in METHODS))
    for (episodes, printed), row in zip(PAPER.items(), table, strict=True):
        cells = [f"{each.mean():.3f} +- {1.96 * each.std(ddof=1) / REPETITIONS**0.5:.3f}" for each in row]
        paper = "" if column is None else f"{printed[column]:.2f}"
        print(f"{episodes:9,}{paper:>7}" + "".join(f"{cell:>30}" for cell in cells))

# Figures 1 and 2: the same errors, step by step.
for path, panels in {
    "liao_figure_1.png": {"reward error": errors[0], "reward error, less the constant": errors[1]},
    "liao_figure_2.png": {"QRE error: TV(mu) + TV(nu)": errors[2]},
}.items():
    figure = Figure(figsize=(11, 0.6 + 3 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), len(METHODS), sharex=True, sharey="row", squeeze=False)
    for row, (label, table) in zip(grid, panels.items(), strict=True):
        for j, axes in enumerate(row):
            for i, episodes in enumerate(PAPER):
                axes.plot(range(1, 7), table[i, j].mean(axis=0), "o-", label=f"{episodes:,} episodes")
        row[0].set(ylabel=label, ylim=(0, 1.1 * table.mean(axis=2).max()))
    for top, bottom, name in zip(grid[0], grid[-1], METHODS, strict=True):
        top.set_title(name)
        bottom.set_xlabel("step")
    grid[-1, -1].legend(frameon=False)
    figure.savefig(path, dpi=110)
    print(f"wrote {path}")
