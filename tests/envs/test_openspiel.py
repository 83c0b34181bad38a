"""Games imported from OpenSpiel, judged by OpenSpiel."""

import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy
from open_spiel.python.algorithms import expected_game_score, exploitability

from quantal import agents, envs
from support import RPS


@pytest.mark.parametrize("name", ["kuhn_poker", "liars_dice(dice_sides=3)"])
def test_openspiel_finds_the_same_payoff_and_a_near_nash_policy(name):
    theirs, game = pyspiel.load_game(name), envs.from_openspiel(name)
    equilibrium, table = agents.solve(game, 1e5), policy.TabularPolicy(theirs)
    for state in table.states:
        seat, label = state.current_player(), state.information_state_string()
        for action in state.legal_actions():
            cell = game.locate(seat, label, state.action_to_string(action))
            table.policy_for_key(label)[action] = equilibrium.policies[seat][0][cell]
    payoff = expected_game_score.policy_value(theirs.new_initial_state(), [table] * 2)[0]
    assert payoff == pytest.approx(equilibrium.payoff, abs=1e-12)
    assert exploitability.nash_conv(theirs, table) < 1e-3


def test_the_catalogues_leduc_is_openspiels():
    ours, theirs = envs.make_game("leduc_poker"), envs.from_openspiel("leduc_poker")
    np.testing.assert_array_equal(ours.rewards(), theirs.rewards())
    np.testing.assert_allclose(ours.chance, theirs.chance)
    np.testing.assert_array_equal(ours.tree.sequences, theirs.tree.sequences)


def test_a_matrix_game():
    game = envs.from_openspiel("matrix_rps")
    np.testing.assert_array_equal(game.rewards()[0, 0], RPS)
    assert game.action_labels[0] == ("Rock", "Paper", "Scissors")


@pytest.mark.parametrize("name", ["goofspiel(num_cards=3)", "goofspiel(num_cards=3,imp_info=true)"])
def test_simultaneous_moves_stay_hidden(name):
    # The game is symmetric, so its value is 0 unless the second mover sees the first.
    assert agents.solve(envs.from_openspiel(name), 50.0).payoff == pytest.approx(0, abs=1e-10)


def test_perfect_information():
    # Whoever takes the last object wins, and piles of 1 and 2 have a nim-sum other than 0.
    game = envs.from_openspiel("nim(pile_sizes=1;2,is_misere=false)")
    assert agents.solve(game, 1e3).payoff == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("chess", {}, "more than max_nodes"),
        ("kuhn_poker", {"max_nodes": 20}, "more than max_nodes=20"),
        ("catch", {}, "1 player"),
        ("matrix_pd", {"features": lambda *step: [1.0]}, "not constant-sum, so features must give each"),
        ("kuhn_pokre", {}, "did you mean 'kuhn_poker'"),
        ("liars_dice_ir(dice_sides=3)", {}, "imperfect recall"),
    ],
)
def test_refusals(name, options, message):
    with pytest.raises(ValueError, match=message):
        envs.from_openspiel(name, **options)


def test_openspiel_finds_the_same_gains_among_three_players():
    source = pyspiel.load_game("kuhn_poker(players=3)")
    played = policy.TabularPolicy(source)
    played.action_probability_array[:] = np.random.default_rng(0).dirichlet([1, 1], len(played.states))
    expected = exploitability.nash_conv(source, played, return_only_nash_conv=False).player_improvements
    np.testing.assert_allclose(agents.gains(envs.from_openspiel(source), played), expected)


def test_general_sum_games_pay_their_returns_in_every_form():
    """Under uniform play, each of two players wins each of the prizes 1, 2 and 3 a third of the time."""
    name = "goofspiel(num_cards=3,returns_type=total_points)"

    def points(before, actions, after):
        return {"points": np.subtract(after.returns(), before.returns())}

    for markov in (False, True):
        known = envs.from_openspiel(name, markov=markov)
        for game in (known, envs.from_openspiel(name, markov=markov, features=points).replace(weights=[1])):
            uniform = [agents.uniform_agent(game, seat) for seat in (0, 1)]
            np.testing.assert_allclose(agents.payoffs(game, uniform), [2, 2])
    dilemma = envs.from_openspiel("matrix_pd").player_rewards()[:, 0, 0]
    assert dilemma.tolist() == [[[5, 0], [10, 1]], [[5, 10], [0, 1]]]
