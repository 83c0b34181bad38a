"""The building blocks of the solvers, against NumPy."""

import numba
import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from quantal.agents._jit import one_blas_thread, readonly
from quantal.agents._solvers import _chain
from quantal.agents._solvers._rows import add_row, fetch_row, set_row


def mix(target, source):
    fetch_row(source, 2)
    add_row(target, 1, 0.5, source, 2)
    set_row(target, 3, -2.0, source, 0)
    set_row(target, 4, 4.0, target, 4)


def test_compiled_rows_match_numpy_at_every_length():
    compiled, rng = numba.njit(mix), np.random.default_rng(0)
    for length in range(14):
        found, source = rng.normal(size=(2, 6, length))
        expected = found.copy()
        mix(expected, source)
        compiled(found, source)
        np.testing.assert_array_equal(found, expected)


def test_rows_refuse_a_strided_matrix():
    with pytest.raises(numba.TypingError):
        numba.njit(mix)(np.zeros((6, 8))[:, ::2], np.zeros((6, 4)))


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("ring", [False, True], ids=["mixes fast", "mixes slowly"])
def test_a_chain_solves_columns_of_any_scale(workers, transposed, ring, monkeypatch):
    monkeypatch.setattr(_chain, "threads", lambda _: workers)
    rng, states = np.random.default_rng(1), 900 if ring else 300
    rows = np.arange(4 * states)
    targets = (rows // 4 + 1) % states if ring else rng.integers(states, size=len(rows))
    moves = sparse.csr_array((np.ones(len(rows)), (rows, targets)), shape=(len(rows), states))
    joint = (0.9999 if ring else 0.9) * rng.dirichlet(np.ones(4), states)
    matrix = np.einsum("sc,sct->st", joint, moves.toarray().reshape(states, 4, states))
    arrays = (moves.indptr.astype(np.uint32), moves.indices.astype(np.uint32), moves.data)
    chain = _chain.Chain(*map(readonly, arrays), joint.reshape(states, 2, 2), 0)

    scales = np.append(10.0 ** rng.uniform(-9, 9, _chain.COLUMNS + 2), 0.0)
    right = rng.normal(size=(states, len(scales)))
    expected = np.linalg.solve(np.eye(states) - (matrix.T if transposed else matrix), right * scales)
    error = np.abs(chain.solve(right * scales, transposed=transposed) - expected)
    assert (error <= 1e-8 * scales).all()
    assert not chain.solve(np.zeros(states)).any()
    np.testing.assert_allclose(chain.advance(right[:, 0]), right[:, 0] @ matrix, atol=1e-12)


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
