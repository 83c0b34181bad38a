"""The options that say how tables are read."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from ._options import option, pairs

_reading = partial(option, panel="Reading the plays")


@dataclass(frozen=True)
class Reading:
    """Each option is that of `envs.read_tables` with the same name."""

    independent_rounds: Annotated[
        bool, option("Each row is a game of its own.", "--independent-rounds", panel="The game")
    ] = False
    column: Annotated[
        list[str] | None,
        _reading(
            "Your name for a standard column, as in action_0=Kicker. step= hides one. Repeatable.",
            metavar="ROLE=COLUMN",
        ),
    ] = None
    where: Annotated[
        list[str] | None,
        _reading(
            "Keep only such rows, as in 'round>100' or 'site=Bonn,Rome'. Repeatable.", metavar="CONDITION"
        ),
    ] = None
    stops: Annotated[
        Literal["terminated", "truncated"] | None,
        _reading("Whether an episode that stops with no flag was terminated or truncated.", metavar="KIND"),
    ] = None
    first_step: Annotated[int | None, _reading("The number of the game's first step.", metavar="N")] = None
    seats: Annotated[
        str | None,
        _reading("What the seat column calls the seats, the maximiser first: 1,2.", metavar="LIST"),
    ] = None
    players: Annotated[
        str | None, _reading("What the results call the players, in order: Kicker,Keeper.", metavar="LIST")
    ] = None
    sample_size: Annotated[float | None, _reading("The number of plays behind each share.", metavar="N")] = (
        None
    )
    blanks: Annotated[
        Literal["unseen", "above", "totals"] | None,
        _reading("What a blank action is: unseen, the label above, or a row of totals.", metavar="KIND"),
    ] = None
    missing: Annotated[
        list[str] | None,
        _reading(
            "A word for a missing value, in place of NA, NULL and their like. Repeatable.", metavar="WORD"
        ),
    ] = None

    @property
    def columns(self) -> dict[str, Any]:
        """The readers' `columns`. An id that is given several times is made of all those columns."""
        from ..envs.tables.options import IDS, is_action

        items = [pairs("--column", [item]).popitem() for item in self.column or ()]
        for role, name in items:
            if is_action(name) and not role.startswith("action"):
                raise ValueError(f"--column takes the standard name first; write {name}={role}")
        single = pairs("--column", [f"{role}={name}" for role, name in items if role not in IDS])
        ids = {
            role: [name for one, name in items if one == role and name] for role, _ in items if role in IDS
        }
        return {role: name or None for role, name in (single | ids).items()}

    @property
    def options(self) -> dict[str, Any]:
        """The readers' keyword arguments."""
        given: dict[str, Any] = {
            "columns": self.columns or None,
            "independent_rounds": self.independent_rounds,
        }
        lists = {"seats": self.seats, "players": self.players}
        given |= {key: text and [name.strip() for name in text.split(",")] for key, text in lists.items()}
        same = ("where", "stops", "first_step", "sample_size", "blanks", "missing")
        given |= {name: getattr(self, name) for name in same}
        return {name: value for name, value in given.items() if value is not None}
