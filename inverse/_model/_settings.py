"""The options of a fit."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

RIDGE = 0.01  # the penalty of ridge transitions, unless another is given
MOST_KNOTS = 20


@dataclass(frozen=True)
class Spline:
    """For `by=`: eta is a natural cubic spline in a numeric context, such as the round.

    The estimates are its values at the `knots`, which lie at evenly spaced quantiles of the plays, from the
    least value to the greatest. Two knots give a straight line.
    """

    column: str
    knots: int = 3

    def __post_init__(self) -> None:
        if not (isinstance(self.knots, int | np.integer) and 2 <= self.knots <= MOST_KNOTS):
            raise ValueError(f"knots is {self.knots!r}; it must be a whole number from 2 to {MOST_KNOTS}")


@dataclass(frozen=True)
class Settings:
    """The options of a fit, as `inverse.fit` documents them.

    `target` is "eta" for `inverse.fit_eta`, and "parameters" for a reward model that is not linear.
    `concept` is the concept's name.
    """

    target: Literal["weights", "eta", "parameters"] = "weights"
    eta: Any = None
    per_step: bool = False
    transitions: Literal["known", "counted", "ridge"] | None = None
    ridge: float | None = None
    seat: int | None = None
    opponent_entropy: bool = True
    cluster: bool | Literal["episode"] | None = None
    outcome: bool = False
    assume_simultaneous: bool = False
    free: Literal["discount"] | None = None
    concept: str = "regularised"
    branch: Literal["best", "principal"] = "best"
    by: str | Spline | None = None

    def __post_init__(self) -> None:
        choices: dict[str, tuple[Any, ...]] = {
            "transitions": (None, "known", "counted", "ridge"),
            "seat": (None, *range(self.seats)),
            "cluster": (None, True, False, "episode"),
            "outcome": (True, False),
            "free": (None, "discount"),
            "branch": ("best", "principal"),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} is {getattr(self, name)!r}; it must be one of {allowed}")
        if not isinstance(self.by, str | Spline | None):
            raise TypeError(f"by is a {type(self.by).__name__}; it must be a name, or an inverse.Spline")
        if not 0 <= self.penalty < np.inf:
            raise ValueError(f"ridge is {self.ridge!r}; it must be a finite number of at least 0")

    @property
    def seats(self) -> int:
        return 2

    @property
    def penalty(self) -> float:
        """That of ridge transitions."""
        return RIDGE if self.ridge is None else self.ridge


@dataclass(frozen=True)
class ModelFreeSettings(Settings):
    """The options of `inverse.fit_model_free`, and the form of its plays.

    `policies` says for each seat whether its policy was "recorded", "estimated" or "unused".
    `seat_names` is empty in a fit that was saved without them.
    """

    discount: float = 1.0
    seed: int | None = None
    zero_sum: bool = True
    policies: tuple[str, ...] = ("recorded", "recorded")
    seat_names: tuple[str, ...] = ()

    @property
    def seats(self) -> int:
        return len(self.policies)
