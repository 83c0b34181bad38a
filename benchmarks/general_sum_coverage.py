"""Coverage of 95% intervals in general-sum games.

Usage: python benchmarks/general_sum_coverage.py [RUNS] [CELL ...]
"""

import sys
import time
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from quantal import agents, envs, inverse


class Case(NamedTuple):
    game: object
    data: object
    eta: float
    asked: str


def played(game, eta, episodes, rng, policies=None):
    data = agents.rollout(game, policies or agents.solve(game, eta), episodes, seed=rng, counts=True)
    return Case(game, data, eta, game.feature_names[0])


def random_game(rng, *actions, states=1):
    return envs.GeneralSumGame(rng.normal(size=(len(actions), states, *actions, 2)), (1.0, -0.5), horizon=1)


def three_by_three(rng):
    return played(random_game(rng, 3, 3), 2.0, 2000, rng)


def three_players(rng):
    return played(random_game(rng, 2, 3, 2), 2.0, 2000, rng)


def stag_play(hares, stag, eta):
    """The equilibria in which most hunt the stag: the largest roots of p = expit(eta (stag p - hare))."""
    shares = np.array([brentq(lambda p, h=h: expit(eta * (stag * p - h)) - p, 0.9, 1) for h in hares])
    return (np.column_stack([shares, 1 - shares])[None],) * 2


def stag_hunt(rng):
    """The hunters go for the stag, though the principal branch leads to the hare."""
    hares = (2.4, 2.5, 2.6)
    return played(envs.make_game("stag_hunt", hare=hares), 3.0, 2000, rng, stag_play(hares, 4.0, 3.0))


def thin_contexts(rng):
    """A thousand stag hunts, each played about twice, on the principal branch."""
    game = envs.make_game("stag_hunt", hare=np.round(np.linspace(1, 3, 1000), 4))
    return played(game, 1.5, 2000, rng)


def coordination(rng, contexts=300, plays=2000):
    """Stag hunts whose hares depend on two covariates, so that the equilibrium jumps in one after another."""
    features, known = np.zeros((contexts, 2, 2, 3)), np.zeros((contexts, 2, 2))
    features[:, 0, 0, 0], known[:, 1] = 1.0, 2.0
    features[:, 1, :, 1:] = rng.uniform(-1, 1, (contexts, 1, 2))
    features, known = (np.array([own, own.swapaxes(1, 2)]) for own in (features, known))
    game = envs.GeneralSumGame(features, (4.0, 0.7, 0.4), known_reward=known, horizon=1)
    return played(game, 1.5, plays, rng)


def tree(rng):
    return played(envs.make_game("centipede"), 1.0, 2000, rng)


@cache
def steady_state(competition):
    """The five-firm entry game, started from its steady state, and its equilibrium."""
    game = envs.make_game("entry", weights=[*np.linspace(-1.9, -1.5, 5), 1.0, competition, 1.0])
    policies = agents.solve(game).policies
    joint = np.einsum("sa,sb,sc,sd,se->sabcde", *(policy[0] for policy in policies)).reshape(160, -1)
    chain = np.einsum("sj,sjt->st", joint, game.kernel.toarray().reshape(160, -1, 160))
    return game.replace(initial=np.linalg.matrix_power(chain, 2**12)[0]), policies


def entry(competition, rng):
    game, policies = steady_state(competition)
    return Case(game, agents.rollout(game, policies, 1600, seed=rng, max_steps=1), 1.0, "competition")


CELLS = {each.__name__: each for each in (three_by_three, three_players, stag_hunt, thin_contexts, tree)}
CELLS |= {"entry_1": partial(entry, 1.0), "entry_4": partial(entry, 4.0), "coordination": coordination}


def repetition(cell, seed):
    """Coverage, the squared error, a rejection, a fit off the principal branch, and the seconds."""
    game, data, eta, asked = CELLS[cell](np.random.default_rng([list(CELLS).index(cell), seed]))
    start, place = time.process_time(), game.feature_names.index(asked)
    try:
        fit = inverse.fit(game.replace(weights=None), data, eta)
    except ValueError:  # the test of simultaneous moves failed by chance, which counts as a miss
        return False, np.nan, True, False, time.process_time() - start
    (low, high), truth, checks = fit.interval(asked), game.weights[place], fit.diagnostics
    flags = checks.rejected or checks.dependent, checks.equilibria != ("principal",)
    return low <= truth <= high, (fit.weights[place] - truth) ** 2, *flags, time.process_time() - start


def row(cell, runs):
    covered, squares, rejected, elsewhere, _ = np.nanmean(runs, axis=0)
    figures = f"{covered:.1%} | {squares:.2g} | {rejected:.1%} | {elsewhere:.1%}"
    return f"| `{cell}` | {len(runs)} | {figures} | {np.median(runs, axis=0)[-1]:.2g} |"


if __name__ == "__main__":
    print("| Cell | Runs | Coverage | Mean squared error | Rejected | Not principal | Seconds |")
    print("|---|" + "--:|" * 6)
    for name in sys.argv[2:] or CELLS:
        count = int(sys.argv[1]) if sys.argv[1:] else 500
        print(row(name, [repetition(name, seed) for seed in range(count)]), flush=True)
