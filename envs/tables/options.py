"""The options of the readers, and the names of the columns that they know."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from .._episodes import Stops
from ..checks import position, whole
from ..rollouts import CLUSTERS as CLUSTERS

#: Roles whose cells name something. Several columns may make one name.
IDS = ("episode", "round", *CLUSTERS)
SEQUENCE = ("episode", "step", "time", "next_state", "terminated", "truncated")
MEASURES = ("outcome", "outcome_variance")
ROLES = (
    *("state", "action_0", "action_1", "seat", "infoset", "action", "round"),
    *("count", "share", "sample_size", "reward", "simulated_in", "payoff"),
    *SEQUENCE,
    *CLUSTERS,
    *MEASURES,
)
#: How R, SQL, pandas, Excel, Stata and MySQL write a missing value.
MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", ".", "\\N")


def is_action(role: str) -> bool:
    return re.fullmatch(r"action_\d+", role) is not None


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read the two tables; `read_tables` describes each."""

    columns: Mapping[str, str | Sequence[str] | None] | None = None
    horizon: int | None = None
    discount: float | None = None
    independent_rounds: bool = False
    outcome: str | None = None
    context: Sequence[str] = ()
    covariates: Sequence[str] = ()
    aggregate: bool | None = None
    stops: Stops | None = None
    first_step: int | None = None
    seats: Sequence[str] = ()
    sample_size: float | None = None
    blanks: Literal["unseen", "above", "totals"] | None = None
    missing: Sequence[str] = MISSING
    decimal: Literal[".", ","] | None = None
    features: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name in ("context", "covariates", "seats", "missing", "features"):
            given = getattr(self, name)
            if given is not None or name != "features":
                object.__setattr__(self, name, _names(given))
        for role, columns in self.mapped.items():
            if not is_action(role):
                position("column to map called", role, ROLES)
            if len(columns) > 1 and role not in IDS:
                raise ValueError(f"{role} takes one column; only {', '.join(IDS)} take several")
        choices = {"stops": ("terminated", "truncated"), "blanks": ("unseen", "above", "totals")}
        for name, allowed in (choices | {"decimal": (".", ",")}).items():
            if getattr(self, name) not in (None, *allowed):
                raise ValueError(
                    f"{name} is {getattr(self, name)!r}; it must be {' or '.join(map(repr, allowed))}"
                )
        for name, least in (("horizon", 1), ("first_step", 0)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole(name, getattr(self, name), least))
        if self.sample_size is not None and not 0 < self.sample_size < float("inf"):
            raise ValueError(f"sample_size is {self.sample_size!r}; it must be a positive number")
        if self.independent_rounds and self.has_length:
            raise ValueError("independent rounds have no horizon and no discount; give one or the other")
        if self.independent_rounds and (self.stops, self.first_step) != (None, None):
            raise ValueError("independent rounds have no stops and no first step; give one or the other")
        if self.outcome is not None and self.covariates:
            raise ValueError("an outcome is averaged in each cell, so it takes a context but no covariates")

    @property
    def mapped(self) -> dict[str, tuple[str, ...]]:
        """The user's columns for each role in `columns`; none for one that is hidden."""
        return {role: _names(name) for role, name in (self.columns or {}).items()}

    @property
    def has_length(self) -> bool:
        return self.horizon is not None or self.discount is not None

    @property
    def contexts(self) -> list[str]:
        """The columns that tell states apart: contexts, then covariates."""
        return list(dict.fromkeys([*self.context, *self.covariates]))


def _names(given: object) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    if given is None:
        return ()
    return (
        tuple(map(str, given))
        if isinstance(given, Iterable) and not isinstance(given, str)
        else (str(given),)
    )
