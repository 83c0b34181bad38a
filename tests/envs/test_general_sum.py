"""Building games whose players have rewards of their own, and recognising those that are zero-sum."""

import copy
import pickle
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from quantal import agents, envs
from support import RPS, general_game, random_game

A, B = np.array([[3.0, 0], [5, 1]]), np.array([[3.0, 5], [0, 1]])


def choose(seat, **actions):
    return {"seat": seat, "infoset": "/".join(actions), "actions": actions}


def test_rewards_and_transitions_of_three_players_follow_their_definitions():
    game = general_game(masks=True)
    assert (game.players, game.zero_sum, game.shape) == (3, False, (3, 2, 3, 2))
    paid, kernel = game.player_rewards(), game.kernel.toarray()
    for row, (s, *played) in enumerate(np.ndindex(game.shape)):
        for i in range(3):
            expected = game.known_reward[i, s, *played] + game.features[i, s, *played] @ game.weights
            assert paid[i, 0, s, *played] == pytest.approx(expected)
        legal = all(game.legal[i][s, a] for i, a in enumerate(played))
        assert_allclose(kernel[row], legal * game.transitions[s, *played])
    again = game.replace(
        transitions=sparse.csr_array(kernel), weights=[game.weights, 2 * game.weights, [0, 0]]
    )
    assert_allclose(again.kernel.toarray(), kernel)
    assert_allclose(again.player_rewards()[:, 2], game.known_reward)
    with pytest.raises(ValueError, match="general-sum game of 3 players; player_rewards"):
        game.rewards()


@pytest.mark.parametrize("kind", ["markov", "tree", "constant-sum"])
def test_games_are_saved_and_copied_as_they_are(tmp_path, kind):
    game = {
        "markov": general_game(masks=True),
        "tree": envs.TreeGame(
            choose(0, a=[1, 2, 3], b=choose(2, c=0, d={"features": {"x": [1, 0, 2]}})), [2]
        ),
        "constant-sum": envs.normal_form_game(A, 7 - A),
    }[kind]
    envs.save(game, tmp_path / "game.npz")
    for again in (
        envs.read_game(tmp_path / "game.npz"),
        copy.deepcopy(game),
        pickle.loads(pickle.dumps(game)),
    ):
        assert repr(again) == repr(game)
        assert_array_equal(again.player_rewards(), game.player_rewards())


def test_a_pair_of_matrices_is_not_a_game_of_two_states():
    for pair in ((A, B), [A.tolist(), B.tolist()]):
        with pytest.raises(ValueError, match=r"call normal_form_game\(A, B\).*np.stack"):
            envs.matrix_game(pair)
    assert envs.matrix_game(np.stack([A, B])).shape == (2, 2, 2)
    assert_array_equal(envs.normal_form_game(A, B).player_rewards()[:, 0, 0], [A, B])


@pytest.mark.parametrize(
    ("first", "second", "zero_sum"),
    [
        (A, -A, True),
        (A, 10 - A, True),
        ([[0.3333333, 1], [0, 0.5]], [[0.6666666, 0], [1, 0.5]], True),
        ([[0.1 + 0.2 - 0.3, 1], [0, 2]], [[0, -1], [0, -2]], True),
        ([A, 2 * A], [10 - A, 18 - 2 * A], True),
        (A, B, False),
        (A, -1.001 * A, False),
        (A + 1e7, B + 1e7, False),
        ([[1e19, 0], [5, 1]], [[-1e19, 5], [0, 1]], False),
        ([[1e19, 1e19], [1e19, 1], [0, 5]], [[-1e19, -1e19], [-1e19, 1], [5, 0]], False),
        (1e-12 * A, 1e-12 * B, False),
    ],
)
def test_a_constant_sum_is_recognised_to_the_rounding_of_typed_payoffs(first, second, zero_sum):
    game = envs.normal_form_game(first, second)
    assert (game.zero_sum, isinstance(game, envs.MarkovGame)) == (zero_sum, zero_sum)
    assert_allclose(game.player_rewards().ravel(), np.ravel([first, second]), 1e-6, 1e-6)
    if np.ndim(first) == 2:
        leaves = np.stack([first, second], axis=-1)
        rows = {str(a): choose(1, left=list(row[0]), right=list(row[1])) for a, row in enumerate(leaves)}
        tree = envs.TreeGame(choose(0, **rows))
        assert tree.zero_sum == zero_sum
        assert_allclose(tree.player_rewards().ravel(), game.player_rewards().ravel())


def test_a_constant_sum_game_plays_as_its_zero_sum_twin_and_pays_its_own_payoffs():
    twin = random_game(horizon=None, discount=0.9)
    both = np.stack([twin.features, [1.0, 0, 2] - twin.features])
    game = envs.GeneralSumGame(both, twin.weights, twin.transitions, discount=0.9)
    found, expected = agents.solve(game, 2.0), agents.solve(twin, 2.0)
    assert_array_equal(found.policies[1], expected.policies[1])
    assert_allclose(found.payoffs, [expected.payoff, twin.weights @ [1, 0, 2] / 0.1 - expected.payoff])
    assert_allclose(game.as_general_sum().features, both)
    assert_allclose(game.replace(weights=[0, 0, 1]).player_rewards().sum(axis=0), 2)


