"""What `inverse.compare` makes of scale, of rewards that are given, and of a given opponent."""

import io
import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space
from scipy.special import entr, logsumexp, softmax

from quantal import agents, envs, inverse
from results_support import assert_prints_without_searching
from starc_coverage import CELLS, repetition
from support import random_game

GAME, MATRIX = random_game(), random_game(states=1, m=4, n=4, horizon=1)
GAMES = {
    "finite": GAME,
    "masked": random_game(2, masks=True),
    "stationary": random_game(horizon=None, discount=0.7),
    "per step": random_game(weights=np.random.default_rng(0).normal(size=(3, 3))),
    "known reward": random_game(known_reward=np.random.default_rng(1).normal(size=(4, 3, 2))),
    "tree": envs.make_game("kuhn_poker"),
}


def score(game, player, eta=1.0, **options):
    return inverse.compare(game, {"a": player}, eta, **options).scores["a"]


def believing(game, weights, eta=1.0):
    return agents.solve(game.replace(weights=weights), eta)


def test_starc_ignores_scale_and_is_worst_for_the_opposite_reward():
    game = envs.make_game("kuhn_poker")
    sharp, opposite = (
        score(game, agents.solve(game, 50.0), radius=3.0),
        score(game, believing(game, -game.weights)),
    )
    assert (sharp.distance, sharp.starc, sharp.starc_low) == pytest.approx((49, 0, 0), abs=1e-3)
    assert sharp.starc_high < 0.05
    assert (opposite.starc, opposite.starc_high) == pytest.approx((1, 1))
    assert opposite.starc_low > 0.95


def test_starc_is_the_distance_between_unit_advantages_in_any_units():
    mu, nu = (policy[0, 0] for policy in agents.solve(MATRIX, 1.0).policies)
    other, units = MATRIX.weights + np.array([0.3, -0.2, 0.4]), np.array([1e-3, 1, 1e3])
    true, own = (r - mu @ r @ nu for r in (MATRIX.features[0] @ MATRIX.weights, MATRIX.features[0] @ other))
    expected = np.linalg.norm(true / np.linalg.norm(true) - own / np.linalg.norm(own)) / 2
    features = np.concatenate([MATRIX.features * units, np.ones((1, 4, 4, 1))], axis=-1)
    twin = MATRIX.replace(features=features, weights=[*MATRIX.weights / units, 9.0])
    one, two = (score(game, believing(MATRIX, 3 * other)) for game in (MATRIX, twin))
    assert 0 < one.starc_low < one.starc == pytest.approx(expected, abs=1e-5)
    assert two[-3:] == pytest.approx(one[-3:], abs=1e-3)


def test_starcs_range_is_that_of_the_feasible_set():
    found = inverse.compare(GAME, {"a": believing(GAME, GAME.weights + 0.5)}, 1.0, episodes=300)
    feasible, rng = found.feasible_sets["a"], np.random.default_rng(0)
    members = {str(i): {"weights": feasible._extreme(rng.normal(size=3)).weights} for i in range(40)}
    seen, own = inverse.compare(GAME, members, 1.0).to_frame().starc, found.scores["a"]
    width = own.starc_high - own.starc_low
    assert (seen.min(), seen.max()) == pytest.approx((own.starc_low, own.starc_high), abs=0.1 * width)


@pytest.mark.parametrize("cell", ["other", "expert_same", "expert_other"])
def test_starcs_range_holds_the_truth(cell):
    covered, _, widths = np.transpose([repetition(seed, CELLS[cell]) for seed in range(2)])
    assert covered.all()
    assert np.median(widths) < 0.5


def test_play_that_shows_no_direction_has_no_starc():
    game = envs.matrix_game([[2.0, 0.0], [0.0, 1.0]])  # its opposite has the same Nash equilibrium
    for player in (([1 / 3, 2 / 3],) * 2, ([0.5, 0.5],) * 2, envs.Rollouts.from_counts([11, 9], [9, 11])):
        assert score(game, player)[-3:] == pytest.approx((math.nan, 0, 1), nan_ok=True)


@pytest.mark.parametrize("kind", GAMES)
def test_weights_and_their_table_score_as_a_player_of_them(kind):
    game = GAMES[kind]
    other = game.weights * np.linspace(0.5, 1.5, game.weights.shape[-1])
    players = {"play": believing(game, other), "weights": other, "table": game.rewards(other)}
    play, weights, table = inverse.compare(game, players, 1.0).scores.values()
    assert play.distance > 0.05
    for name in ("distance", "scale", "starc", "tv", "kl", "exploitability", "regularised", "transfer"):
        assert [getattr(weights, name), getattr(table, name)] == pytest.approx(
            [getattr(play, name)] * 2, abs=1e-4
        )
    assert (weights.scale_low, weights.starc_high, weights.holds) == (weights.scale, weights.starc, None)


