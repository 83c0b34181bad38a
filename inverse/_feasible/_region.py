"""The likelihood-ratio confidence set for all weights at once."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...envs.checks import Floats
from .._equilibria._fitted import FittedEquilibrium
from .._inference._inference import Inference
from .._likelihood._joint import Point
from .._model._problem import Problem
from .._optimiser._intervals import extreme
from .._optimiser._rank import orthonormal
from .._optimiser._search import Maximum
from ._nearby import NearbyTests
from ._profiled import ProfiledLikelihood
from ._sets import FeasibleSet
from ._support import Extreme, Frame, Membership

Objective = Callable[[Floats], tuple[float, Floats]]


def member_at(problem: Problem, point: Point, maximum: Maximum, value: float = 0.0) -> Extreme:
    """The weights at `point`, with all that is estimated beside them."""
    best, equilibria = maximum.best, []
    for i, selection in enumerate(maximum.selections):
        if selection != "unique":
            policies = point.states[i].solver.split(point.states[i].solution.policies)
            equilibria.append(FittedEquilibrium(problem.games[i], policies, selection))
    own, usual = problem.outcome_shift(point), problem.outcome_shift(best)
    return Extreme(
        value,
        problem.weights.at(point),
        problem.eta(point),
        problem.transitions(point),
        None if own is None or usual is None else own - usual,
        (problem.discount(best), problem.discount(point)) if problem.settings.free else None,
        problem.concept,
        problem.concept_values(point),
        equilibria,
    )


class LikelihoodSet(FeasibleSet):
    """{w: 2 (L_max - L(w)) <= threshold}, with anything else that is estimated maximised out.

    L is constant on the identified set, so with the rank as the degrees of freedom the whole of that
    set is covered at once.
    """

    def __init__(self, inference: Inference, level: float, radius: float | None) -> None:
        problem, self._maximum = inference.problem, inference.maximum
        super().__init__(problem.games[0], problem.weights.names, problem.weights.shape, level, radius)
        self._problem, self._best = problem, self._maximum.best
        self._estimate = problem.weights.at(self._best)
        self._reached: deque[Point] = deque(maxlen=8)  # the latest members that searches ended at
        # The set leaves free the scale that goes with an estimated eta, and what is not of the rewards.
        likelihood = problem.likelihood
        first = likelihood.reward_count if problem.groups is None else problem.weights.count
        free = list(np.eye(len(likelihood.units))[first:])
        if "eta" in problem.others:
            of_rewards = np.arange(len(likelihood.units)) < likelihood.reward_count
            free.append(self._best.theta * likelihood.units * of_rewards)
        felt = (np.linalg.norm(orthonormal(row[None]) @ self._maximum.null.here.T) < 1 - 1e-9 for row in free)
        self.threshold = inference.threshold(level, max(self._maximum.rank - int(sum(felt)), 1))
        self._profiled = ProfiledLikelihood(problem.weights, self._maximum, self.threshold)
        self._at, self._fits = self._profiled.at, self._profiled.fits

    @property
    def is_empty(self) -> bool:
        return not self._within_radius(self._estimate) and self._least is None

    def _within_radius(self, weights: Floats) -> bool:
        norms = np.linalg.norm(weights.reshape(self.shape), axis=-1)
        return self.radius is None or bool(norms.max() <= self.radius * (1 + 1e-4))

    def _holds(self, weights: Floats) -> bool:
        starts = [self._best, *self._profiled.other_starts(weights, self._reached)]
        return self._within_radius(weights) and any(self._fits(self._at(weights, start)) for start in starts)

    def _membership(self) -> Membership:
        tests, centre = NearbyTests(self._profiled, self._spread), self._estimate.reshape(-1, self.shape[-1])
        room = (self.radius or np.inf) ** 2 - np.sum(centre**2, axis=1)

        def holds(weights: Floats) -> bool:
            return self._within_radius(weights) and tests.holds(weights)

        def height(weights: Floats) -> float:
            """The likelihood's; or, if that is more, the share of the way from the estimate to the radius."""
            move = weights.reshape(centre.shape) - centre
            along, squares = np.sum(centre * move, axis=1) / room, np.sum(move**2, axis=1) / room
            return max(tests.height(weights), float(np.max(along + np.sqrt(along**2 + squares))))

        is_one_piece = not any(map(self._fits, self._maximum.others))
        return Membership(holds, height if is_one_piece and room.min() > 0 else None)

    def _member(self, point: Point, value: float | Floats = 0.0) -> Extreme:
        return member_at(self._problem, point, self._maximum, float(value))

    def _extreme(self, row: Floats) -> Extreme:
        found = self._walk(row, self._maximum)
        return found if self._heeds_radius(found) else self._extreme_in_ball(row, found.value)

    def _rough_extreme(self, row: Floats) -> Extreme:
        """`near_extreme`, where that applies. Otherwise every point with nuisances costs a search, so this
        looks for no distant piece, and within a radius it searches once, from the best member known."""
        has_nuisances, turn = len(self._best.x) > 0, row @ self._spread
        if self._within_radius(self._estimate + self._spread @ turn / (np.linalg.norm(turn) + 1e-300)):
            near = self._profiled.near_extreme(row) if has_nuisances or not self._maximum.candidates else None
            if near is not None and self._within_radius(self._weights(near)):
                return self._member(near, row @ self._weights(near))
            if has_nuisances and self._heeds_radius(
                found := self._walk(row, replace(self._maximum, candidates=()))
            ):
                return found
        if not has_nuisances:
            return self._extreme(row)
        known = (point for point in self._reached if self._within_radius(self._weights(point)))
        start = max((*known, self._least_point), key=lambda point: row @ self._weights(point))
        weights, point, _ = self._search(self._rising(row), self._weights(start), start)
        return self._member(point, row @ weights)

    def _walk(self, row: Floats, maximum: Maximum) -> Extreme:
        value, point = extreme(maximum, self._problem.weights.function(row), 1, self.threshold)
        return self._member(point, value)

    def _heeds_radius(self, found: Extreme) -> bool:
        return self.radius is None or (bool(np.isfinite(found.value)) and self._within_radius(found.weights))

    def _edge(self, move: Floats) -> Extreme:
        """The furthest member along `move` in theta from the best fit, with the nuisances as they are."""

        def allows(point: Point) -> bool:
            return not self._problem.weights.has_no_scale(point) and self._within_radius(self._weights(point))

        theta = self._best.theta + np.sqrt(self.threshold) * move
        return self._member(self._profiled.edge(theta, self._best.x, allows))

    def _extreme_in_ball(self, row: Floats, unbounded: float) -> Extreme:
        """Where a search cannot be trusted, the value is the lesser of the ball's bound and the set's own."""
        assert self.radius is not None
        steps = row.reshape(-1, self.shape[-1])
        corner = (self.radius * steps / np.maximum(np.linalg.norm(steps, axis=1), 1e-300)[:, None]).ravel()
        if self._fits(point := self._at(corner, self._best)):
            return self._member(point, row @ corner)._replace(weights=corner)
        objective = self._rising(row)
        found = [self._search(objective, seed) for seed in self._seeds]
        weights, point, _ = max(found, key=lambda each: row @ each[0])
        eta = self._problem.others.get("eta")
        scale_free = eta is not None and eta.is_free(self._best, self._maximum.null)
        trusted = not scale_free and any(done and objective(w - weights)[0] < 0.01 for w, _, done in found)
        value = row @ weights if trusted else min(unbounded, row @ corner)
        return self._member(point, value)._replace(weights=weights)

    def _rising(self, row: Floats) -> Objective:
        """A loss that falls by about 1 as `row @ weights` goes from the set's middle to its edge."""
        slope = -row / max(float(np.linalg.norm(row @ self._semi_axes)), 1e-300)
        return lambda weights: (float(slope @ weights), slope)

    def _weights(self, point: Point) -> Floats:
        return self._problem.weights.at(point)

    @cached_property
    def _least_point(self) -> Point:
        return self._at(self._require_members(), self._best)

    @cached_property
    def _least(self) -> Floats | None:
        if self._holds(np.zeros_like(self._estimate)):
            return np.zeros_like(self._estimate)
        found = []
        for point in filter(self._fits, (self._best, *self._maximum.others)):
            start = self._weights(point)
            while self._fits(self._at(start / 2, point)):
                start = start / 2
            size = np.linalg.norm(start @ self._semi_axes) + 1e-3 * start @ start
            found.append(self._search(lambda w, size=size: (w @ w / size, 2 * w / size), start)[0])  # type: ignore[misc]
        return min(filter(self._within_radius, found), key=lambda w: w @ w, default=None)

    @cached_property
    def _seeds(self) -> list[Floats]:
        """Members from which to search: the least, and each local maximum within the radius."""
        peaks = (self._weights(p) for p in (self._best, *self._maximum.others) if self._fits(p))
        return [self._require_members(), *filter(self._within_radius, peaks)]

    @cached_property
    def _spread(self) -> Floats:
        """Semi-axes over the weights of the ellipsoid that the information implies."""
        count, best = len(self._estimate), self._best
        slopes = np.array([self._problem.weights.function(row).gradient(best) for row in np.eye(count)])
        axes = slopes @ best.axes[:, len(self._maximum.null.here) :] * np.sqrt(self.threshold)
        here = self._problem.weights.directions(best, self._maximum.null.here)
        directions, lengths, _ = np.linalg.svd(axes - here.T @ (here @ axes), full_matrices=False)
        return np.asarray((directions * lengths)[:, : count - len(here)])

    @cached_property
    def _semi_axes(self) -> Floats:
        """`_spread` completed to a basis, with no axis longer than the radius, or else the estimate."""
        reach = self.radius or float(np.linalg.norm(self._estimate))
        lengths = np.linalg.norm(self._spread, axis=0)
        here = self._problem.weights.directions(self._best, self._maximum.null.here)
        return np.hstack([self._spread * np.minimum(1, reach / lengths), reach * here.T])

    @cached_property
    def _frame(self) -> Frame:
        count = len(self._estimate)
        if self.radius is None:
            return Frame(
                self._estimate,
                self._spread,
                self._problem.weights.directions(self._best, self._maximum.null.nearby),
            )
        middle = self._estimate if self._within_radius(self._estimate) else self._require_members()
        return Frame(middle, self._semi_axes, np.empty((0, count)))

    def _search(
        self, objective: Objective, start: Floats, near: Point | None = None
    ) -> tuple[Floats, Point, bool]:
        """The best member that SLSQP meets from `start`, and whether it converged there."""
        from scipy.optimize import minimize

        axes, problem = self._semi_axes, self._problem
        latest = first = self._at(start, near or self._best)
        kept, place = (start, first), np.zeros(axes.shape[1])

        def visit(u: Floats) -> Point:
            nonlocal latest, place, kept
            if not np.array_equal(u, place):
                weights = start + axes @ u
                latest, place = self._at(weights, latest if latest.states else first), u.copy()
                better = objective(weights)[0] < objective(kept[0])[0] or not self._within_radius(kept[0])
                if better and self._fits(latest) and self._within_radius(weights):
                    kept = weights, latest
            return latest

        def room(u: Floats) -> float:
            return 1 - min(2 * (self._best.value - visit(u).value) / self.threshold, 1e12)

        def room_slope(u: Floats) -> Floats:
            point = visit(u)
            score = (
                point.score[: problem.weights.count] * problem.weights.scale(point)
                if point.states
                else np.zeros(problem.weights.count)
            )
            return np.asarray(2 * score @ axes / self.threshold)

        constraints = [{"type": "ineq", "fun": room, "jac": room_slope}]
        if self.radius is not None:
            steps, bound = axes.reshape(-1, self.shape[-1], axes.shape[1]), self.radius**2

            def each(u: Floats) -> Floats:
                return np.asarray(start.reshape(len(steps), -1) + steps @ u)

            constraints.append(
                {
                    "type": "ineq",
                    "fun": lambda u: 1 - np.sum(each(u) ** 2, axis=1) / bound,
                    "jac": lambda u: -2 * np.einsum("hd,hdk->hk", each(u), steps) / bound,
                }
            )

        def loss(u: Floats) -> tuple[float, Floats]:
            value, slope = objective(start + axes @ u)
            return value, slope @ axes

        options = {"maxiter": 40, "ftol": 1e-4} if len(first.x) else {"maxiter": 150, "ftol": 1e-6}
        found = minimize(loss, place, jac=True, method="SLSQP", constraints=constraints, options=options)
        visit(found.x)
        self._reached.append(kept[1])
        return *kept, bool(found.success and objective(kept[0])[0] < found.fun + 1e-3)
