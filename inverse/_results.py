"""The results of `fit` and `fit_eta`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..agents.equilibrium import Equilibrium
from ..envs.archive import FilePath
from ..envs.checks import Eta, Floats, numbers, position
from ..envs.game import Game
from ._base import Estimate, Result
from ._contrasts import Contrast, coefficients, given_weights
from ._display._summary import WEIGHTS
from ._feasible._counterfactual import Counterfactual, counterfactual, lacks_transitions, places, play
from ._feasible._region import LikelihoodSet
from ._feasible._sets import Extreme, FeasibleSet
from ._identify import Identification, identification
from ._optimiser._profile import Function
from ._optimiser._search import weight_directions
from ._statistics._tests import Test


@dataclass(frozen=True, eq=False, repr=False)
class LinearResult(Result):
    """What fits of weights and of eta share."""

    @cached_property
    def identification(self) -> Identification:
        """What these plays can reveal, in the features' names."""
        maximum = self._inference.maximum
        return identification(self._inference.model, maximum.best, maximum.null)

    @cached_property
    def games(self) -> tuple[Game, ...]:
        """Each game with its estimates filled in: weights, transitions, mean outcomes and the discount."""
        model, best = self._inference.model, self._inference.maximum.best
        return tuple(self._with_outcomes(model.game(best, i), i) for i in range(len(model.games)))

    @property
    def game(self) -> Game:
        """The fitted game; of a pooled fit, the first."""
        return self.games[0]

    @property
    def discount(self) -> float:
        """The estimate, with `free="discount"`; else the game's own."""
        return self.game.discount

    def save(self, path: FilePath) -> None:
        """Save to an `.npz` archive for `read_fit`. An earlier file stays until this one is whole."""
        from ._storage import write_fit

        write_fit(self, path)

    def test_equal_etas(self) -> Test:
        """The likelihood-ratio test that both seats have the same eta."""
        return self._inference.test_equal_etas()

    def _with_outcomes(self, game: Game, index: int = 0) -> Game:
        """`game` with the fitted value of each mean outcome that it shares with game `index`.

        The actions say something about the payoffs too, so these differ from the plain means.
        """
        if not self.settings.outcome:
            return game
        model, state = self._inference.model, self._inference.maximum.best.states[index]
        means, plain = model.games[index].known_reward, model.likelihood.blocks[index].known
        assert means is not None
        if game.known_reward is None or game.known_reward.shape != means.shape:
            return game
        fitted = means + (state.known - plain)[0]  # type: ignore[operator]
        return game.replace(known_reward=np.where(game.known_reward == means, fitted, game.known_reward))

    def _interval(self, function: Function, level: float, dispersion: float = 0.0) -> tuple[float, float]:
        """The interval, where a discount that reaches the limits of its search reaches 0 or 1."""
        low, high = self._inference.interval(function, level, dispersion)
        if math.isinf(function.highest):
            return low, high
        return 0.0 if low <= function.lowest else low, 1.0 if high >= function.highest else high

    @property
    def _others(self) -> dict[str, tuple[Function, float]]:
        """What is estimated besides the weights, by name, with its estimate."""
        model, found = self._inference.model, {}
        if model.likelihood.positive is not None:
            found["eta"] = model.eta_function, self.eta  # type: ignore[attr-defined]
        if model.likelihood.discount is not None:
            found["discount"] = model.discount_function, self.discount
        return found

    def _other_estimates(self, level: float, dispersion: float) -> list[Estimate]:
        null = self._inference.maximum.null
        return [
            Estimate(
                name, value, *self._interval(function, level, dispersion), not null.leaves_free(function.row)
            )
            for name, (function, value) in self._others.items()
        ]


@dataclass(frozen=True, eq=False, repr=False)
class EtaFit(LinearResult):
    """The precision of play in a game whose rewards are known."""

    _words = WEIGHTS._replace(subject="Precision eta")

    @property
    def eta(self) -> float:
        """The estimate: 0 for play no better than chance, inf for play that fits Nash best."""
        infinite = self.diagnostics.at_infinity and self.identified
        return math.inf if infinite else float(self._inference.maximum.best.theta[0])

    @property
    def identified(self) -> bool:
        """False where every eta gives the same play, so that `eta` is an arbitrary value."""
        return not self._inference.maximum.null.leaves_free(self._inference.model.eta_function.row)

    def interval(self, name: str | float = "eta", level: float = 0.95) -> tuple[float, float]:
        """The hull of the profile-likelihood set for "eta", or for an estimated "discount".

        The level may stand first, as in `interval(0.9)`.
        """
        name, level = (name, level) if isinstance(name, str) else ("eta", name)
        row = self.estimates(level)[position("estimate", name, list(self._others))]
        return row.low, row.high

    def _estimates(self, level: float, dispersion: float) -> list[Estimate]:
        return self._other_estimates(level, dispersion)

    def _true_values(self, truth: ArrayLike) -> dict[str, float]:
        if np.ndim(truth):
            raise ValueError(f"truth has shape {np.shape(truth)}; for a fit of eta it must be one number")
        return {"eta": float(numbers("truth", truth))}

    def __repr__(self) -> str:
        return f"<EtaFit: eta {f'{self.eta:.5g}' if self.identified else 'not identified'}>"


