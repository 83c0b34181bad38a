"""The maximum over the rules for selecting an equilibrium.

Under each rule the likelihood is a function of the parameters alone. One rule is the first crossing of the
principal branch. Each other takes the equilibrium nearest some fixed play.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from ...agents.solvers.base import ConvergenceError, Solution
from .._likelihood._joint import Likelihood, Point
from .._model._settings import Settings
from .._optimiser._search import TIE, Maximum, is_only_maximum, is_sharp
from .._optimiser._starts import CHEAP, step_cost
from ._pseudo_likelihood import two_step
from ._whole_branch import later_crossing

#: Two equilibria are the same if no probability differs by more.
SAME_PLAY = 1e-3
#: The p-value of G below which a maximum does not end the search.
MISFIT = 1e-4


def best_equilibrium(
    likelihood: Likelihood, settings: Settings, maximise: Callable[[Likelihood], Maximum]
) -> Maximum:
    """The highest maximum under the rules that `settings.branch` allows, with the others as rivals."""
    found: list[Maximum] = []
    failures = []
    for own in _rules(likelihood, settings):
        try:
            maximum = maximise(own)
        except ConvergenceError as error:
            failures.append(error)
            continue
        found.append(replace(maximum, selections=tuple(_selections(maximum.best, settings))))
        if _is_conclusive(found[-1]):
            break
    if not found:
        raise failures[-1]
    highest = max(each.best.value for each in found)
    best = next(each for each in found if each.best.value > highest - TIE)
    rivals = [each for each in found if not _is_same(each.best, best.best)]
    best = replace(
        best,
        others=(*best.others, *(point for each in rivals for point in (each.best, *each.others))),
    )
    return _centred(best) if likelihood.is_slow_far_out or is_sharp(best.best, best.null) else best


def _rules(likelihood: Likelihood, settings: Settings) -> Iterator[Likelihood]:
    """The likelihood under each rule, the likeliest first. A rule that cannot be set up is left out."""
    starts = [likelihood]
    with suppress(ConvergenceError):
        theta, plays = two_step(likelihood)
        if settings.branch == "best":
            yield likelihood.nearest(theta, plays)
        # A search from small rewards can stall where the principal equilibrium jumps.
        if likelihood.at(theta, likelihood.x).value > likelihood.start.value:
            starts.append(likelihood.nearest(theta, [None] * len(plays)))
    yield from starts[::-1][: 1 if step_cost(likelihood) > CHEAP or likelihood.is_slow_far_out else 2]
    if settings.target == "eta" and settings.by is None and len(likelihood.origin) == 1:
        with suppress(ConvergenceError):
            if later := later_crossing(likelihood):
                yield likelihood.nearest(*later)


def _is_conclusive(maximum: Maximum) -> bool:
    """Whether no other rule can do better, because this one fits as well as a true model would.

    Given the play, the equilibrium conditions have one solution. But where states are solved apart, a choice
    of equilibrium in each can also fit noise, so there only the principal one is conclusive.
    """
    best, df = maximum.best, 0
    for term in best.likelihood.terms:
        for totals, legal in zip(term.solver.split(term.counts.totals), term.solver.game.legal, strict=True):
            df += int(np.sum(totals.any(axis=2) * (legal.sum(axis=1) - 1)))
    is_principal = set(maximum.selections) <= {"principal", "unique"}
    is_alone = best.likelihood.is_slow_far_out or (is_principal and is_only_maximum(best, maximum.null))
    return bool(maximum.converged and is_alone and -2 * best.value < chdtri(max(df, 1), MISFIT))


def _centred(maximum: Maximum) -> Maximum:
    """The same maximum with the equilibria nearest the fitted play, which are far quicker to find."""
    best = maximum.best
    pairs = zip(best.likelihood.terms, best.states, strict=True)
    plays = [None if term.anchor is None else state.solution.log_policies for term, state in pairs]
    return replace(maximum, best=replace(best, likelihood=best.likelihood.nearest(best.theta, plays)))


def _selections(best: Point, settings: Settings) -> Iterator[str]:
    """Which equilibrium each game is at, in the words of `Equilibrium.selection`."""
    for term, (_, solver, solution, _) in zip(best.likelihood.terms, best.states, strict=True):
        is_principal = term.anchor is None
        if not is_principal:
            with suppress(ConvergenceError):
                is_principal = same_play(solution, solver.solve(solution.rewards, solution.eta))
        other = "nearest" if settings.branch == "best" else "later"
        yield "unique" if not term.has_choice else "principal" if is_principal else other


def same_play(first: Solution, second: Solution) -> bool:
    """Whether two solutions of a game are one equilibrium."""
    return bool(np.abs(first.policies - second.policies).max() < SAME_PLAY)


def _is_same(first: Point, second: Point) -> bool:
    pairs = zip(first.states, second.states, strict=True)
    return abs(first.value - second.value) < TIE and all(same_play(a.solution, b.solution) for a, b in pairs)
