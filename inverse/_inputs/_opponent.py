"""A model of the opponent, for `seat=` where it is seen only a few times at each decision point.

Free frequencies would then be as many as the plays, and would bias the weights. Here the opponent's policy
at each point is a Dirichlet draw about a multinomial logit, and the fitted seat's choice probabilities are
averaged over what the counts leave unknown.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, entr, logsumexp, softmax

from ...envs.checks import Bools, Floats, Ints, Pair
from .._statistics._logit import Logit, fit_logit

#: Free frequencies bias the weights by about (points / sqrt(plays)) / 7 standard errors.
THIN_RATIO, FEWEST_POINTS = 1.0, 20
#: The most that the opponent's unknown play may flatten the logits. Past it, too much is assumed.
MOST_FLATTENING = 0.2
PENALTY = 0.1  # on the logit's scaled coefficients; it keeps them finite if an action is never chosen
CORRELATIONS = 1e-5, 0.99


def is_thin(counts: Floats) -> bool:
    """Whether an opponent with these `counts` needs a model. Fractions are expected counts, and exact."""
    points = np.count_nonzero(counts.any(axis=2))
    thin = points >= FEWEST_POINTS and points > THIN_RATIO * np.sqrt(counts.sum())
    return bool(thin and (counts == counts.round()).all())


@dataclass(frozen=True, eq=False)
class Prior:
    """The mean policy (steps, S, n), and its changes (steps, S, n, k) under each standard error."""

    policy: Floats
    errors: Floats

    @classmethod
    def fit(cls, counts: Floats, legal: Bools, predictors: list[Floats], correlation: float) -> "Prior":
        """A logit in the action, its share at the state's other steps, and groups of `predictors`."""
        size, totals = counts.shape[-1], counts.sum(axis=2, keepdims=True)
        elsewhere = np.log(counts.sum(axis=0) - counts + 0.5)[..., None]
        actions = np.broadcast_to(np.eye(size), (*counts.shape, size))
        parts = [actions, elsewhere, *predictors]  # each (steps, S, n, k)
        features = np.concatenate(parts, axis=-1) * legal[..., None]
        sizes = np.abs(features).max(axis=(0, 1, 2))
        features -= features.sum(axis=2, keepdims=True) / legal.sum(axis=1)[:, None, None]
        spreads = np.sqrt(np.einsum("hsa,hsak->k", totals * legal, features**2) / totals.sum())
        features /= np.where(spreads > 1e-8 * sizes, spreads, np.inf)
        effective = counts / (1 + np.maximum(totals - 1, 0) * correlation)
        rows, masks = effective.reshape(-1, size), np.broadcast_to(legal, counts.shape).reshape(-1, size)
        table = features.reshape(*rows.shape, -1)
        free = fit_logit(table, rows, masks, PENALTY)
        groups = np.repeat(np.arange(len(parts)), [part.shape[-1] for part in parts])
        policy = np.exp(fit_logit(table, rows, masks, _penalties(free, groups)).logs)
        # The errors are those of the free fit, so they also cover what the penalties leave out.
        errors = policy[..., None] * free.slopes @ np.linalg.inv(np.linalg.cholesky(free.information)).T
        return cls(policy.reshape(counts.shape), errors.reshape(features.shape))


def _penalties(free: Logit, groups: Ints) -> Floats:
    """A penalty for each group of coefficients, by its marginal likelihood (MacKay 1992).

    Without them, the noise in many coefficients would pass for the opponent's play, and shrink the weights.
    """
    penalties, score = np.zeros(len(groups)), free.information @ free.coefficients
    for _ in range(100):
        covariance = np.linalg.inv(free.information + np.diag(penalties))
        used = np.bincount(groups, 1 - penalties * np.diag(covariance))
        squares = np.bincount(groups, (covariance @ score) ** 2)
        penalties = (used / np.maximum(squares, 1e-300)).clip(0, 1e8)[groups]
    return PENALTY + penalties


@dataclass(frozen=True, eq=False)
class Posterior:
    """What `counts` and a prior say of an opponent whose plays at one point have this `correlation`."""

    counts: Floats
    prior: Prior
    correlation: float

    @property
    def strength(self) -> float:
        """How many plays the prior is worth."""
        return 1 / self.correlation - 1

    @property
    def sizes(self) -> Floats:
        return np.asarray(self.counts.sum(axis=2, keepdims=True) + self.strength)

    @property
    def policy(self) -> Floats:
        return np.asarray((self.counts + self.strength * self.prior.policy) / self.sizes)

    def agreement(self, gains: Floats, legal: Bools) -> tuple[float, float]:
        """An estimate of the correlation from pairs of plays at one point, and its precision.

        Each play is measured by how far it would move the responder's logits, so that the estimate suits the
        variation that matters, whether or not that is a Dirichlet's.
        """
        mean, totals = self.prior.policy, self.counts.sum(axis=2)
        moves = gains - np.einsum("hsab,hsb->hsa", gains, mean)[..., None]
        response = softmax(np.where(legal, np.einsum("hsab,hsb->hsa", gains, mean), -np.inf), axis=2)[
            ..., None
        ]
        moves = np.sqrt(response) * (moves - np.sum(response * moves, axis=2, keepdims=True))
        squares = np.einsum("hsab,hsb->hs", moves**2, self.counts)
        summed = np.einsum("hsab,hsb->hsa", moves, self.counts)
        weights = 1 / (1 + np.maximum(totals - 1, 0) * self.correlation) ** 2
        observed = weights * (np.sum(summed**2, axis=2) - squares)
        possible = weights * np.maximum(totals - 1, 0) * squares
        if np.count_nonzero(possible) < FEWEST_POINTS:
            return 0.0, 0.0
        estimate = observed.sum() / possible.sum()
        return float(estimate), float(possible.sum() ** 2 / np.sum((observed - estimate * possible) ** 2))

    def logits(self, gains: Floats, legal: Bools) -> Pair[Floats]:
        """The response's logits at the mean policy, (steps, S, m), and at n policies about it, (..., m, n).

        Those lean toward each action in turn. Weighted by its probability, they have the Dirichlet's mean
        and covariance. `gains` is eta times the responder's Q, with its own action first.
        """
        mean = np.einsum("hsab,hsb->hsa", gains, self.policy)[..., None]
        leaning = mean + (gains - mean) / np.sqrt(self.sizes[..., None] + 1)
        return np.where(legal, mean[..., 0], -np.inf), np.where(legal[..., None], leaning, -np.inf)

    def response(self, gains: Floats, legal: Bools) -> Floats:
        """The response's probabilities, averaged over the posterior."""
        each = softmax(self.logits(gains, legal)[1], axis=2)
        return np.asarray(np.einsum("hsab,hsb->hsa", each, self.policy))


