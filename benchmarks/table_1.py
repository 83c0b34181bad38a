"""Table 1 of Liao et al. 2025, by their least squares and by the likelihood.

    python benchmarks/table_1.py [--repetitions 1000]

Each repetition draws a new linear game (4 states, 5 x 5 actions, 6 steps, weights (0.8, -0.6)) and plays its
QRE at eta = 0.5. The estimators get the features and the plays, but not the transitions. The QRE error is
TV(mu) + TV(nu), averaged over steps and states, of the true game with the estimated rewards.
"""

import argparse

import numpy as np

from quantal import agents, envs, inverse

ETA, CONTRAST = 0.5, np.array([1.0, -1.0])
PAPER = {10_000: 7.08e-3, 20_000: 5.11e-3, 50_000: 3.28e-3, 100_000: 2.41e-3}
#: Each estimator's options, and the share of the episodes that it gets.
ESTIMATORS = {
    "least squares": ({"method": "least_squares", "per_step": True, "transitions": "ridge"}, 1),
    "per step": ({"per_step": True}, 1),
    "shared": ({}, 1),
    "per step, N/2": ({"per_step": True}, 1 / 2),
    "shared, N/10": ({}, 1 / 10),
}


def qre_error(policies, truth):
    return sum(np.abs(own - true).sum(axis=-1).mean() / 2 for own, true in zip(policies, truth, strict=True))


def cramer_rao(game):
    """The least variance of w0 - w1 from one episode with known transitions: per step (H,), and shared."""
    steps = game.horizon
    equilibrium = agents.solve(game.replace(weights=np.tile(game.weights, (steps, 1))), ETA)
    (mu, nu), visits = equilibrium.policies, [game.initial]
    for h in range(steps - 1):
        visits.append(np.einsum("s,sa,sb,sabt->t", visits[-1], mu[h], nu[h], game.transitions[h]))
    information = 0.0
    for policy, jacobian in zip(equilibrium.policies, equilibrium.jacobian(), strict=True):
        slopes = jacobian @ CONTRAST / 2  # (H, S, actions, H), in each step's w0 - w1
        information += np.einsum("hs,hsa,hsai,hsaj->ij", visits, policy, slopes, slopes)
    return np.diag(np.linalg.inv(information)), 1 / information.sum()


def repetition(episodes, seed):
    """For each estimator: the QRE error, the same under its own transitions, the raw and the centred reward
    error, and the squared error of w0 - w1 over its bound. Also what became of the paper's set."""
    rng = np.random.default_rng([episodes, seed])
    game = envs.make_game("linear", seed=rng)
    equilibrium, blind = agents.solve(game, ETA), game.replace(weights=None, transitions=None)
    bounds, rows = cramer_rao(game), []
    plays = {
        share: agents.rollout(game, equilibrium, round(share * episodes), seed=rng, counts=True)
        for share in (1, 1 / 2, 1 / 10)
    }
    for options, share in ESTIMATORS.values():
        fit = inverse.fit(blind, plays[share], ETA, **options)
        if "method" in options:
            papers = fit.feasible_set(kappa=1000 / episodes, q_radius=10)
        gaps = (game.rewards(fit.weights) - game.rewards()).reshape(-1, game.live.size)
        misses = (fit.weights - game.weights) @ CONTRAST
        rows.append(
            [
                qre_error(
                    agents.solve(game.replace(weights=fit.weights), ETA).policies, equilibrium.policies
                ),
                qre_error(fit.policies, equilibrium.policies),
                np.linalg.norm(gaps, axis=1).mean(),
                np.linalg.norm(gaps - gaps.mean(axis=1, keepdims=True), axis=1).mean(),
                np.mean(share * episodes * misses**2 / bounds[0 if "per_step" in options else 1]),
            ]
        )
    return rows, [papers.is_empty, papers.contains(game.weights)]


def study(repetitions, sizes=tuple(PAPER)):
    """Figures (sizes, repetitions, estimators, 5), and each size's shares of sets empty and covering."""
    runs = [[repetition(episodes, seed) for seed in range(repetitions)] for episodes in sizes]
    figures, sets = (np.array([[run[part] for run in cell] for cell in runs]) for part in (0, 1))
    return figures, sets.mean(axis=1)


def slope(sizes, errors):
    return np.polyfit(np.log(sizes), np.log(errors), 1)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repetitions", type=int, default=1000)
    repetitions = parser.parse_args().repetitions
    figures, sets = study(repetitions)
    means, errors = figures.mean(axis=1), 1.96 * figures.std(axis=1) / np.sqrt(repetitions)
    titles = {
        "QRE error x 1000": 1e3,
        "QRE error x 1000, under the estimated transitions": 1e3,
        "Reward error": 1,
        "Reward error, less each step's constant": 1,
        "Mean squared error of w0 - w1 over the Cramer-Rao bound": 1,
    }
    for k, (title, scale) in enumerate(titles.items()):
        print(f"\n{title} (+- 95%)\n{'N':>8}" + "".join(f"{name:>17}" for name in ESTIMATORS))
        for size, mean, error in zip(PAPER, scale * means[..., k], scale * errors[..., k], strict=True):
            print(f"{size:8,}" + "".join(f"{m:9.3f} +-{e:5.3f}" for m, e in zip(mean, error, strict=True)))
        last = means[..., k].mean(axis=0) if k == 4 else slope(list(PAPER), means[..., k])
        print(f"{'mean' if k == 4 else 'slope':>8}" + "".join(f"{value:9.3f}{'':8}" for value in last))

    print(f"\n{'N':>8}  least squares / paper  set at kappa = 1000 / N: empty, holds the truth")
    for size, mean, (empty, covers) in zip(PAPER, means[:, 0, 0], sets, strict=True):
        print(f"{size:8,}{mean / PAPER[size]:23.2f}{empty:32.1%}{covers:17.1%}")


if __name__ == "__main__":
    main()
