"""A likelihood, with what it was built from and what its parameters mean."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from ...agents.concepts.base import Concept, Parameter
from ...agents.concepts.named import is_named
from ...agents.solvers.markov import MarkovSolver
from ...envs.checks import Floats
from ...envs.game import Game
from ...envs.rollouts import Rollouts
from .._equilibria._selection import best_equilibrium
from .._inputs._outcomes import MeanOutcomes
from .._inputs._transitions import as_probabilities, ridge_warnings
from .._likelihood._game import ETA_RATIO
from .._likelihood._grouped_rewards import GroupedRewards
from .._likelihood._joint import Likelihood, Point
from .._likelihood._nonlinear_rewards import NonlinearRewards
from .._likelihood._parameters import Parameters
from .._optimiser._functions import Function, LinearFunction, positive
from .._optimiser._search import Maximum, maximise
from .._statistics._clusters import Clusters
from ._groups import Groups
from ._on_policy import OnPolicy
from ._outcome_starts import outcome_starts
from ._settings import Settings
from ._weights import Weights

RESTARTS = 4


@dataclass(frozen=True, eq=False)
class Problem:
    """What is to be estimated.

    Attributes:
        counted: For each game, whether its transitions are estimated from the plays.
        on_policy: The regression that stands in for the likelihood, where those would be too thin.
        doubts: Why a saved fit would be refused if it were new.
        groups: Those that each have an eta, if there are several.
        restarts: Random starts of the search, where the rewards or the concept are a user's own.
    """

    likelihood: Likelihood
    weights: Weights
    concept: Concept
    games: tuple[Game, ...]
    data: tuple[Rollouts, ...]
    settings: Settings
    counted: tuple[bool, ...]
    notes: tuple[str, ...]
    clusters: Clusters | None = None
    on_policy: OnPolicy | None = None
    doubts: tuple[str, ...] = ()
    groups: Groups | None = None
    restarts: int = RESTARTS

    def maximise(self) -> Maximum:
        """The maximum of the likelihood; among equally good points, that with the least weights."""
        is_standard = self.nonlinear is None and is_named(self.concept)
        search = partial(
            maximise,
            choose=self.weights.least_norm,
            guesses=outcome_starts(self.likelihood, self.outcomes),
            restarts=None if is_standard else self.restarts,
            may_jump=self.may_jump,
        )
        if any(term.has_choice for term in self.likelihood.terms):
            found = best_equilibrium(self.likelihood, self.settings, search)
        else:
            found = search(self.likelihood)
        are_infinite = (
            self.weights.has_no_scale(found.best) and found.best.size > 1e-6
        )  # eta times them is not 0
        return replace(found, at_infinity=True) if are_infinite else found

    @cached_property
    def others(self) -> dict[str, Function]:
        """What is estimated besides the weights, by name: eta, the discount, and a concept's parameters."""
        parameters = self.likelihood.parameters
        named = list(zip(parameters.names, np.eye(len(parameters)), strict=True))[self.weights.count :]
        return {name: LinearFunction.within(parameters, row) for name, row in named}

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """What must lead a summary: the `doubts` about a saved fit, and failed tests of the transitions."""
        parts = (term.nuisances.get("transitions") for term in self.likelihood.terms)
        return self.doubts + tuple(text for part in parts for text in ridge_warnings(part))

    @property
    def may_jump(self) -> bool:
        """Whether the concept has several equilibria, between which the fitted play could jump."""
        return self.concept.name in ("discrete_choice", "agent")

    @property
    def nonlinear(self) -> NonlinearRewards | None:
        """The reward model, if it is a user's."""
        model = self.likelihood.terms[0].reward_model
        return model if isinstance(model, NonlinearRewards) else None

    @property
    def grouped(self) -> GroupedRewards | None:
        """The first game's reward model, if there are several etas."""
        model = self.likelihood.terms[0].reward_model
        return model if isinstance(model, GroupedRewards) else None

    @property
    def outcomes(self) -> list[MeanOutcomes]:
        """Each game's mean outcomes, where they are estimated."""
        parts = (term.nuisances.get("outcome") for term in self.likelihood.terms)
        return [part for part in parts if isinstance(part, MeanOutcomes)]

    def eta(self, point: Point, index: int = 0) -> tuple[float, ...] | None:
        """Each seat's eta in game `index`; None if that differs from group to group."""
        scale = self.weights.scale(point)
        if self.grouped is not None:
            if not self.grouped.are_seats:
                return None
            scale = max(
                self.grouped.etas(point.theta).mean(),
                positive(point, self.weights.count) / len(self.games[0].seats),
            )
        return tuple(float(scale * eta) for eta in point.states[index].solution.eta)

    def concept_values(self, point: Point) -> dict[str, Any]:
        """The concept's own parameters at `point`, as `agents.solve` takes them."""
        values = self.likelihood.parameters.split(point.theta)
        return {
            name: values[name].reshape(np.shape(own.start)) for name, own in self.concept.parameters.items()
        }

    def discount(self, point: Point) -> float:
        """The first game's, or the estimate."""
        return self.others["discount"](point) if self.settings.free else self.games[0].discount

    def transitions(self, point: Point, index: int = 0) -> sparse.csr_array | None:
        """The transitions of game `index` at `point`, if they are estimated."""
        solver = point.states[index].solver
        if not (self.counted[index] and isinstance(solver, MarkovSolver)):
            return None
        return as_probabilities(solver.transitions())

    def outcome_shift(self, point: Point, index: int = 0) -> Floats | None:
        """The mean outcomes of game `index` at `point` less the plain means, if they are estimated."""
        if not self.settings.outcome:
            return None
        term, x = self.likelihood.terms[index], point.x[self.likelihood.pieces[index]]
        return term.outcome_shift(x).reshape(self.games[index].features.shape[:-1])

    def game(self, point: Point, index: int = 0) -> Game:
        """Game `index` at `point`, with all that is estimated filled in."""
        game, term, changes = self.games[index], self.likelihood.terms[index], dict[str, Any]()
        if self.nonlinear is not None:
            changes |= _as_known(game, self.nonlinear.rewards(term.reward_values(point.theta)))
        elif self.weights.count:
            weights = self.weights.at(point)[term.linear.columns]
            changes["weights"] = weights if self.settings.per_step else weights[0]
        if (shift := self.outcome_shift(point, index)) is not None and game.known_reward is not None:
            changes["known_reward"] = game.known_reward + shift
        if self.counted[index]:
            changes["transitions"] = self.transitions(point, index)
        if self.settings.free:
            changes["discount"] = self.discount(point)
        return game.replace(**changes) if changes else game

    def with_eta_ratio(self, near: Point) -> "Problem":
        """A wider problem that starts at `near`, and whose last parameters are log(eta_i / eta_0)."""
        if self.on_policy is not None:
            raise ValueError(
                "the transitions are too sparse for the likelihood-ratio test of equal etas; "
                "use the score test in fit.diagnostics.etas"
            )
        if len({game.players for game in self.games}) > 1:
            raise ValueError("the test of equal etas needs games with the same number of players")
        ratios = np.zeros(self.games[0].players - 1)
        parameters = Parameters(self.likelihood.parameters.blocks | {ETA_RATIO: Parameter(ratios)})
        terms = [replace(term, parameters=parameters) for term in self.likelihood.terms]
        return replace(
            self,
            likelihood=Likelihood(terms, np.append(near.shrunk_to(10.0), ratios)),
            weights=replace(self.weights, parameters=parameters),
            settings=replace(self.settings, assume_simultaneous=True),
        )


def _as_known(game: Game, rewards: Floats) -> dict[str, Any]:
    """The changes that give `game` these rewards, whose first axis is of length 1 or H."""
    if len(rewards) > 1:  # a feature for each step
        features, weights, known = np.moveaxis(rewards, 0, -1), np.eye(len(rewards)), None
    else:
        features, weights, known = np.zeros((*game.features.shape[:-1], 0)), None, rewards[0]
    return {"features": features, "weights": weights, "known_reward": known, "feature_names": None}
