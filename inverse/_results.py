"""The results of `fit` and `fit_eta`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..agents._solve import Equilibrium
from ..envs._archive import FilePath
from ..envs._checks import Eta, Floats, numbers
from ..envs._game import Game
from ._base import Estimate, Result
from ._contrasts import Contrast, coefficients, given_weights
from ._core._search import weight_directions
from ._core._statistics import Test
from ._display._summary import WEIGHTS
from ._feasible._counterfactual import Counterfactual, counterfactual, places, play
from ._feasible._region import LikelihoodSet
from ._feasible._sets import Extreme, FeasibleSet
from ._identify import Identification, identification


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
        """Each game with what was estimated filled in: weights, transitions and mean outcomes."""
        model, best = self._inference.model, self._inference.maximum.best
        return tuple(self._with_outcomes(model.game(best, i), i) for i in range(len(model.games)))

    @property
    def game(self) -> Game:
        """The fitted game; of a pooled fit, the first."""
        return self.games[0]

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

    def _eta_estimate(self, level: float, value: float) -> Estimate:
        function = self._inference.model.eta_function
        free = self._inference.maximum.null.leaves_free(function.row)
        return Estimate("eta", value, *self._inference.interval(function, level), not free)


@dataclass(frozen=True, eq=False, repr=False)
class EtaFit(LinearResult):
    """The precision of play in a game whose rewards are known."""

    _words = WEIGHTS._replace(subject="Precision eta")

    @property
    def eta(self) -> float:
        """The estimate: 0 for play no better than chance, inf for play that fits Nash best."""
        maximum = self._inference.maximum
        return math.inf if maximum.receding and self.identified else float(maximum.best.theta[0])

    @property
    def identified(self) -> bool:
        """False where every eta gives the same play, so that `eta` is an arbitrary value."""
        return not len(self._inference.maximum.null.here)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The hull of the profile-likelihood set for eta."""
        _, _, low, high, _ = self.estimates(level)[0]
        return low, high

    def _estimates(self, level: float) -> list[Estimate]:
        return [self._eta_estimate(level, self.eta)]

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

        `c` may also be a weight's name, a mapping from names to coefficients, or "eta" where that is
        estimated. An end that the data do not bound is infinite.
        """
        model = self._inference.model
        if (
            isinstance(c, str)
            and c == "eta"
            and c not in self.names
            and model.likelihood.positive is not None
        ):
            return self._inference.interval(model.eta_function, level)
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

        Features are matched by name. Eta, transitions that `game` lacks, and mean outcomes that it keeps
        are the fit's.
        """
        at = places(game, self._inference.model.features, self.weights.shape)
        return play(self._with_outcomes(game), at, self._member, eta)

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
        feasible = LikelihoodSet(self._inference, level, radius)
        return counterfactual(feasible, self._member, self._with_outcomes(game), at, eta)

    @property
    def _member(self) -> Extreme:
        model, best = self._inference.model, self._inference.maximum.best
        transitions = None if model.moves[0] is None else model.transitions(best)
        return Extreme(0.0, self.weights.ravel(), model.eta(best), transitions)

    def _estimates(self, level: float) -> list[Estimate]:
        inference, identified = self._inference, self.identification.identified
        rows = dict(zip(self.names, np.eye(len(self.names)), strict=True)) | identified
        table = [
            Estimate(name, float(row @ self.weights.ravel()), *self.interval(row, level), name in identified)
            for name, row in rows.items()
        ]
        if inference.model.likelihood.positive is not None:
            table.insert(len(self.names), self._eta_estimate(level, self.eta))
        return table

    def _true_values(self, truth: ArrayLike) -> dict[str, float]:
        flat = given_weights("truth", truth, self.names, self.weights.shape)
        rows = dict(zip(self.names, np.eye(len(flat)), strict=True)) | self.identification.identified
        return {name: float(row @ flat) for name, row in rows.items()}

    def __repr__(self) -> str:
        return self._described("Fit", self.weights.ravel(), len(self.unidentified))
