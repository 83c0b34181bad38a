"""A user's `RewardModel`, with bounds and the other options of `fit`. The reference is the linear fit."""

import numpy as np
import pytest

from quantal import agents, envs, inverse
from support import random_game

GAME = random_game(2, d=2, weights=[0.8, -0.6], discount=0.8)
DATA = agents.rollout(GAME, agents.solve(GAME), 1500, seed=0)


class Linear(inverse.RewardModel):
    def __init__(self, **bounds):
        self.parameters = inverse.Parameters(
            {"gain": agents.Parameter(0.1, **bounds), "loss": agents.Parameter(0.0)}
        )

    def rewards(self, values):
        low, high = self.parameters.low[0], self.parameters.high[0]
        assert low - 1e-12 <= values[0] <= high + 1e-12, "the model is only ever called within its bounds"
        return GAME.rewards(values)


@pytest.mark.parametrize(
    "options", [{"seat": 1}, {"free": "discount"}, {"transitions": "counted"}, {"concept": "agent"}], ids=str
)
def test_a_model_combines_with_the_options_as_linear_rewards_do(options):
    linear, own = (
        inverse.fit(GAME, DATA, 1.0, **options),
        inverse.fit(GAME, DATA, 1.0, rewards=Linear(), **options),
    )
    assert type(own) is type(linear) is inverse.Fit
    assert np.allclose(own.weights, linear.weights, atol=1e-4)
    ends = np.array(linear.interval("w0"))
    assert np.allclose(own.interval("gain"), ends, atol=2e-4)
    assert np.allclose(own.interval(lambda w: np.exp(w[0])), np.exp(ends), rtol=1e-3)
    assert own.test("gain", value=0.8).p_value == pytest.approx(
        linear.test("w0", value=0.8).p_value, abs=1e-3
    )


def test_a_bound_inside_the_interval_is_its_end():
    low, high = inverse.fit(GAME, DATA, 1.0).interval("w0")
    cap = high - (high - low) / 4
    fit = inverse.fit(GAME, DATA, 1.0, rewards=Linear(high=cap))
    assert fit.interval("gain") == pytest.approx((low, cap), abs=1e-4)
    assert fit.interval(lambda w: w[0] ** 3) == pytest.approx((low**3, cap**3), abs=1e-3)


def test_at_a_bound_the_other_parameter_is_that_of_the_restricted_fit():
    fit = inverse.fit(GAME, DATA, 1.0, rewards=Linear(high=0.7))
    restricted = GAME.replace(features=GAME.features[..., 1:], known_reward=0.7 * GAME.features[..., 0])
    assert fit.weights == pytest.approx([0.7, *inverse.fit(restricted, DATA, 1.0).weights], abs=1e-5)
    assert fit.interval("gain")[1] == pytest.approx(0.7)


def test_a_function_of_weights_has_an_interval_where_eta_is_estimated_too():
    game = GAME.replace(known_reward=np.random.default_rng(0).normal(size=GAME.shape))
    fit = inverse.fit(game, agents.rollout(game, agents.solve(game, 2.0), 2000, seed=0))
    assert np.allclose(fit.interval(lambda w: np.exp(w[1])), np.exp(fit.interval("w1")), rtol=1e-3)


def test_the_three_estimators_give_one_type():
    fits = [
        inverse.fit(GAME, DATA, 1.0),
        inverse.fit_eta(GAME, DATA),
        inverse.fit_nonlinear(GAME, DATA, GAME.rewards, [0.0, 0.0]),
    ]
    assert {type(fit) for fit in fits} == {inverse.Fit, inverse.EtaFit, inverse.NonlinearFit}
    for fit, kind in zip(fits[1:], ("eta alone", "a nonlinear model"), strict=True):
        with pytest.raises(ValueError, match=f"needs weights of features, and this is a fit of {kind}"):
            fit.feasible_set()


def test_bad_models():
    with pytest.raises(TypeError, match=r"must be an inverse\.RewardModel"):
        inverse.fit(GAME, DATA, 1.0, rewards=GAME.rewards)
    with pytest.raises(ValueError, match="strictly between its bounds"):
        inverse.fit(GAME, DATA, 1.0, rewards=Linear(low=0.1))
    with pytest.raises(ValueError, match="for linear rewards"):
        inverse.fit(GAME, DATA, 1.0, rewards=Linear(), per_step=True)
    with pytest.raises(ValueError, match="has shape"):
        inverse.fit(envs.make_game("rps"), envs.Rollouts(action_0=[0, 1]), 1.0, rewards=Linear())