def test_a_sum_that_play_can_change_is_not_constant():
    twin = random_game(horizon=None, discount=0.9)
    known = np.stack([np.zeros(twin.shape), np.ones(twin.shape)])
    build = {"features": np.stack([twin.features, -twin.features]), "transitions": twin.transitions}
    assert not envs.GeneralSumGame(**build, known_reward=known, terminal=[3], discount=0.9).zero_sum
    by_state = known * np.arange(4)[:, None, None]
    assert not envs.GeneralSumGame(**build, known_reward=by_state, discount=0.9).zero_sum
    with pytest.raises(ValueError, match="constant sum at each step, but not over an episode"):
        envs.GeneralSumGame(**build, known_reward=known, discount=0.9).replace(terminal=[3])


def test_a_game_keeps_its_axis_of_players_when_asked_and_when_changed():
    for game in (envs.normal_form_game(RPS, -RPS, zero_sum=False), envs.matrix_game(RPS).as_general_sum()):
        assert_array_equal(game.replace(name="other").known_reward[:, 0], [RPS, -RPS])
    poker = envs.make_game("kuhn_poker")
    assert_array_equal(
        poker.as_general_sum().replace(name="other").features, [poker.features, -poker.features]
    )
    with pytest.raises(ValueError, match="as_general_sum"):
        poker.replace(features=np.stack([poker.features] * 2))


def test_symmetry_is_checked_against_every_order_of_the_players():
    rng, payoffs = np.random.default_rng(0), np.empty((3, 3, 3, 3))
    table = rng.normal(size=(3, 3, 3))
    for i, played in product(range(3), np.ndindex(3, 3, 3)):
        payoffs[i, *played] = table[played[i], *sorted(played[:i] + played[i + 1 :])]
    assert envs.normal_form_game(*payoffs, symmetric=True).symmetric
    assert not envs.normal_form_game(*payoffs).symmetric
    for i, played in product(range(3), permutations(range(3))):
        changed = payoffs.copy()
        changed[i, *played] += 0.01
        with pytest.raises(ValueError, match=r"symmetric is True, but .* swap actions"):
            envs.normal_form_game(*changed, symmetric=True)


def test_symmetric_players_move_the_state_alike():
    features, moves = np.ones((2, 2, 2, 2, 1)), np.zeros((2, 2, 2, 2))
    moves[:, 0, :, 0] = moves[:, 1, :, 1] = 1
    with pytest.raises(ValueError, match="the next state changes"):
        envs.GeneralSumGame(features, [1], moves, discount=0.9, symmetric=True)


def test_players_who_can_play_on_together_need_a_discount():
    moves = np.zeros((2, 2, 2, 2))
    moves[..., 1], moves[0, 0, 0] = 1, [1, 0]
    with pytest.raises(ValueError, match="the players together can avoid every terminal state"):
        envs.GeneralSumGame(np.ones((2, 2, 2, 2, 1)), [1], moves, terminal=[1])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: envs.normal_form_game(A), "one for each player"),
        (
            lambda: envs.normal_form_game(np.ones((2, 3)), np.ones((3, 2))),
            r"player_1's payoffs have shape \(3, 2\)",
        ),
        (lambda: envs.normal_form_game(A, B, A), "an axis for each of the 3 players"),
        (lambda: envs.normal_form_game(A, B, zero_sum=True), "not two players' payoffs with a constant sum"),
        (lambda: envs.normal_form_game(pd.DataFrame(A), pd.DataFrame(B)[[1, 0]]), "different labels"),
        (lambda: envs.normal_form_game(A, B, action_labels=["ab"] * 3), "3 entries"),
        (lambda: envs.normal_form_game(*[np.broadcast_to(0.0, [10] * 12)] * 12), "1,000,000,000,000 joint"),
        (lambda: envs.GeneralSumGame(np.broadcast_to(0.0, [3, 1, 102, 102, 102, 1])), "limit is 1,048,576"),
        (lambda: envs.GeneralSumGame(np.zeros([21] + [1] * 23)), "from 2 to 20"),
        (lambda: envs.GeneralSumGame(np.zeros((2, 3, 3, 1))), r"must be \(N, S, a_1, ..., a_N, d\)"),
        (lambda: envs.TreeGame(choose(0, a=[1, 2], b=[1, 2, 3])), "one for every player"),
        (lambda: envs.TreeGame(choose(0, a=[1, 2], b=3)), "single number 3"),
        (lambda: envs.TreeGame(choose(2, a=[1, 2], b=0)), "leaves pay 2 player"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ValueError, match=message):
        build()
