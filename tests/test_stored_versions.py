"""Files saved in each released format version still open. Never write the files in `stored/` again."""

import numpy as np
import pytest

from quantal import agents, envs, inverse
from support import ROOT

every_version = pytest.mark.parametrize("folder", sorted((ROOT / "tests" / "stored").iterdir()))


@every_version
def test_a_game_its_policies_its_plays_and_their_fit_agree(folder):
    game = envs.read_game(folder / "game.npz")
    assert (game.feature_names, game.horizon, game.terminal.sum()) == (("goal", "save", "foul"), 3, 1)
    stored = agents.read_policies(folder / "policies.npz", game)
    assert agents.exploitability(game, stored, eta=2.0) < 1e-9
    data = envs.read_rollouts(folder / "plays.npz", game)
    assert data.truncated.any()
    assert data.truncated.sum() + data.terminated.sum() == 100
    again = inverse.fit(game, data, eta=2.0)
    np.testing.assert_allclose(inverse.read_fit(folder / "fit.npz").weights, again.weights, atol=1e-5)


@every_version
def test_a_tree(folder):
    """The payoff is OpenSpiel's for Kuhn poker at eta = 1."""
    assert agents.solve(envs.read_game(folder / "tree.npz")).payoff == pytest.approx(0.034929916, abs=1e-8)


def test_a_nonlinear_fit_holds_its_findings_and_its_plays():
    saved = inverse.read_fit(ROOT / "tests" / "stored" / "2" / "nonlinear_fit.npz")
    again = inverse.fit_nonlinear(*saved.inputs[0], lambda x: [[x[0], 0], [0, 1]], {"prize": 1.0})
    assert saved.interval("prize") == pytest.approx(again.interval("prize"), abs=1e-3)
    assert saved.log_likelihood == pytest.approx(again.log_likelihood)
    assert "log_prize" in saved.summary()


def test_general_sum_games_with_their_policies_and_plays():
    folder = ROOT / "tests" / "stored" / "2"
    game = envs.read_game(folder / "general_sum_game.npz")
    np.testing.assert_allclose(
        game.player_rewards(), envs.make_game("entry", firms=3, sizes=1).player_rewards()
    )
    stored = agents.read_policies(folder / "general_sum_policies.npz", game)
    assert agents.exploitability(game, stored, eta=1.0) < 1e-9
    data = envs.read_rollouts(folder / "general_sum_plays.npz", game)
    assert [table.sum() for table in data.counts(game)] == [20, 20, 20]
    tree = envs.read_game(folder / "general_sum_tree.npz")
    assert tree.player_rewards()[:, 0].tolist() == [[0.4, 0.2, 1.6], [0.1, 0.8, 0.4]]


def test_fits_off_the_principal_branch_and_with_several_etas():
    folder = ROOT / "tests" / "stored" / "2"
    hunt = inverse.read_fit(folder / "stag_hunt_fit.npz")
    assert hunt.equilibrium.policies[0].item(0) == pytest.approx(0.97, abs=1e-5)
    learning = inverse.read_fit(folder / "spline_fit.npz")
    assert learning.other_parameters == pytest.approx({"eta[round=1]": 0.2, "eta[round=5]": 1.0}, abs=1e-5)
    assert learning.game.seat_names == ("Buyer", "Seller")
