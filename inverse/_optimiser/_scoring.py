"""Fisher scoring in a trust region.

SciPy's `trust-exact` gives the same answers, but makes whole fits with intervals 1.2 to 2.8 times slower.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats
from .._likelihood._algebra import eigh
from .._likelihood._joint import Point
from .._likelihood._subsample import COSTLY

#: The gains of log-likelihood at which the search for an estimate, and for a point of a profile, stops.
FINE, COARSE = 1e-8, 1e-5
MAX_STEPS = 300
FAR_OUT = 100.0  # a search that is still gaining at this size of theta is on its way to infinity
FIRST_RADIUS = 3.0  # in units, unless theta is larger
#: From further than this, in units, a step goes only half way to a bound, so as not to jump over a maximum.
NEAR_BOUND = 0.1
SECANTS = (
    3  # recent steps that correct the information, which is not the curvature of a model that fits badly
)
#: A step this short (in units) that gains what it promised, within this share, is the last: in a costly fit,
#: or if less than `COARSE` is left to gain.
LAST_STEP, AS_PROMISED = 1e-3, 0.05
#: A search that the edge of the model's domain stops, with this much still to gain, has found no maximum.
STILL_RISING = 0.05


class LocalMaximum(NamedTuple):
    """Where a search ended. If `cornered`, that is at an edge past which the likelihood is undefined."""

    point: Point
    converged: bool
    steps: int
    cornered: bool = False


class _Quadratic:
    """The model `gain = score @ step - step @ curvature @ step / 2`, in the curvature's eigenvectors."""

    def __init__(self, score: Floats, curvature: Floats, plays: float) -> None:
        values, self.vectors = eigh(curvature)
        self.values = np.maximum(values, 0) + 1e-15 * values[-1] + 1e-24 * plays  # above 0, despite rounding
        self.score = score @ self.vectors

    @property
    def most_gain(self) -> float:
        return float(self.score @ (self.score / self.values)) / 2

    def best_within(self, radius: float) -> tuple[Floats, float]:
        """The best step no longer than about `radius`, and its gain (More and Sorensen 1983)."""
        damping, step = 0.0, self.score / self.values
        while (length := math.sqrt(step @ step)) > 1.05 * radius:
            damping += (length / radius - 1) / float((step / length) ** 2 @ (1 / (self.values + damping)))
            step = self.score / (self.values + damping)
        return self.vectors @ step, float(step @ (self.score - self.values * step / 2))


def fisher_scoring(point: Point, basis: Floats, tolerance: float) -> LocalMaximum:
    """The maximum along the columns of `basis`, each of one unit, with the nuisances held fixed.

    It stops at the first bound that it meets.
    """
    likelihood = point.likelihood
    threshold, radius = max(tolerance, 10 * likelihood.noise), max(FIRST_RADIUS, point.size)
    score, secants, small_gains = point.score @ basis, list[tuple[Floats, Floats]](), 0
    met_edge, is_costly = False, likelihood.work > COSTLY
    for steps in range(MAX_STEPS):
        curvature = basis.T @ point.information @ basis
        if steps >= SECANTS:
            curvature = _corrected(curvature, secants[-SECANTS:][-len(score) :])
        model, trial = _Quadratic(score, curvature, likelihood.plays), point
        while not trial.value > point.value:
            step, promised = model.best_within(radius)
            if promised < threshold and (met_edge or threshold >= COARSE):
                return LocalMaximum(point, True, steps, met_edge and model.most_gain > STILL_RISING)
            length, move = math.sqrt(step @ step), basis @ step
            if (room := point.room(move)) <= 1 and room * length > NEAR_BOUND:
                radius = room * length / 2
                continue
            if room <= 1:
                trial = point.moved(point.theta + room * move) if room else point
                if trial.value >= point.value - likelihood.noise:
                    return LocalMaximum(trial, True, steps)
                radius = room * length / 4
                continue
            may_be_last = length < LAST_STEP and (
                promised < STILL_RISING if is_costly else model.most_gain < COARSE
            )
            trial = point.nudged(point.theta + move) if may_be_last else point.moved(point.theta + move)
            gain = trial.value - point.value
            if promised < threshold or (may_be_last and abs(gain / promised - 1) < AS_PROMISED):
                return LocalMaximum(trial if gain > -likelihood.noise else point, True, steps + 1)
            trial = replace(trial) if may_be_last else trial  # forget the borrowed information
            trial = _with_score(trial) if gain > 0 else trial
            met_edge |= not trial.states
            if not trial.value > point.value:
                radius = length / 4
            else:
                radius = max(radius, 3 * length) if gain > promised / 2 else length
        small_gains = small_gains + 1 if trial.value - point.value < 10 * threshold else 0
        if small_gains == 2:  # the maximum is at infinity, and there is nothing left to gain on the way
            return LocalMaximum(trial, True, steps, met_edge and model.most_gain > STILL_RISING)
        point, previous, score = trial, score, trial.score @ basis
        secants.append((step, previous - score))
    return LocalMaximum(point, point.size > FAR_OUT, MAX_STEPS)


def _with_score(point: Point) -> Point:
    """`point`; or, if it has no derivatives, as on the edge of a model's domain, an undefined one."""
    try:
        _ = point.score
    except ConvergenceError:
        return replace(point, states=(), value=-math.inf)
    return point


def _corrected(curvature: Floats, secants: list[tuple[Floats, Floats]]) -> Floats:
    """`curvature` after the BFGS update for each step, and the fall of the score over it, that shows some."""
    for step, fall in secants:
        image = curvature @ step
        if (seen := step @ fall) > 1e-3 * (expected := step @ image) > 0:
            curvature = curvature + fall[:, None] * (fall / seen) - image[:, None] * (image / expected)
    return curvature
