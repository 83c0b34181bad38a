"""The figures that compare one reward with another. They need a metric, and no game."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...envs.checks import Floats
from .._feasible._sets import FeasibleSet
from .._result import Fit
from ._angles import angle_between, angle_range, starc
from ._comparison import Score
from ._expert import ScaleError, share_a_reward

#: A reward below this share of the reference is the rounding of none at all, and has no direction.
NO_REWARD = 1e-6


@dataclass(frozen=True, eq=False)
class ReferenceReward:
    """The weights that players are measured from.

    Attributes:
        metric: |metric @ w| is the size of the reward of flat weights w. It has no rows if the reference is
            0, or too loosely known to measure from.
        expert: The fit whose reward this is; None if it was stated.
        bounded: Whether the plays of an expert bound what they identify.
        sampled: Whether that fit is to plays, and so has a sampling error.
        error: What that error adds to a scale, where there is one.
        angle_error: The greatest angle between the expert's reward and one in its feasible set.
    """

    weights: Floats
    metric: Floats
    level: float
    expert: Fit | None = None
    bounded: bool = True
    sampled: bool = False
    error: ScaleError | None = None
    angle_error: float = 0.0

    @classmethod
    def of_expert(
        cls, expert: Fit, sampled: bool, level: float, metric_at: Callable[[Floats], Floats]
    ) -> "ReferenceReward":
        """The reward fitted to an expert. `metric_at` gives the metric if some flat weights were true."""
        weights, metric = expert.parameters, metric_at(expert.parameters)
        widths = np.array([np.ptp(expert.interval(row, level)) for row in metric])
        bounded, error, angle = bool(np.isfinite(widths).all()), None, 0.0
        ends = expert.interval(_scale_row(metric, weights), level) if bounded and len(metric) else (0.0, 0.0)
        if ends[0] <= 0:
            metric = metric[:0]
        elif sampled:
            error = ScaleError.of(expert, level, metric, widths, ends, lambda w: _scale_row(metric_at(w), w))
            angle = angle_range(expert.feasible_set(level), metric, metric @ weights, metric @ weights)[1]
        return cls(weights, metric, level, expert, bounded, sampled, error, angle)

    @property
    def image(self) -> Floats:
        """The reference as a vector, whose length is its size."""
        return self.metric @ self.weights

    def score_fit(self, result: Fit, feasible: FeasibleSet, sampled: bool) -> Score:
        """The figures of a fitted reward. `sampled` is False for a fit to exact expected counts."""
        holds = feasible.contains(self.weights)
        if not holds and self.expert is not None and self.sampled:
            is_empty = feasible.radius is not None and feasible.is_empty
            holds = not is_empty and share_a_reward(result, self.expert, self.level)
        score = Score(holds=holds, rejected=result.diagnostics.rejected)
        if not len(self.metric):
            return score
        if result is self.expert:
            return score._replace(
                distance=0.0, scale=1.0, scale_low=1.0, scale_high=1.0, starc=0.0, starc_high=0.0
            )
        weights, row = result.parameters, _scale_row(self.metric, self.weights)
        reward, ends = self.metric @ weights, result.interval(row, self.level)
        bounded = all(np.isfinite(result.interval(each, self.level)).all() for each in self.metric)
        score = self._measured(score, weights, reward, ends)
        score = score if bounded else score._replace(distance=math.nan)
        score = score if np.isfinite(ends).all() else score._replace(scale=math.nan)
        if len(result.identification.identified) < len(self.metric):
            return score  # some of the reward is arbitrary
        whole = feasible if feasible.radius is None else result.feasible_set(self.level)
        angles = angle_range(whole, self.metric, reward, self.image)
        score = self._with_starc(score, reward, angles)
        is_guess = angles == (0.0, math.pi) and (sampled or result.diagnostics.at_infinity)
        return score._replace(starc=math.nan) if is_guess else score

    def score_stated(self, weights: Floats, rest: float | None = None) -> Score:
        """The figures of flat `weights`; or of a table, which has a `rest` of this size beside them."""
        score = Score()
        if self.expert is not None and self.sampled and rest is None:
            score = Score(holds=self.expert.feasible_set(self.level).contains(weights))
        if not len(self.metric):
            return score
        reward = np.append(self.metric @ weights, rest or 0.0)
        scale = float(_scale_row(self.metric, self.weights) @ weights)
        return self._with_starc(self._measured(score, weights, reward, (scale, scale)), reward, None)

    def _beside(self, reward: Floats) -> Floats:
        """`image`, with a 0 for any part of `reward` that the features lack."""
        return np.pad(self.image, (0, len(reward) - len(self.metric)))

    def _measured(self, score: Score, weights: Floats, reward: Floats, ends: tuple[float, float]) -> Score:
        """`score` with the distance and the scale, whose interval against an exact reference is `ends`."""
        image = self._beside(reward)
        low, high = ends if self.error is None else self.error.interval(weights, ends)
        distance = float(np.linalg.norm(reward - image) / np.linalg.norm(image))
        scale = float(_scale_row(self.metric, self.weights) @ weights)
        return score._replace(distance=distance, scale=scale, scale_low=low, scale_high=high)

    def _with_starc(self, score: Score, reward: Floats, angles: tuple[float, float] | None) -> Score:
        """`score` with STARC, from the reward's own range of `angles`. An expert's error is independent."""
        image = self._beside(reward)
        if np.linalg.norm(reward) <= NO_REWARD * np.linalg.norm(image):
            return score
        angle = angle_between(reward, image)
        below, above = (math.hypot(end - angle, self.angle_error) for end in angles or (angle, angle))
        low = 0.0 if score.holds else starc(angle - below)
        return score._replace(starc=starc(angle), starc_low=low, starc_high=starc(angle + above))


def unless_zero(metric: Floats, weights: Floats) -> Floats:
    """`metric`; or none of its rows, if it finds the reward of these flat weights to be 0."""
    felt = np.linalg.norm(metric @ weights) > 1e-9 * np.linalg.norm(np.abs(metric) @ np.abs(weights))
    return metric if felt else metric[:0]


def _scale_row(metric: Floats, reference: Floats) -> Floats:
    """The coefficients that give the slope of any weights' reward on that of `reference`."""
    image = metric @ reference
    return np.asarray(image @ metric / (image @ image))