def hidden_tables(game):
    """Changes of the reward that leave the QRE as it is: the null space of its Jacobian in every entry."""
    cells = game.live.shape
    entries = np.eye(game.live.size).reshape(*cells, -1)
    jacobians = agents.solve(game.replace(features=entries, weights=game.rewards().ravel()), 1.0).jacobian()
    rows = np.vstack([each.reshape(-1, game.live.size) for each in jacobians])
    return null_space(rows, 1e-9).T.reshape(-1, *cells), rows


@pytest.mark.parametrize("game", [MATRIX, GAMES["stationary"], GAMES["tree"]])
def test_a_table_is_charged_only_for_what_play_reveals(game):
    (hidden, rows), rng = hidden_tables(game), np.random.default_rng(0)
    same = game.rewards()[0] + np.tensordot(5 * rng.normal(size=len(hidden)), hidden, 1)
    seen = (rng.normal(size=len(rows)) @ rows).reshape(same.shape)
    tables = {"same": same, "nearly": same + 1e-4 * seen, "off": same + seen, "plain": game.rewards() + seen}
    same, nearly, off, plain = inverse.compare(game, tables, 1.0).scores.values()
    assert (same.distance, same.starc, same.tv) == pytest.approx((0, 0, 0), abs=1e-6)
    assert off.distance == pytest.approx(plain.distance) == pytest.approx(1e4 * nearly.distance, rel=1e-3)
    assert off.distance > 0.05


def test_a_revealed_part_that_no_feature_holds_counts_in_full():
    # The QRE is uniform in the second context, and the features are 0 there.
    features = np.zeros((2, 2, 2, 1))
    features[0, 0] = 1.0
    game = envs.MarkovGame(features, [1.0])
    table, p = game.rewards()[0], 1 / (1 + math.exp(-1))
    table[1, :, 0] = 2.0
    found = score(game, table)
    assert (found.distance, found.scale) == pytest.approx((1 / math.sqrt((p**2 + (1 - p) ** 2) / 2), 1))


def test_given_weights_are_measured_where_no_fit_could_be():
    game = random_game(1, states=1, m=2, n=2, horizon=1)
    hidden = inverse.identify(game, 1.0).unidentified[0]
    assert score(game, {"weights": 0.5 * game.weights + hidden}).distance == pytest.approx(0.5)


def test_given_weights_allow_for_an_experts_error():
    expert = agents.rollout(GAME, agents.solve(GAME, 1.0), 300, seed=0)
    players = {"true": GAME.weights, "other": pd.Series(GAME.weights + 1, GAME.feature_names)[::-1]}
    found = inverse.compare(GAME.replace(weights=None), players, 1.0, expert=expert)
    _, true, other = found.scores.values()
    assert (true.holds, other.holds, true.starc_low) == (True, False, 0)
    assert true.scale_low < 1 < true.scale_high
    assert 0 < other.starc_low < score(GAME, GAME.weights + 1).starc < other.starc_high
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["players"]["true"]["rejected"] is None
    found.plot().savefig(io.BytesIO())


SQUARE = random_game(states=1, m=2, n=2, d=2, horizon=2)


@pytest.mark.parametrize(
    ("game", "player", "options", "message"),
    [
        (GAME, [0.2, 0.3, 0.5], {}, "weights and a policy.*{'weights': array} or {'policy': array}"),
        (GAME, [2.0, -1.0, 0.5], {"seat": 0}, "weights and a policy"),
        (SQUARE, np.array([[2.0, 0.0], [0.0, 1.0]]), {}, "weights and a reward table"),
        (SQUARE.replace(horizon=1), [[1.0, 0.0], [0.0, 1.0]], {}, "a reward table and a policy"),
        (GAME, [1.0, 2.0], {}, r"weights have shape \(3,\), and a reward table \(4, 3, 2\)"),
        (GAME, {"rewards": np.ones((3, 2))}, {}, "the reward table has shape"),
        (GAME, {"w0": 1.0}, {}, "it needs just"),
        (GAME, [1.0, math.nan, 2.0], {}, "NaN"),
        (GAME, GAME.weights, {"expert": "a"}, "as weights="),
        (GAME, GAME.weights, {"expert": "a", "weights": GAME.weights}, "keep one"),
        (GAME, GAME.weights, {"opponent": [0.5, 0.5]}, "needs seat=0 or seat=1"),
        (GAMES["tree"], [1.0, 1.0], {"opponent": [0.5, 0.5], "seat": 0}, "for Markov games|weights and a"),
    ],
)
def test_what_could_be_misread_is_refused(game, player, options, message):
    with pytest.raises(ValueError, match=message):
        score(game, player, **options)


