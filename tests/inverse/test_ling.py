"""A slice of `benchmarks/ling.py`. The bounds allow for the noise of a median over few draws."""

import numpy as np
import pytest

from ling import PAPER, study


@pytest.mark.parametrize(
    ("name", "size"), [("security1", PAPER), ("security2", PAPER), ("poker", PAPER), ("rps", 1250)]
)
def test_errors_are_near_the_cramer_rao_limit_and_intervals_cover(name, size):
    (_, policy_error, ratio), covered = study(name, size, draws=6 if name == "rps" else 10, intervals=1)
    assert 0.3 < ratio < 3
    assert policy_error < 1e-3
    assert np.mean(covered) >= 0.8


def test_the_error_falls_as_one_over_the_sample_size():
    small, large = (study("security1", size, draws=6)[0][0] for size in (PAPER, 1000 * PAPER))
    assert 200 < small / large < 5000
