"""Likelihoods that jump near their maximum, as the solver passes from one equilibrium to another.

A search stalls at each jump, so a profile would give intervals that are too narrow. The plays show which
equilibrium they come from, and Wald's interval is that for the equilibrium at the estimate.
"""

import math

import numpy as np

from ...envs.checks import Floats
from .._likelihood._algebra import norm
from .._likelihood._joint import Point
from .._model._problem import Problem
from .._optimiser._scoring import FAR_OUT
from .._optimiser._search import Maximum, WaldSet
from ._sandwich import Sandwich

REACH = 3.0  # standard errors from the estimate, along each axis, within which a jump counts
SMALLEST_JUMP = 0.01  # of a probability at a visited point
#: A jump outlasts this many halvings, and as many more as make the segment this short, in units. From a very
#: large eta to a small one, smooth play changes only at the very end.
HALVINGS, SHORT = 10, 0.01
#: Of a smooth change along a segment, the larger half has no more than this share.
SMOOTH_SHARE = 0.75


def has_jumps(problem: Problem, maximum: Maximum) -> bool:
    """Whether the fitted play is discontinuous within a few standard errors of the estimate."""
    if problem.concept.name not in ("discrete_choice", "agent"):  # the others are smooth
        return False
    best, axes = maximum.best, maximum.axes.T
    if best.size > FAR_OUT:  # From an estimate on its way to infinity, any change looks abrupt.
        axes = axes[np.linalg.norm(axes * best.likelihood.units, axis=1) < best.size / REACH]
    if best.likelihood.is_slow_far_out and len(axes) > 2:
        axes = axes[[0, -1]]  # Play changes fastest toward a jump, so the shortest axis points at it.
    ends = (best.moved(best.theta + sign * REACH * axis) for axis in axes for sign in (1, -1))
    return any(_jumps_between(best, end) for end in ends if end.states)


def wald_set(problem: Problem, maximum: Maximum) -> WaldSet:
    """The quadratic approximation at the estimate. If a jump stopped the search, its centre lies beyond."""
    best, axes = maximum.best, maximum.axes
    if len(best.x):
        strengths, directions = np.linalg.eigh(Sandwich.of(problem, best, axes).information)
        axes = axes @ directions / np.sqrt(np.maximum(strengths, 1e-9))
    return WaldSet(axes @ (best.score @ axes), axes)


def _jumps_between(first: Point, last: Point) -> bool:
    """Bisection, into the half that changes more. A smooth change shrinks with it, and a jump does not."""
    length = norm((last.theta - first.theta) * first.likelihood.units)
    for _ in range(max(HALVINGS, math.ceil(math.log2(1 + length / SHORT)))):
        whole = np.abs(_play(last) - _play(first)).max()
        if whole < SMALLEST_JUMP or not (middle := first.moved((first.theta + last.theta) / 2)).states:
            return False
        before, after = (np.abs(_play(middle) - _play(end)).max() for end in (first, last))
        if max(before, after) < SMOOTH_SHARE * whole:
            return False
        first, last = (first, middle) if before > after else (middle, last)
    return True


def _play(point: Point) -> Floats:
    pairs = zip(point.likelihood.terms, point.states, strict=True)
    return np.concatenate([state.solution.policies[term.counts.totals > 0] for term, state in pairs])
