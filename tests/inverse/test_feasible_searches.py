"""Pictures, samples and counterfactuals use rough searches. They agree with careful ones, at a small cost."""

from functools import cache

import numpy as np
import pytest
from scipy import optimize, stats

from quantal import agents, envs, inverse
from quantal.inverse._feasible._rays import convex_outline
from quantal.inverse._optimiser import _coordinates
from results_support import solves_made
from support import exact_plays, random_game


@cache
def counted_fit():
    game = envs.make_game("patrol", nodes=4, horizon=5)
    plays = agents.rollout(game, agents.solve(game, 5.0), 300, seed=0)
    return inverse.fit(game.replace(weights=None, transitions=None), plays, eta=5.0)


def shaded(figure):
    (path,) = figure.axes[0].collections[0].get_paths()
    return path


@pytest.mark.parametrize("margin", [None, 0.05])
def test_an_outline_lies_on_the_edge_of_the_set(margin):
    fit, figures = counted_fit(), []
    feasible = fit.feasible_set(radius=margin and np.linalg.norm(fit.weights) + margin)
    assert solves_made(lambda: figures.append(feasible.plot())) < 800  # a grid takes several thousand
    for point in shaded(figures[0]).vertices[::86]:
        move = np.pad(point - fit.weights[:2], (0, len(fit.weights) - 2))
        assert fit.weights + 0.99 * move in feasible
        assert fit.weights + 1.01 * move not in feasible


def test_a_slice_that_is_not_convex_keeps_its_shape():
    """With one seat unseen and few plays, the set bends."""
    game = random_game(seed=7, d=2, horizon=1, weights=[2.0, -1.5])
    plays = agents.rollout(game, agents.solve(game, 2.0), 60, seed=0)
    feasible = inverse.fit(game, plays.replace(action_1=None), eta=2.0).feasible_set(radius=8.0)
    path = shaded(feasible.plot())
    points = np.random.default_rng(0).uniform(path.vertices.min(0), path.vertices.max(0), (300, 2))
    assert np.mean([point in feasible for point in points] == path.contains_points(points)) > 0.96


def test_only_a_convex_set_is_drawn_by_its_outline():
    """Rays from the centre would miss what lies behind a dent."""
    square = convex_outline(lambda z: np.abs(z / [1.0, 0.7]).max())
    np.testing.assert_allclose(np.abs(square / [1.0, 0.7]).max(axis=1), 1, atol=0.01)
    assert convex_outline(lambda z: np.hypot(z[0], z[1] - 3 * z[0] ** 2)) is None
    assert convex_outline(lambda z: abs(z[0])) is None


def test_samples_with_counted_transitions_are_members():
    feasible, found = counted_fit().feasible_set(), []
    assert solves_made(lambda: found.extend(feasible.sample(1, seed=0))) < 900
    assert all(weights in feasible for weights in found)


def test_events_that_were_never_observed_gain_mass_in_few_steps(monkeypatch):
    fit, found = counted_fit(), []

    def test():
        found.append(fit.test(*np.eye(len(fit.weights)), value=1.3 * fit.weights).statistic)

    test()
    assert solves_made(test) < 60
    # Those that a search leaves out at first are released when it ends, so the maximum is the same.
    monkeypatch.setattr(_coordinates, "CLEAR_LOSS", -np.inf)
    test()
    assert found[-1] == pytest.approx(found[0], abs=0.05)


def test_every_probability_has_its_whole_range():
    """With many plays the set is an ellipsoid, over which a linear function has a known range."""
    game = random_game(states=30, d=8, horizon=1)
    found = inverse.fit(game, exact_plays(game, episodes=3e7)).counterfactual()
    solved, information = agents.solve(game), 0
    for policy, slopes in zip(solved.policies, solved.jacobian(), strict=True):
        information += np.einsum("hsa,hsai,hsaj->ij", policy, slopes, slopes) * 1e6
    shape = stats.chi2.ppf(0.95, 8) * np.linalg.inv(information)
    for policy, slopes, (low, high) in zip(
        solved.policies, solved.jacobian(), found.policy_ranges, strict=True
    ):
        reach = policy * np.sqrt(np.einsum("hsai,ij,hsaj->hsa", slopes, shape, slopes))
        np.testing.assert_allclose(high - low, 2 * reach, rtol=0.01)


def test_a_payoffs_range_is_that_of_a_constrained_search():
    game = random_game(d=3, weights=[1.0, -1.0, 0.5])
    fit = inverse.fit(game, plays := agents.rollout(game, agents.solve(game, 2.0), 400, seed=0), eta=2.0)

    def room(weights):
        logs = agents.solve(game.replace(weights=weights), 2.0).log_policies
        total = sum(np.vdot(*pair) for pair in zip(plays.counts(game), logs, strict=True))
        return stats.chi2.ppf(0.95, 3) - 2 * (fit.log_likelihood - total)

    def end(sign):
        def loss(weights):
            return -sign * agents.solve(game.replace(weights=weights), 4.0).payoff

        return -sign * optimize.minimize(loss, fit.weights, constraints={"type": "ineq", "fun": room}).fun

    low, high = end(-1), end(1)
    assert fit.counterfactual(eta=4.0).payoff_range == pytest.approx((low, high), abs=0.004 * (high - low))
