"""The likelihood of one seat, against opponents that need a model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...agents.solvers.markov import MarkovSolver
from ...envs.checks import Floats, Pair, affordable
from .._inputs._nuisance import Nuisance
from .._inputs._opponent import CORRELATIONS, MOST_FLATTENING, ModelledOpponent, Posterior, Prior
from .._inputs._refusals import refuse
from .._likelihood._counts import Counts
from .._likelihood._game import GameLikelihood
from .._likelihood._joint import Likelihood, Point
from .._optimiser._search import rough_maximum

ROUNDS = 4  # of fitting the opponent and the weights in turn; each shrinks the error by twice the flattening
TARGETINGS = 4  # times that the score's slopes join the predictors, as each time moves the slopes again
UNLIKELY = -10.0  # the least log-probability that serves as a predictor


def with_modelled_opponents(likelihood: Likelihood, counts: dict[int, Pair[Floats]], seat: int) -> Likelihood:
    """`likelihood`, with a model in place of the opponent's frequencies in the terms that `counts` has.

    The opponent's logit has the QRE's own log-probabilities and their derivatives among its predictors, so
    an opponent at equilibrium is found to be so. It also has the slopes of the score in the opponent's
    play, so that what else the logit misses does not move the weights, to first order.
    """
    for solver in (likelihood.terms[i].solver for i in counts):
        if type(solver) is not MarkovSolver and solver.game.dynamic:
            raise ValueError(
                f"{solver.game.seat_names[1 - seat]} has few plays in each state, so its policy must be "
                "estimated by a model, which this concept does not support; fit both seats, merge states, "
                "or use concept='regularised' or 'discrete_choice'"
            )
    predictors_each = (TARGETINGS + 1) * len(likelihood.origin)
    affordable(
        "the opponent's model", 40.0 * predictors_each * sum(pair[1 - seat].size for pair in counts.values())
    )

    def refitted(change: Callable[[int, GameLikelihood], GameLikelihood], near: Point | None) -> Point:
        terms = [change(i, term) if i in counts else term for i, term in enumerate(likelihood.terms)]
        changed = Likelihood(terms, likelihood.origin)
        return rough_maximum(changed.start if near is None else changed.at(near.theta, changed.x))

    point = refitted(lambda i, term: _jointly(term, counts[i]), None)
    predictors, jacobians = {}, point.jacobians()
    for i in counts:
        term, state = point.likelihood.terms[i], point.states[i]
        logs = np.maximum(state.solution.log_policies, UNLIKELY)
        equilibrium = state.solver.split(np.column_stack([logs, jacobians[i]]))[1 - seat]
        predictors[i] = [*np.split(equilibrium, [1], axis=-1), _payoff_summaries(term, _q(point, i), seat)]

    def prior(i: int, correlation: float) -> Prior:
        legal = likelihood.terms[i].solver.game.legal[1 - seat]
        return Prior.fit(counts[i][1 - seat], legal, predictors[i], correlation)

    for _ in range(TARGETINGS):
        point = refitted(lambda i, term: _against(term, prior(i, 0.0).policy), point)
        jacobians, expected = point.jacobians(), point.expected
        for i in counts:
            term, state = point.likelihood.terms[i], point.states[i]
            slopes = [
                term.in_opponent(state.solver.vjp(state.solution, expected[i] * j)) for j in jacobians[i].T
            ]
            visits = np.maximum(counts[i][seat].sum(axis=2), 1)[..., None, None]
            predictors[i].append(np.stack(slopes, axis=-1) / visits)

    def modelled(i: int, term: GameLikelihood) -> GameLikelihood:
        before, q = point.likelihood.terms[i].opponent, _q(point, i)
        correlation = CORRELATIONS[0] if before is None else before.posterior.correlation
        entropy = term.markov.opponent_entropy / term.eta[1 - seat]
        legal = term.solver.game.legal[seat]
        posterior = Posterior(counts[i][1 - seat], prior(i, correlation), correlation)
        found = ModelledOpponent.fit(posterior, counts[i][seat], legal, seat, q, term.eta[seat], entropy)
        _require_informative(found, seat, term.solver.game.seat_names[1 - seat])
        return replace(_against(term, found.posterior.policy), opponent=found)

    for _ in range(ROUNDS):
        point = refitted(modelled, point)
    return point.likelihood


def _q(point: Point, index: int) -> Floats:
    """The value of each pair of actions in a term: (steps, S, m, n)."""
    term, state = point.likelihood.terms[index], point.states[index]
    assert isinstance(state.solver, MarkovSolver)
    rewards = state.reward_model.rewards(term.reward_values(point.theta))
    return np.asarray(rewards + state.solver.discount * state.solver.continuation(state.solution))


def _payoff_summaries(term: GameLikelihood, q: Floats, seat: int) -> Floats:
    """The mean, least and greatest value of each opposing action, by which simple players choose."""
    legal, table = term.solver.game.legal[seat][:, None, :], q if seat else q.swapaxes(2, 3)
    low, high = (
        table.min(axis=3, where=legal, initial=np.inf),
        table.max(axis=3, where=legal, initial=-np.inf),
    )
    return np.stack([table.mean(axis=3, where=legal), low, high], axis=-1)


def _jointly(term: GameLikelihood, counts: Pair[Floats]) -> GameLikelihood:
    """`term` with both seats at equilibrium."""
    solver = term.markov.unfrozen()
    return replace(term, solver=solver, counts=Counts(solver, counts), nuisances=_others(term))


def _against(term: GameLikelihood, policy: Floats) -> GameLikelihood:
    """`term` against this fixed opponent."""
    return replace(term, solver=term.markov.altered(opponent=policy), nuisances=_others(term))


def _others(term: GameLikelihood) -> dict[str, Nuisance]:
    return {name: part for name, part in term.nuisances.items() if name != "opponent"}


def _require_informative(opponent: ModelledOpponent, seat: int, name: str) -> None:
    if opponent.flattening > MOST_FLATTENING:
        counts = opponent.posterior.counts
        plays = counts.sum() / np.count_nonzero(counts.any(axis=2))
        refuse(
            f"seat={seat} needs the policy of {name}, which is seen only {plays:.2g} times a state and "
            "varies between states in a way that the game does not predict. That policy is too uncertain "
            "for a valid estimate; collect more plays of each state, or merge states"
        )
