"""Checks of the model's assumptions, made with every fit."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from .._inputs._outcomes import THIN_CELL, following_test
from .._model._problem import Problem
from .._optimiser._intervals import runs_away
from .._optimiser._scoring import FAR_OUT
from .._optimiser._search import Maximum
from .._statistics._dependence import Dependence
from .._statistics._tests import REJECT, Test, deviance_moments, tail
from ._precision import between_players, over_rounds
from ._score_tests import NAMES, score_tests
from ._serial import serial_test

THIN = 5  # decisions a visited point, below which plays are spread thinly


@dataclass(frozen=True)
class Diagnostics:
    """What the plays say about the model. A test that they cannot make has a p-value of NaN.

    Attributes:
        goodness_of_fit: The fitted play against the observed frequencies.
        intercepts, etas, discount: Score tests against a bonus for each action, another eta for each seat,
            and another discount.
        follows_outcome: With mean outcomes, the one-sided test that frequent actions pay more; else None.
        dispersion: The statistic over its degrees of freedom in the first of those four tests that fails,
            or else 1. It sets the width of a sensitivity range.
        simultaneity: None where no row holds two actions. `cramers_v` is the size of the dependence.
        visited, points: The decision points, over steps and seats, that the plays reach, and all of them.
        empty_cells: Legal actions never chosen at visited points.
        converged: False if the search for a rejected model's best fit ran out of `steps`. For any other
            model that raises.
        at_infinity: The likelihood has no finite maximum: it keeps rising as the weights or eta grow. The
            estimate is then arbitrary, and only the interval is informative.
        finite_etas: With `by=` and `at_infinity`, the names of the etas whose own estimates are finite.
        rugged: There are fewer than five decisions a visited decision point, and the likelihood has several
            local maxima. Each critical value then gains a degree of freedom for each identified parameter.
        jumps: The fitted equilibrium is discontinuous near the estimate. The intervals then include the Wald
            interval for the equilibrium at the estimate.
        equilibria: Which equilibrium each game is at: "principal"; "nearest" the observed play; "later" on
            the principal branch; or "unique" in a zero-sum game. It is empty if all games are zero-sum.
        equal_etas: With `by=`, the likelihood-ratio test that all groups have one eta; else None.
        eta_by_player, eta_by_round: Score tests against an eta that differs between the clusters, or rises or
            falls with the round; None where the plays have no clusters, or no rounds.
        rank: How many parameters are estimated and identified.
        clusters: Their number, if the intervals allow for them; with an id for each seat, the smaller.
        serial_independence: Whether choices depend on the last round; None unless the plays are repeated
            rounds in order.
    """

    goodness_of_fit: Test
    intercepts: Test
    etas: Test
    discount: Test
    follows_outcome: Test | None
    dispersion: float
    simultaneity: Test | None
    cramers_v: float
    decisions: float
    visited: int
    points: int
    empty_cells: int
    converged: bool
    at_infinity: bool
    rugged: bool
    jumps: bool
    steps: int
    clusters: int | None
    equilibria: tuple[str, ...] = ()
    equal_etas: Test | None = None
    rank: int = 0
    serial_independence: Test | None = None
    eta_by_player: Test | None = None
    eta_by_round: Test | None = None
    finite_etas: tuple[str, ...] = ()

    @property
    def failed(self) -> dict[str, Test]:
        """The tests of the model that reject it at 1%, by name."""
        tests = {name: getattr(self, name) for name in ("goodness_of_fit", *NAMES)}
        return {name: test for name, test in tests.items() if test.p_value < REJECT}

    @property
    def rejected(self) -> bool:
        """Whether any test of the model rejects it at 1%."""
        return bool(self.failed)

    @property
    def dependent(self) -> bool:
        """Whether the test of simultaneous moves rejects at 1%."""
        return self.simultaneity is not None and self.simultaneity.p_value < REJECT

    @property
    def serially_dependent(self) -> bool:
        """Whether the test of serial independence rejects at 1%."""
        return self.serial_independence is not None and self.serial_independence.p_value < REJECT


def _has_rivals(maximum: Maximum) -> bool:
    reach = chdtri(max(maximum.rank, 1), 0.001) / 2
    rivals = any(other.value > maximum.best.value - reach for other in maximum.others)
    return maximum.rank > 1 and bool(maximum.at_infinity or rivals)


def _goodness_of_fit(problem: Problem, maximum: Maximum) -> Test:
    """G. It is not testable where no degree of freedom is left, or where single plays make most of its noise.

    It can fail even there, and a failure is always reported.
    """
    moments, best, extra = np.zeros(3), maximum.best, 0.0
    for term, state in zip(problem.likelihood.terms, best.states, strict=True):
        for seat, policy in enumerate(term.solver.split(state.solution.policies)):
            if term.counts.seen_seats[seat]:
                moments += deviance_moments(
                    term.counts.visits[seat].ravel(), policy.reshape(-1, policy.shape[-1])
                )
        extra += 0.0 if term.opponent is None else term.opponent.dispersion
    mean, variance, single = moments.tolist()
    # Transitions that were never seen have no noise to add to G, and yet they take up some of the actions'.
    # In simulations, G then falls by about the log-likelihood that the fit spends on them.
    for term, piece in zip(problem.likelihood.terms, problem.likelihood.pieces, strict=True):
        if "transitions" in term.nuisances:
            mean -= term.nuisances["transitions"].borrowed(
                best.x[piece][term.nuisance_parameters["transitions"]]
            )
    # A parameter that stops at its bound takes nothing from G, so it uses no degree of freedom.
    fitted = max(maximum.rank - len(best.at_bounds), 0)
    has_power = single < variance / 2 and mean - fitted >= 0.5
    # In sparse cells a modelled opponent adds one to two times as much to G as to Pearson's statistic.
    statistic, df = max(-2 * best.value, 0.0), max(mean - fitted, 0.0) + 1.5 * extra
    variance = max(variance - 2 * fitted, min(variance, 2 * df)) + (extra / 2) ** 2
    variance += (THIN_CELL * sum(part.thin_cells for part in problem.outcomes)) ** 2
    # Where an exact fit is expected, a miss is judged as if it had one degree of freedom.
    judged, variance = (1.0, 2.0) if df < 0.5 else (df, max(variance, 1e-9))
    test = Test(statistic, df, tail(statistic, judged, variance))
    if problem.clusters is not None:
        test = problem.clusters.adjusted(test, problem.clusters.design_effect, 2 * judged**2 / variance)
    return test if has_power or test.p_value < REJECT else replace(test, p_value=math.nan)


def _coverage(problem: Problem) -> tuple[int, int, int]:
    """The decision points that were visited, all of them, and the actions never chosen at the former."""
    visited = points = empty = 0
    for term, game in zip(problem.likelihood.terms, problem.games, strict=True):
        for seat, visits in enumerate(term.counts.visits):
            if term.counts.seen_seats[seat]:
                visited += int(np.count_nonzero(visits))
                points += len(visits) * int(np.count_nonzero(game.live_points(seat)))
                empty += int(np.count_nonzero(game.legal[seat] & (visits > 0)[..., None]))
        empty -= len(term.counts.seen)
    return visited, points, empty


def _finite_etas(problem: Problem, maximum: Maximum) -> tuple[str, ...]:
    """The groups whose etas stay in place while other parameters run off."""
    names = () if problem.groups is None else problem.groups.names
    return tuple(
        name
        for name, eta in problem.others.items()
        if name in names
        and eta(maximum.best) < FAR_OUT * eta.unit(maximum.best)
        and not runs_away(maximum, eta)
    )


def diagnose(problem: Problem, maximum: Maximum, found: list[Dependence | None]) -> Diagnostics:
    """Every diagnostic. `found` holds each game's dependence, of which the worst is reported."""
    if problem.on_policy is None:
        tests = {"goodness_of_fit": _goodness_of_fit(problem, maximum)} | score_tests(problem, maximum.best)
    else:
        tests = problem.on_policy.tests()
    failed = [test.statistic / max(test.df, 1.0) for test in tests.values() if test.p_value < REJECT]
    worst, simultaneity = min(filter(None, found), key=lambda each: each.test.p_value, default=None), None
    if worst is not None:
        p_value = min(1.0, worst.test.p_value * len(found)) if worst.test.df else math.nan
        simultaneity = replace(worst.test, p_value=p_value)
    visited, points, empty = _coverage(problem)
    estimated = [*map(problem.weights.function, np.eye(problem.weights.count)), *problem.others.values()]
    at_infinity = maximum.at_infinity or any(runs_away(maximum, each) for each in estimated)
    return Diagnostics(
        **tests,
        follows_outcome=following_test(problem.outcomes, problem.clusters) if problem.outcomes else None,
        dispersion=max([1.0, *failed[:1]]),
        simultaneity=simultaneity,
        cramers_v=worst.strength if worst else 0.0,
        decisions=problem.likelihood.plays,
        visited=visited,
        points=points,
        empty_cells=empty,
        converged=maximum.converged,
        at_infinity=at_infinity,
        finite_etas=_finite_etas(problem, maximum) if at_infinity else (),
        rugged=problem.likelihood.plays < THIN * visited and _has_rivals(maximum),
        jumps=maximum.wald is not None,
        steps=maximum.steps,
        rank=maximum.rank,
        eta_by_player=between_players(problem, maximum.best),
        eta_by_round=over_rounds(problem, maximum.best),
        equilibria=maximum.selections,
        serial_independence=serial_test(problem, maximum.best),
        clusters=None if problem.clusters is None else problem.clusters.count,
    )
