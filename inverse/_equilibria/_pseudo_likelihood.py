"""A start for the search: the rewards at which the observed play is most nearly an equilibrium.

This is the two-step estimator of Hotz and Miller (1993). It solves no game, so it favours no equilibrium.
"""

from collections.abc import Sequence

import numpy as np

from ...agents.solvers.base import probabilities
from ...envs.checks import Floats
from .._likelihood._game import GameLikelihood
from .._likelihood._joint import Likelihood

#: Observed play is mixed with a guess that counts as this many plays at each decision point. Otherwise each
#: thinly played context would get whichever equilibrium suits its noise, which biases the weights.
GUESS_PLAYS = 10.0
#: Where play is seen this often, the mix fades, so that a rare action keeps its observed frequency.
AMPLE_PLAYS = 30.0
ROUNDS = 3  # in a game of several steps, each takes the last one's responses as its guess
MOST_STEPS, LONGEST_STEP, SETTLED = 30, 5.0, 1e-3  # of Fisher scoring; lengths are in the likelihood's units
DIFFERENCE = 1e-5


def two_step(likelihood: Likelihood) -> tuple[Floats, list[Floats | None]]:
    """Theta, and the smoothed play of each game that may have several equilibria, as flat logs."""
    terms = [term for term in likelihood.terms if term.has_choice]
    plays, theta = [_smoothed(term, _pooled(term)) for term in terms], likelihood.origin
    for _ in range(ROUNDS if any(map(_has_steps, terms)) else 1):
        theta = _maximise(likelihood, terms, plays, theta)
        plays = [
            _smoothed(term, probabilities(term.response(theta, play))) if _has_steps(term) else play
            for term, play in zip(terms, plays, strict=True)
        ]
    found = iter(plays)
    return theta, [next(found) if term.has_choice else None for term in likelihood.terms]


def _has_steps(term: GameLikelihood) -> bool:
    return term.solver.game.dynamic or not term.solver.game.simultaneous


def _pooled(term: GameLikelihood) -> Floats:
    """Each player's shares of its actions over all states, or in a tree uniform play."""
    game, guess = term.solver.game, np.empty(term.solver.size)
    for view, counts, legal in zip(term.solver.split(guess), term.counts.tables, game.legal, strict=True):
        weights = legal * (1 + game.simultaneous * counts.sum(axis=(0, 1)))
        view[:] = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)
    return guess


def _smoothed(term: GameLikelihood, guess: Floats) -> Floats:
    counts, totals = term.counts.values.copy(), term.counts.totals.astype(float)
    if term.shares_strategy:
        for flat in (counts, totals, guess := guess.copy()):
            views = term.solver.split(flat)
            shared = np.mean(views, axis=0) if flat is guess else np.sum(views, axis=0)
            for view in views:
                view[:] = shared
    weight = 1 + GUESS_PLAYS * np.exp(-totals / AMPLE_PLAYS)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log((counts + weight * guess) / (totals + weight)))


def _maximise(
    likelihood: Likelihood, terms: Sequence[GameLikelihood], plays: Sequence[Floats], theta: Floats
) -> Floats:
    """Fisher scoring on the rewards' parameters, for the likelihood of the logit responses to `plays`."""
    counts, totals = (np.concatenate(each) for each in zip(*map(_counts, terms), strict=True))
    moves = np.diag(1 / likelihood.units)[: likelihood.reward_count]

    def logs(theta: Floats) -> Floats:
        found = np.concatenate([term.response(theta, play) for term, play in zip(terms, plays, strict=True)])
        return np.where(np.isfinite(found) & (totals > 0), found, -1e3)

    here, slopes = logs(theta), None
    for _ in range(MOST_STEPS):
        if slopes is None or not terms[0].reward_model.is_linear:
            signs = [1 if likelihood.allows(theta + DIFFERENCE * move) else -1 for move in moves]
            changes = [
                s * (logs(theta + s * DIFFERENCE * m) - here) for s, m in zip(signs, moves, strict=True)
            ]
            slopes = np.array(changes) / DIFFERENCE
        else:  # the logits are linear too, so only the mean slope at each decision has changed
            slopes = np.array([_centred(terms, row, probabilities(here)) for row in slopes])
        information = slopes * (totals * probabilities(here)) @ slopes.T
        step = np.linalg.solve(information + SETTLED * np.eye(len(moves)), slopes @ counts)
        step *= min(1.0, LONGEST_STEP / max(float(np.linalg.norm(step)), SETTLED))
        while np.linalg.norm(step) > SETTLED:
            trial = likelihood.clipped(theta + step @ moves)
            if counts @ (there := logs(trial)) > counts @ here + SETTLED:
                break
            step /= 4
        else:
            break
        theta, here = trial, there
    return theta


def _centred(terms: Sequence[GameLikelihood], flat: Floats, policies: Floats) -> Floats:
    """`flat`, less its mean under the `policies` at each decision."""
    ends = np.cumsum([term.solver.size for term in terms])[:-1]
    for term, own, chances in zip(terms, np.split(flat, ends), np.split(policies, ends), strict=True):
        for view, policy in zip(term.solver.split(own), term.solver.split(chances), strict=True):
            view -= np.sum(view * policy, axis=2, keepdims=True)
    return flat


def _counts(term: GameLikelihood) -> tuple[Floats, Floats]:
    return term.counts.values, term.counts.totals
