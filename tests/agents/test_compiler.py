"""Kernels, which take short cuts through Numba's compiler, against the same functions run by Python."""

import gc

import numba
import numpy as np
import pytest

from quantal.agents.jit import helper, kernel, readonly


def walk(table, start, stop, step, out):
    """Index in each way that has a short cut, from both ends, in loops that may be empty."""
    for i in range(start, stop):
        out[0, i] += table[i, -1, i] + table[i][0][-2] + table[-1, i].size + table[np.uint64(1)].shape[1]
    for i in range(start, stop, step):
        out[1][i] += table[0, i][i]
    for i in range(stop):
        for j in range(np.uint64(i)):
            out[-1, j] += table[i, j, 0] * i


_walk = helper(walk)


@kernel
def compiled_walk(table, start, stop, step, out):
    _walk(table, start, stop, step, out)


@pytest.mark.parametrize("strided", [False, True])
def test_indexing_and_loops_mean_what_they_do_in_python(strided):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(8, 5, 12))[::-2, :, ::2] if strided else readonly(rng.normal(size=(4, 5, 6)))
    for start, stop, step in rng.choice([-3, -2, -1, 1, 2, 3], (200, 3)).tolist():
        ours, theirs = np.zeros((2, 3, 4), np.float32)
        compiled_walk(table, start, stop, step, ours)
        walk(table, start, stop, step, theirs)
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_a_helper_refuses_a_call_from_python():
    with pytest.raises(TypeError, match="only a kernel can call it"):
        _walk(np.zeros((2, 2, 2)), 0, 0, 1, np.zeros((3, 2)))


def test_a_failed_compilation_leaves_numba_and_the_collector_as_they_were():
    before = numba.types.Function.get_call_type
    with pytest.raises(numba.TypingError):
        compiled_walk(np.zeros(2), 0, 0, 1, np.zeros(2))
    assert gc.isenabled()
    assert numba.types.Function.get_call_type is before
