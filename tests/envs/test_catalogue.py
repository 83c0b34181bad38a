"""The rules of the catalogue's Markov games, against OpenSpiel, published tables and play by hand."""

from collections import Counter
from itertools import product

import numpy as np
import pytest

import published
from quantal import agents, envs
from support import RPS


def cell(game, state, a, b):
    """A cell's features by name, and its next states by label."""
    s = game.state_labels.index(state)
    a, b = game.action_labels[0].index(a), game.action_labels[1].index(b)
    row = game.kernel[[np.ravel_multi_index((s, a, b), game.shape)]]
    features = {name: x for name, x in zip(game.feature_names, game.features[s, a, b], strict=True) if x}
    return features, {game.state_labels[t]: p for t, p in zip(row.indices, row.data, strict=True)}


def outcomes(state):
    """The states, with their chances, that an OpenSpiel state leads to before anyone acts."""
    chance = state.is_chance_node()
    return [(state.child(action), p) for action, p in state.chance_outcomes()] if chance else [(state, 1.0)]


def compare_with_open_spiel(game, peer, our_text, their_text):
    """Walk every reachable state of `peer`, checking legal actions, rewards and transitions."""
    number = {our_text(game.renderer(s, "ansi")): s for s in np.flatnonzero(~game.terminal)}
    endings = dict(zip((1, -1, 0), np.flatnonzero(game.terminal), strict=False))

    def index(state):
        return endings[state.returns()[0]] if state.is_terminal() else number[their_text(str(state))]

    starts = outcomes(peer.new_initial_state())
    assert {index(state): p for state, p in starts} == {s: p for s, p in enumerate(game.initial) if p}
    queue = [state for state, _ in starts]
    seen, rewards, kernel = set(map(index, queue)), game.rewards()[0], game.kernel
    for state in queue:
        s, legal = index(state), [state.legal_actions(seat) for seat in (0, 1)]
        assert legal == [np.flatnonzero(mask[s]).tolist() for mask in game.legal]
        for a, b in product(*legal):
            after, chances, paid = state.clone(), Counter(), 0.0
            after.apply_actions([a, b])
            for following, p in outcomes(after):
                chances[t := index(following)] += p
                paid += p * following.returns()[0]
                if t not in seen and not following.is_terminal():
                    seen.add(t)
                    queue.append(following)
            k = (s * game.shape[1] + a) * game.shape[2] + b
            row = slice(kernel.indptr[k], kernel.indptr[k + 1])
            assert dict(zip(kernel.indices[row], kernel.data[row], strict=True)) == chances
            assert rewards[s, a, b] == paid
    return len(seen)


def test_soccer_is_open_spiels_markov_soccer():
    peer, game = pytest.importorskip("pyspiel").load_game("markov_soccer"), envs.make_game("soccer")
    reached = compare_with_open_spiel(
        game, peer, lambda text: text.translate({32: None, 124: None}), str.strip
    )
    assert reached == np.sum(~game.terminal) == 1444


@pytest.mark.parametrize(("coins", "size", "min_bid"), [(10, 2, 1), (7, 1, 2), (5, 1, 0)])
def test_oshi_zumo_is_open_spiels(coins, size, min_bid):
    options = {"coins": coins, "size": size, "min_bid": min_bid}
    peer = pytest.importorskip("pyspiel").load_game("oshi_zumo", options)

    def their_text(text):
        _, left, right, _, ring = text.replace(",", "").replace("#", "|").split()
        return f"{left} coins {ring} {right} coins"

    assert (
        compare_with_open_spiel(envs.make_game("oshi_zumo", discount=0.9, **options), peer, str, their_text)
        > 10
    )


