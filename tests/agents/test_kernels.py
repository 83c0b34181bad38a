"""The building blocks of the solvers, against NumPy."""

import math

import numba
import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from quantal import agents, envs
from quantal.agents.jit import one_blas_thread, readonly
from quantal.agents.solvers import _sweeps, markov
from quantal.agents.solvers import chain as chains
from quantal.agents.solvers._lanes import anywhere, empty, lane, put, take, where
from quantal.agents.solvers._vectors import WIDTH


@numba.njit
def both_ways(x, out):
    """exp and log of each row of `x`, whichever fits, through every operation on lanes."""
    spare = empty(True, (1,), np.float64)
    for i in range(len(x)):
        for j in range(0, x.shape[1], WIDTH):
            value = take(x, i, j)
            spare[0] = where(value > 0.0, math.log(max(value, 1e-300)), math.exp(min(value, 0.0)))
            if anywhere(value == -1.0):
                lane(spare, 0)[0] = lane(value, 1)
            put(out, i, j, spare[0])


def test_lanes_match_numpy_at_every_length():
    rng = np.random.default_rng(0)
    for length in range(1, 20):
        size = (500, length)
        x = np.where(rng.random(size) < 0.5, 10 ** rng.uniform(-300, 300, size), -700 * rng.random(size) ** 8)
        x[:100] = rng.uniform(0.5, 2, (100, length))
        room = np.full((501, length), np.nan)
        both_ways(x, room[:-1])
        expected = np.where(x > 0, np.log(abs(x)), np.exp(-abs(x)))
        allowed = 4 * np.finfo(float).eps * abs(expected) * np.maximum(1, -x)  # the rounding of x itself
        assert (abs(room[:-1] - expected) <= allowed).all()
        assert np.isnan(room[-1]).all()
    out = np.empty((1, 3))
    both_ways(np.array([[1.0, 7.0, -1.0]]), out)
    assert out[0] == pytest.approx([7.0, np.log(7), np.exp(-1)])


def test_lanes_refuse_a_strided_matrix():
    with pytest.raises(numba.TypingError):
        both_ways(np.zeros((6, 8))[:, ::2], np.zeros((6, 4)))


@pytest.mark.parametrize("horizon", [None, 3])
@pytest.mark.parametrize("eta", [0.5, (300.0, 40.0)])
def test_games_side_by_side_match_games_taken_singly(horizon, eta, monkeypatch):
    """Neighbouring states differ in their legal actions, in their scale and in having ended."""
    rng, (states, m, n) = np.random.default_rng(2), (21, 3, 5)
    features = rng.normal(size=(states, m, n, 11)) * 10.0 ** rng.integers(-2, 1, (states, 1, 1, 1))
    legal = [
        np.eye(k, dtype=bool)[rng.integers(k, size=states)] | (rng.random((states, k)) < 0.5) for k in (m, n)
    ]
    moves = rng.dirichlet(np.full(states, 0.1), (states, m, n))
    game = envs.MarkovGame(features, rng.normal(size=11), moves, horizon, 0.9, legal=legal, terminal=[2, 20])
    seeds = rng.normal(size=game.steps * states * (m + n))

    def answers():
        eq = agents.solve(game, eta)
        gradient = eq.solver.vjp(eq.solution, seeds)
        gaps = [agents.exploitability(game, agents.solve(game, 1.0), each) for each in (None, eta)]
        return *eq.log_policies, eq.values, *eq.jacobian(), gradient.rewards, gradient.log_eta, gaps

    together = answers()
    for module in (markov, _sweeps):
        monkeypatch.setattr(module, "threads", lambda _: 3)
    for ours, theirs in zip(together, answers(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-11)
    for module in (markov, _sweeps):
        monkeypatch.setattr(module, "is_wide", lambda *_: None)
    for ours, theirs in zip(together, answers(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("ring", [0, 1, 4], ids=["mixes fast", "mixes slowly", "slowly, by distinct moves"])
def test_a_chain_solves_columns_of_any_scale(workers, transposed, ring, monkeypatch):
    monkeypatch.setattr(chains, "threads", lambda _: workers)
    rng, states = np.random.default_rng(1), 900 if ring else 300
    rows = np.arange(4 * states)
    targets = (rows // 4 + 1 + rows % ring) % states if ring else rng.integers(states, size=len(rows))
    moves = sparse.csr_array((np.ones(len(rows)), (rows, targets)), shape=(len(rows), states))
    discount, (mu, nu) = 0.9999 if ring else 0.9, rng.dirichlet(np.ones(2), (2, states))
    matrix = discount * np.einsum("sa,sb,sabt->st", mu, nu, moves.toarray().reshape(states, 2, 2, states))
    arrays = (moves.indptr.astype(np.uint32), moves.indices.astype(np.uint32), moves.data)
    chain = chains.Chain(tuple(map(readonly, arrays)), (mu, nu), discount)

    scales = np.append(10.0 ** rng.uniform(-9, 9, WIDTH + 2), 0.0)
    right = rng.normal(size=(states, len(scales)))
    expected = np.linalg.solve(np.eye(states) - (matrix.T if transposed else matrix), right * scales)
    error = np.abs(chain.solve(right * scales, transposed=transposed) - expected)
    assert (error <= 1e-8 * scales).all()
    assert not chain.solve(np.zeros(states)).any()
    np.testing.assert_allclose(chain.advance(right[:, 0]), right[:, 0] @ matrix, atol=1e-12)


@pytest.mark.parametrize("spread", [2, 300], ids=["mixes slowly", "mixes fast"])
@pytest.mark.parametrize("terminal", [None, [0]])
def test_rough_newton_steps_end_at_the_same_equilibrium(spread, terminal, monkeypatch):
    rng, rows = np.random.default_rng(3), np.arange(600 * 4)
    targets = (rows // 4 + rng.integers(-spread, spread + 1, len(rows))) % 600
    moves = sparse.csr_array((np.ones(len(rows)), (rows, targets)), shape=(len(rows), 600))
    game = envs.MarkovGame(rng.normal(size=(600, 2, 2, 1)), [1.0], moves, None, 0.99, terminal=terminal)
    exact = agents.solve(game, 3.0).values
    monkeypatch.setattr(chains, "CACHED", 0)
    monkeypatch.delattr(chains.linalg, "splu")
    np.testing.assert_allclose(agents.solve(game, 3.0).values, exact, atol=1e-8)


def test_blas_gets_its_threads_back():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if "scipy_openblas" in pool["prefix"]}

    with threadpool_limits(2, "blas"):
        if counts() != {2}:
            pytest.skip("needs the OpenBLAS of NumPy's wheels")
        with one_blas_thread(2):
            with one_blas_thread(2):
                assert counts() == {1}
            assert counts() == {1}
        assert counts() == {2}
