"""All that the summary, tables, plots and report read of a fit."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ...envs.checks import Floats
from ...envs.game import Game
from ...envs.rollouts import Rollouts
from .._identify import Identification
from .._inference._concepts import BetterConcept
from .._inference._diagnostics import Diagnostics
from .._model._settings import ModelFreeSettings, Settings
from .._statistics._tests import NOT_TESTABLE, Test
from ._regression import OutcomeRegression


@dataclass(frozen=True, kw_only=True)
class MomentDiagnostics(Diagnostics):
    """The checks of a model-free fit. `goodness_of_fit` is Hansen's J; those that need a game are not made.

    Attributes:
        misfit: The root mean square gap between the players' log-probabilities and the model's, less what
            sampling error explains. It counts only what the instruments detect, so it is a lower bound.
        spread: The standard deviation of the log-probabilities themselves, about each decision's mean.
        weak: Some combination of the features shows no effect on play, so every interval is unbounded.
    """

    episodes: int
    cut_off: int
    misfit: float
    spread: float
    weak: bool
    intercepts: Test = NOT_TESTABLE
    etas: Test = NOT_TESTABLE
    discount: Test = NOT_TESTABLE
    follows_outcome: Test | None = None
    simultaneity: Test | None = None
    cramers_v: float = math.nan
    visited: int = 0
    points: int = 0
    empty_cells: int = 0
    converged: bool = True
    at_infinity: bool = False
    rugged: bool = False
    jumps: bool = False
    steps: int = 0


class Estimate(NamedTuple):
    """One row of a result's table. Where it is not `identified`, `estimate` is one value among many."""

    name: str
    estimate: float
    low: float
    high: float
    identified: bool


class FittedPlay(NamedTuple):
    """One game's counts that were fitted, and its fitted policies: (steps, points, actions) for each seat."""

    counts: tuple[Floats, ...]
    policies: tuple[Floats, ...]


class Result(Protocol):
    """The public members of `Fit` that hold its findings."""

    @property
    def settings(self) -> Settings: ...
    @property
    def inputs(self) -> tuple[tuple[Game, Rollouts], ...]: ...
    @property
    def names(self) -> tuple[str, ...]: ...
    @property
    def weights(self) -> Floats: ...
    @property
    def other_parameters(self) -> dict[str, float]: ...
    @property
    def identification(self) -> Identification: ...
    @property
    def diagnostics(self) -> Diagnostics: ...
    @property
    def better_concept(self) -> BetterConcept | None: ...
    @property
    def log_likelihood(self) -> float: ...
    @property
    def fitted_play(self) -> tuple[FittedPlay, ...]: ...
    @property
    def outcome_regressions(self) -> tuple[OutcomeRegression, ...]: ...
    @property
    def caveats(self) -> tuple[str, ...]: ...
    @property
    def notes(self) -> tuple[str, ...]: ...
    def estimates(self, level: float = ...) -> tuple[Estimate, ...]: ...
    def sensitivity(self, level: float = ...) -> tuple[Estimate, ...]: ...
    def to_dict(self, level: float = ...) -> dict[str, Any]: ...


class Sections(NamedTuple):
    """A result's rows by kind. `eta` and `discount` are None unless they are estimated."""

    weights: list[Estimate]
    eta: Estimate | None
    discount: Estimate | None
    concept: list[Estimate]
    derived: list[Estimate]

    @classmethod
    def of(cls, result: Result, level: float) -> "Sections":
        rows, first = list(result.estimates(level)), len(result.names)
        last = first + len(result.other_parameters)
        others = {row.name: row for row in rows[first:last]}
        eta, discount = others.pop("eta", None), others.pop("discount", None)
        return cls(
            rows[:first],
            eta,
            discount,
            [row for row in others.values() if not is_group(row.name)],
            rows[last:],
        )


class Words(NamedTuple):
    """What a result calls its rows. Only where it is `linear` is each the worth of a feature."""

    subject: str
    one: str
    many: str
    derived: str
    many_derived: str
    linear: bool
    owner: str = "player_0"

    @classmethod
    def of(cls, result: Result) -> "Words":
        settings = result.settings
        owner = seat_names(result)[0] if is_zero_sum(result) else "each player"
        if settings.target == "parameters":
            subject = f"Parameters of {owner}'s reward"
            return cls(subject, "parameter", "parameters", "quantity", "quantities", False, owner)
        subject = "Precision eta" if settings.target == "eta" else f"Weights of {owner}'s reward"
        subject += " by least squares" * hasattr(settings, "method")
        return cls(subject, "weight", "weights", "combination", "combinations", True, owner)


def seat_names(result: Result) -> tuple[str, ...]:
    """What the user calls the players of the first game."""
    if isinstance(settings := result.settings, ModelFreeSettings):
        return tuple(settings.seat_names or (f"player_{seat}" for seat in range(settings.seats)))
    return result.inputs[0][0].seat_names


def is_zero_sum(result: Result) -> bool:
    """Whether every game that was fitted is."""
    if isinstance(result.settings, ModelFreeSettings):
        return result.settings.zero_sum
    return all(game.zero_sum for game, _ in result.inputs)


def is_scaled_by_eta(result: Result) -> bool:
    """Whether eta was taken to be 1, so that the weights are in units of 1 / eta."""
    return result.settings.eta is None and result.settings.by is None and "eta" not in result.other_parameters


def is_group(name: str) -> bool:
    """Whether this is the name of one group's eta."""
    return name.startswith("eta[")


def group_etas(result: Result, level: float) -> list[Estimate]:
    """The rows of the etas that `by=` estimates."""
    return [row for row in result.estimates(level)[len(result.names) :] if is_group(row.name)]


def holds_first_eta(result: Result) -> bool:
    """Whether the first group's eta sets the scale, because it was given or no reward is known."""
    known = (game.known_reward is not None and game.known_reward.any() for game, _ in result.inputs)
    return result.settings.eta is not None or not (result.settings.target == "eta" or any(known))
