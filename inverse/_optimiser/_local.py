"""Local maximisation of a likelihood, under linear constraints."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats
from .._likelihood._curvature import Curvature, has_curvature
from .._likelihood._game import COSTLY
from .._likelihood._joint import Point
from .._likelihood._metric import Metric

MAX_STEPS = 300
FAR_OUT = 100.0  # a climb that is still creeping at this size of theta is on its way to infinity
CURVATURE_LIFE = 6  # steps after which the Gauss-Newton curvature is taken anew
#: A long climb ends once 20 steps gain less log-likelihood than this, which no interval would show.
LONG, CREEP = 100, 1e-3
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
    top = _within_discounts(start, rows, values, tolerance)
    if positive is not None and top.point.theta[positive] * start.likelihood.units[positive] < 1e-12:
        rows, values = np.vstack([rows, np.eye(count)[positive]]), np.append(values, 0.0)
        top = _within_discounts(start, rows, values, tolerance)
    return top


def _within_discounts(start: Point, rows: Floats, values: Floats, tolerance: float) -> Top:
    """`_climb`, with an estimated discount held at a limit for as long as the climb presses against it."""
    top, at = _climb(start, rows, values, tolerance), start.likelihood.discount
    while at is not None and top.point.theta[at] in start.likelihood.discounts and not rows[:, at].any():
        row = np.eye(len(start.theta))[at]
        held = _climb(top.point, np.vstack([rows, row]), np.append(values, top.point.theta[at]), tolerance)
        top = _climb(held.point, rows, values, tolerance)
        if not top.point.value > held.point.value + 10 * max(tolerance, start.likelihood.noise):
            return held
    return top


def _climb(start: Point, rows: Floats, values: Floats, tolerance: float) -> Top:
    if start.value == -np.inf:
        return Top(start, False, 0)
    units, point, free = start.likelihood.units, start, np.eye(len(start.theta))
    try:
        if len(rows):
            rows, values, free = _orthonormal(rows, values, units)
            point = _meet(start, rows, values)
        if point.value > -np.inf and len(point.x):
            return _quasi_newton(point, rows, tolerance)
        if point.value > -np.inf and free.size:
            return fisher_scoring(point, free / units[:, None], tolerance)
    except ConvergenceError:
        return Top(point, False, 0)
    return Top(point, point.value > -np.inf, 0)


def _orthonormal(rows: Floats, values: Floats, units: Floats) -> tuple[Floats, Floats, Floats]:
    """The same constraints, orthonormal over theta times the units, and the directions left free."""
    lengths = np.linalg.norm(rows / units, axis=1)
    left, strengths, directions = np.linalg.svd(rows / units / lengths[:, None])
    rank = int(np.sum(strengths > 1e-13))
    return (
        directions[:rank] * units,
        left[:, :rank].T @ (values / lengths) / strengths[:rank],
        directions[rank:].T,
    )


def meet(start: Point, rows: Floats, values: Floats) -> Point:
    """A point near `start` with `rows @ theta = values`."""
    return _meet(start, *_orthonormal(rows, values, start.likelihood.units)[:2])


def _meet(start: Point, rows: Floats, values: Floats) -> Point:
    """The point that meets the constraints at the least cost in likelihood, as far as curvature can tell.

    `rows` are orthonormal over theta times the units.
    """
    units, positive, count = start.likelihood.units, start.likelihood.positive, len(start.theta)

    def settled(theta: Floats, x: Floats) -> Point:
        theta = theta + (values - rows @ theta) @ rows / units**2
        if positive is not None and abs(theta[positive] * units[positive]) < 1e-14:
            theta[positive] = 0.0
        return start.moved(theta, x)

    gap, theta = values - rows @ start.theta, start.theta
    if len(rows) < count:
        theta = theta + start.axes @ np.linalg.lstsq(rows @ start.axes, gap)[0]
    point = settled(theta, start.x)
    if start.metric is not None:
        images = start.metric(np.pad(rows, ((0, 0), (0, len(start.x)))))
        move = np.linalg.lstsq(rows @ images[:, :count].T, gap)[0] @ images
        guided = settled(start.theta + move[:count], start.x + move[count:])
        point = replace(max(point, guided, key=lambda each: each.value), metric=start.metric)
    return point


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
            length, theta = float(np.linalg.norm(step)), point.theta + basis @ (directions @ step)
            if point.blocks_move(theta - point.theta):
                return Top(point, True, steps)
            # Where steps are costly, a tiny one that gains what it promised is taken as the last.
            last = point.likelihood.work > COSTLY and length < 1e-3 and promised < 0.05
            trial = point.nudged(theta) if last else point.moved(theta)
            gain = trial.value - point.value
            if promised < tolerance or (last and abs(gain / promised - 1) < 0.05):
                return Top(trial if gain > -point.likelihood.noise else point, True, steps + 1)
            trial = replace(trial) if last else trial  # forget the borrowed information
            radius = max(radius, 3 * length) if gain > promised / 2 else length / (1 if gain > 0 else 4)
            if gain > 0:
                break
        idle = idle + 1 if gain < 10 * tolerance else 0
        if idle == 2:  # the maximum is at infinity, and there is nothing left to gain on the way
            return Top(trial, True, steps)
        point, previous, score = trial, score, trial.score @ basis
        secants.append((directions @ step, previous - score))
    return Top(point, point.size > FAR_OUT, MAX_STEPS)


def _within(pull: Floats, strengths: Floats, radius: float) -> Floats:
    """The best step no longer than about `radius`, by Newton's method on the damping."""
    damping, step = 0.0, pull / strengths
    while (length := float(np.sqrt(step @ step))) > 1.05 * radius:
        damping += (length / radius - 1) / float((step / length) ** 2 @ (1 / (strengths + damping)))
        step = pull / (strengths + damping)
    return step


