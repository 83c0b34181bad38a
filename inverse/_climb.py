"""Local maximisation of a likelihood, under linear constraints."""

from typing import NamedTuple

import numpy as np

from ..agents._engine import ConvergenceError
from ..envs._checks import Floats
from ._likelihood import Point

MAX_STEPS = 300
FINE, COARSE = 1e-8, 1e-5  # gains of log-likelihood at which estimates, and points of a profile, stop


class Top(NamedTuple):
    """Where a climb ended."""

    point: Point
    converged: bool
    steps: int


def climb(
    start: Point, rows: Floats | None = None, values: Floats | None = None, tolerance: float = COARSE
) -> Top:
    """The local maximum near `start`, subject to `rows @ theta = values`."""
    count, positive = len(start.theta), start.likelihood.positive
    if rows is None or values is None:
        rows, values = np.empty((0, count)), np.empty(0)
    top = _climb(start, rows, values, tolerance)
    if positive is not None and top.point.theta[positive] < 0:
        top = _climb(start, np.vstack([rows, np.eye(count)[positive]]), np.append(values, 0.0), tolerance)
    return top


def _climb(start: Point, rows: Floats, values: Floats, tolerance: float) -> Top:
    if start.value == -np.inf:
        return Top(start, False, 0)
    units, point = start.likelihood.units, start
    free = np.eye(len(units))
    if len(rows):
        lengths = np.linalg.norm(rows / units, axis=1)
        rows, values = rows / lengths[:, None], values / lengths
        left, strengths, directions = np.linalg.svd(rows / units)
        rank = int(np.sum(strengths > 1e-13))
        free, theta = directions[rank:].T, start.theta
        if free.size:  # meet the constraints where that costs the least likelihood
            theta = theta + start.axes @ np.linalg.lstsq(rows @ start.axes, values - rows @ theta)[0]
        missing = left[:, :rank].T @ (values - rows @ theta) / strengths[:rank]
        theta = theta + missing @ directions[:rank] / units
        if (positive := start.likelihood.positive) is not None and abs(
            theta[positive] * units[positive]
        ) < 1e-14:
            theta[positive] = 0.0
        point = start.moved(theta)
    basis = free / units[:, None]
    try:
        if point.value > -np.inf and len(point.x):
            return _quasi_newton(point, basis, tolerance)
        if point.value > -np.inf and basis.size:
            return fisher_scoring(point, basis, tolerance)
    except ConvergenceError:
        return Top(point, False, 0)
    return Top(point, point.value > -np.inf, 0)


def fisher_scoring(point: Point, basis: Floats, tolerance: float) -> Top:
    """Fisher scoring along `basis`, in a trust region, with the nuisances held fixed.

    Where the model fits badly the information is not the curvature, so secants correct it.
    """
    tolerance = max(tolerance, 10 * point.likelihood.noise)
    radius, idle = max(3.0, point.size), 0
    secants: list[tuple[Floats, Floats]] = []
    score = point.score @ basis
    for steps in range(MAX_STEPS):
        curvature = basis.T @ point.information @ basis
        for move, fall in secants[-min(3, len(score)) :] if steps > 2 else ():
            image = curvature @ move
            if move @ fall > 1e-3 * (move @ image) > 0:
                curvature = (
                    curvature + np.outer(fall, fall / (move @ fall)) - np.outer(image, image / (move @ image))
                )
        strengths, directions = np.linalg.eigh(curvature)
        strengths = np.maximum(strengths, 0) + 1e-15 * strengths[-1] + 1e-24 * point.likelihood.plays
        pull = score @ directions
        while True:
            step = _within(pull, strengths, radius)
            promised = float(step @ (pull - strengths * step / 2))
            if promised < tolerance and tolerance >= COARSE:
                return Top(point, True, steps)
            trial = point.moved(point.theta + basis @ (directions @ step))
            gain = trial.value - point.value
            if promised < tolerance:
                return Top(trial if gain > -point.likelihood.noise else point, True, steps)
            length = float(np.linalg.norm(step))
            radius = max(radius, 3 * length) if gain > promised / 2 else length / (1 if gain > 0 else 4)
            if gain > 0:
                break
        idle = idle + 1 if gain < 10 * tolerance else 0
        if idle == 2:  # the maximum is at infinity, and there is nothing left to gain on the way
            return Top(trial, True, steps)
        point, previous, score = trial, score, trial.score @ basis
        secants.append((directions @ step, previous - score))
    return Top(point, False, MAX_STEPS)


def _within(pull: Floats, strengths: Floats, radius: float) -> Floats:
    """The best step no longer than about `radius`, by Newton's method on the damping."""
    damping, step = 0.0, pull / strengths
    while (length := float(np.sqrt(step @ step))) > 1.05 * radius:
        damping += (length / radius - 1) / ((step / length) ** 2 @ (1 / (strengths + damping)))
        step = pull / (strengths + damping)
    return step


def _quasi_newton(point: Point, basis: Floats, tolerance: float) -> Top:
    """L-BFGS on parameters and nuisances together, in coordinates of curvature near 1."""
    from scipy.optimize import minimize

    tolerance, steps, count = max(tolerance / 10, 10 * point.likelihood.noise), 0, basis.shape[1]
    for _ in range(20):
        origin = latest = point
        strengths, directions = np.linalg.eigh(basis.T @ point.information @ basis)
        axes = basis @ directions / np.sqrt(np.maximum(strengths, 0) + 1 / max(1.0, point.size) ** 2)

        def loss(u: Floats, origin: Point = origin, axes: Floats = axes) -> tuple[float, Floats]:
            nonlocal point, latest
            trial = latest.moved(origin.theta + axes @ u[:count], u[count:].copy())
            if trial.value == -np.inf:
                return 1e6 + abs(origin.value), np.zeros_like(u)
            latest, point = trial, max(point, trial, key=lambda p: p.value)
            score, slope = trial.gradient()
            return origin.value - trial.value, -np.concatenate([score @ axes, slope])

        x = point.likelihood.each_nuisance(point.x, lambda part, x: part.loosen(x))
        options = {"maxiter": 150, "ftol": tolerance / 10, "gtol": np.sqrt(tolerance) / 10, "maxcor": 12}
        found = minimize(
            loss, np.concatenate([np.zeros(count), x]), jac=True, method="L-BFGS-B", options=options
        )
        steps += found.nit
        gain = point.value - origin.value
        if (found.status == 0 and gain < 30) or gain < max(1e-3 * (tolerance >= COARSE / 10), 1e-4):
            return Top(point, True, steps)
    return Top(point, False, steps)
