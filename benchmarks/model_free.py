"""Coverage, width and the test of the model for `inverse.fit_model_free`, which sees observations only.

Usage: python benchmarks/model_free.py [--known RUNS] [--estimated RUNS] [--first SEED] [SETTING ...]
"""

import argparse
import time
from functools import cache
from typing import NamedTuple

import numpy as np

from quantal import agents, envs, inverse


def observed(game, play, episodes, seed, max_steps=None, known=True):
    """Plays of a Markov game as an outside environment would give them, with no states."""
    plays = agents.rollout(game, play, episodes, seed=seed, max_steps=max_steps)
    codes = np.eye(game.shape[0]) if game.observations is None else game.observations
    with np.errstate(divide="ignore"):
        logs = tuple(np.log(policy[0, plays.state]) for policy in getattr(play, "policies", play))
    legal = tuple(mask[plays.state] for mask in game.legal)
    return envs.Rollouts(
        episode=plays.episode,
        step=plays.step,
        actions=tuple(np.where(mask.sum(1) > 1, a, -1) for mask, a in zip(legal, plays.actions, strict=True)),
        terminated=plays.terminated,
        truncated=plays.truncated,
        observation=codes[plays.state],
        next_observation=codes[plays.next_state],
        features=game.features[plays.state, plays.action_0, plays.action_1],
        feature_names=game.feature_names,
        log_policies=logs if known else None,
        legal=legal,
    )


def observed_tree(game, equilibrium, episodes, seed, known=True):
    """Plays of a tree. The mover sees its information set, and the features come with the last move."""
    plays = agents.rollout(game, equilibrium, episodes, seed=seed)
    # The same seed gives the same episodes, so a reward of one feature alone logs that feature.
    features = [
        agents.rollout(game.replace(weights=unit), equilibrium.policies, episodes, seed=seed).reward
        for unit in np.eye(len(game.weights))
    ]
    points = [np.where(action >= 0, plays.state, 0) for action in plays.actions]
    with np.errstate(divide="ignore"):
        logs = tuple(np.log(policy[0, at]) for policy, at in zip(equilibrium.policies, points, strict=True))
    seats = list(zip(game.legal, points, plays.actions, strict=True))
    return envs.Rollouts(
        episode=plays.episode,
        step=plays.step,
        actions=plays.actions,
        terminated=plays.terminated,
        observation=tuple(np.eye(len(legal))[at] * (action >= 0)[:, None] for legal, at, action in seats),
        features=np.column_stack(features),
        feature_names=game.feature_names,
        log_policies=logs if known else None,
        legal=tuple(legal[at] for legal, at, _ in seats),
    )


def random_game(states=6, turns=False, ends=True, discount=0.8, seed=0):
    """A Markov game of three actions and two features. With `turns`, each state has one mover."""
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.full(states + ends, 0.3), (states + ends, 3, 3))
    legal = np.ones((2, states + ends, 3), bool)
    if turns:
        legal[0, 1::2, 1:] = legal[1, 0::2, 1:] = False
    return envs.MarkovGame(
        rng.normal(size=(states + ends, 3, 3, 2)),
        weights=(1.0, -0.5),
        transitions=moves,
        discount=discount,
        terminal=[states] if ends else None,
        legal=tuple(legal),
    )


class Setting(NamedTuple):
    game: str
    eta: float
    episodes: int
    max_steps: int | None = None
    concept: str = "regularised"
    left_out: str | None = None


