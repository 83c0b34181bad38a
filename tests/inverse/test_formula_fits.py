"""Fits of formulas, and their predictions for new rows."""

import numpy as np
import pandas as pd
import pytest

from formula_coverage import CELLS, FORMULA, GOAL, kicks
from quantal import agents, envs, inverse


def test_a_saved_fit_predicts_new_rows_as_the_game_built_by_hand(tmp_path):
    plays = kicks(np.random.default_rng(0), 500)
    fit = inverse.fit(*envs.read_tables(plays, CELLS, formula=FORMULA.replace("log", "center")))
    fit.save(tmp_path / "fit.npz")
    rows = pd.DataFrame({"foot": ["right", "left"], "minute": [120.0, 5.5]})
    stakes = np.column_stack([[1, 1], [1, 0], rows.minute - plays.minute.mean()]) @ fit.weights
    expected = agents.solve_matrix(stakes[:, None, None] * GOAL).policies
    for each in (fit, inverse.read_fit(tmp_path / "fit.npz")):
        np.testing.assert_allclose([own[0] for own in each.predict(rows).policies], expected, atol=1e-6)
    with pytest.raises(ValueError, match="category 'both', which was not seen"):
        fit.predict(rows.assign(foot="both"))
    other = envs.read_tables(plays[:200], CELLS, formula=str(fit.game.formula))
    for misuse in (
        lambda: fit.predict(other[0]),
        lambda: inverse.fit(*map(list, zip(fit.inputs[0], other, strict=True))),
    ):
        with pytest.raises(ValueError, match=r"computed center\(minute\) from different plays"):
            misuse()


def test_new_rows_stay_on_the_equilibrium_that_was_played():
    """Nearly all hunt the stag, though the principal branch leads to the hare."""
    cells = pd.DataFrame({"action_0": list("SSHH"), "action_1": list("SHSH")})
    cells = cells.assign(
        payoff_0=[4, 0, 0, 0], payoff_1=[4, 0, 0, 0], hare_0=[0, 0, 1, 1], hare_1=[0, 1, 0, 1]
    )
    plays = pd.concat(
        [cells.iloc[:, :2].assign(size=x, count=[n, 10, 10, 0]) for x, n in ((2.4, 1080), (2.6, 560))]
    )
    fit = inverse.fit(*envs.read_tables(plays, cells, formula="hare:size"), eta=3.0)
    stag = fit.predict({"size": [2.45, 2.5, 2.55]}).policies[0][0, :, 0]
    hare = fit.weights[0] * np.array([2.45, 2.5, 2.55])
    assert stag.min() > 0.9
    np.testing.assert_allclose(np.log(stag / (1 - stag)), 3 * (4 * stag - hare), atol=1e-6)