@dataclass(frozen=True, eq=False)
class ModelledOpponent:
    """The opponent as a fit uses it.

    Attributes:
        offset: Added to the rewards, it turns the response to the posterior's mean into the mean response.
        errors: Changes in that mean under one standard error of each of the model's parameters.
        flattening: The share by which averaging shrinks the response's logits.
        dispersion: What the posterior's spread adds to the mean of Pearson's statistic.
    """

    posterior: Posterior
    offset: Floats
    errors: Floats
    flattening: float
    dispersion: float

    @classmethod
    def fit(
        cls, before: Posterior, own: Floats, legal: Bools, seat: int, q: Floats, eta: float, entropy: float
    ) -> "ModelledOpponent":
        """`before`, with the correlation fitted anew, for a responding `seat` with the counts `own`.

        That seat has these `legal` actions and precision `eta`, and `q` holds the game's values. `entropy` is
        what a unit of the opponent's entropy costs it.
        """
        from scipy.optimize import minimize_scalar

        theirs, prior = before.counts, before.prior
        gains = -eta * q.swapaxes(2, 3) if seat else eta * q
        agreement, precision = before.agreement(gains, legal)

        def loss(correlation: float) -> float:
            posterior = Posterior(theirs, prior, correlation)
            chances = np.maximum(posterior.response(gains, legal)[own > 0], 1e-300)
            return precision * (correlation - agreement) ** 2 / 2 - float(own[own > 0] @ np.log(chances))

        correlation = minimize_scalar(loss, bounds=CORRELATIONS, method="bounded", options={"xatol": 1e-6}).x
        posterior, step = Posterior(theirs, prior, correlation), 2e-3
        bend = np.diff([loss(correlation + k * step) for k in range(3)], 2)[0] / step**2
        other = Posterior(theirs, prior, min(correlation + 1 / np.sqrt(max(bend, 4.0)), CORRELATIONS[1]))
        shrunk = prior.errors * (posterior.strength / posterior.sizes)[..., None]
        errors = np.concatenate([shrunk, (other.policy - posterior.policy)[..., None]], axis=-1)

        policy, sizes, (plain, leaning) = posterior.policy, posterior.sizes, posterior.logits(gains, legal)
        response = np.maximum(posterior.response(gains, legal), 1e-300)
        values = np.sum(policy * logsumexp(leaning, axis=2), axis=2, keepdims=True)
        mean_entropy = digamma(sizes + 1) - np.sum(
            policy * digamma(sizes * policy + 1), axis=2, keepdims=True
        )
        shift = np.where(legal, np.log(response) + values - np.where(legal, plain, 0), 0.0)
        offset = shift / eta - entropy * (mean_entropy - entr(policy).sum(axis=2, keepdims=True))

        totals, logs = own.sum(axis=2, keepdims=True), np.log(response)
        centred = totals * response * (logs - np.sum(response * logs, axis=2, keepdims=True))
        flattening = -np.vdot(centred, shift) / max(np.vdot(centred, logs - shift), 1e-300)
        spread = np.einsum("hsab,hsb->hsa", (softmax(leaning, axis=2) - response[..., None]) ** 2, policy)
        dispersion = np.sum(np.maximum(totals - 1, 0) * spread / response)
        offset = -offset[:, :, None, :] if seat else offset[..., None]
        return cls(posterior, offset, errors, float(np.clip(flattening, 0, 1)), float(dispersion))

    def covariance(self, gradients: Floats) -> Floats:
        """That of k statistics with these `gradients` (k, steps, S, n) in the opponent's probabilities."""
        policy, sizes = self.posterior.policy, self.posterior.sizes
        centred = gradients - np.sum(gradients * policy, axis=3, keepdims=True)
        unknown = (centred * np.sqrt(policy / (sizes + 1))).reshape(len(gradients), -1)
        fitted = np.einsum("khsb,hsbj->kj", centred, self.errors)
        return np.asarray(unknown @ unknown.T + fitted @ fitted.T)
