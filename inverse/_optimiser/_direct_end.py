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

MOST_STEPS = 25
#: A set that reaches this many times as far as Wald's is too unlike a quadratic one for these steps.
FURTHEST = 3.0
MOST_BOUND_CHANGES = 10


class _Step(NamedTuple):
    """A `move` in z, and the fall of the gradient that the model expects of it."""

    move: Floats
    fall: Floats


class _Model:
    """The log-likelihood's curvature in z: standard errors along `axes` of theta, and then the nuisances.

    Its inverse is the identity plus `left.T @ right`.
    """

    def __init__(self, axes: Floats, nuisances: int) -> None:
        self.axes, self.count = axes, axes.shape[1]
        self.left = self.right = np.empty((0, self.count + nuisances))

    def in_z(self, gradient: Floats) -> Floats:
        """A gradient in theta, and perhaps then in x, as one in z."""
        found, in_x = np.zeros(self.left.shape[1]), gradient[len(self.axes) :]
        found[: self.count] = gradient[: len(self.axes)] @ self.axes
        found[self.count : self.count + len(in_x)] = in_x
        return found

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


def direct_end(
    profile: Profile, axes: Floats, start: Point | None = None, precision: float = PRECISION
) -> End | None:
    """The end of `profile`; or None if the likelihood is too far from quadratic to find it in this way.

    Args:
        axes: The identified directions of theta at the maximum, each of one standard error.
        start: A point to begin from, in place of the maximum.
        precision: Of the end, as a share of its distance from the estimate.
    """
    best, function, sign = profile.best, profile.function, profile.sign
    point, model = start or best, _Model(axes, len(best.x))
    floor, distance = best.value - profile.critical**2 / 2, np.zeros(model.left.shape[1])
    furthest = FURTHEST * profile.critical
    try:
        centre, slope = function(best), model.in_z(sign * function.gradient(best))
        widest, gradient = furthest * math.sqrt(slope @ slope), model.in_z(point.gradient())
        for _ in range(MOST_STEPS):
            value, slope = function(point), model.in_z(sign * function.gradient(point))
            room = sign * (function.limit(sign) - value)
            if room <= 0 and point.value > floor:
                return End(function.limit(sign), point)
            step = _within_bounds(model, point, gradient, slope, point.value - floor, room)
            if step is None or abs(value - centre) > widest:
                return None
            if (
                max(float(step.move @ step.fall), 2 * abs(point.value - floor))
                < precision * profile.critical**2
            ):
                return End(value + sign * float(slope @ step.move), point)
            distance += step.move
            if distance[: model.count] @ distance[: model.count] > furthest**2:
                return None
            along, in_x = step.move[: model.count], step.move[model.count :]
            point = point.moved(point.theta + axes @ along, point.x + in_x)
            if not point.states:
                return None
            gradient, before = model.in_z(point.gradient()), gradient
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
        normals = np.zeros((len(held), len(slope)))
        normals[:, : model.count] = model.axes[held]
        found = _on_face(model, gradient, slope, spare, room, normals, np.where(sides < 0, low, high)[held])
        if found is None:
            return None
        step, pulls = found
        if not likelihood.bounded:
            return step
        move, slack = model.axes @ step.move[: model.count], 1e-10 / likelihood.units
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
