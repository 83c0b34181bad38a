"""The principal branch of a fitted game, with the plays and the fit on it."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...agents.branch import solve_branch
from ...agents.equilibrium import Equilibrium
from ...envs.rollouts import Rollouts

#: Multiples of the fitted eta at which the plot may end. The later ones are for a fit past a turning point.
REACHES = (3.0, 10.0, 30.0, 100.0)


def plot_fitted_branch(fitted: Equilibrium, plays: Rollouts, state: Any, step: int) -> Figure:
    """The figure of `Fit.plot_branch`."""
    game, own_state = fitted.game, None
    if not game.zero_sum and game.simultaneous and not game.dynamic and game.cells[0] > 1:
        visits = sum(counts.sum(axis=(0, 2)) for counts in plays.counts(game))
        own_state = state = game.point_labels[0][int(np.argmax(visits))] if state is None else state
    stakes = fitted.eta[0] * float(np.ptp(fitted.solution.rewards))
    unit = np.array(fitted.eta) / min(stakes or 1.0, 1.0)  # Near eta 0 a branch shows nothing.
    for reach in REACHES:
        far = (reach * unit).tolist()
        branch = solve_branch(game, far, fitted.concept, state=own_state, parameters=fitted.parameters)
        if fitted.selection != "later" or len(branch.turning_points):
            break
    return branch.plot(plays, fitted, state=state, step=step)