@pytest.mark.parametrize(
    ("name", "start", "moves", "paid"),
    [
        ("rps", 0, [("rock", "scissors")], 1),
        ("rps", 0, [("rock", "paper")], -1),
        ("matching_pennies", 0, [("tails", "tails")], 1),
        ("matching_pennies", 0, [("heads", "tails")], -1),
        ("penalty_kick", 0, [("natural", "middle")], 1),
        ("penalty_kick", 0, [("middle", "middle")], 0),
        ("soccer", "a:r2c1 b:r1c3 ball:r2c2", [("right", "stay")] * 4, 1),
        ("soccer", "a:r2c1 b:r1c3 ball:r1c2", [("stay", "left")] * 4, -1),
        ("oshi_zumo", "coins:10-10 wrestler:0", [(2, 1)] * 3, 1),
        ("oshi_zumo", "coins:10-10 wrestler:0", [(1, 2)] * 3, -1),
        ("pursuit", "pursuer:r0c0 evader:r0c1", [("right", "stay")], 1 - 0.1 / 6 - 0.05),
        ("pursuit", "pursuer:r0c0 evader:r3c3", [("stay", "stay")] * 66, -6.6),
        ("patrol", "defender:0 attacker:1", [("road_1", "strike")], 1),
        ("patrol", "defender:0 attacker:5", [("stay", "strike")] * 8, -4),
    ],
)
def test_a_win_for_each_seat_pays_that_seat(name, start, moves, paid):
    game = envs.make_game(name)
    env = envs.parallel_env(game.replace(initial=[label == start for label in game.state_labels]))
    env.reset(seed=0)
    total = np.zeros(2)
    for move in moves:
        actions = [labels.index(action) for labels, action in zip(game.action_labels, move, strict=True)]
        total += list(env.step(dict(zip(env.agents, actions, strict=True)))[1].values())
    assert not env.agents
    assert total == pytest.approx([paid, -paid])


def test_the_evader_is_caught_on_a_swap_or_when_it_slips():
    game, state = envs.make_game("pursuit", rows=2, columns=3, slip=0.25), "pursuer:r0c0 evader:r0c1"
    features, after = cell(game, state, "right", "down")
    assert features == {"capture": 0.25, "distance": 1 / 3, "pursuer_moves": 1, "evader_moves": 1}
    assert after == {"caught": 0.25, "pursuer:r0c1 evader:r1c1": 0.75}
    assert cell(game, state, "right", "left")[1] == {"caught": 1}
    assert cell(game, state, "up", "up")[1] == {state: 1}


def test_patrol_follows_the_users_network():
    game = envs.make_game("patrol", nodes=4, edges=[(0, 1), (2, 1), (1, 3)])
    state = "defender:1 attacker:3"
    assert [mask[game.state_labels.index(state)].sum() for mask in game.legal] == [4, 2]
    assert cell(game, state, "road_2", "strike") == ({"strike_3": 1}, {"defender:2 attacker:3": 1})
    assert cell(game, state, "road_3", "road_1") == ({}, {"defender:3 attacker:1": 1})
    assert cell(game, state, "stay", "road_1") == ({"capture": 1}, {"caught": 1})


def test_the_matrix_games_have_their_textbook_equilibria():
    np.testing.assert_array_equal(envs.make_game("rps").rewards()[0, 0], RPS)
    # Each action is played in proportion to the stake between the other two.
    mu = agents.solve(envs.make_game("rps", weights=[1, 2, 3]), 1e6).policies[0]
    np.testing.assert_allclose(mu[0, 0], np.array([3, 1, 2]) / 6, atol=1e-5)
    nu = agents.solve(envs.make_game("matching_pennies", weights=[1, 2]), 1e6).policies[1]
    np.testing.assert_allclose(nu[0, 0], [1 / 3, 2 / 3], atol=1e-5)
    assert (envs.make_game("rps", actions=7).rewards() == 1).sum(axis=-1).tolist() == [[[3] * 7]]


@pytest.mark.parametrize("shape", [(1, 3), (2, 4), (3, 3), (5, 6)])
def test_soccer_is_fair_at_any_size(shape):
    game = envs.make_game("soccer", rows=shape[0], columns=shape[1])
    assert agents.solve(game, 5.0).payoff == pytest.approx(0, abs=1e-9)
    assert game.features[..., 0].max() == game.features[..., 1].max() == 1


