"""A maximised likelihood, and the thresholds that turn it into intervals, sets and tests."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, chdtri, fdtri

from ...agents._jit import one_blas_thread, threads
from ...envs._checks import Floats
from ...envs._game import Game
from ...envs._rollouts import Rollouts
from ._block import COSTLY
from ._climb import climb
from ._clusters import Clusters
from ._diagnostics import (
    Dependence,
    Diagnostics,
    dependence,
    diagnose,
    require_simultaneous,
    residual_dependence,
)
from ._model import Model, Settings, build
from ._profile import Function, extreme
from ._rank import orthonormal
from ._search import Maximum, maximise
from ._statistics import Test

QUADRATIC_TO = 7.0  # the threshold out to which the likelihood's shape is checked


@dataclass(frozen=True, eq=False)
class Inference:
    """Everything that a result needs in order to answer questions about uncertainty."""

    model: Model
    maximum: Maximum
    diagnostics: Diagnostics
    clusters: Clusters | None

    def interval(self, function: Function, level: float) -> tuple[float, float]:
        """The hull of the profile-likelihood set for `function`."""
        threshold = self.threshold(level, 1, function.gradient(self.maximum.best)[None])
        if self._is_quadratic and threshold < QUADRATIC_TO and function.over is None:
            best = self.maximum.best
            reach = np.sqrt(threshold) * np.linalg.norm(function.row @ self._axes)
            if not function.is_free(best, self.maximum.null) and function(best) - reach > function.lowest:
                return float(function(best) - reach), float(function(best) + reach)
        low, high = (float(extreme(self.maximum, function, sign, threshold)[0]) for sign in (-1, 1))
        return low + 0.0, high + 0.0

    def test(self, rows: Floats, values: Floats) -> Test:
        """The likelihood-ratio test of `rows @ theta = values`."""
        best, null = self.maximum.best, self.maximum.null
        starts = (best, *self.maximum.others, *self.maximum.scouts[:8])
        restricted = max(climb(start, rows, values).point.value for start in starts)
        basis = orthonormal(rows / null.units, 1e-9)
        df = len(basis) - int(np.sum(np.linalg.svd(basis @ null.here.T, compute_uv=False) > 1e-6))
        return self._ratio_test(2 * (best.value - restricted), df, rows)

    def test_equal_etas(self) -> Test:
        """The test of one eta against one for each seat, calibrated by how well the wider model fits."""
        model = self.model
        if model.settings.seat is not None or any(b.eta[0] != b.eta[1] for b in model.likelihood.blocks):
            raise ValueError("the test of equal etas needs a joint fit with one eta for both seats")
        wider = conclude(model.with_ratio(self.maximum.best), [None] * len(model.games))
        statistic = 2 * (wider.maximum.best.value - self.maximum.best.value)
        ratio = np.eye(len(wider.maximum.best.theta))[-1:]
        return wider._ratio_test(statistic, int(wider.maximum.rank > self.maximum.rank), ratio)

    def _ratio_test(self, statistic: float, df: int, gradients: Floats | None = None) -> Test:
        """The test from a likelihood-ratio statistic, divided by what its threshold is widened by."""
        if df == 0:
            return Test(0.0, 0, 1.0)
        statistic, p_value = max(statistic, 0.0), 0.05
        for _ in range(4):  # the widening depends, a little, on the level
            near = min(max(p_value, 1e-6), 0.5)
            scaled = statistic * chdtri(df, near) / self.threshold(1 - near, df, gradients)
            p_value = float(np.sqrt(near * chdtrc(df, scaled)))
        return Test(float(scaled), df, float(chdtrc(df, scaled)))

    def threshold(self, level: float, df: int, gradients: Floats | None = None) -> float:
        """The value that twice the fall in log-likelihood stays under with probability `level`.

        It is chi-squared on `df`, widened for a rejected model and for a rugged likelihood, and for clusters
        and noise in the nuisances along the functions with these `gradients` (by default, all).
        """
        if not (isinstance(level, int | float | np.number) and 0 < level < 1):
            raise ValueError(f"level is {level!r}; it must lie between 0 and 1, as 0.95 does")
        plain, axes = float(chdtri(max(df, 1), 1 - level)), self._axes
        factor = self.diagnostics.dispersion
        widening = (
            chdtri(max(df, 1) + self.maximum.rank, 1 - level) / plain if self.diagnostics.rugged else 1.0
        )
        if self.clusters is None and not len(self.maximum.best.x):
            return float(plain * factor * widening)
        if gradients is not None:
            axes = axes @ orthonormal(gradients @ axes, 1e-9).T
        if not axes.size:
            return float(plain * factor * widening)
        if self.clusters is not None:
            effects = np.linalg.eigvalsh(axes.T @ self._score_covariance @ axes).clip(1e-9)
            shape = min(effects.sum() ** 2 / (effects @ effects), df)
            freedom = max(self.clusters.df - (df - 1) / 2, 1.0)
            factor = max(factor, effects.mean() * df * fdtri(shape, freedom, level) / plain, 1.0)
        if len(self.maximum.best.x):
            spare = self.diagnostics.goodness_of_fit.df
            plain = _weak_threshold(axes.T @ self._noise @ axes, level, max(df, 1), spare)
        return float(plain * factor * widening)

    @property
    def _axes(self) -> Floats:
        return self.maximum.best.axes[:, len(self.maximum.null.here) :]

    @cached_property
    def _is_quadratic(self) -> bool:
        """Whether, in a costly fit, Wald's formula gives the profile's answer to 1% of its width."""
        best, axes = self.maximum.best, self._axes
        if self.model.likelihood.work < COSTLY or len(best.x) or self.maximum.scouts or not axes.size:
            return False
        mixed = axes @ np.full(axes.shape[1], axes.shape[1] ** -0.5)
        moves = (sign * np.sqrt(QUADRATIC_TO) * axis for axis in (axes[:, 0], mixed) for sign in (1, -1))
        falls = (2 * (best.value - best.moved(best.theta + move).value) for move in moves)
        return all(abs(fall / QUADRATIC_TO - 1) < 0.02 for fall in falls)

    @cached_property
    def _score_covariance(self) -> Floats:
        assert self.clusters is not None
        return self.clusters.score_covariance(self.maximum.best)

    @cached_property
    def _noise(self) -> Floats:
        """Draws of the information that the nuisances' sampling noise alone would supply: (draws, p, p)."""
        best, likelihood, rng = self.maximum.best, self.model.likelihood, np.random.default_rng(0)
        pairs = zip(likelihood.blocks, best.states, strict=True)
        roots = [np.sqrt(block.totals * state.solution.policies)[:, None] for block, state in pairs]
        base, draws = best.jacobians(), []
        for _ in range(16 if likelihood.work < 1e5 else 5):
            other = best.moved(best.theta, likelihood.resampled(best, rng))
            if other.value > -np.inf:
                gaps = [root * (j - own) for root, j, own in zip(roots, other.jacobians(), base, strict=True)]
                draws.append(sum(gap.T @ gap for gap in gaps))
        return np.array(draws or [best.information])


