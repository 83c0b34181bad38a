"""How close the learners come to the exact QRE.

Usage: python benchmarks/self_play.py [--seeds N] [--save FOLDER] [small | soccer ...]

TV is the total variation distance to the QRE, averaged over seats, steps and states. The weight error
is the relative error of `inverse.fit` on 200,000 episodes of the learned policies, leaving out the
directions that play cannot reveal. The exit status is 1 if self-play misses a target.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from quantal import agents, envs, inverse

ETA, STEPS = 2.0, 1_500_000
LEARNERS = {
    "ppo": {},
    "minimax_q": {"method": "minimax_q"},
    "ent_coef_ppo": {"method": "ent_coef_ppo"},
    "ent_coef_ppo_normalised": {"method": "ent_coef_ppo", "normalize_advantage": True},
    "plain_ppo": {"method": "plain_ppo"},
}


def small_games():
    """Two games of 4 states, 5 x 5 actions and 6 steps. They differ in how far actions steer the state."""
    linear = envs.make_game("linear", weights=[2.4, -1.8])
    following = np.eye(4)[(np.arange(4)[:, None] + np.arange(5)) % 4]
    # Here player 0's action decides the next state, and the stakes grow with the state.
    steered = linear.replace(
        features=(linear.features - 0.5) * np.arange(4)[:, None, None, None],
        transitions=np.repeat(following[:, :, None], 5, axis=2),
        name="steered",
    )
    return linear, steered


def distance(first, second):
    return np.mean([np.abs(a - b).sum(axis=-1) / 2 for a, b in zip(first, second, strict=True)])


def weight_error(game, policies, seed):
    data = agents.rollout(game, policies, 200_000, seed=seed, counts=True)
    fit = inverse.fit(game.replace(weights=None), data, eta=ETA)
    identified = np.eye(len(game.weights)) - np.linalg.pinv(fit.unidentified) @ fit.unidentified
    return np.linalg.norm(identified @ (fit.weights - game.weights)) / np.linalg.norm(
        identified @ game.weights
    )


def timed(*arguments, **options):
    start = time.process_time()
    return agents.train(*arguments, **options), time.process_time() - start


def small(seeds, folder):
    passed = True
    for game in small_games():
        exact = agents.solve(game, ETA).policies
        print(f"\n{game.name}: the QRE is TV {distance(exact, (0.2, 0.2)):.3f} from uniform\n")
        print("| Learner | TV | Weight error | CPU seconds |\n|---|---|---|--:|")
        for name, options in LEARNERS.items():
            runs, seconds = zip(*(timed(game, ETA, STEPS, seed, **options) for seed in seeds), strict=True)
            distances = [distance(run.policies, exact) for run in runs]
            errors = [weight_error(game, run, seed) for run, seed in zip(runs, seeds, strict=True)]
            cells = ", ".join(f"{x:.3f}" for x in distances), ", ".join(f"{x:.1%}" for x in errors)
            print(f"| {name} | {cells[0]} | {cells[1]} | {min(seconds):.1f} |", flush=True)
            passed &= name != "ppo" or (max(distances) <= 0.04 and max(errors) <= 0.1)
            if folder:
                agents.save_policies(game, runs[0], folder / f"{game.name}.{name}.npz")
        if folder:
            envs.save(game, folder / f"{game.name}.game.npz")
    return passed


def soccer(seeds, folder):
    game, passed = envs.make_game("soccer"), True
    uniform = agents.exploitability(game, [agents.uniform_agent(game, seat) for seat in (0, 1)], 20.0)
    print(f"\nsoccer at eta 20: the share left of uniform play's regularised exploitability, {uniform:.3f}\n")
    print("| Learner | Seed |", *(f"{k}M |" for k in range(1, 11)), "CPU seconds |\n|---|" + "--:|" * 12)
    for method in ("ppo", "minimax_q"):
        for seed in seeds:
            run, seconds = timed(game, 20.0, 10_000_000, seed, method=method, checkpoints=10)
            shares = run.curve.regularised[1:] / uniform
            print(f"| {method} | {seed} |", *(f"{x:.2%} |" for x in shares), f"{seconds:.0f} |", flush=True)
            passed &= shares[-1] <= 0.1
            if folder and seed == 0:
                agents.save_policies(game, run, folder / f"soccer.{method}.npz")
    return passed


def main():
    studies = {"small": small, "soccer": soccer}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", default=list(studies), help=", ".join(studies))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--save", type=Path, help="a folder for the first seed's policies")
    arguments = parser.parse_args()
    if arguments.save:
        arguments.save.mkdir(parents=True, exist_ok=True)
    passed = [studies[name](range(arguments.seeds), arguments.save) for name in arguments.studies]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
