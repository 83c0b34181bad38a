"""The paper's sets and the exact feasible set, against closed forms and a general optimiser."""

import numpy as np
import pytest
from scipy.optimize import minimize

from quantal import agents, envs, inverse
from support import random_game


def separable(counts_0, counts_1):
    """Payoff w0 [a = 1] - w1 [b = 1]: the residuals are w less the log odds, so set (6) is a disc."""
    features = np.zeros((1, 2, 2, 2))
    features[0, 1, :, 0], features[0, :, 1, 1] = 1, -1
    data = envs.Rollouts.from_counts(counts_0, counts_1)
    return inverse.fit(envs.MarkovGame(features), data, 1.0, method="least_squares")


def test_a_disc_and_a_lens():
    found = separable([100, 100 * np.e**2], [50, 50])  # centred on (2, 0)
    disc, lens = found.feasible_set(kappa=1.0), found.feasible_set(kappa=1.0, radius=1.5)
    assert disc.bounds([3, 4]) == pytest.approx((1, 11))
    assert disc.minimum_norm() == pytest.approx([1, 0], abs=1e-7)
    assert disc.reward_bounds().high[0, 0, 1] == pytest.approx([3, 2 + np.sqrt(2)])
    assert lens.bounds("w0") == pytest.approx((1, 1.5))
    assert lens.bounds("w1")[1] == pytest.approx(np.sqrt(1.5**2 - (5.25 / 4) ** 2))  # where the circles cross
    assert all(member in lens for member in lens.sample(50, seed=0))
    assert float(disc.distance(found.feasible_set(kappa=4.0))) == pytest.approx(1)
    assert float(disc.distance(lens)) == pytest.approx(1.5, rel=1e-3)
    assert found.feasible_set(kappa=1.0, radius=1.0).bounds("w0") == pytest.approx((1, 1), abs=1e-4)
    assert found.feasible_set(kappa=np.inf, radius=2.0).bounds("w1") == pytest.approx((-2, 2))


def test_empty_sets_say_so():
    game = random_game()
    data = agents.rollout(game, agents.solve(game), 2000, seed=0)
    found = inverse.fit(game, data, 1.0, method="least_squares")
    assert found.weights in found.feasible_set(kappa=found.least_kappa)
    for empty in (
        found.feasible_set(kappa=1e-6),
        separable([100, 739], [50, 50]).feasible_set(kappa=1.0, radius=0.99),
    ):
        assert empty.is_empty
        assert "empty" in repr(empty)
        assert np.zeros(empty.shape) not in empty
        for call in (empty.minimum_norm, empty.reward_bounds, lambda empty=empty: empty.bounds("w0")):
            with pytest.raises(ValueError, match="is empty"):
                call()


def test_many_reward_entries_get_exact_bounds_where_these_have_a_closed_form():
    game = random_game(states=60, horizon=1)
    data = agents.rollout(game, agents.solve(game), 50_000, seed=0, counts=True)
    found = inverse.fit(game, data, 1.0, method="least_squares")
    feasible = found.feasible_set(kappa=2 * found.least_kappa)
    bounds = feasible.reward_bounds()
    assert bounds.exact
    assert bounds.high[0, 7, 1, 1] == pytest.approx(feasible.bounds(game.features[7, 1, 1])[1])


@pytest.mark.parametrize("seed", range(8))
def test_bounds_agree_with_slsqp(seed):
    game, rng = random_game(seed, d=3 + seed % 3), np.random.default_rng(seed)
    data = agents.rollout(game, agents.solve(game, 0.5), 5000, seed=seed, counts=True)
    found = inverse.fit(game, data, 0.5, method="least_squares", per_step=seed % 2 == 1)
    kappa, radius = 3 * found.least_kappa, 1.02 * np.linalg.norm(found.weights, axis=-1).max()
    feasible, steps = found.feasible_set(kappa=kappa, radius=radius), found._system.residuals(found._plays)

    def room(w):
        norms = np.sum(w.reshape(-1, found.weights.shape[-1]) ** 2, axis=1)
        return [*(1 - np.sum((step @ [*w, 1]) ** 2) / kappa for step in steps), *(1 - norms / radius**2)]

    def least(objective):
        constraint, options = {"type": "ineq", "fun": room}, {"ftol": 1e-12, "maxiter": 500}
        return minimize(objective, found.weights.ravel(), constraints=constraint, options=options).fun

    c = rng.normal(size=found.weights.size)
    assert feasible.bounds(c) == pytest.approx((least(lambda w: c @ w), -least(lambda w: -c @ w)), abs=1e-5)
    assert np.sum(feasible.minimum_norm() ** 2) == pytest.approx(least(lambda w: w @ w), abs=1e-5)
    assert feasible.minimum_norm() in feasible


