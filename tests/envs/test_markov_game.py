"""What `MarkovGame` accepts, and what it says of the rest."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from quantal import agents, envs
from support import random_game

FEATURES, MOVES = np.ones((4, 3, 2, 3)), np.full((4, 3, 2, 4), 0.25)


def changed(array, index, value):
    array = np.array(array)
    array[index] = value
    return array


def flat(moves):
    return sparse.csr_array(moves.reshape(-1, 4))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": FEATURES[0]}, r"features has shape \(3, 2, 3\).*features\[None\]"),
        ({"features": FEATURES[:, :0]}, "features has shape"),
        ({"features": changed(FEATURES, (1, 2, 0, 1), np.nan)}, r"NaN at index \(1, 2, 0, 1\)"),
        ({"features": FEATURES * 1j}, "complex"),
        ({"features": [[1, 2], [3]]}, "array of real numbers"),
        ({"features": np.broadcast_to(0.0, (10**6, 100, 100, 5))}, "GiB"),
        ({"weights": [1, 2]}, r"weights has shape \(2,\); it must be \(d,\) = \(3,\) or \(H, d\) = \(3, 3\)"),
        ({"weights": [1, np.inf, 0]}, "weights has inf"),
        ({"weights": np.ones((3, 3)), "horizon": None, "discount": 0.5}, "weights has shape"),
        ({"transitions": MOVES[..., :3]}, "transitions has shape"),
        ({"transitions": np.stack([MOVES] * 2)}, r"\(H, S, m, n, S\) = \(3,"),
        ({"transitions": changed(MOVES, (2, 1, 0, 3), 0.5)}, r"state 2, actions \(1, 0\) sum to 1.25"),
        ({"transitions": changed([MOVES] * 3, (1, 0, 2, 1), 0)}, r"\(2, 1\), step 1 sum to 0"),
        ({"transitions": changed(MOVES, (3, 0, 1), [1.5, -0.5, 0, 0])}, r"-0.5 at state 3, actions \(0, 1\)"),
        ({"transitions": flat(changed(MOVES, (1, 1, 1, 0), np.nan))}, r"NaN at state 1, actions \(1, 1\)"),
        ({"transitions": flat(MOVES).T}, "sparse transitions has shape"),
        ({"transitions": flat(MOVES + 0j)}, "complex"),
        ({"horizon": 0}, "horizon is 0"),
        ({"horizon": 2.5}, "horizon is 2.5"),
        ({"horizon": True}, "horizon is True"),
        ({"horizon": 10**12}, "GiB"),
        ({"horizon": None}, "never ends"),
        ({"discount": 0}, "discount is 0"),
        ({"discount": 1.1}, "discount is 1.1"),
        ({"discount": np.nan}, "discount is nan"),
        ({"discount": "0.9"}, "discount is '0.9'"),
        ({"known_reward": np.zeros((3, 2))}, "known_reward has shape"),
        ({"initial": [0.5, 0.5]}, "initial has shape"),
        ({"initial": [0.5, 0.6, 0, 0]}, "initial sums to 1.1"),
        ({"initial": [1.5, -0.5, 0, 0]}, "cannot be negative"),
        ({"initial": [0.5, 0.5, 0, 0], "terminal": [1]}, "terminal state 1"),
        ({"terminal": [4]}, "numbered from 0 to 3"),
        ({"terminal": [0, 0, 0, 1]}, "give it dtype bool"),
        ({"terminal": [True, False]}, "terminal mask has shape"),
        ({"terminal": [0, 1, 2, 3]}, "every state is terminal"),
        ({"terminal": "ends", "state_labels": ["a", "b", "c", "end"]}, "did you mean 'end'"),
        ({"legal": [None]}, "must be a pair"),
        ({"legal": [np.ones((4, 2)), None]}, r"legal\[0\] has shape"),
        ({"legal": [None, changed(np.ones((4, 2)), 2, 0)]}, "player_1 has no legal action in state 2"),
        ({"legal": [[[0, 1, 2]] * 4, None]}, "must be a mask"),
        ({"state_labels": ["a", "b", "a", "c"]}, "repeats 'a'"),
        ({"action_labels": [["x"], None]}, "has 1 labels; the game needs 3"),
        ({"feature_names": "abc"}, "has 1 labels"),
        ({"observations": np.ones((3, 5))}, "observations has shape"),
        ({"observations": np.ones(4)}, "observations has shape"),
        ({"observations": np.ones((4, 0))}, "observations has shape"),
        ({"observations": 1.0}, "observations has shape"),
        ({"renderer": "ansi"}, "renderer"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        envs.MarkovGame(**{"features": FEATURES, "transitions": MOVES, "horizon": 3} | arguments)


@pytest.mark.parametrize(
    ("arguments", "horizon"),
    [
        ({}, 1),
        ({"weights": np.ones((5, 3))}, 5),
        ({"transitions": np.stack([MOVES] * 2)}, 2),
        ({"transitions": flat(np.stack([MOVES] * 2))}, 2),
        ({"transitions": MOVES, "discount": 0.9}, None),
        ({"transitions": MOVES, "terminal": [3]}, None),
    ],
)
def test_the_horizon_follows_from_the_other_arguments(arguments, horizon):
    assert envs.MarkovGame(FEATURES, **arguments).horizon == horizon


def test_transitions_alone_give_no_length():
    with pytest.raises(ValueError, match="nothing ends or discounts"):
        envs.MarkovGame(FEATURES, transitions=MOVES)


def test_what_is_unknown_cannot_be_played():
    with pytest.raises(ValueError, match="weights are unknown"):
        random_game(weights=None).rewards()
    with pytest.raises(ValueError, match="transitions are unknown"):
        envs.parallel_env(random_game(transitions=None))


def test_rewards_are_the_known_part_plus_weighted_features():
    rng = np.random.default_rng(0)
    weights, known = rng.normal(size=(3, 3)), rng.normal(size=(4, 3, 2))
    game = random_game(weights=weights, known_reward=known)
    np.testing.assert_allclose(game.rewards(), known + np.einsum("sabd,hd->hsab", game.features, weights))


@pytest.mark.parametrize("form", [np.asarray, flat, lambda moves: sparse.coo_matrix(flat(moves))])
def test_only_playable_rows_must_sum_to_one(form):
    legal = changed(np.ones((4, 3), dtype=bool), (0, 2), False)
    moves = changed(changed(MOVES, 3, 0), (0, 2), 7)
    game = random_game(transitions=form(moves), terminal=[3], legal=[legal, None])
    np.testing.assert_array_equal(game.kernel.toarray().reshape(MOVES.shape), MOVES * game.live[..., None])
    np.testing.assert_allclose(game.initial, [1 / 3, 1 / 3, 1 / 3, 0])
    assert (game.replace(name="copy").kernel != game.kernel).nnz == 0


def test_terminal_states_may_be_a_mask_indices_or_labels():
    for terminal in ([False, True, False, True], [1, -1], ["b", "d"], {1, 3}):
        game = random_game(terminal=terminal, state_labels=list("abcd"))
        assert game.terminal.tolist() == [False, True, False, True]


def test_a_game_keeps_its_own_read_only_arrays():
    features, moves = FEATURES.copy(), flat(MOVES)
    game = envs.MarkovGame(features, transitions=moves, horizon=2)
    features[:] = moves.data[:] = 0
    assert game.features.all()
    assert game.kernel.data.all()
    with pytest.raises(ValueError, match="read-only"):
        game.features[0] = 2
    with pytest.raises(AttributeError):
        game.discount = 0.5


@pytest.mark.parametrize("seed", range(20))
def test_endless_states_match_a_search_over_pure_policies(seed):
    rng = np.random.default_rng(seed)
    moves = np.eye(5)[rng.integers(5, size=(2, 5, 2, 2))].mean(axis=0)
    endless = []
    for seat in (0, 1):
        chains = (moves.mean(axis=2 - seat)[range(4), policy, :4] for policy in product((0, 1), repeat=4))
        survival = np.max([np.linalg.matrix_power(chain, 4).sum(axis=1) for chain in chains], axis=0)
        endless.append(survival == 1)
    # An error names the first such seat and state, so each takes a turn at being first.
    for seats, shift in product(((0, 1), (1, 0)), range(4)):
        order = [*np.roll(range(4), shift), 4]
        reordered = moves[order][..., order].transpose(0, 1 + seats[0], 1 + seats[1], 3)
        build = partial(envs.MarkovGame, np.ones((5, 2, 2, 1)), transitions=reordered, terminal=[4])
        found = np.argwhere([endless[seat][order[:4]] for seat in seats])
        if len(found):
            with pytest.raises(ValueError, match=f"from state {found[0, 1]}, player_{found[0, 0]} can avoid"):
                build()
        else:
            assert build().horizon is None


def test_a_seat_that_can_stall_for_ever_needs_a_discount():
    moves = changed(MOVES, (0, slice(None), 1), [1, 0, 0, 0])
    with pytest.raises(ValueError, match="from state 0, player_1 can avoid every terminal state for ever"):
        random_game(transitions=moves, terminal=[3], horizon=None)
    assert random_game(transitions=moves, terminal=[3], horizon=None, discount=0.9).horizon is None


def test_matrix_games():
    assert envs.matrix_game([[1, 2, 3]]).rewards().tolist() == [[[[1, 2, 3]]]]
    assert envs.matrix_game(np.ones((5, 2, 3))).shape == (5, 2, 3)
    for payoffs in ([1, 2], np.ones((0, 2)), np.ones((1, 1, 1, 1))):
        with pytest.raises(ValueError, match="payoffs has shape"):
            envs.matrix_game(payoffs)


def test_values_with_names_go_by_name():
    features, named = np.ones((2, 2, 2, 2)), {"feature_names": ["goal", "foul"]}
    for weights in ({"foul": 2, "goal": 1}, pd.Series({"foul": 2, "goal": 1}), pd.Series([1, 2])):
        assert envs.MarkovGame(features, weights, **named).weights.tolist() == [1, 2]
    starts = pd.Series([1, 1, 1, 0]).value_counts(normalize=True)
    assert envs.MarkovGame(features, initial=starts).initial.tolist() == [0.25, 0.75]
    with pytest.raises(ValueError, match=r"'fowl'.*needs just.*'foul'"):
        envs.MarkovGame(features, pd.Series({"goal": 1, "fowl": 2}), **named)
    payoffs = pd.DataFrame([[1, 0], [0, 2]], index=[2, 1], columns=["left", "right"])
    assert envs.matrix_game(payoffs).action_labels == (("2", "1"), ("left", "right"))


def test_a_terminal_index_that_is_another_label_is_refused():
    options = {"features": np.ones((3, 1, 1, 1)), "state_labels": [1, 2, 3]}
    with pytest.raises(ValueError, match="index of one state and the label of another"):
        envs.MarkovGame(**options, terminal=[2])
    assert envs.MarkovGame(**options, terminal=["2"]).terminal.tolist() == [False, True, False]


def test_a_repeated_game_needs_no_transitions():
    once = agents.solve(envs.matrix_game([[3, 0], [1, 2]]), eta=1.0).payoff
    for length, times in (({"horizon": 3}, 3), ({"horizon": None, "discount": 0.8}, 5)):
        repeated = envs.matrix_game([[3, 0], [1, 2]], **length)
        assert agents.solve(repeated, eta=1.0).payoff == pytest.approx(times * once)


def test_sparse_transitions_may_keep_their_axes():
    pytest.importorskip("scipy", "1.15")  # for sparse arrays of more than two axes
    dense = np.random.default_rng(0).dirichlet(np.ones(2), size=(3, 2, 2, 2))
    game = envs.MarkovGame(np.ones((2, 2, 2, 1)), transitions=sparse.coo_array(dense))
    assert game.horizon == 3
    assert np.allclose(game.kernel.toarray(), dense.reshape(-1, 2))


def test_replace_drops_the_defaults_that_no_longer_fit():
    game = envs.make_game("linear")
    assert game.replace(terminal=[3]).initial.tolist() == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0])
    fewer = game.replace(features=game.features[..., :1])
    assert (fewer.weights, fewer.feature_names) == (None, ("w0",))


def test_a_changed_copy_shares_memory_until_the_change_reaches_the_transitions():
    game = envs.make_game("patrol")
    copy = game.replace(weights=None, discount=0.9)
    assert np.shares_memory(copy.kernel.data, game.kernel.data)
    assert np.shares_memory(copy.features, game.features)

    state = int(np.flatnonzero(~game.terminal)[0])
    stopped = game.replace(terminal=game.terminal | (np.arange(game.shape[0]) == state))
    leaving = [each.kernel.sum(axis=1).reshape(game.shape)[state].max() for each in (game, stopped)]
    assert leaving == pytest.approx([1, 0])


def test_a_game_keeps_its_features_when_the_users_array_changes():
    features = np.ones((1, 2, 2, 1))
    game = envs.MarkovGame(features)
    features[...] = 2
    assert (game.features == 1).all()