GAMES = {
    "pursuit": lambda: envs.make_game("pursuit", rows=10, columns=10),
    "soccer": lambda: envs.make_game("soccer"),
    "kuhn": lambda: envs.make_game("kuhn_poker"),
    "random": random_game,
    "turns": lambda: random_game(turns=True),
    "endless": lambda: random_game(ends=False, discount=0.9),
}
SETTINGS = {
    "pursuit": Setting("pursuit", 10.0, 2000),
    "pursuit-cut": Setting("pursuit", 10.0, 2000, max_steps=12),
    "pursuit-5000": Setting("pursuit", 10.0, 5000),
    "pursuit-20000": Setting("pursuit", 10.0, 20_000),
    "soccer-1000": Setting("soccer", 5.0, 1000),
    "soccer-5000": Setting("soccer", 5.0, 5000),
    "kuhn": Setting("kuhn", 2.0, 2000, concept="agent"),
    "turns": Setting("turns", 1.0, 500),
    "thin": Setting("random", 1.0, 50),
    "endless": Setting("endless", 1.0, 300, max_steps=8),
    "discrete-choice": Setting("random", 1.0, 500, concept="discrete_choice"),
    "agent": Setting("random", 1.0, 500, concept="agent"),
    "pursuit-no-capture": Setting("pursuit", 10.0, 2000, left_out="capture"),
    "soccer-no-goal": Setting("soccer", 5.0, 1000, left_out="goal_1"),
}


@cache
def solved(name, eta, concept):
    game = GAMES[name]()
    return game, agents.solve(game, eta, concept=concept)


def run(setting, known, seed):
    """The fit to one simulated study, and the true weights."""
    game, equilibrium = solved(setting.game, setting.eta, setting.concept)
    if game.simultaneous:
        data = observed(game, equilibrium, setting.episodes, seed, setting.max_steps, known)
    else:
        data = observed_tree(game, equilibrium, setting.episodes, seed, known)
    kept = np.array(game.feature_names) != setting.left_out
    data = data.replace(features=data.features[:, kept], feature_names=np.array(game.feature_names)[kept])
    fit = inverse.fit_model_free(data, setting.eta, game.discount, setting.concept, seed=seed)
    return fit, game.weights[kept]


def measure(name, known, seed):
    """One study's errors, coverage and half-widths for each weight, its test's p-value, and its seconds."""
    start = time.process_time()
    fit, truth = run(SETTINGS[name], known, seed)
    low, high = np.array([fit.interval(weight) for weight in fit.names]).T
    covered, chance = (low <= truth) & (truth <= high), fit.diagnostics.goodness_of_fit.p_value
    return fit.weights - truth, covered, (high - low) / 2, chance, time.process_time() - start


def row(name, known, studies):
    """Error and half-width are those of the first weight, which is 1. Bias is the worst weight's."""
    errors, covered, widths, chances, seconds = map(np.array, zip(*studies, strict=True))
    cells = (
        f"{np.mean(covered):.1%}",
        f"{np.mean(covered, axis=0).min():.0%}",
        f"{np.sqrt(np.mean(errors[:, 0] ** 2)):.1%}",
        f"{np.median(widths[:, 0]):.1%}",
        f"{np.abs(errors.mean(axis=0) / errors.std(axis=0, ddof=1)).max():.1f}" if len(errors) >= 5 else "",
    )
    cells = ("",) * len(cells) if SETTINGS[name].left_out else cells
    tests = f"{np.sum(chances < 0.05)} | {np.sum(chances < 0.01)}"
    start = f"| `{name}` | {'known' if known else 'estimated'} | {len(studies)}"
    return f"{start} | {' | '.join(cells)} | {tests} | {np.median(seconds):.1f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="SETTING", help=", ".join(SETTINGS))
    parser.add_argument("--known", type=int, default=200, help="runs with recorded policies")
    parser.add_argument("--estimated", type=int, default=60, help="runs with estimated policies")
    parser.add_argument("--first", type=int, default=0, help="the first run's seed")
    options = parser.parse_args()
    print(
        "| Setting | Policies | Runs | Coverage | Worst weight | Error | Half-width | Bias / SD "
        "| p < 0.05 | p < 0.01 | Seconds |\n|---|---|" + "--:|" * 9
    )
    for name in options.settings or SETTINGS:
        for known, runs in ((True, options.known), (False, options.estimated)):
            if runs:
                seeds = range(options.first, options.first + runs)
                print(row(name, known, [measure(name, known, seed) for seed in seeds]), flush=True)
