"""A maximised likelihood, and the thresholds that turn it into intervals, sets and tests."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, chdtri, chndtrix, fdtri

from ...agents.concepts.base import Concept
from ...agents.jit import one_blas_thread, threads
from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Floats
from ...envs.game import Game
from ...envs.progress import announced
from ...envs.rollouts import Rollouts
from .._inputs._outcomes import possible_bias
from .._inputs._regression import RegressedOutcomes
from .._likelihood._joint import Point
from .._likelihood._rewards import RewardModel
from .._likelihood._subsample import COSTLY
from .._model._build import build
from .._model._problem import RESTARTS, Problem
from .._model._settings import Settings
from .._optimiser._functions import Function, LinearFunction
from .._optimiser._intervals import interval, outermost
from .._optimiser._jumps import has_jumps
from .._optimiser._local import maximise_locally
from .._optimiser._rank import orthonormal
from .._optimiser._search import Maximum, is_sharp
from .._statistics._clusters import Clusters
from .._statistics._dependence import Dependence, judged, residual_dependence, screen
from .._statistics._tests import Test
from ._diagnostics import Diagnostics, diagnose
from ._jumps import wald_set, without_jumps
from ._nested import require_several_clusters, within_groups
from ._sandwich import Sandwich
from ._weak import Noise

QUADRATIC_TO = 7.0  # the threshold out to which the likelihood's shape is checked
FLAT = 1e-4  # curvature, along axes of information 1, that finite differences cannot tell from none


@dataclass(frozen=True, eq=False)
class Inference:
    """Everything that a result needs in order to answer questions about uncertainty."""

    problem: Problem
    maximum: Maximum
    diagnostics: Diagnostics
    _outermost: dict[float, list[Point]] = field(default_factory=dict, init=False)

    def interval(self, function: Function, level: float, dispersion: float = 0.0) -> tuple[float, float]:
        """The hull of the profile-likelihood set for `function`. `dispersion` is as for `threshold`."""
        threshold = self.threshold(level, 1, function.gradient(self.maximum.best)[None], dispersion)
        if isinstance(function, LinearFunction) and threshold < QUADRATIC_TO and self._is_quadratic:
            best = self.maximum.best
            reach = np.sqrt(threshold) * np.linalg.norm(function.row @ self.maximum.axes)
            inside = function.lowest + reach < function(best) < function.highest - reach
            if inside and not self.is_free(function):
                return float(function(best) - reach), float(function(best) + reach)
        maximum = self.maximum
        if maximum.candidates and not function.has_flat_levels:
            if threshold not in self._outermost:
                self._outermost[threshold] = outermost(maximum, threshold)
            maximum = replace(maximum, candidates=(*maximum.candidates, *self._outermost[threshold]))
        return interval(maximum, function, threshold)

    def is_free(self, function: Function) -> bool:
        """Whether `function` can change while the fitted play stays the same."""
        return function.is_free(self.maximum.best, self.maximum.null)

    def test(self, rows: Floats, values: Floats) -> Test:
        """The likelihood-ratio test of `rows @ theta = values`."""
        best, null = self.maximum.best, self.maximum.null
        starts = (best, *self.maximum.others, *self.maximum.candidates[:8])
        restricted = max(maximise_locally(start, rows, values).point.value for start in starts)
        basis = orthonormal(rows / null.units, 1e-9)
        df = len(basis) - int(np.sum(np.linalg.svd(basis @ null.here.T, compute_uv=False) > 1e-6))
        statistic = 2 * (best.value - restricted)
        if (wald := self.maximum.wald) is not None:  # a jump may have stopped the restricted search
            errors = np.linalg.lstsq(rows @ wald.axes, values - rows @ (best.theta + wald.shift))[0]
            statistic = min(statistic, float(errors @ errors))
        return self._ratio_test(statistic, df, rows)

    def test_equal_etas(self) -> Test:
        """The test of one eta against one for each group or seat, calibrated by how the wider model fits."""
        problem = self.problem
        if (model := problem.grouped) is not None:
            rows = np.eye(len(problem.likelihood.origin))[model.eta_places]
            if model.first_eta is None:
                return self.test(np.diff(rows, axis=0), np.zeros(len(rows) - 1))
            return self.test(rows, np.full(len(rows), model.first_eta))
        if problem.settings.seat is not None or any(len(set(b.eta)) > 1 for b in problem.likelihood.terms):
            raise ValueError("the test of equal etas needs a joint fit with one eta for all seats")
        wider = estimate(problem.with_eta_ratio(self.maximum.best), [None] * len(problem.games))
        statistic = 2 * (wider.maximum.best.value - self.maximum.best.value)
        ratios = np.eye(len(wider.maximum.best.theta))[len(self.maximum.best.theta) :]
        return wider._ratio_test(statistic, max(wider.maximum.rank - self.maximum.rank, 0), ratios)

    def _ratio_test(self, statistic: float, df: int, gradients: Floats | None = None) -> Test:
        """The test from a likelihood-ratio statistic, divided by what its threshold is widened by."""
        if df == 0:
            return Test(0.0, 0, 1.0)
        statistic, p_value = max(statistic, 0.0), 0.05
        for _ in range(4):  # the widening depends, a little, on the level
            near = min(max(p_value, 1e-6), 0.5)
            scaled = statistic * chdtri(df, near) / self.threshold(1 - near, df, gradients)
            p_value = float(np.sqrt(near * chdtrc(df, scaled)))
        return Test(float(scaled), df, float(chdtrc(df, scaled)), clusters=self.diagnostics.clusters)

    def threshold(
        self, level: float, df: int, gradients: Floats | None = None, dispersion: float = 0.0
    ) -> float:
        """The value that twice the fall in log-likelihood stays under with probability `level`.

        It is chi-squared on `df`, corrected along the functions with these `gradients` (by default, all) for
        noise in the nuisances, and for a score that varies otherwise than the curvature says. It is widened
        for the bias of thin mean outcomes, and for a rugged likelihood. It is at least `dispersion` times
        chi-squared.
        """
        if not (isinstance(level, int | float | np.number) and 0 < level < 1):
            raise ValueError(f"level is {level!r}; it must lie between 0 and 1, as 0.95 does")
        df, axes = max(df, 1), self.maximum.axes
        plain = threshold = float(chdtri(df, 1 - level))
        along = np.eye(axes.shape[1]) if gradients is None else orthonormal(gradients @ axes, 1e-9)
        if along.size:
            if len(self.maximum.best.x):
                threshold = self._noise.threshold(along.T, level, df, self.diagnostics.goodness_of_fit.df)
            if self.diagnostics.at_infinity:  # a regression's noise then explains all the shares that it can
                free = [
                    part.free_shares for part in self.problem.outcomes if isinstance(part, RegressedOutcomes)
                ]
                threshold = max(threshold, chdtri(max(df, sum(free)), 1 - level))
            threshold *= self._robust_factor(along, level, df, gradients)
            if self.problem.outcomes:
                size = np.linalg.norm(np.linalg.lstsq(axes, self.maximum.best.theta)[0])  # in standard errors
                threshold *= chndtrix(level, df, (possible_bias(self.problem.outcomes) * size) ** 2) / plain
        if self.diagnostics.rugged:
            threshold *= chdtri(df + self.maximum.rank, 1 - level) / plain
        return float(max(threshold, dispersion * plain))

    def _robust_factor(self, along: Floats, level: float, df: int, gradients: Floats | None) -> float:
        """The sandwich variance over the likelihood's own, with the quantile that the clusters allow.

        It is below 1 only for a sharply estimated, rejected model without clusters: elsewhere the ratio is
        itself too uncertain, or holds only near the estimate.
        """
        problem, clusters = self.problem, self.problem.clusters
        if problem.on_policy is not None:  # its likelihood already has the robust variance
            effects, narrows = np.ones(df), False
        elif self._is_robust:
            breads, narrows = self._breads
            effects = max((self._sandwich.effects(along, bread) for bread in breads), key=np.sum)
        else:
            return 1.0
        shape = min(effects.sum() ** 2 / (effects @ effects), df)
        if clusters is None:
            quantile = chdtri(shape, 1 - level) / shape
        else:
            more, left = (1.0, clusters.df) if gradients is None else within_groups(problem, gradients)
            quantile = more * fdtri(shape, max(left - (df - 1) / 2, 1.0), level)
        factor = float(effects.mean() * df * quantile / chdtri(df, 1 - level))
        return factor if narrows else max(factor, 1.0)

    @property
    def _is_robust(self) -> bool:
        """Whether the score may vary otherwise than the likelihood's curvature says."""
        problem = self.problem
        return self.diagnostics.rejected or problem.likelihood.models_opponent or problem.clusters is not None

    @cached_property
    def _breads(self) -> tuple[list[Floats], bool]:
        """The curvatures that a robust variance may have, and whether it may be less than the plain one."""
        problem, sandwich = self.problem, self._sandwich
        sharp, is_clustered = is_sharp(self.maximum.best, self.maximum.null), problem.clusters is not None
        curved = (self.diagnostics.rejected or is_clustered) and np.linalg.eigvalsh(sandwich.curvature)[
            0
        ] > FLAT
        breads = [sandwich.curvature] * int(curved) + [sandwich.information] * (not (curved and sharp))
        return breads, bool(curved and sharp and not is_clustered and not problem.likelihood.models_opponent)

    def covariance(self, gradients: Floats) -> Floats:
        """That of the functions with these `gradients`: the inverse information, or else the sandwich."""
        along, is_robust = gradients @ self.maximum.axes, self._is_robust and self.problem.on_policy is None
        if not (along.size and (is_robust or len(self.maximum.best.x))):
            return np.asarray(along @ along.T)
        (bread, *_), narrows = self._breads if is_robust else ([self._sandwich.information], False)
        moves = np.linalg.lstsq(bread, along.T)[0]
        plain = np.asarray(along @ moves)
        if not is_robust:
            return plain
        estimates = moves.T @ self._sandwich.scores @ moves
        robust, variances = estimates[0], np.diagonal(estimates, axis1=1, axis2=2).max(axis=0)
        if np.linalg.eigvalsh(robust)[0] < -1e-9 * np.trace(robust):  # as several kinds of id can make it
            robust = estimates[1:].sum(axis=0)
        if self.problem.clusters is not None:
            variances = variances * [within_groups(self.problem, row[None])[0] for row in gradients]
        variances = variances if narrows else np.maximum(variances, np.diag(plain))
        factors = np.sqrt(np.maximum(variances, 0) / np.maximum(np.diag(robust), 1e-300))
        return np.asarray(robust * np.outer(factors, factors))

    @cached_property
    def _is_quadratic(self) -> bool:
        """Whether, in a costly fit, Wald's formula gives the profile's answer to 1% of its width."""
        best, axes = self.maximum.best, self.maximum.axes
        if (
            self.problem.likelihood.work < COSTLY
            or len(best.x)
            or self.maximum.candidates
            or self.maximum.wald
            or not axes.size
        ):
            return False
        mixed = axes @ np.full(axes.shape[1], axes.shape[1] ** -0.5)
        moves = (sign * np.sqrt(QUADRATIC_TO) * axis for axis in (axes[:, 0], mixed) for sign in (1, -1))
        falls = (2 * (best.value - best.moved(best.theta + move).value) for move in moves)
        return all(abs(fall / QUADRATIC_TO - 1) < 0.02 for fall in falls)

    @cached_property
    def _sandwich(self) -> Sandwich:
        best = self.maximum.best if self.maximum.wald is None else without_jumps(self.maximum.best)
        return Sandwich.of(self.problem, best, self.maximum.axes)

    @cached_property
    def _noise(self) -> Noise:
        return Noise.of(self.maximum.best, self.maximum.axes)


