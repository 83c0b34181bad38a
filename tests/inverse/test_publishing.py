"""Standard errors, criteria, held-out loss and the table, against statsmodels and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit, xlogy

from quantal import agents, envs, inverse
from results_support import one_choice


@pytest.fixture(scope="module")
def shoppers():
    """One player picks one of three goods, in each of 400 situations."""
    rng = np.random.default_rng(0)
    game = envs.MarkovGame(rng.normal(size=(400, 3, 1, 2)), [1.0, -0.5], horizon=1)
    chosen = np.argmax(game.rewards()[0, :, :, 0] + rng.gumbel(size=(400, 3)), axis=1)
    return game, envs.Rollouts(state=np.arange(400), action_0=chosen)


def test_one_player_is_statsmodels_conditional_logit(shoppers):
    from statsmodels.discrete.conditional_models import ConditionalLogit

    game, data = shoppers
    taken, groups = np.eye(3)[data.action_0].ravel(), np.repeat(np.arange(400), 3)
    peer = ConditionalLogit(taken, game.features.reshape(-1, 2), groups=groups).fit(method="newton")
    fit = inverse.fit(game, data, eta=1.0)
    assert_allclose(fit.weights, peer.params, atol=1e-6)
    assert_allclose(fit.covariance, peer.cov_params(), rtol=1e-3)  # its Hessian is by differences
    assert_allclose(list(fit.standard_errors.values()), peer.bse, rtol=1e-3)
    found = fit.criteria
    assert (found.aic, found.bic) == pytest.approx((4 - 2 * peer.llf, 2 * np.log(400) - 2 * peer.llf))
    assert (found.uniform, found.frequencies, found.decisions) == pytest.approx((-400 * np.log(3), 0, 400))


def test_an_error_is_given_only_where_it_describes_the_interval():
    (error,) = inverse.fit(*one_choice(300, 700), eta=1.0).standard_errors.values()
    assert error == pytest.approx(np.sqrt(1 / 300 + 1 / 700), rel=1e-4)
    for counts in ((0, 50), (1, 50)):
        assert np.isnan(inverse.fit(*one_choice(*counts), eta=1.0).covariance.to_numpy()).all()


def test_clustered_errors_are_those_of_the_clusters_means():
    shares = np.linspace(0.2, 0.4, 20)
    game = envs.MarkovGame(np.array([0.0, 1.0]).reshape(1, 2, 1, 1))
    counts = 500 * np.column_stack([1 - shares, shares]).ravel()
    data = envs.Rollouts(action_0=[0, 1] * 20, count=counts, cluster=np.repeat(np.arange(20), 2))
    fit = inverse.fit(game, data, eta=1.0)
    assert fit.standard_errors["w0"] == pytest.approx(shares.std(ddof=1) / np.sqrt(20) / 0.21, rel=1e-3)

    others = (shares.sum() - shares) / 19
    losses = -xlogy(shares, others) - xlogy(1 - shares, 1 - others)
    held = inverse.cross_validate(fit, "cluster", folds=20)
    assert (held.log_loss, held.uniform) == pytest.approx((losses.mean(), np.log(2)))
    assert held.standard_error == pytest.approx(losses.std(ddof=1) / np.sqrt(20))


def test_a_held_out_game_is_predicted_from_the_other():
    game = envs.MarkovGame(np.array([0.0, 1.0]).reshape(1, 2, 1, 1))
    data = [envs.Rollouts.from_counts(counts) for counts in ([80, 20], [40, 60])]
    loss = -(0.8 * np.log(0.4) + 0.2 * np.log(0.6) + 0.4 * np.log(0.8) + 0.6 * np.log(0.2)) / 2
    assert inverse.cross_validate(inverse.fit(game, data, eta=1.0)).log_loss == pytest.approx(loss)
    known = game.replace(weights=[-1.0])
    with pytest.raises(ValueError, match="no longer identified"):
        inverse.cross_validate(inverse.fit_eta(known, data, by="game"))


def test_noise_features_gain_in_sample_and_lose_out_of_it(shoppers):
    game, data = shoppers
    noise = np.random.default_rng(1).normal(size=(400, 3, 1, 30))
    wide = game.replace(features=np.concatenate([game.features, noise], axis=-1))
    small, large = (inverse.fit(each, data, eta=1.0) for each in (game, wide))
    assert large.log_likelihood > small.log_likelihood
    assert inverse.cross_validate(large).log_loss > inverse.cross_validate(small).log_loss + 0.01


def test_fits_stand_side_by_side_in_every_form(tmp_path):
    fits = {
        r"a_1 \input{x}": inverse.fit(*one_choice(300, 700), 1.0),
        "=b": inverse.fit(*one_choice(0, 9), 1.0),
    }
    table = inverse.side_by_side(fits)
    (name,), frame = fits["=b"].names, table.to_frame()
    assert frame.loc[name, "estimate"].tolist() == pytest.approx([logit(0.3), np.nan], nan_ok=True)
    assert frame.loc["model", "decisions"].tolist() == [1000, 9]
    assert "(0.069)" in str(table)
    assert "different plays" in str(table)
    latex = table.to_latex()
    assert r"a\_1 \textbackslash{}input\{x\}" in latex
    assert latex.isascii()
    table.to_csv(tmp_path / "table.csv")
    assert ",'=b" in (tmp_path / "table.csv").read_text("utf-8-sig")


def test_a_saved_nonlinear_fit_keeps_its_errors_and_criteria(tmp_path):
    game = envs.matrix_game([[3.0, 0.0], [0.0, 1.0]])
    data = agents.rollout(game, agents.solve(game), 5000, seed=0)
    fit = inverse.fit_nonlinear(game, data, lambda x: [[np.exp(x[0]), 0], [0, 1]], {"log_prize": 0.0})
    fit.save(tmp_path / "fit.npz")
    again = inverse.read_fit(tmp_path / "fit.npz")
    assert again.standard_errors == fit.standard_errors
    assert again.criteria.aic == pytest.approx(2 - 2 * fit.log_likelihood)
