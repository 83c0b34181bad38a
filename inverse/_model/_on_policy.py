"""The weights from observed moves alone, where the pairs of actions are too many to count transitions for.

The values come from evaluating the observed play on the observed moves, so no unseen pair of actions enters.
Then, for each move, D = reward + entropy terms + discount V(next state) - V(state) is linear in theta. At
the QRE its mean in a state does not depend on either seat's action. That is a regression of the actions'
log-frequencies on their mean advantages, whose noise is known from the moves that share an action.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.special import digamma

from ...envs.checks import Floats, Pair, affordable
from ...envs.rollouts import Rollouts
from .._inputs._sample import Sample, log_correction
from .._likelihood._game import GameLikelihood, State
from .._statistics._clusters import Clusters, score_test
from .._statistics._tests import MOST_INTERCEPTS, NOT_TESTABLE, Test, tail

#: The most that may be missing: moves with no known sequel, and moves whose action was chosen only once.
MOST_LOST, MOST_SINGLE = 0.1, 0.05
#: The regression's signal, as a share of signal and noise, and in standard errors of the noise.
LEAST_SIGNAL, LEAST_STRENGTH = 0.2, 5.0
#: The bias that rare actions leave, as a multiple of what the better estimate of their logs removes.
BIAS = 2.0
MOST_BIAS = 4.0  # in standard errors
SLACK = 1.25  # on a score test's variance; without it, tests at 1% reject up to 4% of true models
FILLED = 10  # the count from which an action's log-frequency is taken as normal in the test of fit


@dataclass(frozen=True, eq=False, kw_only=True)
class OnPolicyLikelihood(GameLikelihood):
    """A term whose likelihood is the normal law of an `estimate` of theta, with this `precision`.

    Its solver, on plain frequencies, gives only the fitted play.
    """

    estimate: Floats
    precision: Floats

    @classmethod
    def around(cls, term: GameLikelihood, estimate: Floats, precision: Floats) -> "OnPolicyLikelihood":
        same = {field.name: getattr(term, field.name) for field in fields(term) if field.name != "nuisances"}
        return cls(**same, estimate=estimate, precision=precision)

    def evaluate(self, theta: Floats, x: Floats, near: State | None) -> State:
        gap = theta - self.estimate
        return super().evaluate(theta, x, near)._replace(value=-float(gap @ self.precision @ gap) / 2)

    def score_and_information(self, theta: Floats, state: State) -> Floats:
        return np.vstack([self.precision @ (self.estimate - theta), self.precision])

    def gradient(self, theta: Floats, x: Floats, state: State, weights: Floats) -> tuple[Floats, Floats]:
        return self.precision @ (self.estimate - theta), x


class OnPolicy:
    """The regression for one game with linear rewards.

    Columns of advantages are those of each parameter's rewards, and last those of all that is known.
    """

    def __init__(self, term: GameLikelihood, data: Rollouts, clusters: Clusters | None) -> None:
        solver, model, count = term.markov, term.linear, len(term.parameters)
        self.term, self.data, self.clusters = term, data, clusters
        self.sample = sample = Sample.of(solver.game, data)
        self.seats = [seat for seat in (0, 1) if seat != solver.frozen_seat]
        affordable("the advantages of every move", 80.0 * len(sample.weights) * (count + 1))

        step, *cell = sample.cells
        slopes, columns = model.slopes(np.zeros(count))
        self.rewards = np.zeros((len(step), count + 1))
        at = np.arange(len(step))[:, None], columns[np.minimum(step, len(columns) - 1)]
        self.rewards[at] = slopes[(np.minimum(step, len(slopes) - 1), *cell)]
        if model.fixed is not None:
            self.rewards[:, -1] = model.fixed[(np.minimum(step, len(model.fixed) - 1), *cell)]
        cruder = np.zeros(len(step))
        for seat, table in enumerate(data.counts(solver.game)):
            if seat in self.seats or solver.opponent_entropy:
                own, gain = table[step, cell[0], cell[1 + seat]], (2 * seat - 1) / term.eta[seat]
                totals = table.sum(axis=2)[step, cell[0]]
                self.rewards[:, -1] += gain * (
                    digamma(np.maximum(own, 1)) + log_correction(own) - digamma(totals)
                )
                cruder -= gain * log_correction(own)
        self.advantages, self.cruder = sample.advantages(self.rewards), sample.advantages(cruder[:, None])

    @cached_property
    def basis(self) -> Floats:
        """Directions in theta that change the mean advantages, each by a sum of squares of 1."""
        means = self._instruments((self.advantages[:, :-1],) * 2)
        squares = sum(
            own.T @ (self.sample.weights[:, None] * own) / eta**2
            for own, eta in zip(means, self.term.eta, strict=True)
        )
        sizes = np.abs(self.rewards[:, :-1]).max(axis=0)
        sizes = np.where(sizes > 0, sizes, 1.0) * max(self.term.eta) * np.sqrt(self.sample.weights.sum())
        strengths, directions = np.linalg.eigh(squares / np.outer(sizes, sizes))
        kept = strengths > 1e-14
        return np.asarray(directions[:, kept] / np.sqrt(strengths[kept]) / sizes[:, None])

    @cached_property
    def regressors(self) -> Floats:
        return np.asarray(self.advantages[:, :-1] @ self.basis)

    @cached_property
    def signal(self) -> Floats:
        """The regressors' products. The identity, less this, is their noise."""
        return self._products((self.regressors,) * 2, self.regressors)

    @cached_property
    def estimate(self) -> Floats:
        known = self._products((self.regressors,) * 2, self.advantages[:, -1:])[:, 0]
        return np.asarray(-self.basis @ np.linalg.solve(self.signal, known))

    @cached_property
    def residuals(self) -> Floats:
        return np.asarray(self.advantages @ np.append(self.estimate, 1.0))

    def refusal(self) -> str:
        """Why the moves cannot give a valid estimate; nothing if they can."""
        sample = self.sample
        if sample.lost > MOST_LOST:
            return f"{sample.lost:.0%} of them lead to a state in which no play was observed"
        choices = [sample.choices[seat] for seat in self.seats]
        single = np.mean([np.sum(each.sizes < 1.5) for each in choices]) / sample.weights.sum()
        if single > MOST_SINGLE:
            return f"{single:.0%} of the decisions are of an action that was chosen only once in its state"
        noise = np.sqrt(2 / max(sum(each.df for each in choices), 1))
        weakest = np.linalg.eigvalsh(self.signal).min() if self.basis.size else 0.0
        if weakest < max(LEAST_SIGNAL, LEAST_STRENGTH * noise):
            return "they identify some weight only weakly"
        variance, _, bias = self._errors
        if (size := np.sqrt(bias @ np.linalg.solve(variance, bias))) > MOST_BIAS:
            return f"rarely chosen actions could bias the weights by {size:.2g} standard errors"
        return ""

    def as_likelihood(self) -> OnPolicyLikelihood:
        variance, between, bias = self._errors
        if between is not None:
            variance = _at_least(variance, *between)
        slopes = self.signal @ np.linalg.pinv(self.basis)
        precision = slopes.T @ np.linalg.solve(variance + np.outer(bias, bias), slopes)
        return OnPolicyLikelihood.around(self.term, self.estimate, precision)

    def tests(self) -> dict[str, Test]:
        """The test of fit, and those against action intercepts, unequal etas and another discount."""
        sample, theta = self.sample, np.append(self.estimate, 1.0)
        actions = [
            sample.cells[2 + seat][:, None] == np.unique(sample.cells[2 + seat]) for seat in self.seats
        ]
        bonuses = np.hstack(actions).astype(float)
        chosen = sample.weights @ bonuses
        if len(chosen) > MOST_INTERCEPTS:
            bonuses = bonuses[:, chosen > np.sort(chosen)[-MOST_INTERCEPTS - 1]]
        onward = sample.arrivals @ sample.values(self.rewards @ theta[:, None]) / sample.discount
        fitted = self.advantages[:, :-1] @ self.estimate[:, None]
        return {
            "goodness_of_fit": self._goodness_of_fit(),
            "intercepts": self._test((sample.advantages(bonuses),) * 2),
            "etas": self._test((0 * fitted, fitted)) if len(self.seats) == 2 else NOT_TESTABLE,
            "discount": self._test((sample.advantages(onward),) * 2),
        }

    def _instruments(self, columns: tuple[Floats, ...]) -> Pair[Floats]:
        first, second = (
            (seat in self.seats) * self.term.eta[seat] ** 2 * self.sample.choices[seat].means(columns[seat])
            for seat in (0, 1)
        )
        return first, second

    def _products(self, columns: tuple[Floats, ...], right: Floats) -> Floats:
        """The moments of `right`, with each seat's own `columns` as instruments."""
        etas, choices = self.term.eta, self.sample.choices
        return np.asarray(sum(etas[i] ** 2 * choices[i].products(columns[i], right) for i in self.seats))

    @cached_property
    def _errors(self) -> tuple[Floats, Floats | None, Floats]:
        return self._errors_of((self.regressors,) * 2)

    def _errors_of(self, columns: tuple[Floats, ...]) -> tuple[Floats, Floats | None, Floats]:
        """The covariance of these columns' moments, its estimates from clusters, and their possible bias."""
        sample, between = self.sample, None
        influence = sample.influence(self._instruments(columns), self.residuals, self.term.eta)
        if self.clusters is not None:
            by_row = influence[sample.rows] * (sample.rows >= 0)[:, None]
            between = self.clusters.covariances(lambda _, members: members @ by_row)
        bias = BIAS * self._products(columns, self.cruder)[:, 0]
        return influence.T @ (sample.weights[:, None] * influence), between, bias

    def _test(self, columns: tuple[Floats, ...]) -> Test:
        """The score test with each seat's `columns` as further instruments."""
        explained = self.regressors @ np.linalg.solve(self.signal, self._products(columns, self.regressors).T)
        columns = tuple(own - explained for own in columns)
        variance, between, bias = self._errors_of(columns)
        strengths, directions = np.linalg.eigh(variance)
        kept = directions[:, strengths > max(1.0, 1e-9 * strengths[-1])]
        score = self._products(columns, self.residuals[:, None])[:, 0] @ kept
        between = None if between is None else kept.T @ between @ kept
        variance = SLACK * variance + np.outer(bias, bias)
        return score_test(score, kept.T @ variance @ kept, between, self.clusters)

    def _goodness_of_fit(self) -> Test:
        """Whether the mean residuals of a state's common actions differ by more than their noise."""
        sample, residuals = self.sample, self.residuals[:, None]
        statistic = mean = df = 0.0
        for seat in self.seats:
            choices, eta = sample.choices[seat], self.term.eta[seat]
            own = choices.average @ self.residuals
            spread = choices.average @ (self.residuals - own[choices.groups]) ** 2
            sizes = choices.sizes * (choices.sizes >= FILLED)
            totals = np.maximum(np.bincount(choices.points, sizes), 1e-300)[choices.points]
            gaps = own - np.bincount(choices.points, sizes * own)[choices.points] / totals
            others = (1 - sizes / totals) * (sizes > 0)
            statistic += eta**2 * float(sizes @ gaps**2)
            mean += float(others @ (1 + eta**2 * spread * sizes / np.maximum(sizes - 1, 1)))
            mean += eta**2 * sample.value_noise(residuals, residuals, choices.arrival_products).item()
            df += float(others.sum())
        if df < 1:
            return NOT_TESTABLE
        # Noisy actions weigh more than others, which the doubled variance allows for.
        test = Test(statistic * df / mean, df, tail(statistic * df / mean, df, 4 * df), "X2")
        return (
            test
            if self.clusters is None
            else self.clusters.adjusted(test, self.clusters.design_effect, df / 2)
        )


def _at_least(*covariances: Floats) -> Floats:
    """A covariance that is no smaller, in any direction, than each of these."""
    total, *others = covariances
    for other in others:
        root = np.linalg.cholesky(total)
        effects, directions = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, other).T))
        total = (root @ directions * np.maximum(effects, 1.0)) @ (root @ directions).T
    return total
