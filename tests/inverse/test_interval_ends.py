"""The ends of intervals against profiles that SciPy works out, and how many solves they take."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import chdtrc, chdtri, xlogy

from quantal import agents, envs, inverse
from quantal.agents.solvers.markov import MarkovSolver
from quantal.agents.solvers.tree import TreeSolver
from waits_fits import many_features

THRESHOLD = chdtri(1, 0.05)


def log_likelihood(game, counts, eta=1.0):
    pairs = zip(counts, agents.solve(game, eta).log_policies, strict=True)
    return sum(np.sum(own * logs) for own, logs in pairs)


def highest(function, start, **options):
    return -minimize(lambda x: -function(x), start, **options).fun


def solves(monkeypatch, solver):
    """A list that grows by one with each solve from now on."""
    calls, solve = [], solver.solve
    monkeypatch.setattr(solver, "solve", lambda *arguments: calls.append(1) or solve(*arguments))
    return calls


@pytest.mark.parametrize("estimates_eta", [False, True])
def test_each_end_is_where_the_profile_meets_the_threshold(estimates_eta):
    rng = np.random.default_rng(0)
    game = many_features(rng, 4, contexts=10)[0]
    game = game.replace(known_reward=rng.normal(size=game.shape))
    data = agents.rollout(game, agents.solve(game), 150, seed=rng)
    fit, counts = inverse.fit(game, data, None if estimates_eta else 1.0), data.counts(game)
    for end in fit.interval("w0"):

        def given_end(others, end=end):
            eta = np.exp(others[3]) if estimates_eta else 1.0
            return log_likelihood(game.replace(weights=[end, *others[:3]]), counts, eta)

        best = highest(given_end, [*fit.weights[1:], *[0.0] * estimates_eta], tol=1e-3)
        assert 2 * (fit.log_likelihood - best) == pytest.approx(THRESHOLD, abs=1e-3)


def test_an_end_allows_for_other_parameters_at_their_bounds():
    """One group plays worse than chance, so its eta stays at 0, and another's gets there on the way."""
    known = np.tile([[1.0, 0.5], [-0.5, 0.0]], (3, 1, 1))
    game = envs.MarkovGame(
        np.tile([[[1.0], [-1.0]], [[0.0], [1.0]]], (3, 1, 1, 1)), known_reward=known, horizon=1
    )
    counts = np.array([[[150, 50], [40, 60], [52, 48]], [[80, 120], [55, 45], [53, 47]]])
    fit = inverse.fit(game, envs.Rollouts.from_counts(*counts), by="state")
    assert fit.eta[1] == 0

    def at(weight, etas):
        rewards = etas[:, None, None] * (known + weight * game.features[..., 0])
        return log_likelihood(envs.MarkovGame(rewards[..., None], [1.0], horizon=1), counts)

    for end in fit.interval("w0"):
        best = highest(lambda etas, end=end: at(end, etas), fit.eta, bounds=[(0, None)] * 3)
        assert 2 * (fit.log_likelihood - best) == pytest.approx(THRESHOLD, abs=1e-3)


def test_a_parameter_at_its_bound_uses_no_degree_of_freedom():
    """Both players do a little worse than chance, so the fitted play is uniform and nothing is fitted."""
    counts = np.array([[44, 56], [56, 44]])
    fit = inverse.fit_eta(envs.matrix_game([[2.0, 1.0], [1.0, 0.0]]), envs.Rollouts.from_counts(*counts))
    test = fit.diagnostics.goodness_of_fit
    assert (fit.eta, test.df) == (0, 2)
    assert test.p_value == pytest.approx(chdtrc(2, 2 * xlogy(counts, counts / 50).sum()))


def weak_case(seed, misfit=True):
    """Several weights, few plays, and perhaps a known reward that the fit is not told of: (game, plays)."""
    rng = np.random.default_rng([5, seed])
    d, actions = int(rng.integers(4, 13)), int(rng.integers(2, 5))
    states, plays = int(rng.choice([0.5, 1, 2, 4]) * d), int(d * rng.choice([4, 10, 40, 400]))
    scale = rng.choice([1, 3, 10])
    features = rng.normal(size=(states, actions, actions, d))
    game = envs.MarkovGame(features, scale * rng.normal(size=d) / np.sqrt(d), horizon=1)
    true = game.replace(known_reward=rng.normal(size=game.shape) * scale / 2) if misfit else game
    return game, agents.rollout(true, agents.solve(true), plays, seed=seed, counts=True)


@pytest.mark.parametrize(
    ("seed", "witness"),
    [
        (1074, [-2.17595, 1.07807, 0.04402, 0.10808, -2.71425, -0.33735, -0.89627]),
        (110, [-3.0423, 2.64954, -0.228, -3.62259, 0.89278, 0.90476, 1.45666, -0.35172, -0.02571, 0.7309]),
    ],
)
def test_with_many_weights_a_branch_of_the_set_is_still_found(seed, witness):
    game, data = weak_case(seed)
    fit = inverse.fit(game, data, 1.0, assume_simultaneous=True)
    assert (
        2 * (fit.log_likelihood - log_likelihood(game.replace(weights=witness), data.counts(game)))
        < THRESHOLD
    )
    assert fit.interval("w0")[0] < witness[0]


def test_a_far_end_in_a_likelihood_with_several_maxima_is_followed():
    """Steps straight to this end stop at -2.34, on another branch of the set than the one that goes on."""
    game, data = weak_case(1060, misfit=False)
    fit = inverse.fit(game, data, 1.0, assume_simultaneous=True)
    witness = [-463.777, 393.523, 88.135, -482.385, 348.935, 197.614, 203.529, -163.824, -3.586]
    fall = fit.log_likelihood - log_likelihood(game.replace(weights=witness), data.counts(game))
    assert fit.diagnostics.rugged
    assert 2 * fall < chdtri(1 + len(witness), 0.05)
    assert fit.interval("w8")[0] < witness[8] < -3


def test_with_many_weights_an_end_takes_a_few_solves(monkeypatch):
    fit = inverse.fit(*many_features(np.random.default_rng(0), 30, contexts=75, plays=200), 1.0)
    calls = solves(monkeypatch, MarkovSolver)
    assert np.isfinite([row[1:4] for row in fit.estimates()]).all()
    assert len(calls) < 12 * 2 * 30


def test_a_tree_with_many_leaves_gets_few_further_starts(monkeypatch):
    game = envs.make_game("kuhn_poker", cards=24)
    data = agents.rollout(game, agents.solve(game), 500, seed=0)
    calls = solves(monkeypatch, TreeSolver)
    assert inverse.fit(game, data, 1.0).diagnostics.converged
    assert 10 < len(calls) < 60
