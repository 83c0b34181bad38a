"""Intervals from likelihoods that jump near their maximum.

A search stalls at each jump, so a profile would give intervals that are too narrow. The plays show which
equilibrium they come from, and Wald's interval is that for the equilibrium at the estimate.
"""

from dataclasses import replace

import numpy as np

from .._likelihood._joint import Point
from .._model._problem import Problem
from .._optimiser._search import Maximum, WaldSet
from ._sandwich import Sandwich


def wald_set(problem: Problem, maximum: Maximum) -> WaldSet:
    """The quadratic approximation at the estimate. If a jump stopped the search, its centre lies beyond."""
    best, axes = maximum.best, maximum.axes
    if len(best.x):
        sandwich = Sandwich.of(problem, without_jumps(best), axes)
        strengths, directions = np.linalg.eigh(sandwich.information)
        axes = axes @ directions / np.sqrt(np.maximum(strengths, 1e-9))
    return WaldSet(axes @ (best.score @ axes), axes)


def without_jumps(point: Point) -> Point:
    """`point` in a likelihood that stays with its equilibria, so that no finite difference crosses a jump."""
    plays = [state.solution.log_policies for state in point.states]
    return replace(point, likelihood=point.likelihood.nearest(point.theta, plays))