def test_penalty_kick_is_the_published_table():
    game, table = envs.make_game("penalty_kick"), published.penalties().game
    assert list(zip(table.action_0, table.action_1, strict=True)) == list(product(*game.action_labels))
    np.testing.assert_array_equal(game.features.reshape(9, 3), table[list(game.feature_names)])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("soccer", {"columns": 2}, "columns is 2"),
        ("soccer", {"rows": 100, "columns": 100}, "GiB"),
        ("soccer", {"discount": 1.0}, "can avoid every terminal state for ever"),
        ("pursuit", {"slip": 1.5}, "slip is 1.5"),
        ("patrol", {"edges": [(0, 6)]}, r"edges has \(0, 6\)"),
        ("patrol", {"nodes": 10**6}, "GiB"),
        ("oshi_zumo", {"coins": 1000}, "GiB"),
        ("oshi_zumo", {"min_bid": 11}, "at most coins"),
        ("rps", {"actions": 4}, "must be odd"),
        ("rps", {"weights": [1, 2]}, "weights has shape"),
    ],
)
def test_bad_options_are_explained(name, options, message):
    with pytest.raises(ValueError, match=message):
        envs.make_game(name, **options)


def test_entry_pays_and_moves_as_the_design_says():
    game = envs.make_game("entry", weights=[-1.9, -1.8, -1.7, -1.6, -1.5, 1, 4, 1])
    assert (game.shape, game.discount, game.horizon) == ((160, 2, 2, 2, 2, 2), 0.95, None)
    np.testing.assert_allclose(envs.make_game("entry").weights, [-1.9, -1.8, -1.7, -1.6, -1.5, 1, 1, 1])
    state, played = game.state_labels.index("size3_10010"), (1, 1, 0, 0, 1)
    rivals = 4 * np.log(3)
    profits = [-1.9 + 3 - rivals, -1.8 + 3 - rivals - 1, 0, 0, -1.5 + 3 - rivals - 1]
    np.testing.assert_allclose(game.player_rewards()[:, 0, state, *played], profits)
    for label, chances in {"size3_10010": {2: 0.2, 3: 0.6, 4: 0.2}, "size5_00000": {4: 0.2, 5: 0.8}}.items():
        row = game.kernel[[np.ravel_multi_index((game.state_labels.index(label), *played), game.shape)]]
        found = {game.state_labels[s]: p for s, p in zip(row.indices, row.data, strict=True)}
        assert found == pytest.approx({f"size{size}_11001": p for size, p in chances.items()})


def test_entry_takes_other_markets():
    game = envs.make_game("entry", firms=2, sizes=[0.5, 7], moves=[[3, 1], [0, 2]])
    assert game.features[1, game.state_labels.index("size7_10"), 0, 1].tolist() == [0, 1, 7, 0, -1]
    assert game.kernel[[0]].toarray().tolist() == [[0.75, 0, 0, 0, 0.25, 0, 0, 0]]
    for options, message in [({"firms": 14}, "GiB"), ({"moves": np.zeros((5, 5))}, "some in every row")]:
        with pytest.raises(ValueError, match=message):
            envs.make_game("entry", **options)


def test_the_small_general_sum_games_have_their_textbook_payoffs():
    stags = envs.make_game("stag_hunt", hare=[3, 1]).player_rewards()[:, 0]
    assert stags.tolist() == [[[[4, 0], [3, 3]], [[4, 0], [1, 1]]], [[[4, 3], [0, 3]], [[4, 1], [0, 1]]]]
    volunteers = envs.make_game("volunteers_dilemma", players=4).player_rewards()[:, 0, 0]
    assert volunteers[:, 0, 0, 0, 0].tolist() == [0] * 4
    assert volunteers[:, 0, 1, 0, 1].tolist() == [1, 0.8, 1, 0.8]
    piles = [[0.4, 0.2, 1.6, 0.8, 6.4], [0.1, 0.8, 0.4, 3.2, 1.6]]
    np.testing.assert_allclose(envs.make_game("centipede").player_rewards()[:, 0], piles)
