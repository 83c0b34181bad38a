"""The `Solver` of a concept that is given by its `log_policies`."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from ...envs.checks import Floats, Ints, affordable
from ...envs.game import Game
from ..differences import derivative
from ..jit import readonly
from ..solvers._kinds import policy_solver
from ..solvers.base import MAX_ITERATIONS, Gradient, Solution, Solver
from . import _differences as differences
from ._outputs import Inputs, Methods, NotFiniteError, call, log_policies, policy_shaped, real
from ._parameters import as_value, parameter_values

T = TypeVar("T")
#: A concept's own derivative is refused if finite differences contradict it by this share of their size.
DERIVATIVE_TOLERANCE = 1e-3


class ConceptSolver(Solver):
    """Calls a concept on a game whose true weights are hidden. Solutions have NaN for values and residual.

    Args:
        own_methods: Those of "jvp" and "vjp" that the concept overrides.
    """

    def __init__(self, concept: Methods, game: Game, own_methods: set[str]) -> None:
        self._policies = policy_solver(game)  # for all that depends on the policies alone
        self.concept, self.game, self.size = concept, game, self._policies.size
        self.has_fast_vjp = "vjp" in own_methods
        self._shown = game.replace(weights=None) if game.features.shape[-1] else game
        self._parameters = parameter_values(concept.name, concept.parameters)
        self._altered = frozenset[str]()
        #: The methods that have yet to show that they work. Copies share this set.
        self._unproven = {"log_policies"} | own_methods

    def altered(self, **inputs: Floats) -> Self:
        other = copy.copy(self)
        other._altered, other._parameters = self._altered | inputs.keys(), dict(self._parameters)
        for name, value in inputs.items():
            if name == "discount" and self.game.simultaneous:
                other._shown = self._shown.replace(discount=value.item())
                other._policies = self._policies.altered(discount=value)
            elif name in self._parameters:
                other._parameters[name] = as_value(value, self.concept.parameters[name])
            else:
                raise ValueError(f"the concept {self.concept.name!r} has no input {name!r} in this game")
        return other

    def game_inputs(self) -> dict[str, Floats]:
        return self._policies.game_inputs()

    def split(self, flat: Floats) -> tuple[Floats, ...]:
        return self._policies.split(flat)

    def solve(
        self,
        rewards: Floats,
        eta: tuple[float, ...],
        start: Solution | None = None,
        limit: int = MAX_ITERATIONS,
    ) -> Solution:
        at, untried = self._inputs(rewards, eta), "log_policies" in self._unproven
        try:
            logs = self._flat(log_policies(self.concept, at))
        except NotFiniteError as error:
            # A search can step back from an overflow, but not from one at the first point that it tries.
            if untried:
                raise ValueError(str(error)) from error.__cause__
            raise
        if untried and not np.allclose(logs, self._flat(log_policies(self.concept, at)), 1e-9, 1e-9):
            raise ValueError(
                f"{self.concept.name}.log_policies gave two answers to the same arguments; if it draws "
                "random numbers, seed them afresh in each call"
            )
        self._unproven.discard("log_policies")
        values = np.full((self.game.steps, 1), math.nan)
        return Solution(rewards, eta, logs, values, math.nan, math.nan)

    def map_jacobian(
        self,
        solution: Solution,
        features: Floats,
        columns: Ints,
        task: Callable[[slice, Floats], T],
        with_eta: bool = False,
    ) -> list[T]:
        count = int(columns.max(initial=-1)) + 1
        players, at = self.game.players, self._inputs(solution.rewards, solution.eta)
        affordable(f"the Jacobian of {self.concept.name}", 8.0 * self.size * (count + players))
        slopes, table = self._own(features), np.zeros((self.size, count + players * with_eta))
        steps = max(slopes.shape[1], len(columns), at.rewards.shape[1])
        at = at._replace(rewards=np.broadcast_to(at.rewards, (players, steps, *self.game.cells)))
        for j in np.unique(columns):
            change = np.zeros(at.rewards.shape)
            for h, k in np.argwhere(np.broadcast_to(columns == j, (steps, columns.shape[1]))):
                change[:, h] += slopes[:, min(h, slopes.shape[1] - 1), ..., k]
            table[:, j] = self._jvp(at, rewards=change)
        for player in range(players * with_eta):
            table[:, count + player] = self._jvp(at, eta=at.eta * np.eye(players)[player])
        return [task(slice(0, self.size), table)]

    def input_jacobian(self, solution: Solution, name: str) -> Floats:
        at = self._inputs(solution.rewards, solution.eta)
        if name != "discount":
            parameter = self.concept.parameters[name]
            units = np.eye(np.size(parameter.start))
            return np.column_stack([self._jvp(at, **{name: as_value(unit, parameter)}) for unit in units])

        def moved(discount: float) -> Floats:
            return differences.joined(self.concept, at._replace(game=at.game.replace(discount=discount)))

        what = f"{self.concept.name}.log_policies, in the discount,"
        slope = derivative(what, moved, at.game.discount, 1.0, (0.0, 1.0))
        return self._flat(differences.by_player(slope, at))[:, None]

    def vjp(self, solution: Solution, cotangent: Floats) -> Gradient:
        at = self._inputs(solution.rewards, solution.eta)
        given = np.where(solution.log_policies > -np.inf, cotangent.reshape(-1), 0.0)
        self._compare_with_differences("vjp", at)
        found = self._gradients(at, given)
        inputs = {name: found[name].ravel() for name in self._altered - {"discount"}}
        if "discount" in self._altered:
            inputs["discount"] = given @ self.input_jacobian(solution, "discount")
        own = found["rewards"]
        return Gradient(own[0] - own[1] if self.game.zero_sum else own, tuple(found["eta"] * at.eta), inputs)

    def payoff(self, policies: Sequence[Floats], rewards: Floats) -> float:
        return self._policies.payoff(policies, rewards)

    def best_response(
        self, rewards: Floats, seat: int, policies: Sequence[Floats], eta: float | None = None
    ) -> tuple[Floats, float]:
        return self._policies.best_response(rewards, seat, policies, eta)

    def respond(
        self,
        rewards: Floats,
        seat: int,
        opponent: Floats,
        eta: tuple[float, ...] | None,
        opponent_entropy: bool = True,
    ) -> tuple[Floats, float]:
        return self._policies.respond(rewards, seat, opponent, eta, opponent_entropy)

    def visits(self, policies: Sequence[Floats]) -> tuple[Floats, ...]:
        return self._policies.visits(policies)

    def _inputs(self, rewards: Floats, eta: tuple[float, ...]) -> Inputs:
        return Inputs(self._shown, self._own(rewards), np.array(eta, float), self._parameters)

    def _own(self, rewards: Floats) -> Floats:
        """Each player's own part of a solver's `rewards`."""
        return np.stack([rewards, -rewards]) if self.game.zero_sum else rewards

    def _flat(self, tables: Sequence[Floats]) -> Floats:
        flat = np.empty(self.size)
        for view, table in zip(self.split(flat), tables, strict=True):
            view[...] = table
        return flat

    def _jvp(self, at: Inputs, /, **changes: Any) -> Floats:
        self._compare_with_differences("jvp", at)
        return self._changes(at, changes)

    def _changes(self, at: Inputs, changes: Mapping[str, Any]) -> Floats:
        """The concept's checked `jvp`, with no change in the inputs that `changes` leaves out."""
        source, game = f"{self.concept.name}.jvp", self.game
        changes = {name: changes.get(name, 0.0 * value) for name, value in _by_name(at).items()}
        tables = policy_shaped(source, game, call(self.concept, "jvp", at, changes))
        played = [legal & game.live_points(player)[:, None] for player, legal in enumerate(game.legal)]
        flat = self._flat([np.where(mask, table, 0.0) for mask, table in zip(played, tables, strict=True)])
        if not np.isfinite(flat).all():
            raise NotFiniteError(f"{source} gave a derivative that is not finite")
        return flat

    def _gradients(self, at: Inputs, cotangent: Floats) -> dict[str, Floats]:
        """The concept's checked `vjp`."""
        source, given = f"{self.concept.name}.vjp", cotangent.copy()
        for player, view in enumerate(self.split(given)):
            view *= self.game.legal[player] & self.game.live_points(player)[:, None]
        found, needed = call(self.concept, "vjp", at, self.split(readonly(given))), _by_name(at)
        if not (isinstance(found, Mapping) and found.keys() >= needed.keys()):
            raise ValueError(f"{source} must give a dict with the keys {', '.join(map(repr, needed))}")
        gradients = {name: real(source, found[name]) for name in needed}
        for name, gradient in gradients.items():
            if gradient.shape != (shape := np.shape(needed[name])):
                raise ValueError(f"{source} gave {name!r} the shape {gradient.shape}; it must be {shape}")
            if not np.isfinite(gradient).all():
                raise NotFiniteError(f"{source} gave a gradient in {name!r} that is not finite")
        return gradients

    def _compare_with_differences(self, method: str, at: Inputs) -> None:
        """Try a concept's own `method` once, in a random direction of each input."""
        if method not in self._unproven:
            return
        rng = np.random.default_rng(0)
        free = at.rewards.shape[1:] if self.game.zero_sum else at.rewards.shape
        if not at.rewards.any():  # A fit starts from here, where many mistakes would not show.
            at = at._replace(rewards=self._own(rng.normal(size=free) / at.eta.max()))
        for name, value in _by_name(at).items():
            if name == "rewards":  # Each moves in proportion, and so does not cross a kink at 0.
                change = value * rng.normal(size=free) / np.abs(value).max()
            else:
                change = rng.normal(size=np.shape(value))[()]
            expected = self._flat(differences.jvp(self.concept, at, {name: change}))
            if method == "jvp":
                gap = np.linalg.norm(self._changes(at, {name: change}) - expected)
            else:
                cotangent = rng.normal(size=self.size)
                gap = abs(np.vdot(self._gradients(at, cotangent)[name], change) - cotangent @ expected)
            if gap > DERIVATIVE_TOLERANCE * (size := np.linalg.norm(expected)) + 1e-7 * math.sqrt(self.size):
                raise ValueError(
                    f"{self.concept.name}.{method} disagrees with finite differences of its log_policies in "
                    f"{name!r}, by {gap:.3g} where they are {size:.3g}; correct it, or remove it"
                )
        self._unproven.discard(method)


def _by_name(at: Inputs) -> dict[str, Any]:
    return {"rewards": at.rewards, "eta": at.eta, **at.parameters}
