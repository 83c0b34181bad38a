"""An end of a profile-likelihood interval, solved for directly (Venzon and Moolgavkar 1988).

At an end the log-likelihood is on its floor, and its gradient is opposite to the function's. Each step solves
those equations for a quadratic model, which starts from the information at the maximum and learns from the
gradients by BFGS. So a step costs one solve and one VJP, and an end costs a few steps.
"""

import math
from typing import NamedTuple

import numpy as np

from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats
from .._likelihood._joint import Point
from ._profile import PRECISION, End, Profile

MOST_STEPS = 50
#: An interval this many times as wide as Wald's may have no end, which only following the profile can show.
WIDEST = 3.0
MOST_BOUND_CHANGES = 10


class _Step(NamedTuple):
    """A `move` in z, and the fall of the gradient that the model expects of it."""

    move: Floats
    fall: Floats


class _Model:
    """The log-likelihood's curvature in z, the standard errors along `axes` of theta.

    Its inverse is the identity plus `left.T @ right`.
    """

    def __init__(self, axes: Floats) -> None:
        self.axes = axes
        self.left = self.right = np.empty((0, axes.shape[1]))

    def inverse(self, rows: Floats) -> Floats:
        return np.asarray(rows + rows @ self.left.T @ self.right)

    def learn(self, step: _Step, fall: Floats) -> None:
        """The BFGS update for the gradient's true `fall`, with Powell's damping."""
        move, expected, seen = step.move, step.move @ step.fall, step.move @ fall
        if seen < 0.2 * expected:
            fall = fall + (0.2 * expected - seen) / (expected - seen) * (step.fall - fall)
            seen = 0.2 * expected
        image = self.inverse(fall)
        other = ((1 + fall @ image / seen) / 2 * move - image) / seen
        self.left, self.right = np.vstack([self.left, move, other]), np.vstack([self.right, other, move])


def direct_end(profile: Profile, axes: Floats, furthest: float) -> End | None:
    """The end of `profile`, in a likelihood with no nuisances; None if that is too far from quadratic.

    Args:
        axes: The identified directions of theta at the maximum, each of one standard error.
        furthest: How many standard errors from the maximum a step may go.
    """
    best, function, sign = profile.best, profile.function, profile.sign
    point, model = best, _Model(axes)
    floor, distance = best.value - profile.critical**2 / 2, np.zeros(axes.shape[1])
    try:
        centre, slope = function(best), sign * function.gradient(best) @ axes
        widest, gradient = WIDEST * profile.critical * math.sqrt(slope @ slope), point.gradient() @ axes
        for _ in range(MOST_STEPS):
            value, slope = function(point), sign * function.gradient(point) @ axes
            room = sign * (function.limit(sign) - value)
            if room <= 0 and point.value > floor:
                return End(function.limit(sign), point)
            step = _within_bounds(model, point, gradient, slope, point.value - floor, room)
            if step is None or abs(value - centre) > widest:
                return None
            if (
                max(float(step.move @ step.fall), 2 * abs(point.value - floor))
                < PRECISION * profile.critical**2
            ):
                return End(value + sign * float(slope @ step.move), point)
            distance += step.move
            if distance @ distance > furthest**2:
                return None
            point = point.moved(point.theta + axes @ step.move)
            if not point.states:
                return None
            gradient, before = point.gradient() @ axes, gradient
            model.learn(step, before - gradient)
    except ConvergenceError:
        return None
    return None


def _within_bounds(
    model: _Model, point: Point, gradient: Floats, slope: Floats, spare: float, room: float
) -> _Step | None:
    """The step that gains most along `slope`, up to `room`, and loses `spare` of the model's likelihood.

    A primal-dual active-set method chooses the parameters that are held at their bounds.
    """
    likelihood, theta = point.likelihood, point.theta
    low, high = likelihood.parameters.low - theta, likelihood.parameters.high - theta
    sides = np.zeros(len(theta))  # -1 for a parameter that is held at its lower bound, and 1 at its upper
    for _ in range(MOST_BOUND_CHANGES):
        held = np.flatnonzero(sides)
        gaps = np.where(sides < 0, low, high)[held]
        found = _on_face(model, gradient, slope, spare, room, model.axes[held], gaps)
        if found is None:
            return None
        step, pulls = found
        if not likelihood.bounded:
            return step
        move, slack = model.axes @ step.move, 1e-10 / likelihood.units
        changed = 1.0 * (move > high + slack) - (move < low - slack)
        changed[held] = sides[held] * (sides[held] * pulls < 0)
        if (changed == sides).all():
            return step
        sides = changed
    return None


def _on_face(
    model: _Model, gradient: Floats, slope: Floats, spare: float, room: float, normals: Floats, gaps: Floats
) -> tuple[_Step, Floats] | None:
    """That step with `normals @ move = gaps`, and their Lagrange multipliers."""
    falls, pulls = np.array([gradient, slope]), np.zeros((2, len(gaps)))
    if len(gaps):
        images = model.inverse(normals)
        pulls[:] = np.linalg.lstsq(images @ normals.T, np.outer(gaps, [1, 0]) - images @ falls.T)[0].T
        falls = falls + pulls @ normals
    to_peak, outward = model.inverse(falls)
    spare, reach = spare + to_peak @ (gradient - falls[0] / 2), slope @ outward
    if not reach > 1e-12 * (slope @ slope):
        return None
    length = min(math.sqrt(2 * max(spare, 0.0) / reach), (room - slope @ to_peak) / reach)
    return _Step(to_peak + length * outward, falls[0] + length * falls[1]), pulls[0] + length * pulls[1]
