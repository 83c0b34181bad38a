"""The matrix solver, against its defining equations, closed forms and limits."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, softmax

from quantal import agents, envs
from quantal.agents.solvers import _sweeps
from robustness import LARGE, errors, study


def test_hard_random_games():
    assert study(20_000, seed=1).max() < 1
    assert study(20_000, seed=1, batch=LARGE).max() < 1


@pytest.mark.parametrize("shape", [(30, 30), (60, 12), (11, 45)])
@pytest.mark.parametrize("eta", [1e-3, 10.0, 1e3, 1e6])
def test_large_games(shape, eta):
    assert np.max(errors(np.random.default_rng(0).normal(size=(8, *shape)), eta)) < 1


def test_two_by_two_against_a_scalar_root():
    p = brentq(lambda p: p - expit(1.5 * (4 * expit(-1.5 * (4 * p - 1)) - 1)), 0, 1, xtol=1e-15)
    solved = agents.solve_matrix([[3, 0], [0, 1]], 1.5)
    q = expit(-1.5 * (4 * p - 1))
    np.testing.assert_allclose(solved.policies, [[p, 1 - p], [q, 1 - q]], atol=1e-11)
    assert solved.payoff == pytest.approx(3 * p * q + (1 - p) * (1 - q))


@pytest.mark.parametrize("eta", [(0.3, 7.0), (1e5, 1e-2), (40.0, 900.0)])
@pytest.mark.parametrize("shape", [(3, 6), (6, 3)])
def test_each_seat_has_its_own_eta(eta, shape):
    payoffs = np.random.default_rng(2).normal(size=shape)
    mu, nu = agents.solve_matrix(payoffs, eta).policies
    np.testing.assert_allclose(mu, softmax(eta[0] * payoffs @ nu), atol=1e-8)
    np.testing.assert_allclose(nu, softmax(-eta[1] * mu @ payoffs), atol=1e-8)


@pytest.mark.parametrize("c", [1e-6, 1e6])
def test_only_eta_times_payoffs_matters(c):
    payoffs = np.random.default_rng(3).normal(size=(4, 4))
    scaled = agents.solve_matrix(c * payoffs, 3 / c)
    np.testing.assert_allclose(scaled.policies, agents.solve_matrix(payoffs, 3).policies, atol=1e-11)


def test_degenerate_games():
    assert agents.solve_matrix([[5.0]]).payoff == 5
    np.testing.assert_allclose(agents.solve_matrix([[1.0, 2, 3]], 2).policies[1], softmax([-2, -4, -6]))
    np.testing.assert_allclose(agents.solve_matrix(np.zeros((4, 4))).policies, 0.25)
    mu, _ = agents.solve_matrix([[1, -1], [1, -1], [-1, 1]], 1e6).policies
    np.testing.assert_allclose(mu, [0.25, 0.25, 0.5], atol=1e-5)
    assert agents.solve_matrix(np.zeros((0, 2, 3))).policies[1].shape == (0, 3)


def test_log_probabilities_outlive_underflow():
    solved = agents.solve_matrix([[1, -1], [-1, 1], [-2, -2]], 1e4)
    assert solved.policies[0][2] == 0
    assert solved.log_policies[0][2] == pytest.approx(-2e4 - np.log(2))


def test_stopping_early_is_an_error():
    with pytest.raises(agents.ConvergenceError, match="residual is"):
        agents.solve_matrix(np.random.default_rng(0).normal(size=(5, 5)), 1e4, max_iterations=2)


def first_policy(payoffs):
    return agents.solve_matrix(payoffs, 5.0).policies[0]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_batches_agree_across_threads_and_forks(monkeypatch):
    payoffs = np.random.default_rng(4).normal(size=(2, 1100, 4, 3))
    whole = [first_policy(batch) for batch in payoffs]
    # Games that share the lanes share some choices, so the last digits may differ.
    np.testing.assert_allclose(whole[1][:50], [first_policy(game) for game in payoffs[1, :50]], atol=1e-10)
    for workers in (1, 3):
        monkeypatch.setattr(_sweeps, "threads", lambda _, workers=workers: workers)
        np.testing.assert_array_equal(first_policy(payoffs[0]), whole[0])
    for pool in ThreadPoolExecutor(3), ProcessPoolExecutor(1, multiprocessing.get_context("fork")):
        with pool:
            np.testing.assert_array_equal(list(pool.map(first_policy, payoffs)), whole)


@pytest.mark.parametrize("eta", [0, -1.0, np.nan, np.inf, "2", (1, 2, 3), None, True])
def test_bad_eta(eta):
    with pytest.raises(ValueError, match=r"eta is .* positive, finite"):
        agents.solve_matrix(np.eye(2), eta)


def test_bad_payoffs():
    with pytest.raises(ValueError, match=r"NaN at index \(1, 0\)"):
        agents.solve_matrix([[0, 1], [np.nan, 0]])
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        agents.solve_matrix([1, 2, 3])


def test_a_list_of_two_etas_beside_two_games_is_ambiguous():
    game = np.array([[2.0, 0], [0, 1]])
    with pytest.raises(ValueError, match=r"ambiguous\. For an eta for each seat"):
        agents.solve_matrix([game, game], [1, 2])
    assert agents.solve_matrix([game, game], (1, 2)).eta == agents.solve_matrix(game, [1, 2]).eta == (1, 2)
    shares = agents.solve_matrix([game, 2 * game]).policies[0][:, 0]
    np.testing.assert_allclose(shares, [0.521741, 0.466128], atol=1e-6)


def test_a_payoff_whose_rounding_would_hide_the_others_is_refused():
    table = [[1.0, 0.0], [0.3, 0.3], [-1e19, -1e19]]
    moves = {"go": {"seat": 1, "infoset": "b", "actions": {"l": 1.0, "r": 0.0}}, "stay": 0.3, "ruin": -1e19}
    tree = envs.TreeGame({"seat": 0, "infoset": "a", "actions": moves})
    for solve, game in [
        (agents.solve_matrix, table),
        (agents.solve, envs.matrix_game(table)),
        (agents.solve, tree),
        (agents.solve, tree.as_general_sum()),
    ]:
        with pytest.raises(agents.ConvergenceError, match=r"is 1e\+19, and the limit is 1e\+11"):
            solve(game)
    masked = envs.matrix_game(table, legal=([[True, True, False]], [[True, True]]))
    np.testing.assert_allclose(
        agents.solve(masked).policies[1][0, 0], agents.solve_matrix(table[:2]).policies[1]
    )
    assert agents.solve_matrix([table, np.ones((3, 2))], [[1e-19], [1e19]]).residual < 1e-9


@pytest.mark.parametrize(
    ("shape", "steps"), [((64, 5, 5), 7), ((16, 13, 22), 5), ((9, 60, 70), 2), ((1, 40, 33), 3)]
)
def test_large_jobs_start_so_close_that_a_few_newton_steps_finish_them(shape, steps):
    """Along the path from a small eta, each of these takes at least eight."""
    payoffs = np.random.default_rng(0).normal(size=shape)
    mu, nu = agents.solve_matrix(payoffs, 10.0, max_iterations=steps).policies
    np.testing.assert_allclose(mu, softmax(10 * np.einsum("gab,gb->ga", payoffs, nu), axis=1), atol=1e-10)
    np.testing.assert_allclose(nu, softmax(-10 * np.einsum("gab,ga->gb", payoffs, mu), axis=1), atol=1e-10)
