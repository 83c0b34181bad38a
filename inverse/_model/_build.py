"""From a user's games, plays and options to a likelihood."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from ...agents.concepts.base import Concept
from ...agents.concepts.named import NAMED, is_named
from ...agents.solvers.base import Solver
from ...agents.solvers.markov import MarkovSolver
from ...envs.checks import Floats, Pair
from ...envs.formulas.record import check_alike
from ...envs.game import Game
from ...envs.rollouts import Rollouts
from ...envs.simultaneous import SimultaneousGame
from .._inputs._nuisance import Frequencies, Nuisance
from .._inputs._opponent import is_thin
from .._inputs._refusals import waived
from .._inputs._regression import outcome_model
from .._inputs._transitions import (
    THIN,
    Ridge,
    TransitionCounts,
    count_transitions,
    counted,
    describe,
    extreme_states,
)
from .._likelihood._counts import Counts
from .._likelihood._game import GameLikelihood
from .._likelihood._joint import Likelihood
from .._likelihood._parameters import Parameters
from .._likelihood._rewards import LinearRewards, RewardModel
from .._optimiser._rank import MODERATE
from .._optimiser._search import rough_maximum
from .._statistics._clusters import Clusters, indicator
from ._groups import groups
from ._layout import etas_of, layout
from ._members import MARKET, population_solver
from ._on_policy import OnPolicy
from ._problem import Problem
from ._responding import with_modelled_opponents
from ._settings import Settings

#: The distinct moves past which unseen pairs make the joint likelihood too slow, if the moves alone will do.
MOST_MOVES = 10_000
SLIGHT = 0.1  # an eta, in the likelihood's units, that is small and yet gives the weights some effect
ON_POLICY = (
    "The {:,.0f} observed transitions are too few to estimate a transition probability for every state and "
    "pair of actions. The weights come instead from a regression of log choice frequencies on the actions' "
    "mean advantages, and the intervals allow for the sampling error in both. The fitted play uses raw "
    "transition frequencies, so it is imprecise in rarely visited states."
)
MODELLED = (
    "The opponent has few plays in each state, so its policy is estimated by a logit model that pools the "
    "states. The intervals allow for the error in that model."
)


def build(
    games: tuple[Game, ...],
    data: tuple[Rollouts, ...],
    settings: Settings,
    concept: Concept,
    rewards: RewardModel | None = None,
    clusters: Clusters | None = None,
) -> Problem:
    """The problem that `settings` asks for, with linear rewards unless a model of `rewards` is given."""
    if settings.target == "weights":
        check_alike(game.formula for game in games)
    by = None if settings.by is None else groups(settings.by, games, data)
    weights, models = layout(games, settings, concept, rewards, by)
    etas = etas_of(1.0 if settings.eta is None or by else settings.eta, games)
    origin = None if rewards is None else weights.parameters.start
    if by and weights.count:
        origin = _from_one_eta(build(games, data, replace(settings, by=None), concept), weights.parameters)
    moves = [_transition_counts(game, plays, settings) for game, plays in zip(games, data, strict=True)]

    def likelihood_given(values: Sequence[Floats | None]) -> Likelihood:
        """`values` are each game's rough state values, by which unseen transitions are guessed."""
        terms = []
        for i, game in enumerate(games):
            solver, counts, nuisances = _observe(game, data[i], settings, concept, moves[i], values[i])
            terms.append(GameLikelihood(weights.parameters, models[i], solver, etas[i], counts, nuisances))
        return Likelihood(terms, origin)

    likelihood, on_policy = likelihood_given([None] * len(games)), None
    if (settings.eta is None or by) and not is_named(concept):
        _require_eta_as_factor(likelihood, concept)
    counting = [each for each in moves if each is not None and settings.transitions != "ridge"]
    if any(each.thin.size for each in counting):
        solutions = [state.solution for state in rough_maximum(likelihood.start).states]
        thin = [own for own, at in zip(moves, solutions, strict=True) if own and own.is_too_thin(at)]
        if thin or (counting[0].unseen and len(counting[0].counts) > MOST_MOVES):
            on_policy = _on_policy(likelihood, data[0], settings, clusters, thin)
        if on_policy is None:
            likelihood = likelihood_given([solution.values for solution in solutions])

    notes = [note for plays in data for note in plays.notes]
    if on_policy is not None:
        at_frequencies = likelihood.start.states[0].solver
        likelihood = Likelihood([replace(on_policy.as_likelihood(), solver=at_frequencies)])
        notes.append(ON_POLICY.format(counting[0].counts.sum()))
    else:
        for term, own in zip(likelihood.terms, moves, strict=True):
            notes += [] if own is None else describe(own, term.nuisances["transitions"])
        if settings.seat is not None and (tables := _thin_opponents(games, data, settings.seat)):
            likelihood = with_modelled_opponents(likelihood, tables, settings.seat)
            notes.append(MODELLED)
    if by and (first := getattr(models[0], "first_eta", None)) is not None:
        notes.append(f"{by.names[0]} is held at {first:g}, and that sets the scale of the other estimates.")
    is_counted, said = tuple(own is not None for own in moves), tuple(dict.fromkeys(notes))
    return Problem(
        likelihood,
        weights,
        concept,
        games,
        data,
        settings,
        is_counted,
        said,
        clusters,
        on_policy,
        waived(),
        by,
    )


