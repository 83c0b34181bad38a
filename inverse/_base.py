"""What every estimator with intervals returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from numpy.typing import ArrayLike

from ..agents.equilibrium import Equilibrium, solve
from ..agents.jit import readonly
from ..envs.archive import FilePath
from ..envs.checks import Floats, Pair
from ..envs.game import Game
from ..envs.rollouts import Rollouts
from ._display._summary import WEIGHTS, Words, described, summarise
from ._display._tables import as_dict, as_frame, as_html, write_csv
from ._identify import Identification
from ._inference._diagnostics import Diagnostics
from ._inference._inference import Inference
from ._model._settings import Settings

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
    """Estimates with intervals, and the tables, plots and report that show them."""

    _inference: Inference
    _tables: dict[tuple[float, float], tuple[Estimate, ...]] = field(default_factory=dict, init=False)

    _words: ClassVar[Words] = WEIGHTS

    @abstractmethod
    def _estimates(self, level: float, dispersion: float) -> list[Estimate]:
        """A row for each of `names`, then for eta and the discount if estimated, then the derived ones.

        Each threshold is at least `dispersion` times chi-squared.
        """

    @abstractmethod
    def _true_values(self, truth: ArrayLike) -> dict[str, float]:
        """What each row of `estimates` would be if the parameters were `truth`."""

    @property
    def _warnings(self) -> tuple[str, ...]:
        """What this estimator adds to the warnings that lead every summary."""
        return self._inference.model.warnings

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

    @property
    @abstractmethod
    def identification(self) -> Identification:
        """What these plays can reveal."""

    @property
    @abstractmethod
    def game(self) -> Game:
        """The game with what was estimated filled in."""

    @cached_property
    def equilibrium(self) -> Equilibrium:
        """The QRE of `game` at the fitted eta."""
        return solve(self.game, self._inference.model.eta(self._inference.maximum.best))

    @property
    def policies(self) -> Pair[Floats]:
        """The fitted play in `game`: its QRE, or with `seat=` a response and the opponent's play."""
        state = self._inference.maximum.best.states[0]
        return state.solver.split(readonly(state.solution.policies))

    def estimates(self, level: float = 0.95) -> tuple[Estimate, ...]:
        """Every estimate with its interval, then the identified combinations that are not single weights."""
        return self._table(level, 0.0)

    def sensitivity(self, level: float = 0.95) -> tuple[Estimate, ...]:
        """`estimates`, with the range that each would have if the model's misfit were noise.

        It shows how much could hang on what a rejected model leaves out. It does not shrink with more plays,
        and is no confidence interval. If the model is not rejected, it is the interval.
        """
        return self._table(level, self.diagnostics.dispersion if self.diagnostics.rejected else 0.0)

    def _table(self, level: float, dispersion: float) -> tuple[Estimate, ...]:
        if (level, dispersion) not in self._tables:
            self._tables[level, dispersion] = tuple(self._estimates(level, dispersion))
        return self._tables[level, dispersion]

    def summary(self, level: float = 0.95) -> str:
        """The findings as text."""
        return summarise(self, level)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The findings as plain JSON values. An end or an estimate that the data do not bound is None.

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
        """The estimates with their intervals. `truth` marks the true weights, parameters or eta."""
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
            (game, block.solver.split(block.counts), block.solver.split(state.solution.policies))
            for game, block, state in zip(model.games, model.likelihood.blocks, states, strict=True)
        ]

    def _sections(self, level: float) -> tuple[list[Estimate], Estimate | None, list[Estimate]]:
        """`estimates` taken apart: the weights, eta if it is estimated, and the identified combinations."""
        rows, count = list(self.estimates(level)), len(self.names)
        eta = rows.pop(count) if self._inference.model.likelihood.positive is not None else None
        return rows[:count], eta, rows[count + bool(self.settings.free) :]

    def _discount(self, level: float) -> Estimate | None:
        """The row of the discount, if it is estimated."""
        at = self._inference.model.likelihood.discount
        return None if at is None else self.estimates(level)[at]

    def _described(self, kind: str, values: Floats, hidden: int) -> str:
        """The `repr` of a fit of several numbers."""
        shown = ", ".join(described(self, values)[:8])
        free = f"; {hidden} direction(s) not identified" * bool(hidden)
        rejected = "; model rejected" * self.diagnostics.rejected
        return f"<{kind}: {shown}{', ...' * (len(self.names) > 8)}{free}{rejected}>"
