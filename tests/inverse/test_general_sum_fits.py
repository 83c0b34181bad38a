"""Fits of general-sum games, against closed forms, exact expected counts and published estimates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax

from expected import expected_plays
from quantal import agents, envs, inverse
from support import DATA, exact_plays, general_game, needs_data, three_player_tree

OCHS = [[1.1141, 0], [0, 0.2785]], [[0, 1.1141], [1.1141, 0]]


def hunts(share, plays=1000):
    counts = plays * np.array([share, 1 - share])
    return envs.Rollouts.from_counts(counts, counts)


def stag_worth(share, eta, hare=3.0):
    """The stag's value at which `share` solves p = expit(eta (stag p - hare))."""
    return (logit(share) / eta + hare) / share


def test_ochs_game():
    data = envs.Rollouts.from_counts(128 * np.array([0.527, 0.473]), 128 * np.array([0.366, 0.634]))
    fit = inverse.fit_eta(envs.normal_form_game(*OCHS), data)
    assert (fit.eta, fit.log_likelihood) == pytest.approx((1.84561, -174.76453), abs=1e-5)
    assert [policy.item(0) for policy in fit.policies] == pytest.approx([0.615651, 0.383291], abs=2e-6)
    assert fit.diagnostics.equilibria == ("principal",)


@pytest.mark.parametrize(
    "game",
    [
        general_game(1, horizon=1),
        general_game(2, masks=True),
        general_game(3, horizon=None, discount=0.8),
        three_player_tree(),
    ],
    ids=["contexts", "masked horizon", "stationary", "tree"],
)
def test_exact_play_gives_back_the_weights_and_eta(game):
    fit = inverse.fit(game.replace(weights=None), exact_plays(game, 0.8, 1e5))
    assert_allclose([*fit.weights, fit.eta], [*game.weights, 0.8], atol=1e-4)
    assert not fit.diagnostics.rejected
    assert fit.feasible_set().contains(game.weights)
    assert not fit.feasible_set().contains(game.weights + 0.2)


@pytest.mark.parametrize("share", [0.02, 0.7, 0.97], ids=["principal", "unstable", "stag"])
def test_each_equilibrium_of_a_stag_hunt_gives_its_own_weight(share):
    fit = inverse.fit(envs.make_game("stag_hunt"), hunts(share), eta=1.3)
    assert fit.weights == pytest.approx([stag_worth(share, 1.3)], abs=1e-4)
    assert fit.equilibrium.policies[0].item(0) == pytest.approx(share, abs=1e-5)
    low, high = fit.interval("stag")
    assert low < fit.weights[0] < high
    principal = agents.solve(fit.game, 1.3).policies[0].item(0) == pytest.approx(share, abs=1e-3)
    assert principal == (share == 0.02)
    assert fit.diagnostics.equilibria == ("principal" if principal else "nearest",)
    assert ("not the first on the principal branch" in str(fit)) != principal


def test_the_principal_branch_can_be_insisted_on():
    game = envs.make_game("stag_hunt")
    fit = inverse.fit(game, hunts(0.7), eta=1.3, branch="principal")
    assert fit.log_likelihood < inverse.fit(game, hunts(0.7), eta=1.3).log_likelihood - 10
    assert "no other was tried" in str(fit)
    with pytest.raises(ValueError, match="branch"):
        inverse.fit(game, hunts(0.7), eta=1.3, branch="nearest")


def test_a_saved_fit_comes_back_on_its_own_equilibrium(tmp_path):
    inverse.fit(envs.make_game("stag_hunt"), hunts(0.97), eta=1.3).save(tmp_path / "fit.npz")
    again = inverse.read_fit(tmp_path / "fit.npz")
    assert again.equilibrium.policies[0].item(0) == pytest.approx(0.97, abs=1e-5)
    assert again.to_dict()["diagnostics"]["equilibria"] == ["nearest"]


def test_eta_is_sought_past_a_turning_point():
    A, B = np.random.default_rng(157).normal(size=(2, 4, 4))
    game = envs.normal_form_game(A, B)
    branch = agents.solve_branch(game, 50.0)
    eta = branch.turning_points[:2].mean()
    p, q = (policy.ravel() for policy in branch.at(eta)[1].policies)
    assert_allclose([softmax(eta * A @ q), softmax(eta * p @ B)], [p, q], atol=1e-8)
    fit = inverse.fit_eta(game, envs.Rollouts.from_counts(1e4 * p, 1e4 * q), branch="principal")
    assert (fit.eta, fit.diagnostics.equilibria) == (pytest.approx(eta, rel=1e-4), ("later",))
    assert fit.interval()[0] < eta < fit.interval()[1]
    dots = [line for line in fit.plot_branch().axes[0].lines if line.get_marker() == "o"]
    assert sorted(dot.get_ydata()[0] for dot in dots) == pytest.approx(sorted(p), abs=1e-4)


def test_thin_contexts_do_not_each_choose_the_equilibrium_that_suits_their_noise():
    game = envs.make_game("stag_hunt", hare=np.round(np.linspace(1, 3, 300), 4))
    fit = inverse.fit(game, agents.rollout(game, agents.solve(game, 1.5), 600, seed=0), eta=1.5)
    assert fit.diagnostics.equilibria == ("principal",)
    assert fit.weights == pytest.approx([4.0], abs=0.1)