def test_a_key_settles_what_an_array_is():
    array = np.array([0.2, 0.3, 0.5])
    players = {"weights": {"weights": array}, "policy": {"policy": array}}
    found = inverse.compare(GAME, players, 1.0, seat=0, weights=2 * array)
    assert (found.scores["weights"].scale, list(found.fits)) == (pytest.approx(0.5), ["policy"])


def test_figures_against_an_opponent_by_hand():
    mu, nu, eta = np.array([0.1, 0.2, 0.3, 0.4]), np.array([0.7, 0.0, 0.2, 0.1]), 2.0
    q = -mu @ MATRIX.rewards()[0, 0]
    found = inverse.compare(MATRIX, {"a": nu}, eta, seat=1, opponent=mu)
    own = found.scores["a"]
    assert own.tv == pytest.approx(np.abs(nu - softmax(eta * q)).sum() / 2)
    assert own.exploitability == pytest.approx(q.max() - q @ nu)
    assert own.regularised == pytest.approx((logsumexp(eta * q) - entr(nu).sum()) / eta - q @ nu)
    assert found.cross_play.loc["reference pair", "a"] == pytest.approx(-q @ nu)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("stationary", {}), ("masked", {"opponent_entropy": False}), ("finite", {"concept": "discrete_choice"})],
)
def test_a_response_to_the_opponent_scores_as_perfect(kind, options):
    game = GAMES[kind]
    opponent = agents.TabularAgent(game, 1, believing(game, -3 * game.weights))
    exact, half = (
        agents.best_response(
            game.replace(weights=scale * game.weights), 0, opponent, 1.0, opponent_entropy=not options
        )
        for scale in (1, 0.5)
    )
    players = {"exact": exact, "half": half, "given": game.rewards() / 2}
    exact, half, given = inverse.compare(game, players, 1.0, opponent=opponent, **options).scores.values()
    assert (exact.distance, exact.tv, exact.regularised, exact.transfer) == pytest.approx((0,) * 4, abs=1e-4)
    assert (half.scale, half.tv, half.transfer) == pytest.approx((0.5, given.tv, given.regularised), abs=1e-4)
    assert given.distance == pytest.approx(0.5)


def test_regret_with_entropy_is_the_gap_between_soft_values():
    game, eta = GAMES["stationary"], 2.0
    mu, nu = np.array([0.5, 0.2, 0.3]), np.array([0.4, 0.6])
    rewards, moves = game.rewards()[0] @ nu, np.einsum("sabt,b->sat", game.transitions, nu)
    best = own = np.zeros(4)
    for _ in range(100):
        best = logsumexp(eta * (rewards + 0.7 * moves @ best), axis=1) / eta
        own = (rewards + 0.7 * moves @ own) @ mu + entr(mu).sum() / eta
    found = score(game, (mu, [1.0, 0.0]), eta, seat=0, opponent=nu)
    assert found.regularised == pytest.approx(game.initial @ (best - own))


def test_one_seats_agent_can_be_the_expert_against_an_opponent():
    opponent = agents.uniform_agent(GAME, 0)
    expert, half = (agents.best_response(GAME, 1, opponent, eta) for eta in (1.0, 0.5))
    found = score(GAME.replace(weights=None), half, expert=expert, opponent=opponent)
    assert found == pytest.approx(score(GAME, half, opponent=opponent), abs=1e-3)


@pytest.mark.parametrize("options", [{}, {"seat": 0}, {"expert": "b"}, {"seat": 1, "opponent": True}])
def test_printing_solves_nothing(options):
    players = {"a": agents.rollout(GAME, agents.solve(GAME, 1.0), 2000, seed=0), "b": agents.solve(GAME, 2.0)}
    if "opponent" in options:
        options = options | {"opponent": players["b"].policies[0]}
    assert_prints_without_searching(inverse.compare(GAME, players, 1.0, **options))
