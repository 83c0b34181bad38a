"""The results of `fit` and `fit_eta`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..agents._jit import readonly
from ..agents._solve import Equilibrium, solve
from ..envs._archive import FilePath
from ..envs._checks import Eta, Floats, Pair, numbers
from ..envs._game import Game
from ..envs._rollouts import Rollouts
from ._contrasts import Contrast, coefficients
from ._core._diagnostics import Diagnostics
from ._core._inference import Inference
from ._core._model import Settings
from ._core._search import weight_directions
from ._core._statistics import Test
from ._display._summary import summarise
from ._display._tables import as_dict, as_frame, as_html, write_csv
from ._feasible._counterfactual import Counterfactual, counterfactual, places, play
from ._feasible._region import LikelihoodSet
from ._feasible._sets import Extreme, FeasibleSet
from ._identify import Identification, identification

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Estimate(NamedTuple):
    """One row of a result's table. Where it is not `identified`, `estimate` is one value among many."""

    name: str
    estimate: float
    low: float
    high: float
    identified: bool


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """What fits of weights and of eta share."""

    _inference: Inference
    _tables: dict[float, tuple[Estimate, ...]] = field(default_factory=dict, init=False)

    @abstractmethod
    def _estimates(self, level: float) -> list[Estimate]: ...

    @property
    def settings(self) -> Settings:
        """The options that the fit was made with."""
        return self._inference.model.settings

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each weight, in flat order; per-step weights are `feature[step]`."""
        return self._inference.model.names

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know about how the plays were read and the transitions estimated."""
        return self._inference.model.notes

    @property
    def diagnostics(self) -> Diagnostics:
        return self._inference.diagnostics

    @property
    def log_likelihood(self) -> float:
        """The sum of the log-probabilities of the observed actions."""
        pairs = zip(self._inference.model.likelihood.blocks, self._inference.maximum.best.states, strict=True)
        return sum(block.log_likelihood(state) for block, state in pairs)

    @cached_property
    def identification(self) -> Identification:
        """What these plays can reveal, in the features' names."""
        maximum = self._inference.maximum
        return identification(self._inference.model, maximum.best, maximum.null)

    @cached_property
    def games(self) -> tuple[Game, ...]:
        """Each game with what was estimated filled in: weights, and transitions."""
        model = self._inference.model
        return tuple(model.game(self._inference.maximum.best, i) for i in range(len(model.games)))

    @property
    def game(self) -> Game:
        """The fitted game; of a pooled fit, the first."""
        return self.games[0]

    @cached_property
    def equilibrium(self) -> Equilibrium:
        """The QRE of `game` at the fitted eta."""
        return solve(self.game, self._inference.model.eta(self._inference.maximum.best))

    @property
    def policies(self) -> Pair[Floats]:
        """The fitted play in `game`: its QRE, or with `seat=` a response and the opponent's play."""
        state = self._inference.maximum.best.states[0]
        return state.engine.split(readonly(state.solution.policies))

    def estimates(self, level: float = 0.95) -> tuple[Estimate, ...]:
        """Every estimate with its interval, then the identified combinations that are not single weights."""
        if level not in self._tables:
            self._tables[level] = tuple(self._estimates(level))
        return self._tables[level]

    def summary(self, level: float = 0.95) -> str:
        """The findings as text."""
        return summarise(self, level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The findings as plain JSON values. An end that the data do not bound is None.

        `eta_status` is "given", "assumed" (1, so that weights are in units of 1 / eta) or "estimated";
        or else "infinite" or "unidentified", and then `eta` is None.
        """
        return as_dict(self, level)

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """`estimates` as a data frame indexed by name."""
        return as_frame(self, level)

    def to_csv(self, path: FilePath, level: float = 0.95) -> None:
        """Write `to_frame` for a spreadsheet: labels stay text, and an infinite number is an empty cell."""
        write_csv(self.to_frame(level), path)

    def play(self) -> "pd.DataFrame":
        """Observed and fitted shares: a row for each legal action of each decision point that was visited."""
        from ._display._play import play_frame

        return play_frame(self)

    def plot(self, truth: ArrayLike | None = None, level: float = 0.95) -> "Figure":
        """The estimates with their intervals. `truth` marks the true weights, or the true eta."""
        from ._display._plots import plot_estimates

        return plot_estimates(self, level, truth)

    def plot_play(self) -> "Figure":
        """Observed against fitted play."""
        from ._display._plots import plot_play

        return plot_play(self)

    def report(
        self,
        path: FilePath,
        level: float = 0.95,
        *,
        title: str | None = None,
        command: str | Sequence[str] | None = None,
        inputs: FilePath | Iterable[FilePath] = (),
    ) -> None:
        """Write the findings as one self-contained HTML page.

        Args:
            command: The command line that repeats the fit, as text or as its arguments.
            inputs: Files, folders or patterns; the page gives each file's name, size and SHA-256.
        """
        from ._display._report import write_report

        write_report(self, path, level, title, command, inputs)

    def save(self, path: FilePath) -> None:
        """Save to an `.npz` archive for `read_fit`. An earlier file stays until this one is whole."""
        from ._storage import write_fit

        write_fit(self, path)

    def test_equal_etas(self) -> Test:
        """The likelihood-ratio test that both seats have the same eta."""
        return self._inference.test_equal_etas()

    def __str__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return as_html(self)

    @property
    def _scaled_by_eta(self) -> bool:
        """Whether eta was taken to be 1, so that the weights are in units of 1 / eta."""
        return self.settings.eta is None and self._inference.model.likelihood.positive is None

    @property
    def _inputs(self) -> list[tuple[Game, Rollouts]]:
        """Each game and its plays, as they were given."""
        return list(zip(self._inference.model.games, self._inference.model.data, strict=True))

    @property
    def _play(self) -> list[tuple[Game, Pair[Floats], Pair[Floats]]]:
        """Each game, with the counts that were fitted and the fitted policies."""
        model, states = self._inference.model, self._inference.maximum.best.states
        return [
            (game, block.engine.split(block.counts), block.engine.split(state.solution.policies))
            for game, block, state in zip(model.games, model.likelihood.blocks, states, strict=True)
        ]

    def _sections(self, level: float) -> tuple[list[Estimate], Estimate | None, list[Estimate]]:
        """`estimates` taken apart: the weights, eta if it is estimated, and the identified combinations."""
        rows, count = list(self.estimates(level)), len(self.names)
        eta = rows.pop(count) if len(rows) > count and rows[count].name == "eta" else None
        return rows[:count], eta, rows[count:]

    def _eta_estimate(self, level: float, value: float) -> Estimate:
        function = self._inference.model.eta_function
        free = self._inference.maximum.null.leaves_free(function.row)
        return Estimate("eta", value, *self._inference.interval(function, level), not free)


@dataclass(frozen=True, eq=False, repr=False)
class EtaFit(Result):
    """The precision of play in a game whose rewards are known."""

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

    def __repr__(self) -> str:
        return f"<EtaFit: eta {f'{self.eta:.5g}' if self.identified else 'not identified'}>"


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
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

        Features are matched by name. Eta, and transitions that `game` lacks, are the fit's.
        """
        return play(game, places(game, self._inference.model.features, self.weights.shape), self._member, eta)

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
        return counterfactual(self.feasible_set(level, radius), self._member, game, at, eta)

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

    def __repr__(self) -> str:
        shown = ", ".join(
            f"{name} {value:.4g}" for name, value in zip(self.names[:8], self.weights.ravel(), strict=False)
        )
        hidden = f"; {len(self.unidentified)} direction(s) not identified" if len(self.unidentified) else ""
        rejected = "; model rejected" * self.diagnostics.rejected
        return f"<Fit: {shown}{', ...' * (len(self.names) > 8)}{hidden}{rejected}>"