def test_a_counterfactual_says_when_it_depends_on_the_equilibrium():
    fit = inverse.fit(envs.make_game("stag_hunt"), hunts(0.97), eta=1.3)
    stag = stag_worth(0.97, 1.3)
    assert not fit.counterfactual().depends_on_equilibrium
    assert not fit.counterfactual(envs.make_game("stag_hunt", hare=0.5)).depends_on_equilibrium
    changed = fit.counterfactual(envs.make_game("stag_hunt", hare=2.9))
    shares = np.array([each.policies[0].item(0) for each in changed.by_equilibrium])
    assert (len(shares), shares[0] > 0.97, "depends on which of 3" in repr(changed)) == (3, True, True)
    assert_allclose(shares, expit(1.3 * (stag * shares - 2.9)), atol=1e-4)
    low, high = changed.policy_ranges[0]
    assert low.item(0) < shares.min() < shares.max() < high.item(0)


def test_risk_aversion_and_altruism():
    money = np.random.default_rng(0).uniform(1, 9, size=(2, 12, 3, 3))

    def utilities(x):
        own = money ** (1 - x[0]) / (1 - x[0])
        return own + x[1] * own[::-1]

    game = envs.normal_form_game(*utilities([0.4, 0.25]))
    fit = inverse.fit_nonlinear(game, exact_plays(game, 1.5), utilities, {"risk": 0.0, "care": 0.0}, eta=1.5)
    assert fit.parameters == pytest.approx([0.4, 0.25], abs=1e-4)
    assert fit.interval("care")[0] > 0.1


def test_games_of_two_kinds_share_their_weights():
    games = [general_game(4, horizon=1, weights=[1, -0.5]), general_game(5, 2, (2, 2), weights=[1, -0.5])]
    fit = inverse.fit(games, [exact_plays(game) for game in games], eta=1.0)
    assert fit.weights == pytest.approx([1, -0.5], abs=1e-4)


def test_transitions_and_the_discount_can_be_estimated():
    game = general_game(6, actions=(2, 2), horizon=4, discount=0.7)
    data = agents.rollout(game, agents.solve(game), 5000, seed=0)
    fit = inverse.fit(game.replace(transitions=None, discount=0.9), data, eta=1.0, free="discount")
    for name, truth in zip([*fit.names, "discount"], [*game.weights, 0.7], strict=True):
        low, high = fit.interval(name, 0.999)
        assert low < truth < high < low + 0.6


def test_one_player_of_another_precision_is_found():
    game = general_game(7, horizon=1)
    data = expected_plays(game, agents.solve(game, [1.0, 1.0, 2.0]).policies, 1e4)
    assert inverse.fit(game, data, eta=[1.0, 1.0, 2.0]).weights == pytest.approx(game.weights, abs=1e-4)
    fit = inverse.fit(game, data, eta=1.0)
    assert fit.diagnostics.etas.p_value < 1e-6
    assert (fit.test_equal_etas().df, fit.test_equal_etas().p_value < 1e-6) == (2, True)


def test_a_reward_that_only_the_others_decide_is_not_identified():
    acts = np.indices((2, 2))[:, None]
    game = envs.GeneralSumGame(np.stack([acts, acts[::-1]], axis=-1), [0.5, 1], feature_names=["own", "gift"])
    assert list(inverse.identify(game).identified) == ["own"]
    assert inverse.fit(game, exact_plays(game), eta=1.0).interval("gift") == (-np.inf, np.inf)


def test_the_principal_equilibrium_of_a_dynamic_game_is_reached_past_its_jumps():
    """From small rewards, this search stalls where the principal equilibrium jumps."""
    game = envs.make_game("entry", firms=3, sizes=3, weights=[-1.9, -1.8, -1.7, 2.0, 5.0, 1.0])
    fit = inverse.fit(game, exact_plays(game, 1.0, 300), eta=1.0, branch="principal")
    assert fit.weights == pytest.approx(game.weights, abs=1e-3)


def test_the_report_and_the_plots_show_every_player(tmp_path):
    game = general_game(8, horizon=1)
    fit = inverse.fit(game, agents.rollout(game, agents.solve(game), 2000, seed=0), eta=1.0)
    fit.report(tmp_path / "report.html")
    assert "loses what" not in (tmp_path / "report.html").read_text()
    assert set(fit.play().seat) == set(game.seats)
    assert len(fit.plot_branch().axes) == 3


@pytest.mark.parametrize("option", [{"seat": 0}, {"method": "least_squares"}, {"concept": "regularised"}])
def test_what_is_for_zero_sum_games_says_so(option):
    with pytest.raises(ValueError, match="is for two-player zero-sum games"):
        inverse.fit(envs.make_game("stag_hunt"), hunts(0.5), eta=1.0, **option)


@needs_data
def test_selten_and_chmuras_games_that_are_not_constant_sum():
    cells, plays = (pd.read_csv(DATA / "selten_groups" / name) for name in ("games.csv", "plays.csv"))
    fit = inverse.fit_eta(*envs.read_tables(plays[plays.state > 6], cells[cells.state > 6]))
    assert fit.eta == pytest.approx(0.8166, abs=1e-4)


def test_every_seats_clusters_count():
    """The third seat has ten people, who each always make one choice. They are ten plays, not a thousand."""
    game = envs.GeneralSumGame(
        np.indices((2, 2, 2))[:, None, ..., None] * np.eye(3)[:, None, None, None, None]
    )
    rows = np.arange(1000)
    data = envs.Rollouts(actions=(rows // 10 % 2, rows // 20 % 2, rows % 2))
    plain = inverse.fit(game, data, eta=1.0).interval("w2")
    fit = inverse.fit(game, data, eta=1.0, cluster=(rows, rows, rows % 10))
    assert fit.diagnostics.clusters == 10
    assert np.ptp(fit.interval("w2")) > 10 * np.ptp(plain)
