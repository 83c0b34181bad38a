"""Games and data shared by the tests."""

from pathlib import Path

import numpy as np
import pytest

from expected import expected_plays
from quantal import agents, envs

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the outside data in ../shared/data is absent")

RPS = np.array([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]])


def random_game(seed=0, states=4, m=3, n=2, d=3, horizon=3, masks=False, **options):
    """A dense Markov game with normal features and weights, and Dirichlet(1) transitions."""
    rng = np.random.default_rng(seed)
    arguments = {
        "features": rng.normal(size=(states, m, n, d)),
        "weights": rng.normal(size=d),
        "transitions": rng.dirichlet(np.ones(states), (states, m, n)),
    }
    if masks:
        legal = [rng.random((states, k)) < 0.7 for k in (m, n)]
        for mask in legal:
            mask[np.arange(states), rng.integers(mask.shape[1], size=states)] = True
        arguments["legal"] = legal
    return envs.MarkovGame(**arguments | options, horizon=horizon)


def general_game(seed=0, states=3, actions=(2, 3, 2), d=2, horizon=3, masks=False, **options):
    """As `random_game`, with features and a known reward for each player."""
    rng, cells = np.random.default_rng(seed), (states, *actions)
    arguments = {
        "features": rng.normal(size=(len(actions), *cells, d)),
        "weights": rng.normal(size=d),
        "known_reward": rng.normal(size=(len(actions), *cells)),
        "transitions": rng.dirichlet(np.ones(states), cells),
    }
    if masks:
        arguments["legal"] = [
            (rng.random((states, k)) < 0.7) | np.eye(k, dtype=bool)[rng.integers(k, size=states)]
            for k in actions
        ]
    return envs.GeneralSumGame(**arguments | options, horizon=horizon)


def three_player_tree(seed=0):
    """Chance moves; then each player in turn does, and sees only the move before its own."""
    rng = np.random.default_rng(seed)

    def node(seat, seen):
        if seat == 3:
            return {"payoff": rng.normal(size=3), "features": {"bonus": rng.normal(size=3)}}
        actions = {name: node(seat + 1, name) for name in "abc"[: 2 + (seat == 2)]}
        return {"seat": seat, "infoset": seen, "actions": actions}

    return envs.TreeGame({"chance": [(0.3, node(0, "rain")), (0.7, node(0, "sun"))]}, [0.5])


def central_differences(function, at, step=1e-5):
    """The derivative of `function` in each entry of `at`, on the last axes."""
    at = np.asarray(at, dtype=float)
    moves = step * np.eye(at.size).reshape(-1, *at.shape)
    slopes = np.stack([(function(at + move) - function(at - move)) / (2 * step) for move in moves], axis=-1)
    return slopes.reshape(slopes.shape[:-1] + at.shape)


def stakes_game(weights=None):
    """Rock-paper-scissors with a free stake for each pair of actions."""
    features = np.zeros((1, 3, 3, 3))
    for stake, (winner, loser) in enumerate([(0, 1), (2, 0), (1, 2)]):
        features[0, winner, loser, stake], features[0, loser, winner, stake] = 1, -1
    return envs.MarkovGame(features, weights)


def exact_plays(game, eta=1.0, episodes=1e4):
    """Each seat's expected counts at the QRE."""
    return expected_plays(game, agents.solve(game, eta).policies, episodes)


def log_likelihood(game, data, eta):
    pairs = zip(data.counts(game), agents.solve(game, eta).log_policies, strict=True)
    return sum(counts[counts > 0] @ logs[counts > 0] for counts, logs in pairs)