def _weak_threshold(noise: Floats, level: float, df: int, spare: float) -> float:
    """The threshold where part of the information, `noise` (draws, k, k) out of the identity, is only noise.

    This is the case of many weak instruments. If a share r of the information along an axis comes from K
    noisy equations, the conditional likelihood ratio test (Moreira 2003) puts the threshold c where
    P(chi2_1 + r c chi2_K / K > c) = 1 - level. It never exceeds the threshold for all K equations, and
    K never exceeds the `spare` ones that the fit leaves; a share far above 1 puts them all in play.
    """
    shares, axes = np.linalg.eigh(noise.mean(axis=0))
    draws = np.einsum("ik,dij,jk->kd", axes, noise, axes)
    one, factors, most = chdtri(1, 1 - level), [], 1.0
    for share, each in zip(shares.clip(1e-12), draws, strict=True):
        equations = 2 * share**2 / max(each.var(), 1e-300) * max(share, 1.0)
        equations = float(np.clip(equations, 1, spare + 1))
        spread = share * chdtri(equations, (np.arange(40) + 0.5) / 40) / equations
        candidates = one * np.geomspace(1, 1 + equations, 60) ** np.linspace(0, 1, 60)
        misses = chdtrc(1, np.maximum(np.outer(candidates, 1 - spread), 0)).mean(axis=1)
        factors.append(np.interp(level - 1, -misses, candidates) / one)
        most = max(most, equations)
    return float(min(chdtri(df, 1 - level) * np.mean(factors), chdtri(df + min(most, spare), 1 - level)))


def infer(games: tuple[Game, ...], data: tuple[Rollouts, ...], settings: Settings) -> Inference:
    """Check the plays, maximise their likelihood, and diagnose the result."""
    found = [dependence(game, plays) for game, plays in zip(games, data, strict=True)]
    for each in () if settings.assume_simultaneous else found:
        require_simultaneous(each)
    size = sum(game.steps * legal.size for game in games for legal in game.legal)
    with one_blas_thread(threads(size)):
        return conclude(build(games, data, settings), found)


def conclude(model: Model, found: list[Dependence | None]) -> Inference:
    """Maximise `model`. A game with no test of dependence in `found` gets one from its fitted play."""
    clusters = Clusters.of(model)
    maximum = maximise(model.likelihood, model.count)
    for i, state in enumerate(maximum.best.states):
        if found[i] is None and model.settings.seat is None:
            policies = state.engine.split(state.solution.policies)
            found[i] = residual_dependence(model.games[i], model.data[i], policies)
            if not model.settings.assume_simultaneous:
                require_simultaneous(found[i])
    return Inference(model, maximum, diagnose(model, maximum, found, clusters), clusters)
