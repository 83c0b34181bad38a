"""Score tests that a choice does not depend on the last round: on either side's action, or on its payoff.

Given how often a stratum holds each action, independent choices are draws from an urn. So each choice, less
the shares of those still to come, has mean 0 whatever happened before. That is exact for players with
different mixes and few plays each, and for an opponent who reacts to them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from ...envs.checks import Floats, Ints
from .._statistics._clusters import score_test
from .._statistics._tests import NOT_TESTABLE, Test, normal_test, strongest
from ._choices import Choices

MOST_ACTIONS = 6  # of a seat; past that, its rarest count as one
#: A direction with less variance than this rests on a few plays, and its score is far from normal.
LEAST_VARIANCE = 1.0
CHUNK = 10_000  # plays whose features are held at once


@dataclass(frozen=True, eq=False)
class LastRound:
    """The score and its variance, in a logit's terms for what the last round held.

    The first `own_terms` are for each pair of the player's last action and its next. Those for the
    opponents' last actions follow, and last comes one for staying after a better payoff.
    """

    score: Floats
    variance: Floats
    own_terms: int

    @classmethod
    def of(cls, choices: Choices, payoffs: Floats | None, most: int | None = None) -> "LastRound":
        """`payoffs` has the seat's own in each row of the data, or NaN. At `most` so many plays are used."""
        assert choices.sequences is not None
        rows, strata, sequences = (each[:most] for each in (choices.rows, choices.strata, choices.sequences))
        others = [_indicators(actions[rows]) for actions in choices.data.actions]
        own = others.pop(choices.seat)
        staying = own * (0.0 if payoffs is None else _ranks(payoffs[rows])[:, None])
        follows = np.append(False, sequences[1:] == sequences[:-1])[:, None]
        last = np.roll(np.hstack([own, *others, staying]), 1, axis=0) * follows

        # What usually came before is taken from earlier plays only, since later ones depend on this choice.
        before, width = _earlier(np.hstack([follows, last]), strata), own.shape[1]
        usual = (before[:, 1:] + last.sum(axis=0) / max(follows.sum(), 1)) / (before[:, :1] + 1)
        last = (last - usual) * follows
        left = own + _earlier(own[::-1], strata[::-1])[::-1]
        chances = left / left.sum(axis=1, keepdims=True)
        pieces = (slice(start, start + CHUNK) for start in range(0, len(rows), CHUNK))
        moments = np.asarray(sum(_moments(last[at], own[at], chances[at]) for at in pieces))
        return cls(moments[0], moments[1:], width * width)

    @property
    def repeats(self) -> tuple[float, float]:
        """The score and its variance in one bonus for repeating, whichever the action."""
        same, own = np.eye(math.isqrt(self.own_terms)).ravel(), slice(self.own_terms)
        return float(same @ self.score[own]), float(same @ self.variance[own, own] @ same)

    def own_action(self) -> Test:
        return self._test(slice(self.own_terms))

    def opponents_action(self) -> Test:
        return self._test(slice(self.own_terms, -1))

    def win_stay(self) -> Test:
        """z is above 0 if the player stays after a better payoff, and shifts after a worse one."""
        return _z_test(float(self.score[-1]), float(self.variance[-1, -1]))

    def test(self) -> Test:
        """All three together."""
        return self._test(slice(None))

    def _test(self, terms: slice) -> Test:
        strengths, directions = np.linalg.eigh(self.variance[terms, terms])
        kept = strengths > LEAST_VARIANCE
        return score_test(self.score[terms] @ directions[:, kept], np.diag(strengths[kept]), None, None)


def overall_test(seats: Sequence[Sequence[LastRound]]) -> Test:
    """One test for some seats, each in some games: the strongest of several, with Bonferroni's correction.

    Those are the sum of all their tests, and each seat's z for repeating, which is the commonest fault.
    """
    each = [part.test() for parts in seats for part in parts]
    statistic, df = sum(test.statistic for test in each), sum(test.df for test in each)
    tests = [Test(statistic, df, float(chdtrc(df, statistic)), "X2")] if df else []
    tests += [_z_test(*np.sum([part.repeats for part in parts], axis=0).tolist()) for parts in seats]
    return strongest(tests)


def _z_test(score: float, variance: float) -> Test:
    return normal_test(score, variance) if variance > LEAST_VARIANCE else NOT_TESTABLE


def _moments(last: Floats, chosen: Floats, chances: Floats) -> Floats:
    """The score, above its variance: the urn's averaged with the plays', so a rare action is no proof."""
    plays, width = chosen.shape
    surprises = np.eye(width) - chances[:, None]  # for each action that could be chosen
    pairs = (last[:, None, :-width, None] * surprises[:, :, None]).reshape(plays, width, -1)
    features = np.concatenate([pairs, surprises @ last[:, -width:, None]], axis=2).reshape(plays * width, -1)
    weighted = features * np.sqrt((chances + chosen) / 2).reshape(-1, 1)
    return np.vstack([chosen.ravel() @ features, weighted.T @ weighted])


def _indicators(actions: Ints) -> Floats:
    """A column for each action that was chosen. A row is 0 where the seat was not seen."""
    counts = np.bincount(actions[actions >= 0], minlength=1)
    places = np.argsort(np.argsort(-counts, kind="stable")).clip(max=MOST_ACTIONS - 1)
    columns = np.arange(min(int(np.count_nonzero(counts)), MOST_ACTIONS))
    return np.asarray(1.0 * (np.where(actions >= 0, places[actions], -1)[:, None] == columns))


def _ranks(values: Floats) -> Floats:
    """Mid-ranks, scaled to lie between -1 and 1; 0 for NaN."""
    known, ranks = ~np.isnan(values), np.zeros(len(values))
    _, places, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    ranks[known] = ((2 * np.cumsum(counts) - counts) / max(known.sum(), 1) - 1)[places]
    return ranks


def _earlier(values: Floats, groups: Ints) -> Floats:
    """For each row, the sum of `values` over the rows of its group that come before it."""
    order = np.argsort(groups, kind="stable")
    sums, sorted_groups = np.cumsum(values[order], axis=0) - values[order], groups[order]
    earlier = np.empty(values.shape)
    earlier[order] = sums - sums[np.searchsorted(sorted_groups, sorted_groups)]
    return earlier
