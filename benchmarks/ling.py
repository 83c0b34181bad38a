"""The three experiments of Ling et al. 2018 over many draws of the parameters, against the Cramer-Rao limit.

Usage: python benchmarks/ling.py [--draws N] [EXPERIMENT ...]

For each sample size N it prints the median squared error of the parameters and of the policies; the
median of e' I e over the median of chi-squared, where e is the error and I the Fisher information at
the truth; and at N = 5,000 the coverage of 95% intervals. "network" sets a small network against the
linear fit, where the payoffs are not linear.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, softmax

from quantal import agents, envs, inverse
from quantal.agents.equilibrium import solver_for

PAPER = 5000


class Draw(NamedTuple):
    """One fit. `game_at(values)` is the game with the first `free` parameters at those values."""

    truth: np.ndarray
    estimate: np.ndarray
    interval: Callable
    game_at: Callable
    free: int
    seats: tuple = (0, 1)


def one_play_each(equilibrium, rng):
    """One pair of actions in each context."""
    first, second = (rng.multinomial(1, policy[0]).argmax(axis=1) for policy in equilibrium.policies)
    return envs.Rollouts(state=np.arange(len(first)), action_0=first, action_1=second)


def linear(game, data, **options):
    fit = inverse.fit(game.replace(weights=None), data, eta=1.0)
    return Draw(
        game.weights,
        fit.weights,
        lambda k: fit.interval(fit.names[k]),
        lambda weights: game.replace(weights=weights),
        len(fit.names),
        **options,
    )


def rps(size, rng):
    """Past the paper's size, 1,250 contexts are played several times each, which costs far less."""
    contexts = size if size <= PAPER else 1250
    game = envs.make_game("featurized_rps", contexts=contexts, seed=rng)
    equilibrium = agents.solve(game)
    plays = (one_play_each(equilibrium, rng) for _ in range(size // contexts))
    return linear(game, envs.Rollouts.concatenate(plays))


def security(size, rng, stages):
    game = envs.make_game("security", stages=stages, weights=rng.uniform(0, 2, 2))
    data = agents.rollout(game, agents.solve(game), size, seed=rng, counts=True)
    return linear(game, data.replace(action_1=None), seats=(0,))


def poker(size, rng):
    def game_at(first):
        return envs.make_game("one_card_poker", probabilities=[*first, 1 - sum(first)])

    def cards(logits):
        return softmax(np.append(logits, 0.0))

    truth = rng.dirichlet(np.ones(4))
    dealt, even = game_at(truth[:3]), envs.make_game("one_card_poker")
    data = agents.rollout(dealt, agents.solve(dealt), size, seed=rng, counts=True)
    stakes = even.rewards()[0] / even.chance
    fit = inverse.fit_nonlinear(
        even, data, lambda logits: stakes * envs.leaf_chances(cards(logits)), np.zeros(3)
    )
    return Draw(truth, cards(fit.parameters), lambda k: fit.interval(lambda z: cards(z)[k]), game_at, 3)


#: Each experiment, its sample sizes, and how many of a draw's intervals are checked.
EXPERIMENTS = {
    "rps": (rps, (1250, PAPER, 20_000), 1),
    "poker": (poker, (1250, PAPER, 20_000, 80_000), 2),
    "security1": (partial(security, stages=1), (1250, PAPER, 20_000, 80_000), 2),
    "security2": (partial(security, stages=2), (1250, PAPER, 20_000, 80_000), 2),
}


def errors(draw, size):
    """The parameters' and the policies' mean squared errors, and e' I e over chi-squared's median."""
    truth, estimate = draw.truth[: draw.free], draw.estimate[: draw.free]
    error, true = estimate - truth, agents.solve(draw.game_at(truth))
    # The slope of the log-policies along the error, by a step that stays between truth and estimate.
    nudged = agents.solve(draw.game_at(truth + 1e-6 * error))
    fitted = agents.solve(draw.game_at(truth + (1 - 1e-12) * error))
    visits, weighted = solver_for(true.game).visits(true.policies), 0.0
    for seat in draw.seats:
        legal = true.game.legal[seat]
        slope = 1e6 * (nudged.log_policies[seat][0, legal] - true.log_policies[seat][0, legal])
        weighted += size * (visits[seat][..., None] * true.policies[seat])[0, legal] @ slope**2
    gaps = np.concatenate([(a - b).ravel() for a, b in zip(fitted.policies, true.policies, strict=True)])
    return np.mean((draw.estimate - draw.truth) ** 2), np.mean(gaps**2), weighted / chdtri(draw.free, 0.5)


def study(name, size, draws, intervals=0):
    """The medians of `errors`, and whether each interval covered. A seed fixes the parameters at any size."""
    found, covered = [], []
    for seed in range(draws):
        draw = EXPERIMENTS[name][0](size, np.random.default_rng(seed))
        found.append(errors(draw, size))
        for k in (seed + np.arange(intervals)) % len(draw.truth):
            low, high = draw.interval(k)
            covered.append(low <= draw.truth[k] <= high)
    return np.median(found, axis=0), covered


def wavy(count, seed):
    """Contexts, a play in each, and the QRE of a 2x2 game whose payoffs are far from linear in them."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (count, 2))
    payoffs = np.zeros((count, 2, 2))
    payoffs[:, 0, 0], payoffs[:, 1, 1] = 6 * x[:, 0] * x[:, 1], 3 * np.cos(3 * x[:, 0])
    equilibrium = agents.solve(envs.matrix_game(payoffs))
    return x, one_play_each(equilibrium, rng), equilibrium


def network_and_line(size, seed):
    """The log-loss in new contexts of a small network, the linear fit and the truth; and the network."""
    import torch

    def affine(x):
        terms = np.column_stack([np.ones(len(x)), x])
        return envs.MarkovGame(np.einsum("sk,cj->sckj", terms, np.eye(4)[:, :3]).reshape(len(x), 2, 2, 9))

    def log_loss(equilibrium):
        pairs = zip(equilibrium.log_policies, fresh.actions, strict=True)
        return -np.mean([logs[0, fresh.state, action] for logs, action in pairs])

    (x, data, _), (new, fresh, truth) = wavy(size, 2 * seed), wavy(20_000, 2 * seed + 1)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        layers = (
            torch.nn.Linear(2, 16),
            torch.nn.Tanh(),
            torch.nn.Linear(16, 4),
            torch.nn.Unflatten(1, (2, 2)),
        )
    fit = inverse.fit_network(torch.nn.Sequential(*layers), x, data, seed=seed)
    line = inverse.fit(affine(x), data).predict(affine(new))
    return {"network": fit.log_loss(new, fresh), "linear": log_loss(line), "truth": log_loss(truth)}, fit


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*EXPERIMENTS, "network"], help="%(default)s")
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--sizes", type=int, nargs="+", help="sample sizes in place of the experiment's own")
    arguments = parser.parse_args()
    print("| Experiment | N | Parameter MSE | Policy MSE | Error / limit | Coverage | CPU s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in (name for name in arguments.names if name != "network"):
        _, sizes, intervals = EXPERIMENTS[name]
        sizes, medians = arguments.sizes or sizes, []
        for size in sizes:
            began = time.process_time()
            median, covered = study(name, size, arguments.draws, intervals * (size == PAPER))
            medians.append(median[:2])
            coverage = f"{np.mean(covered):.1%} of {len(covered)}" if covered else ""
            cells = f"{median[0]:.2e} | {median[1]:.2e} | {median[2]:.2f} | {coverage}"
            print(f"| {name} | {size:,} | {cells} | {time.process_time() - began:.0f} |", flush=True)
        if len(sizes) > 1:
            slopes = np.polyfit(np.log(sizes), np.log(medians), 1)[0]
            print(f"| {name} | slope in log N | {slopes[0]:.2f} | {slopes[1]:.2f} | | | |", flush=True)
    for seed in range(5 * ("network" in arguments.names)):
        losses, fit = network_and_line(PAPER, seed)
        print("Log-loss in new contexts:", *(f"{name} {loss:.4f}" for name, loss in losses.items()), fit)


if __name__ == "__main__":
    main()
