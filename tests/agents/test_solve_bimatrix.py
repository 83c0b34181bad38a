"""Batches of pairs of matrices, against their equations and closed forms."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from quantal import agents, envs

A, B = np.random.default_rng(0).normal(size=(2, 4, 5, 3, 2))


def test_each_game_has_its_own_etas_and_batches_broadcast():
    eta = np.random.default_rng(1).uniform(0.1, 9, size=(4, 1, 2))
    found = agents.solve_bimatrix(A, B[0], eta)
    mu, nu = found.policies
    rows, columns = np.einsum("...ab,...b->...a", A, nu), np.einsum("...ab,...a->...b", B[0], mu)
    np.testing.assert_allclose(mu, softmax(eta[..., :1] * rows, axis=-1), atol=1e-10)
    np.testing.assert_allclose(nu, softmax(eta[..., 1:] * columns, axis=-1), atol=1e-10)
    np.testing.assert_allclose(found.payoffs, np.stack([(mu * rows).sum(-1), (nu * columns).sum(-1)], -1))
    alone = agents.solve(envs.normal_form_game(A[2, 3], B[0, 3]), list(eta[2, 0]))
    np.testing.assert_allclose(mu[2, 3], alone.policies[0][0, 0], atol=1e-10)


def test_a_dominant_action_has_a_closed_form_at_a_list_of_etas():
    dilemma, etas = np.array([[3.0, 0.0], [4.0, 1.0]]), np.array([[1e-9], [1.0], [1e3]])
    found = agents.solve_bimatrix(dilemma, dilemma.T, etas)
    np.testing.assert_allclose(found.policies[1][:, :1], expit(-etas), atol=1e-12)
    assert found.log_policies[0][2, 0] == pytest.approx(-1e3)


def test_constant_sum_pairs_have_the_zero_sum_answer():
    whole = (4 * A).round()
    found, expected = agents.solve_bimatrix(whole, 7 - whole, 3.0), agents.solve_matrix(whole, 3.0)
    np.testing.assert_array_equal(found.policies[0], expected.policies[0])
    np.testing.assert_allclose(found.payoffs.sum(axis=-1), 7)


def test_a_huge_level_hides_no_players_payoffs():
    found = agents.solve_bimatrix(np.full((2, 2), 1e17), [[1.0, 0.0], [1.0, 0.0]])
    np.testing.assert_allclose(found.policies[1], expit([1, -1]))


def test_the_zero_sum_solver_does_not_take_a_pair_for_a_batch():
    with pytest.raises(ValueError, match=r"call solve_bimatrix\(A, B\)"):
        agents.solve_matrix((A[0, 0], B[0, 0]))


def test_other_crossings_are_counted_for_each_game():
    """This branch turns back at eta 1.087, and forward again at 0.575."""
    first, second = [[9, 6, 3], [9, 0, 7], [6, 5, 2]], [[6, 5, 0], [4, 0, 7], [0, 7, 4]]
    assert agents.solve_bimatrix(first, second, [[0.5], [0.8], [1.2]]).other_crossings.tolist() == [0, 2, 0]


def test_an_empty_batch_has_empty_answers():
    found = agents.solve_bimatrix(A[:0], B[:0])
    assert found.policies[1].shape == found.payoffs.shape == (0, 5, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((A, B.swapaxes(-1, -2)), "player 0's actions on the rows"),
        ((A, B[:3]), "must broadcast"),
        ((A, B * np.inf), "B has"),
        ((A, B, [1, 2, 3]), "give a column"),
        ((A[0, :2], B[0, :2], [1, 2]), "ambiguous"),
        ((A, B, np.ones((3, 1))), r"batch of \(4, 5\)"),
        ((A, B, [[0.0]]), "must be positive"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        agents.solve_bimatrix(*arguments)