@dataclass(frozen=True, eq=False, repr=False)
class Fit(LinearResult):
    """Reward weights recovered from play."""

    @property
    def weights(self) -> Floats:
        """(d,), or (H, d) for a per-step fit. Along unidentified directions they have the least norm."""
        return self._inference.model.weights(self._inference.maximum.best)

    @property
    def eta(self) -> Any:
        """As given; or the estimate, where a known reward fixes the scale; or else 1."""
        positive = self._inference.model.likelihood.positive
        if positive is not None:
            return float(self._inference.maximum.best.theta[positive])
        return 1.0 if self.settings.eta is None else self.settings.eta

    @property
    def unidentified(self) -> Floats:
        """(k, number of weights): orthonormal directions that the plays cannot reveal."""
        maximum = self._inference.maximum
        return weight_directions(maximum.best, maximum.null.here, len(self.names))

    def interval(self, c: Contrast, level: float = 0.95) -> tuple[float, float]:
        """(low, high) for sum(c * weights): the hull of its profile-likelihood set.

        `c` may also be a weight's name, a mapping from names to coefficients, or "eta" or "discount"
        where those are estimated. An end that the data do not bound is infinite. If the model is rejected,
        the interval is for the best-fitting weights.
        """
        model = self._inference.model
        if isinstance(c, str) and c in self._others and c not in self.names:
            return self._interval(self._others[c][0], level)
        return self._inference.interval(model.function(coefficients(c, self.names, model.shape)), level)

    def feasible_set(self, level: float = 0.95, radius: float | None = None) -> FeasibleSet:
        """A set that holds, with probability `level`, all weights that give the true play.

        `radius` bounds the weights' Euclidean norm at each step.
        """
        return LikelihoodSet(self._inference, level, radius)

    def test(self, *restrictions: Contrast, value: float | Sequence[float] = 0.0) -> Test:
        """The likelihood-ratio test that each sum(c * weights) equals `value`, or its own entry of it.

        Restrictions that the plays cannot contradict add no degree of freedom.
        """
        model, values = self._inference.model, numbers("value", value)
        if not restrictions or values.shape not in ((), (len(restrictions),)):
            raise ValueError(
                f"there are {len(restrictions)} restrictions and {values.size} values; "
                "give one value, or one each"
            )
        functions = [model.function(coefficients(c, self.names, model.shape)) for c in restrictions]
        if not all(function.row.any() for function in functions):
            raise ValueError("a restriction has no coefficient other than 0")
        each = np.broadcast_to(values, len(functions))
        rows, rights = zip(*map(lambda f, v: f.constraint(v), functions, each), strict=True)
        return self._inference.test(np.array(rows), np.array(rights))

    def predict(self, game: Game, eta: Eta | None = None) -> Equilibrium:
        """The QRE at the fitted weights of another game, such as one with new contexts.

        Features are matched by name. Eta, transitions that `game` lacks, and the mean outcomes and the
        discount that it keeps are the fit's.
        """
        at = places(game, self._inference.model.features, self.weights.shape)
        return play(self._as_fitted(game), at, self._member, eta)

    def counterfactual(
        self,
        game: Game | None = None,
        eta: Eta | None = None,
        *,
        level: float = 0.95,
        radius: float | None = None,
    ) -> Counterfactual:
        """`predict`, with the range of play and payoff over the feasible set; by default in the same game."""
        model = self._inference.model
        if game is None:
            game = model.games[0] if model.moves[0] is None else model.games[0].replace(transitions=None)
        at = places(game, model.features, model.shape)
        if model.on_policy is not None and lacks_transitions(game):
            raise ValueError(
                "the plays give the weights, but are too few to give every state's transitions, on which the "
                "range of play depends; give the changed game its transitions"
            )
        feasible = LikelihoodSet(self._inference, level, radius)
        return counterfactual(feasible, self._member, self._as_fitted(game), at, eta)

    def _as_fitted(self, game: Game) -> Game:
        """`game`, with the estimates in place of the mean outcomes and the discount that it keeps."""
        kept = self.settings.free and game.discount == self._inference.model.games[0].discount
        return self._with_outcomes(game.replace(discount=self.discount) if kept else game)

    @property
    def _member(self) -> Extreme:
        model, best = self._inference.model, self._inference.maximum.best
        transitions = None if model.moves[0] is None else model.transitions(best)
        return Extreme(0.0, self.weights.ravel(), model.eta(best), transitions)

    def _estimates(self, level: float, dispersion: float) -> list[Estimate]:
        model, identified = self._inference.model, self.identification.identified
        rows = dict(zip(self.names, np.eye(len(self.names)), strict=True)) | identified
        table = []
        for name, row in rows.items():
            ends = self._interval(model.function(row), level, dispersion)
            table.append(Estimate(name, float(row @ self.weights.ravel()), *ends, name in identified))
        return table[: model.count] + self._other_estimates(level, dispersion) + table[model.count :]

    def _true_values(self, truth: ArrayLike) -> dict[str, float]:
        flat = given_weights("truth", truth, self.names, self.weights.shape)
        rows = dict(zip(self.names, np.eye(len(flat)), strict=True)) | self.identification.identified
        return {name: float(row @ flat) for name, row in rows.items()}

    def __repr__(self) -> str:
        return self._described("Fit", self.weights.ravel(), len(self.unidentified))