def _from_one_eta(pooled: Problem, parameters: Parameters) -> Floats:
    """Where to start a search in weights and several etas, whose product has no slope while either is 0."""
    best, count = pooled.maximise().best, pooled.weights.count
    theta, place = best.shrunk_to(MODERATE), pooled.weights.eta_index
    eta, others = pooled.likelihood.terms[0].eta[0], theta[pooled.likelihood.reward_count :]
    weights = theta[:count]
    if place is not None:
        eta = max(theta[place], SLIGHT / pooled.likelihood.units[place])
        weights = weights / eta
    return np.concatenate([weights, np.full(len(parameters) - count - len(others), eta), others])


def _require_eta_as_factor(likelihood: Likelihood, concept: Concept) -> None:
    """A fit without a given eta takes it into the rewards, which needs only their product to count."""
    _, solver, solution, _ = likelihood.start.states[0]
    rewards = solution.rewards * 2 / max(float(np.abs(solution.rewards).max()), 1e-300)
    plain, scaled = (solver.solve(rewards / eta, (eta,) * solver.game.players) for eta in (1.0, 3.0))
    if not np.allclose(plain.policies, scaled.policies, rtol=0, atol=1e-8):
        raise ValueError(
            f"under the concept {concept.name!r}, play depends on more than eta times the rewards, so "
            "eta cannot be left out or estimated; give eta=, and make a precision one of its parameters"
        )


def _on_policy(
    likelihood: Likelihood,
    data: Rollouts,
    settings: Settings,
    clusters: Clusters | None,
    thin: list[TransitionCounts],
) -> OnPolicy | None:
    """The regression on the moves alone, if it is valid. If not, `thin` transitions are refused."""
    term, *others = likelihood.terms
    if others or settings.outcome or settings.free or settings.by:
        cause = "the estimator for sparse transitions supports no pooled fit, by=, outcome= or free="
    elif type(term.solver) is not MarkovSolver or not isinstance(term.reward_model, LinearRewards):
        cause = "the estimator for sparse transitions needs linear rewards and concept='regularised'"
    elif not (cause := (found := OnPolicy(term, data, clusters)).refusal()):
        return found
    if thin:
        raise thin[0].refusal(cause)
    return None


def _thin_opponents(games: Sequence[Game], data: Sequence[Rollouts], seat: int) -> dict[int, Pair[Floats]]:
    """Both seats' counts in each game where the opponent of `seat` needs a model."""
    tables = (plays.counts(game) for game, plays in zip(games, data, strict=True))
    return {i: pair for i, pair in enumerate(tables) if is_thin(pair[1 - seat])}


def _transition_counts(game: Game, data: Rollouts, settings: Settings) -> TransitionCounts | None:
    """The observed transitions, where they are to be estimated."""
    if not isinstance(game, SimultaneousGame):
        if settings.transitions not in (None, "known") or settings.seat is not None:
            raise ValueError("seat= and estimated transitions are for Markov games; a tree is fitted jointly")
        return None
    is_known = settings.transitions == "known" or not (settings.transitions or game.lacks_transitions)
    if is_known or not game.dynamic:
        return None
    data.counts(game)  # checks the indices
    moves = count_transitions(game, data)
    if not game.zero_sum and (thin := len(moves.thin)):
        raise ValueError(
            f"the game's transitions are unknown, and {thin:,} combinations of state and joint action have "
            f"fewer than {THIN} observed transitions, which is too few to estimate them in a general-sum "
            "game. Give the game its transitions (--transition-table), or use inverse.fit_model_free"
        )
    return moves


def _observe(
    game: Game,
    data: Rollouts,
    settings: Settings,
    concept: Concept,
    moves: TransitionCounts | None,
    values: Floats | None,
) -> tuple[Solver, Counts, dict[str, Nuisance]]:
    """The solver for `game`, the counts that it is to explain, and what else is estimated."""
    tables, nuisances, kernel = list(data.counts(game)), dict[str, Nuisance](), None
    if moves is not None and settings.transitions == "ridge":
        nuisances["transitions"] = ridge = Ridge(moves, settings.penalty)
        kernel = ridge.kernel()
    elif moves is not None:
        kernel, nuisances["transitions"] = counted(moves, extreme_states(moves.game, values))
    opponent = None if settings.seat is None else 1 - settings.seat
    solver = (concept if settings.opponent_entropy else NAMED["discrete_choice"]).solver(
        game, kernel, opponent
    )
    solver = population_solver(game) if MARKET in game.contexts else solver
    if opponent is not None:
        nuisances["opponent"] = _opponent(game, data, tables[opponent], opponent)
        tables[opponent] = np.zeros_like(tables[opponent])
    if settings.outcome:
        nuisances["outcome"] = outcome_model(game, data)
    counts = Counts(solver, tables)
    if not counts.values.any():
        who = "any seat" if settings.seat is None else game.seat_names[settings.seat]
        raise ValueError(f"the plays hold no action of {who}, so there is nothing to fit")
    return solver, counts, nuisances


def _opponent(game: Game, data: Rollouts, counts: Floats, seat: int) -> Nuisance:
    if not counts.any():
        raise ValueError(
            f"seat={1 - seat} responds to the observed play of {game.seat_names[seat]}, who was never seen"
        )
    legal = np.broadcast_to(game.legal[seat], counts.shape)
    guess = legal * (counts.sum(axis=0) + 1)

    def plays() -> sparse.csr_array:
        entries, (rows, cells) = np.full(len(data), -1), data.decisions(game, seat)
        entries[rows] = cells
        return indicator(entries, counts.size)

    return Frequencies(counts.ravel(), np.arange(counts.size) // counts.shape[-1], guess.ravel(), plays)
