"""Etas by player where some people never err, so that the likelihood has no finite maximum."""

from functools import cache

import numpy as np
import pytest
from scipy.special import softmax

from quantal import envs, inverse
from quantal.agents.solvers.population import PopulationSolver

PAYOFFS = np.array([[3.0, -1.0, 0.0], [-1.0, 1.0, 2.0], [-1.0, -2.0, -1.0]])


@cache
def policies():
    """(seat, kind, action), where half of each seat has an eta of 1 and half of 30, by damped iteration."""
    means = np.full((2, 3), 1 / 3)
    for _ in range(20_000):
        gains = np.array([PAYOFFS @ means[1], -means[0] @ PAYOFFS])
        own = softmax(np.array([[1.0], [30.0]]) * gains[:, None], axis=2)
        means += 0.003 * (own.mean(axis=1) - means)
    return own


def fit_of(people, seed, rounds=20):
    rng = np.random.default_rng(seed)
    who = rng.permuted(np.tile(np.arange(people), (2, rounds, 1)), axis=2).reshape(2, -1)
    logs = np.log(policies()[[[0], [1]], who % 2] + 1e-300)
    actions = np.argmax(logs + rng.gumbel(size=logs.shape), axis=2)
    data = envs.Rollouts(actions=tuple(actions), player_clusters=tuple(who))
    return inverse.fit_eta(envs.matrix_game(PAYOFFS), data, by="player")


def test_an_eta_without_an_upper_limit_keeps_its_finite_estimate(tmp_path):
    """Row players of eta 30 mix two good actions, which a large eta explains only a little worse."""
    fit = fit_of(6, seed=13)
    fit.save(tmp_path / "fit.npz")
    for each in (fit, inverse.read_fit(tmp_path / "fit.npz")):
        rows = each.to_frame()
        assert rows.high["eta[player_0=1]"] == rows.high["eta[player_1=1]"] == np.inf
        assert np.isfinite(each.eta).tolist() == [True] * 6 + [True, False] * 3


@pytest.mark.parametrize("seed", [1, 3, 6])
def test_a_zero_sum_game_has_one_equilibrium_however_large_the_etas(seed):
    fit = fit_of(6, seed)
    assert fit.diagnostics.at_infinity
    assert not fit.diagnostics.jumps


@pytest.mark.parametrize(("people", "seed"), [(12, 7), (36, 0), (36, 3)])
def test_where_a_search_stopped_is_neither_an_estimate_nor_a_limit(people, seed):
    """Twenty rounds cannot tell an eta of a thousand from infinity."""
    fit = fit_of(people, seed)
    largest = max(fit.other_parameters, key=fit.other_parameters.get)
    assert fit.interval(largest)[1] == np.inf
    assert all(fit.other_parameters[name] < 1000 for name in fit.diagnostics.finite_etas)


def test_etas_that_run_off_together_are_found_at_once(monkeypatch):
    """Following each of them out on its own takes about 2,900 solves, against 800."""
    fit, solves = fit_of(12, seed=9), []
    answer = PopulationSolver._answer
    monkeypatch.setattr(PopulationSolver, "_answer", lambda *given: solves.append(1) or answer(*given))
    assert np.isinf(fit.to_frame().high).sum() >= 12
    assert 0 < len(solves) < 1800
