"""All that the summary, tables, plots and report read of a fit."""

from typing import Any, NamedTuple, Protocol

from ...envs.checks import Floats
from ...envs.game import Game
from ...envs.rollouts import Rollouts
from .._identify import Identification
from .._inference._concepts import BetterConcept
from .._inference._diagnostics import Diagnostics
from .._model._settings import Settings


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
        return cls(rows[:first], eta, discount, list(others.values()), rows[last:])


class Words(NamedTuple):
    """What a result calls its rows. Only where it is `linear` is each the worth of a feature."""

    subject: str
    one: str
    many: str
    derived: str
    many_derived: str
    linear: bool

    @classmethod
    def of(cls, result: Result) -> "Words":
        settings = result.settings
        if settings.target == "parameters":
            subject = "Parameters of player_0's reward"
            return cls(subject, "parameter", "parameters", "quantity", "quantities", False)
        subject = "Precision eta" if settings.target == "eta" else "Weights of player_0's reward"
        subject += " by least squares" * hasattr(settings, "method")
        return cls(subject, "weight", "weights", "combination", "combinations", True)


def is_scaled_by_eta(result: Result) -> bool:
    """Whether eta was taken to be 1, so that the weights are in units of 1 / eta."""
    return result.settings.eta is None and "eta" not in result.other_parameters