@pytest.mark.parametrize(
    ("options", "per_step"),
    [
        ({"states": 1, "horizon": 1, "d": 5}, False),
        ({"d": 14, "discount": 0.9}, True),
        ({"d": 14, "horizon": None, "discount": 0.9, "masks": True}, False),
        ({"d": 12, "horizon": None, "terminal": [0], "known_reward": np.ones((4, 3, 2))}, False),
    ],
)
def test_exact_set_is_all_weights_with_this_play(options, per_step):
    game, eta = random_game(**options), (0.3, 0.6)
    equilibrium = agents.solve(game, eta)
    radius = 1.5 * np.linalg.norm(game.weights)
    exact = inverse.exact_set(game.replace(weights=None), equilibrium, eta, per_step=per_step, radius=radius)
    assert game.weights in exact
    assert 0.9 * game.weights not in exact
    members = exact.sample(4, seed=0)
    assert np.ptp(members, axis=0).max() > 0.1
    for weights in (*members, exact.minimum_norm()):
        assert np.linalg.norm(weights, axis=-1).max() <= radius * (1 + 1e-6)
        found = agents.solve(game.replace(weights=weights), eta)
        for own, true in zip(found.policies, equilibrium.policies, strict=True):
            assert own == pytest.approx(true, abs=1e-7)


def test_exact_set_of_the_linear_game_is_a_chord():
    game = envs.make_game("linear")
    policies = [policy.round(9) for policy in agents.solve(game, 2.0).policies]
    assert inverse.exact_set(game, policies, 2.0).bounds("w0") == (-np.inf, np.inf)
    chord = inverse.exact_set(game, policies, 2.0, radius=2.0)
    reach = np.sqrt(2 - 0.7**2)  # (t + 0.7)^2 + (t - 0.7)^2 = 4
    assert chord.bounds("w0") == pytest.approx((0.7 - reach, 0.7 + reach))
    assert chord.minimum_norm() == pytest.approx([0.7, -0.7])
    assert inverse.exact_set(game, policies, 2.0, radius=0.98).is_empty


def test_exact_set_can_be_a_point_everything_or_nothing():
    game = random_game()
    sharp = agents.solve(game, 2000.0)
    assert sharp.policies[0].min() == 0  # only the logs hold these
    point = inverse.exact_set(game, sharp, 2000.0)
    assert point.bounds("w1") == pytest.approx((game.weights[1],) * 2)
    assert point.sample(2) == pytest.approx(np.tile(game.weights, (2, 1)))
    assert inverse.exact_set(game, ([0.2, 0.3, 0.5], [0.5, 0.5])).is_empty
    assert inverse.exact_set(game, ([1.0, 0, 0], [0.5, 0.5])).is_empty
    idle = envs.MarkovGame(np.ones((1, 1, 1, 2)))
    assert inverse.exact_set(idle, ([1.0], [1.0])).bounds("w0") == (-np.inf, np.inf)
    with pytest.raises(ValueError, match="transitions are unknown"):
        inverse.exact_set(game.replace(transitions=None), sharp)


def test_the_papers_set_nears_the_exact_one():
    """Theorem 2.5: with kappa = O(1 / N) the Hausdorff distance falls as 1 / sqrt(N)."""
    game = random_game(states=1, m=3, n=3, d=6, horizon=1)
    equilibrium = agents.solve(game, 0.5)
    exact, distances = inverse.exact_set(game, equilibrium, 0.5, radius=4.0), []
    for size in (10**4, 10**6):
        data = agents.rollout(game, equilibrium, size, seed=0, counts=True)
        found = inverse.fit(game, data, 0.5, method="least_squares")
        distances.append(float(found.feasible_set(kappa=1000 / size, radius=4.0).distance(exact)))
    assert distances[1] / distances[0] == pytest.approx(0.1, abs=0.04)