@announced("Fitting")
def infer(
    games: tuple[Game, ...],
    data: tuple[Rollouts, ...],
    settings: Settings,
    concept: Concept,
    rewards: RewardModel | None = None,
    restarts: int = RESTARTS,
) -> Inference:
    """Check the plays, maximise their likelihood, and diagnose the result."""
    clusters = Clusters.of(games, data, settings.cluster)
    found = screen(games, data, clusters, settings.assume_simultaneous)
    size = sum(game.steps * legal.size for game in games for legal in game.legal)
    with one_blas_thread(threads(size)):
        problem = build(games, data, settings, concept, rewards, clusters)
        return estimate(replace(problem, restarts=restarts), found)


def estimate(problem: Problem, found: list[Dependence | None]) -> Inference:
    """Maximise and diagnose. A game with no test of dependence in `found` gets one from its fit."""
    require_several_clusters(problem)
    maximum = problem.maximise()
    if maximum.cornered and problem.nonlinear is not None:
        raise ConvergenceError(
            "the best fit lies at the edge of where the model is defined, near the parameters "
            f"{problem.weights.at(maximum.best).round(4).tolist()}; give them bounds, or write the model "
            "so that it is defined everywhere, with exp for a positive number and softmax for probabilities"
        )
    if problem.may_jump and has_jumps(maximum.best, maximum.axes):
        maximum = replace(maximum, wald=wald_set(problem, maximum))
    for i, state in enumerate(maximum.best.states):
        if found[i] is None and problem.settings.seat is None:
            policies = state.solver.split(state.solution.policies)
            residual = residual_dependence(problem.games[i], problem.data[i], policies)
            found[i] = judged(residual, problem.clusters, problem.settings.assume_simultaneous)
    diagnostics = diagnose(problem, maximum, found)
    if not (maximum.converged or diagnostics.rejected):
        raise ConvergenceError(
            f"the maximisation of the likelihood did not converge in {maximum.steps} steps; "
            "try fewer features, or more plays"
        )
    inference = Inference(problem, maximum, diagnostics)
    if problem.groups is None:
        return inference
    return replace(inference, diagnostics=replace(diagnostics, equal_etas=inference.test_equal_etas()))
