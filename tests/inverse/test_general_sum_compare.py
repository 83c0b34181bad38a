"""Comparisons in general-sum games."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from quantal import agents, envs, inverse
from support import general_game, three_player_tree


@pytest.mark.parametrize("game", [general_game(0, horizon=1), three_player_tree()], ids=["normal", "tree"])
def test_half_the_precision_is_half_the_reward(game):
    players = {"exact": agents.solve(game, 1.0), "timid": agents.solve(game, 0.5)}
    exact, timid = inverse.compare(game, players, eta=1.0).scores.values()
    assert (exact.distance, exact.tv, exact.holds) == pytest.approx((0, 0, True), abs=1e-4)
    assert (timid.scale, timid.starc, timid.holds) == (
        pytest.approx(0.5, abs=1e-4),
        pytest.approx(0, abs=1e-4),
        False,
    )
    assert timid.exploitability == pytest.approx(agents.exploitability(game, players["timid"]))
    assert np.isnan(exact.regularised) if not game.simultaneous else exact.regularised < 1e-9


def test_a_player_at_another_equilibrium_has_the_right_reward_and_no_distance_in_play():
    game = envs.make_game("stag_hunt", hare=[2.4, 2.6])
    bold = agents.solve_near(game, [[1, 0]] * 2, 3.0)
    plays = agents.rollout(game, bold, 5000, seed=0)
    found = inverse.compare(game, {"bold": bold, "seen": plays}, eta=3.0)
    assert found.scores["bold"][:2] == pytest.approx((0, 1), abs=1e-4)
    assert [score.tv < 0.01 and score.holds for score in found.scores.values()] == [True] * 2
    assert [note.split()[0] for note in found.notes if "another equilibrium" in note] == ["'bold'", "'seen'"]
    # A bold hunter gets nothing when the other takes the hare.
    assert found.cross_play.loc["bold", "reference QRE"] < 0.1
    assert found.cross_play.loc["reference QRE", "bold"] == pytest.approx(2.5, abs=0.01)


def test_given_rewards_are_scored_by_what_each_player_can_change():
    game = general_game(1, horizon=2)
    rewards = game.player_rewards()
    bonus = np.arange(3.0).reshape(3, 1, 1, 1, 1, 1)
    given = {"shifted": {"rewards": rewards + bonus}, "twice": {"rewards": 2 * rewards}, "same": game.weights}
    scores = inverse.compare(game, given, eta=1.0).scores
    assert_allclose(
        [(score.scale, score.starc) for score in scores.values()], [(1, 0), (2, 0), (1, 0)], atol=1e-6
    )
    assert scores["shifted"].tv == pytest.approx(0, abs=1e-8)


def test_an_expert_of_three_players_gives_the_reference():
    game = general_game(2, horizon=1, known_reward=None)
    expert = agents.rollout(game, agents.solve(game), 20_000, seed=0)
    timid = list(agents.solve(game, 0.5).policies)
    score = inverse.compare(game.replace(weights=None), {"timid": timid}, 1.0, expert=expert).scores["timid"]
    assert score.scale_low < 0.5 < score.scale_high < 0.6


def test_transfer_gives_each_players_regret():
    acts = np.indices((2, 2, 2))[:, None, ..., None]
    found = inverse.transfer(envs.GeneralSumGame(acts, [np.log(3)]), [0.0], eta=1.0)
    assert found.regret == pytest.approx([(0.75 - 0.5) * np.log(3)] * 3)


def test_one_seat_alone_is_refused():
    with pytest.raises(ValueError, match="give a policy for every seat"):
        inverse.compare(envs.make_game("stag_hunt"), {"one": [0.5, 0.5]}, eta=1.0, seat=0)