def _quasi_newton(point: Point, rows: Floats, tolerance: float) -> Top:
    """BFGS on parameters and nuisances together, keeping `rows @ theta` as it is."""
    likelihood, count = point.likelihood, len(point.theta)
    tolerance = max(tolerance / 5, 10 * likelihood.noise)
    rows, metric = np.pad(rows, ((0, 0), (0, len(point.x)))), point.metric
    slope, gains, releases = point.gradient(), [np.inf] * 20, 0
    metric = None if has_curvature(likelihood) else metric
    for steps in range(5 * MAX_STEPS):
        if metric is None or metric.is_full or not 0.4 < (1 + point.size) / (1 + metric.size) < 2.5:
            metric = _fresh_metric(point)
        images = metric(np.vstack([slope, rows]))
        move = images[0]
        if len(rows):
            move = move - np.linalg.lstsq(rows @ images[1:].T, rows @ move)[0] @ images[1:]
            move[:count] -= (rows @ move) @ rows[:, :count] / likelihood.units**2
        if point.blocks_move(move):
            return Top(replace(point, metric=metric), True, steps)
        found = _line_search(point, move, slope) if slope @ move > 2 * tolerance else None
        if found is not None:
            trial, later, length = found
            metric = metric.learn(length * move, slope - later)
            gains.append(trial.value - point.value)
            point, slope = trial, later
            if sum(gains[-20:]) > max(1e3 * tolerance, CREEP * (steps > LONG)):
                continue
        elif abs(slope @ move) > 1e3 * tolerance and len(metric.moves):  # the secants mislead
            metric = None
            continue
        # A probability at 0 has no slope in x, so those that would gain from mass are woken by hand.
        waking = likelihood.dormant & (np.abs(point.x) < 0.02) & (slope[count:] * point.x > 0.02 * point.x**2)
        woken = point.moved(point.theta, np.where(waking, 0.1, point.x)) if waking.any() else None
        if woken is None or woken.value <= point.value or releases == 5:
            return Top(replace(point, metric=metric), True, steps)
        point, slope, releases = woken, woken.gradient(), releases + 1
        gains.append(np.inf)
    return Top(point, point.size > FAR_OUT, steps)


def _fresh_metric(point: Point) -> Metric:
    """The Gauss-Newton curvature where that is cheap; else the information in theta beside the identity."""
    count, length = len(point.theta), len(point.theta) + len(point.x)
    if has_curvature(point.likelihood):
        return Metric.fresh(Curvature.of(point).solve, point.size, length, CURVATURE_LIFE)
    inverse = point.axes @ point.axes.T
    return Metric.fresh(
        lambda rows: np.concatenate([rows[..., :count] @ inverse, rows[..., count:]], axis=-1),
        point.size,
        length,
    )


def _line_search(point: Point, move: Floats, slope: Floats) -> tuple[Point, Floats, float] | None:
    """A higher point along `move`, its gradient and the length taken; None if there is none."""
    count, rate = len(point.theta), float(slope @ move)
    longest = max(3.0, point.size) / max(float(np.linalg.norm(move[:count] * point.likelihood.units)), 1e-300)
    length, found = min(1.0, longest), None
    for _ in range(25):
        trial = point.moved(point.theta + length * move[:count], point.x + length * move[count:])
        gain = trial.value - point.value
        if gain > 1e-4 * length * rate and (found is None or trial.value > found[0].value):
            found = trial, length
            if gain < 0.85 * length * rate or length >= longest:
                break
            length = min(4 * length, longest)
        elif found is not None or length * rate < point.likelihood.noise:
            break
        else:  # the top of the parabola
            longest = length / 2
            length *= np.clip(length * rate / 2 / (length * rate - gain), 0.02, 0.5)
    return None if found is None else (found[0], found[0].gradient(), found[1])
