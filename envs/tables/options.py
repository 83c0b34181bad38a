"""The options of the readers, and the names of the columns that they know."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

from .._episodes import Stops
from .._names import are_names, checked_seat_names, standard_seats
from ..checks import MAX_PLAYERS, position, whole

CLUSTERS = ("cluster", *(f"cluster_{seat}" for seat in range(MAX_PLAYERS)))
#: Roles whose cells name something. Several columns may make one name.
IDS = ("episode", "round", *CLUSTERS)
SEQUENCE = ("episode", "step", "time", "next_state", "terminated", "truncated")
MEASURES = ("outcome", "outcome_variance")
ROLES = (
    *("state", "action_0", "action_1", "seat", "infoset", "action", "round"),
    *("count", "share", "sample_size", "reward", "simulated_in", "payoff", "probability"),
    *SEQUENCE,
    *MEASURES,
    *CLUSTERS,
)
#: How R, SQL, pandas, Excel, Stata and MySQL write a missing value.
MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", ".", "\\N")


def is_action(role: str) -> bool:
    return re.fullmatch(r"action_\d+", role) is not None


def is_payoff(role: str) -> bool:
    """Whether `role` is the payoff of one player of a general-sum game."""
    return re.fullmatch(r"payoff_\d+", role) is not None


def action_roles(players: int) -> list[str]:
    return [f"action_{seat}" for seat in range(players)]


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read the tables; `read_tables` describes each."""

    columns: Mapping[str, str | Sequence[str] | None] | None = None
    horizon: int | None = None
    discount: float | None = None
    independent_rounds: bool = False
    outcome: str | None = None
    outcome_formula: str | None = None
    context: Sequence[str] = ()
    covariates: Sequence[str] = ()
    formula: str | None = None
    bins: Mapping[str, int | Sequence[float]] = field(default_factory=dict)
    where: Sequence[str] = ()
    aggregate: bool | None = None
    stops: Stops | None = None
    first_step: int | None = None
    seats: Sequence[str] = ()
    players: Sequence[str] = ()
    sample_size: float | None = None
    blanks: Literal["unseen", "above", "totals"] | None = None
    missing: Sequence[str] = MISSING
    decimal: Literal[".", ","] | None = None
    features: Sequence[str] | None = None
    transitions: Any = None
    zero_sum: bool | None = None
    symmetric: bool = False

    def __post_init__(self) -> None:
        for name in ("context", "covariates", "where", "seats", "players", "missing", "features"):
            given = getattr(self, name)
            if given is not None or name != "features":
                object.__setattr__(self, name, _names(given))
        if not isinstance(bins := self.bins or {}, Mapping):
            raise ValueError(f"bins is {bins!r}; it must be a dict, as in {{'minute': 4}}")
        object.__setattr__(self, "bins", {str(name): _bins(name, given) for name, given in bins.items()})
        for role, columns in self.mapped.items():
            if not (is_action(role) or is_payoff(role)):
                position("column to map called", role, ROLES)
            if len(columns) > 1 and role not in IDS:
                raise ValueError(
                    f"{role} takes one column; only episode, round and the clusters take several"
                )
        choices = {"stops": ("terminated", "truncated"), "blanks": ("unseen", "above", "totals")}
        for name, allowed in (
            choices | {"decimal": (".", ","), "zero_sum": (True, False), "symmetric": (True, False)}
        ).items():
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
        if self.transitions is not None and (not self.has_length or self.horizon == 1):
            raise ValueError(
                "transitions are for a game of several steps; give --discount or --horizon too "
                "(discount= or horizon= in Python)"
            )
        if self.outcome is None and self.outcome_formula is not None:
            raise ValueError("a formula for the outcome needs its column too: --outcome (outcome= in Python)")
        if self.covariates and (self.formula is not None or set(self.covariates) & set(self.bins)):
            raise ValueError(
                "covariates go with neither a formula nor bins of the same column; write each product in the "
                "formula, as in goal + goal:minute"
            )
        if self.formula is not None and not (isinstance(self.formula, str) and self.formula.strip()):
            raise ValueError(f"formula is {self.formula!r}; it must be text, as in 'goal + goal:minute'")
        if self.where and self.blanks == "above":
            raise ValueError(
                "rows cannot be chosen where a blank stands for the label above; fill the blanks in"
            )

    @property
    def mapped(self) -> dict[str, tuple[str, ...]]:
        """The user's columns for each role in `columns`; none for one that is hidden."""
        return {role: _names(name) for role, name in (self.columns or {}).items()}

    @property
    def has_length(self) -> bool:
        return self.horizon is not None or self.discount is not None

    @property
    def contexts(self) -> list[str]:
        """The columns that tell states apart: contexts, bins, then covariates."""
        return list(dict.fromkeys([*self.context, *self.bins, *self.covariates]))

    @property
    def labelled_contexts(self) -> list[str]:
        """The roles of those whose cells need not be numbers."""
        numeric = {*self.bins, *self.covariates}
        return [f"context_{i}" for i, name in enumerate(self.contexts) if name not in numeric]

    def seat_names(self, players: int, own: Sequence[str] = ()) -> tuple[str, ...]:
        """The players' names: those asked for, or else the game's `own`, the seats', or their columns'."""
        standard = standard_seats(players)
        if self.players or tuple(own) not in ((), standard):
            return checked_seat_names(self.players or own, players)
        columns = [(self.mapped.get(role) or [role])[0].strip() for role in action_roles(players)]
        by_column = [
            seat if re.fullmatch(r"action[ _-]?\d+", name.lower()) else name
            for seat, name in zip(standard, columns, strict=True)
        ]
        return next(tuple(each) for each in (self.seats, by_column, standard) if _name_all(each, players))


def _bins(name: str, given: Any) -> int | tuple[float, ...]:
    """A number of bins, or their edges."""
    with suppress(TypeError, ValueError):
        if isinstance(given, str) or not isinstance(given, Iterable):
            return whole(name, given, 2)
        edges = tuple(map(float, given))
        if len(edges) > 1 and all(low < high for low, high in pairwise(edges)):
            return edges
    raise ValueError(
        f"the bins of {name} are {given!r}; give their number, which is at least 2, or all their edges in "
        "rising order, as in 0,45,90"
    )


def _name_all(words: Sequence[str], players: int) -> bool:
    return len(words) == players and are_names(words)


def _names(given: object) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    if given is None:
        return ()
    return (
        tuple(map(str, given))
        if isinstance(given, Iterable) and not isinstance(given, str)
        else (str(given),)
    )
