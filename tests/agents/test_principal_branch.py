"""Which of several equilibria is the answer, and that nothing but the rewards and eta decides it."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit, softmax

from quantal import agents, envs
from support import random_game
from tree_support import random_tree


def bimatrix(first, second, eta):
    """Both players' probabilities in a game in which each has payoffs of its own."""
    return np.concatenate(agents.solve(envs.normal_form_game(first, second), eta).policies, axis=None)


# The probabilities are those of pygambit 17.0.0b2's logit_solve_lambda at 10. Without the rule that
# names it, each game ends on another equilibrium.
GAMBIT = {
    "MAX_TURN": (
        [[0.1, -0.11, -0.04], [-2.38, 0.46, -1.48], [-2.25, 1.56, -1.28]],
        [[0.28, -0.46, 0.71], [-0.18, 0.92, 1.14], [-0.82, 0.89, -0.67]],
        [0.999996, 0.0, 4e-06, 0.013387, 8e-06, 0.986605],
    ),
    "BIFURCATION_STEP": (
        [[-0.35, 0.66, 0.27], [1.01, -1.47, -0.4], [0.15, 0.26, -0.92]],
        [[-0.92, -2.28, 0.49], [1.38, -0.37, 0.36], [-0.87, 0.72, -0.9]],
        [1e-06, 0.999815, 0.000184, 0.999963, 0.0, 3.7e-05],
    ),
    "LONGEST_STEP": (
        [[-0.45, 0.49, -0.52], [-0.4, -1.71, 0.74], [0.73, -0.5, 0.07]],
        [[0.13, 1.42, 1.27], [-0.55, 0.69, 0.64], [1.2, 0.18, 0.1]],
        [8e-06, 1.2e-05, 0.99998, 0.999946, 3.7e-05, 1.7e-05],
    ),
}


@pytest.mark.parametrize(("first", "second", "expected"), GAMBIT.values(), ids=GAMBIT)
def test_the_branch_is_gambits(first, second, expected):
    np.testing.assert_allclose(bimatrix(first, second, 10.0), expected, atol=1e-6)


# Player 0's payoffs in a symmetric game, by its action; and each player's probabilities at eta 10, from
# pygambit.
SYMMETRIC = {
    "followers' equations": ("807 438 644", [[1, 0, 0]] * 2),
    "CAUTIOUS_STEP": ("0554 2440", [[0.999955, 4.5e-5], [0, 1], [0.999955, 4.5e-5]]),
    "APPROACH": ("233325352 824248486 832343236", [[0, 1, 0], [0, 1, 0], [0, 0.5, 0.5]]),
}


def nearly_symmetric(digits, players, actions):
    own = np.array(list(digits.replace(" ", "")), dtype=float).reshape([actions] * players)
    payoffs = np.stack([own.swapaxes(0, player) for player in range(players)])
    if players == 3:
        payoffs[0, 0, 0, 0] += 0.01
        payoffs[1, 1, 1, 1] += 0.02
    return payoffs


def test_a_closed_loop_beside_the_branch_is_no_failure():
    """Two players differ by little more than rounding here, so it decides which QRE is reached."""
    payoffs = nearly_symmetric("4445466246845244 0314341511654550 6443407347043346 8534588438854454", 3, 4)
    for eta in np.linspace(10, 10.1, 20):
        policies = np.squeeze(agents.solve(envs.normal_form_game(*payoffs), eta).policies)
        for player in range(3):
            first, second = np.delete(policies, player, axis=0)
            logits = eta * np.moveaxis(payoffs[player], player, 0) @ second @ first
            np.testing.assert_allclose(policies[player], softmax(logits), atol=1e-8)


@pytest.mark.parametrize(("digits", "expected"), SYMMETRIC.values(), ids=SYMMETRIC)
def test_symmetric_and_nearly_symmetric_players_keep_to_their_branch(digits, expected):
    found = agents.solve(envs.normal_form_game(*nearly_symmetric(digits, *np.shape(expected))), 10.0)
    np.testing.assert_allclose(np.squeeze(found.policies), expected, atol=1e-6)


@pytest.mark.parametrize("eta", [1.9, 2.0, 2.1, 6.0])
@pytest.mark.parametrize("edge", [0.0, 1e-6, -1e-6])
def test_coordination_stays_even_if_symmetric_and_else_goes_to_the_better_action(eta, edge):
    """Past eta 2 there are three equilibria."""
    table, side = np.diag([1.0 + edge, 1.0]), np.sign(edge)
    expected = 0.5
    if edge:
        expected = brentq(lambda p: expit(eta * ((2 + edge) * p - 1)) - p, 0.5, 0.5 + side / 2, xtol=1e-14)
    np.testing.assert_allclose(bimatrix(table, table, eta)[[0, 2]], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("game", "concept"),
    [
        (envs.make_game("patrol"), "discrete_choice"),
        (random_game(0, horizon=6, terminal=[0]), "discrete_choice"),
        (random_game(1, horizon=None, discount=0.95), "agent"),
        (random_tree(0), "agent"),
    ],
)
def test_a_warm_start_never_changes_the_answer(game, concept):
    found, rng = agents.solve(game, 2.0, concept), np.random.default_rng(0)
    for distance in (0.01, 1.0, 10.0):
        weights = game.weights + distance * rng.normal(size=game.weights.shape)
        start = agents.solve(game.replace(weights=weights), 2.0, concept).solution
        again = found.solver.solve(game.rewards(), found.eta, start)
        np.testing.assert_allclose(again.log_policies, found.solution.log_policies, atol=1e-10)


@pytest.mark.parametrize("eta", [1e6, 1e9])
def test_agent_qre_approaches_a_nash_equilibrium_of_kuhn_poker(eta):
    """Kuhn's equilibria form a line, along which rounding errors grow with eta."""
    game = envs.make_game("kuhn_poker")
    found = agents.solve(game, eta, "agent")
    assert found.payoff == pytest.approx(-1 / 18, abs=10 / eta)
    assert agents.exploitability(game, found) < 10 / eta


def test_players_who_would_collect_entropy_for_ever_have_no_equilibrium():
    moves = np.zeros((2, 3, 3, 2))
    moves[..., 1], moves[0, :2, :2] = 1.0, [1.0, 0.0]  # Either player's last action ends the game.
    game = envs.MarkovGame(np.zeros((2, 3, 3, 0)), transitions=moves, terminal=[1])
    with pytest.raises(agents.ConvergenceError):
        agents.solve(game, concept="discrete_choice")


def corridor(states, weight):
    """A walk to either end, which the players can slow down together."""
    targets = np.arange(states)[:, None, None] + np.array([[-1, 1], [1, -1], [1, -1], [-1, 1]])
    arrays = (
        np.tile([0.6, 0.4], 4 * states),
        targets.clip(0, states - 1).ravel(),
        2 * np.arange(4 * states + 1),
    )
    features = np.random.default_rng(0).normal(size=(states, 2, 2, 1))
    return envs.MarkovGame(features, [weight], sparse.csr_array(arrays), terminal=[0, states - 1])


def test_a_point_at_which_the_values_have_lost_their_digits_is_not_returned():
    """For the sake of entropy, the players make an episode last almost for ever."""
    with pytest.raises(agents.ConvergenceError):
        agents.solve(corridor(80, 0.1), concept="discrete_choice")


def test_a_large_game_that_mixes_slowly_is_solved():
    game = corridor(400, 0.01)
    found = agents.solve(game, concept="agent")
    assert found.residual < 1e-10
    assert found.value == pytest.approx(agents.payoff(game, found))
