"""Whether another equilibrium concept fits the plays better than the one that was assumed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ...agents.concepts.base import Concept
from ...agents.concepts.named import NAMED, is_named
from ...agents.concepts.shift import applicable, concept_shift
from ...agents.solvers.base import ConvergenceError
from .._likelihood._joint import Point
from .._likelihood._subsample import COSTLY
from .._model._build import build
from .._model._problem import Problem
from .._optimiser._search import Maximum, ascend
from .._statistics._tests import Test
from ._sandwich import covariances
from ._score_tests import on_last_steps

#: A concept is fitted only if a score test toward it reaches this z; the second is for a costly fit.
PROMISING, COSTLY_PROMISING = 1.5, 4.0
#: It must also take the fit this share of the way to the other concept, which fits better past a half.
PART_WAY = 0.2
VUONG_LEVEL = 0.05
#: A false concept gains this much log-likelihood on the true one at most 1 time in 200. Vuong's test alone
#: does not hold its level between concepts that play almost alike.
LEAST_GAIN = 3.3
GAIN_TOLERANCE = 0.01


class BetterConcept(NamedTuple):
    """A concept whose log-likelihood is higher by at least `gain`, and Vuong's (1989) test of that."""

    name: str
    gain: float
    test: Test


def better_concept(problem: Problem, maximum: Maximum, is_rejected: bool) -> BetterConcept | None:
    """The named concept that fits best, if it fits significantly better than the problem's own."""
    if problem.on_policy is not None:  # it has no likelihood to compare
        return None
    found = []
    for concept in _rivals(problem):
        try:
            if _is_worth_fitting(problem, maximum.best, concept, is_rejected):
                found.append(_compared(problem, maximum.best, concept))
        except (ValueError, ConvergenceError):  # this concept cannot be fitted to these plays
            continue
    least = LEAST_GAIN * (1.0 if problem.clusters is None else problem.clusters.design_effect)
    significant = (each for each in found if each.gain > least and each.test.p_value < VUONG_LEVEL)
    return max(significant, key=lambda each: each.gain, default=None)


def _rivals(problem: Problem) -> list[Concept]:
    names = dict.fromkeys(name for game in problem.games for name in applicable(game))
    own = problem.concept.name if problem.settings.opponent_entropy else "discrete_choice"
    return [NAMED[name] for name in names or ["regularised"] * (own not in NAMED) if name != own]


def _is_worth_fitting(problem: Problem, best: Point, concept: Concept, is_rejected: bool) -> bool:
    """In a tree the concepts differ so much that no local test points the way; a wrong one is rejected."""
    if not is_named(problem.concept):
        return True
    return _is_promising(best, concept) if all(game.simultaneous for game in problem.games) else is_rejected


def _is_promising(best: Point, concept: Concept) -> bool:
    """The score test along the change of play that `concept` would make, at a small part of a fit's cost."""
    is_costly = best.likelihood.work > COSTLY
    best = on_last_steps(best)
    score, information, weights = 0.0, 0.0, []
    for term, state in zip(best.likelihood.terms, best.states, strict=True):
        shift = concept_shift(state.solver, state.solution, concept)
        for own, policy in zip(*map(state.solver.split, (shift, state.solution.policies)), strict=True):
            own -= np.sum(own * policy, axis=2, keepdims=True)
        weights.append(term.counts.totals * state.solution.policies * shift)
        score += float(term.counts.values @ shift)
        information += float(weights[-1] @ shift)
    absorbed = best.gradient(weights)[: len(best.theta)] @ best.axes  # what the fitted parameters can do too
    score -= float(absorbed @ (best.score @ best.axes))
    information -= float(absorbed @ absorbed)
    least = COSTLY_PROMISING if is_costly else PROMISING
    return bool(information > 1e-6 and score > max(least * np.sqrt(information), PART_WAY * information))


def _compared(problem: Problem, best: Point, concept: Concept) -> BetterConcept:
    settings = replace(problem.settings, concept=concept.name, opponent_entropy=True)
    rewards = None if problem.nonlinear is None else problem.nonlinear.model
    likelihood = build(problem.games, problem.data, settings, concept, rewards, problem.clusters).likelihood
    # One local search will do, since any point of the rival bounds its gain from below.
    at_estimate = likelihood.at(best.theta[: len(likelihood.origin)], likelihood.x)
    rival = ascend(max(likelihood.start, at_estimate, key=lambda point: point.value), GAIN_TOLERANCE).point
    differences = [
        (theirs.solution.log_policies[term.counts.seen] - own.solution.log_policies[term.counts.seen])[
            :, None
        ]
        for term, own, theirs in zip(best.likelihood.terms, best.states, rival.states, strict=True)
    ]
    variance = covariances(problem, best, differences, np.zeros((len(best.x), 1))).max()
    gain = rival.value - best.value
    z = float(gain / np.sqrt(max(variance, 1e-300)))
    clusters = None if problem.clusters is None else problem.clusters.count
    return BetterConcept(concept.name, gain, Test(z, 0, float(ndtr(-z)), "z", clusters))
