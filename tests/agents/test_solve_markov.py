"""The Markov solver and its derivatives, against the Bellman equations and finite differences."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import entr, softmax

from quantal import agents, envs
from quantal.agents.solvers.markov import MarkovSolver
from support import central_differences, random_game

rng = np.random.default_rng(0)
GAMES = {
    "finite": random_game(discount=0.9),
    "one step": random_game(horizon=1),
    "per step": random_game(
        m=2, n=4, weights=rng.normal(size=(3, 3)), transitions=rng.dirichlet(np.ones(4), (3, 4, 2, 4))
    ),
    "masks": random_game(m=4, n=4, masks=True, terminal=[3], known_reward=rng.normal(size=(4, 4, 4))),
    "discounted": random_game(horizon=None, discount=0.95, masks=True),
    "ending": random_game(horizon=None, terminal=[0]),
}
every_game = pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
ETA = (1.3, 0.7)


def finite(table):
    return np.where(np.isfinite(table), table, 0)


def check_bellman(game, eta, atol=1e-8):
    solved = agents.solve(game, eta)
    rewards, moving = game.rewards(), ~game.terminal
    for h, (mu, nu, value) in enumerate(zip(*solved.policies, solved.values, strict=True)):
        later = value if game.horizon is None else solved.values[h + 1] if h + 1 < game.horizon else 0 * value
        ahead = (game.kernel @ later).reshape(-1, *game.shape)
        q = rewards[h % len(rewards)] + game.discount * ahead[h % len(ahead)]
        rows, columns = np.einsum("sab,sb->sa", q, nu), np.einsum("sab,sa->sb", q, mu)
        for policy, logits, legal in zip(
            (mu, nu), (eta[0] * rows, -eta[1] * columns), game.legal, strict=True
        ):
            reply = softmax(np.where(legal, logits, -np.inf), axis=1)
            np.testing.assert_allclose(policy[moving], reply[moving], atol=atol)
        expected = (mu * rows).sum(1) + entr(mu).sum(1) / eta[0] - entr(nu).sum(1) / eta[1]
        np.testing.assert_allclose(value, expected * moving, atol=atol)


@every_game
def test_bellman_equations_hold(game):
    check_bellman(game, ETA)


def sparse_game(seed, states, successors, **options):
    rng = np.random.default_rng(seed)
    rows = states * 9
    entries = (rng.dirichlet(np.ones(successors), rows).ravel(), rng.integers(states, size=rows * successors))
    moves = sparse.csr_array((*entries, successors * np.arange(rows + 1)), shape=(rows, states))
    return envs.MarkovGame(rng.normal(size=(states, 3, 3, 2)), [1.0, -0.5], moves, **options)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("eta", "discount"), [(0.01, 0.999), (30.0, 0.99), (1e4, 0.999)])
def test_sharp_and_patient_stationary_games(seed, eta, discount):
    check_bellman(sparse_game(seed, 20, 1 + seed % 2, discount=discount), (eta, eta), atol=1e-5)


@pytest.mark.parametrize("options", [{"discount": 0.97}, {"horizon": 3}])
def test_large_sparse_games_and_their_jacobians(options):
    game = sparse_game(0, 12_000, 2, **options)
    check_bellman(game, (2.0, 2.0))
    numeric = central_differences(
        lambda w: agents.solve(game.replace(weights=w), 2).log_policies[1], game.weights
    )
    np.testing.assert_allclose(agents.solve(game, 2).jacobian()[1], numeric, atol=1e-5)


def test_a_long_corridor_pays_once_a_state():
    states = 3000
    moves = sparse.eye_array(states, k=1).tocsr()
    start = np.eye(1, states)[0]
    game = envs.MarkovGame(np.ones((states, 1, 1, 1)), [1.0], moves, terminal=[states - 1], initial=start)
    assert agents.solve(game).payoff == pytest.approx(states - 1)


@every_game
def test_jacobian_matches_finite_differences(game):
    for seat, exact in enumerate(agents.solve(game, ETA).jacobian()):
        numeric = central_differences(
            lambda w, seat=seat: finite(agents.solve(game.replace(weights=w), ETA).log_policies[seat]),
            game.weights,
        )
        np.testing.assert_allclose(exact, numeric, atol=2e-6)


@every_game
def test_derivatives_in_eta_and_the_backward_pass(game):
    solver, rewards = MarkovSolver(game), game.rewards()
    solution = solver.solve(rewards, ETA)
    cotangent = np.random.default_rng(1).normal(size=solver.size)
    gradient = solver.vjp(solution, cotangent)

    in_eta = central_differences(
        lambda x: finite(solver.solve(rewards, tuple(np.exp(x))).log_policies), np.log(ETA)
    )
    no_columns = np.zeros((1, 0), dtype=int)
    (exact,) = solver.map_jacobian(solution, game.features[None, ..., :0], no_columns, lambda _, j: j, True)
    np.testing.assert_allclose(exact, in_eta, atol=2e-6)
    np.testing.assert_allclose(gradient.log_eta, cotangent @ in_eta, atol=1e-5)

    numeric = central_differences(lambda r: cotangent @ finite(solver.solve(r, ETA).log_policies), rewards)
    np.testing.assert_allclose(gradient.rewards, numeric, atol=1e-5)
    if game.horizon != 1:
        numeric = central_differences(
            lambda p: cotangent @ finite(solver.altered(transitions=p).solve(rewards, ETA).log_policies),
            game.kernel.data,
        )
        exact = solver.altered(transitions=game.kernel.data).vjp(solution, cotangent).inputs["transitions"]
        np.testing.assert_allclose(exact, numeric, atol=1e-4)


@pytest.mark.parametrize("name", ["finite", "ending"])
@pytest.mark.parametrize("seat", [0, 1])
def test_gradient_in_a_frozen_seats_policy(name, seat):
    game = GAMES[name]
    solver = MarkovSolver(game, frozen_seat=seat)
    cotangent = np.random.default_rng(1).normal(size=solver.size)
    solver.split(cotangent)[seat][:] = 0
    logits = np.random.default_rng(2).normal(size=solver.split(cotangent)[seat].shape)

    def solved(logits):
        altered = solver.altered(opponent=softmax(logits, axis=-1))
        return altered, altered.solve(game.rewards(), ETA)

    altered, solution = solved(logits)
    slope, policy = (
        altered.vjp(solution, cotangent).inputs["opponent"].reshape(logits.shape),
        softmax(logits, axis=-1),
    )
    exact = policy * (slope - (policy * slope).sum(-1, keepdims=True))
    np.testing.assert_allclose(
        exact, central_differences(lambda x: cotangent @ solved(x)[1].log_policies, logits), atol=1e-5
    )


@every_game
def test_payoff_is_the_mean_simulated_return(game):
    solved = agents.solve(game, ETA)
    data = agents.rollout(game, solved, 20_000, seed=0)
    returns = np.bincount(data.episode, data.reward * game.discount**data.step)
    assert abs(returns.mean() - solved.payoff) < 4 * returns.std() / np.sqrt(20_000)
    expected = MarkovSolver(game).visits(solved.policies)[0][..., None] * solved.policies[0]
    np.testing.assert_allclose(data.counts(game)[0] / 20_000, expected, rtol=0.03, atol=0.02)


def test_a_stationary_solve_that_stops_early_is_an_error():
    with pytest.raises(agents.ConvergenceError, match="residual is"):
        agents.solve(GAMES["discounted"], 50.0, max_iterations=1)


def test_unknown_parts_are_named():
    with pytest.raises(ValueError, match="weights are unknown"):
        agents.solve(random_game(weights=None))
    with pytest.raises(ValueError, match="transitions are unknown"):
        agents.solve(random_game(transitions=None))


@pytest.mark.parametrize("eta", [0.1, 100.0])
def test_long_games_on_a_ring_with_uneven_choices(eta):
    """The seats differ in entropy even with no rewards, so only a shorter game is an easier one."""
    for seed in range(12):
        rng, (states, rows) = np.random.default_rng(seed), (60, np.arange(60 * 9))
        targets = (rows // 9 + rng.integers(-2, 3, len(rows))) % states
        moves = sparse.csr_array((np.ones(len(rows)), (rows, targets)), shape=(len(rows), states))
        legal = [
            np.eye(3, dtype=bool)[rng.integers(3, size=states)] | (rng.random((states, 3)) < 0.7)
            for _ in "ab"
        ]
        game = envs.MarkovGame(rng.normal(size=(states, 3, 3, 1)), [1.0], moves, None, 0.9999, legal=legal)
        check_bellman(game, (eta, eta), atol=1e-6)
