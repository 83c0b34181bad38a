"""Likelihoods that are staircases, because the equilibrium jumps in one context after another.

No maximum is lower than the likelihood of the true weights, which `agents.solve` gives.
"""

import numpy as np
import pytest

from general_sum_coverage import coordination
from quantal import agents, inverse
from support import log_likelihood


@pytest.mark.parametrize(
    "seed", [pytest.param(6, id="far below"), pytest.param(7, id="a second search"), 28, 31]
)
def test_the_fit_is_as_good_as_the_true_weights(seed):
    game, data, eta, _ = coordination(np.random.default_rng(seed), 100, 1500)
    fit = inverse.fit(game, data, eta)
    assert fit.log_likelihood > log_likelihood(game, data, eta) - 1
    assert (fit.diagnostics.jumps, fit.diagnostics.rejected) == (True, False)
    low, high = fit.interval("w0")
    assert 3.5 < low < 4 < high < 4.5


@pytest.mark.parametrize("seed", [10, 21, 26])
def test_arbitrary_clusters_change_little_at_the_edge_of_a_jump(seed):
    game, _, eta, _ = coordination(np.random.default_rng(seed), 100, 1500)
    data = agents.rollout(game, agents.solve(game, eta), 1500, seed=seed)
    plain, robust = (inverse.fit(game, data, eta, cluster=ids) for ids in (False, np.arange(1500) % 50))
    assert robust.interval("w0") == pytest.approx(plain.interval("w0"), abs=0.08)
