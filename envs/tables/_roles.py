"""Which column of a table of plays has which role."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from .._names import standard_seats
from ..checks import Labels
from ._header import Sought
from ._labels import unknown
from ._part import Part, is_named
from ._source import WHERE, Headers
from .cells import heading
from .options import CLUSTERS, IDS, MEASURES, SEQUENCE, Options, action_roles, is_action

#: What experiments call the column that counts rounds, as `heading` gives it.
_COUNTS_ROUNDS = re.compile(r"(.*\.)?(round|period|trial)(number|no|nr)?")


@dataclass(frozen=True)
class Setting:
    """What a reader of plays must know of their game.

    Attributes:
        horizon: 1 for a game table too, if no option gives its length.
        length_known: False for such a table.
        open_ended: The game is yet to be built, and the plays name its terminal states.
        known: The game's labels for "state" and each seat's action; absent where any label is taken.
        seat_names: What the user calls each player, if anything.
        gameless: The plays are rounds that need no game. They keep their episodes, and a seat may be unseen.
    """

    horizon: int | None
    length_known: bool = True
    open_ended: bool = False
    tree: bool = False
    known: Mapping[str, Labels] = field(default_factory=dict)
    players: int = 2
    seat_names: Sequence[str] = ()
    gameless: bool = False

    @property
    def seats(self) -> Sequence[str]:
        return self.seat_names or standard_seats(self.players)

    @property
    def actions(self) -> list[str]:
        return action_roles(self.players)


def sought(options: Options, setting: Setting) -> Sought:
    """What marks the header of a table of plays."""
    roles = ["action", *setting.actions] if setting.tree else [*setting.actions, "action"]
    theirs = [name for role in roles for name in options.mapped.get(role, ())]
    return Sought(list(dict.fromkeys([*roles, *theirs])))


def choose(parts: Sequence[Part], roles: Sequence[str], mapped: Headers) -> Headers:
    """The columns that each role reads: those in `mapped`, which must exist, or else the one of its name."""
    found: list[Headers] = []
    for part in parts:
        headers = {
            role: tuple(part.header[part.position(name)] for name in names) for role, names in mapped.items()
        }
        for role in roles:
            taken = {
                name for other, names in headers.items() if not _may_share(other, role) for name in names
            }
            if role not in mapped and (column := part.find(role)) is not None and column not in taken:
                headers[role] = (column,)
        found.append({role: names for role, names in headers.items() if names})
        if odd := set(found[-1]) ^ set(found[0]):
            raise ValueError(
                f"only one of {parts[0].name} and {part.name} has the column {min(odd)}; all or none must"
            )
    return found[0]


def _may_share(mapped: str, role: str) -> bool:
    """A column that splits or clusters the plays goes on naming their states, seats or episodes."""
    splits = mapped in CLUSTERS or mapped.startswith("context_")
    return splits and (role in ("state", "seat", "episode", "round") or (role in IDS and mapped not in IDS))


def unused(part: Part, headers: Headers, *, chosen: bool = False) -> list[str]:
    """The named columns that no role reads. With `chosen`, one that only chooses rows counts as read."""
    read = [names for role, names in headers.items() if chosen or not role.startswith(WHERE)]
    taken = {part.find(name) for names in read for name in names}
    return [name for name in part.header if is_named(name) and name not in taken]


def _named_actions(part: Part, mapped: Headers) -> set[str]:
    """The roles `action_NUMBER` that are `mapped` or have a column, unless they are hidden."""
    numbers = (re.fullmatch(r"action(\d+)", heading(name)) for name in unused(part, mapped))
    present = {f"action_{found[1]}" for found in numbers if found} - set(mapped)
    return present | {role for role, names in mapped.items() if names and is_action(role)}


def count_players(part: Part, mapped: Headers) -> int:
    """How many players have actions, numbered from 0 without a gap; at least two."""
    present = _named_actions(part, mapped)
    return max(2, next(seat for seat in range(len(present) + 1) if f"action_{seat}" not in present))


def check_seats(part: Part, mapped: Headers, setting: Setting) -> None:
    """Refuse the actions of a seat that the game does not have."""
    present = _named_actions(part, mapped)
    if extra := sorted(present - set(setting.actions)):
        raise ValueError(
            f"{part.name} has {extra[0]}, but the seats are {' and '.join(setting.actions)}, and a further "
            "player would need a game that has one. If your seats are numbered otherwise, map each, as in "
            f"--column action_0=NAME; if this is no player's action, hide it with --column {extra[0]}= "
            "(columns= in Python)"
        )


def roles_of(parts: Sequence[Part], options: Options, setting: Setting) -> Headers:
    """The columns of a table of plays. A role that is mapped is used, or is an error."""
    name = parts[0].name
    mapped = {
        role: names
        for role, names in options.mapped.items()
        if not role.startswith(("payoff", "probability"))
    }
    if options.formula and (absent := [one for one in options.context if parts[0].find(one) is None]):
        problem = unknown("column", absent[0], parts[0].header)
        raise ValueError(f"{name}: {problem}. Nor is it a feature of the game, so the formula cannot read it")
    mapped |= {f"context_{i}": (column,) for i, column in enumerate(options.contexts)}
    mapped |= {} if options.outcome is None else {"outcome": (options.outcome,)}
    given = {role for role, names in mapped.items() if names}

    def found(*roles: str) -> set[str]:
        return set(choose(parts[:1], roles, mapped)) & set(roles)

    long = bool(found("action")) and (setting.tree or "action" in given or not found(*setting.actions))
    if not (long or found(*setting.actions)):
        raise sought(options, setting).absent(name, filter(is_named, parts[0].header))
    if not long:
        check_seats(parts[0], mapped, setting)
        if "seat" not in mapped and found("seat") and len(found(*setting.actions)) == 1:
            raise ValueError(
                f"{name} has a seat column and one of actions. If it has a row for each player, map that one "
                "as --column action=NAME; if not, hide the first with --column seat= (columns= in Python)"
            )
    pairs = long and not setting.tree
    shares = "share" in given or (not found("count") and (options.sample_size or found("sample_size")))
    outcomes = "outcome" in given or len(found(*MEASURES)) == len(MEASURES)
    followed = setting.horizon != 1 and not setting.tree and bool(found("episode"))

    unusable: dict[str, str] = {}
    for condition, roles, reason in (
        (long, setting.actions, "the table has a row for each player, whose choice is in the action column"),
        (not long, ("seat", "action", "round", "infoset"), _ONE_ROW),
        (not setting.tree, ("infoset",), "the game is not a tree"),
        (setting.tree, ("next_state", "round", *["state"] * long), "the game is a tree"),
        (shares, ("count",), "shares are given"),
        (not shares, ("share", "sample_size"), "there is no share column"),
        (not outcomes, MEASURES, "no outcome is given"),
        (not followed and not (pairs and options.independent_rounds), ("time",), _NO_EPISODES),
        (options.independent_rounds, SEQUENCE[3 if pairs else 1 :], "the rounds are independent"),
        (True, CLUSTERS[1 + setting.players :], f"the game has {setting.players} players"),
        ("time" in given, ("step",), "time gives the order"),
    ):
        unusable |= dict.fromkeys(roles if condition else (), reason)
    ordering = {"round", "step", "time"} & set(unusable) if setting.horizon == 1 else set()
    if wasted := sorted((given & set(unusable)) - ordering):
        raise ValueError(f"{wasted[0]} is mapped to a column, but is not used: {unusable[wasted[0]]}")

    automatic = (
        *("state", *setting.actions, "seat", "infoset", "action", "round", "episode", "step", *SEQUENCE[3:]),
        *("count", "share", "sample_size", "reward", "simulated_in", *CLUSTERS, *MEASURES),
    )
    used = {role: names for role, names in mapped.items() if role not in ordering or not names}
    headers = choose(parts, [role for role in automatic if role not in unusable], used)
    _check_needs(name, headers, options, setting)
    return headers | (_ordinal(parts, mapped) if setting.horizon == 1 else {})


def _ordinal(parts: Sequence[Part], mapped: Headers) -> Headers:
    """The column that puts the rounds of a one-step game in order, if there is one."""
    for role in ("round", "time", "step"):
        if names := mapped.get(role):
            counting = [name for name in names if _COUNTS_ROUNDS.fullmatch(heading(name))]
            return choose(parts, (), {"ordinal": (*counting, *names)[:1]})
    for role in ("round", "step"):
        with suppress(ValueError):  # Nobody asked for this column, so a fault in it only leaves it out.
            if role not in mapped and (names := choose(parts, [role], mapped).get(role)):
                for part in parts:
                    part.column(names[0])
                return {"ordinal": names}
    return {}


_ONE_ROW = (
    "the table has a column for each seat's action. If it has a row for each player, map seat and action, "
    "and neither action_0 nor action_1"
)
_NO_EPISODES = "it orders the rows of episodes, in a game of several steps"


def _check_needs(name: str, headers: Headers, options: Options, setting: Setting) -> None:
    """Some columns and options mean nothing without another column."""
    needs = {"action": ("seat", "infoset") if setting.tree else ("seat",), "next_state": ("state",)}
    for role, needed in needs.items():
        if role in headers and (absent := [other for other in needed if other not in headers]):
            raise ValueError(
                f"{name} has the column {role}, so it needs {absent[0]} too; add it, or map yours, as in "
                f"--column {absent[0]}=NAME (columns= in Python)"
            )
    for option, role in (("seats", "seat"), ("first_step", "step"), ("sample_size", "share")):
        if getattr(options, option) not in (None, ()) and role not in headers:
            raise ValueError(f"{option.replace('_', ' ')} is given, but no {role} column of {name} is read")
    if "share" in headers and ("sample_size" in headers) == (options.sample_size is not None):
        raise ValueError(
            f"the shares in {name} need one sample size, the number of plays that each is a share of: "
            "--column sample_size=NAME or --sample-size N (columns= or sample_size= in Python)"
        )
    if options.seats and len(set(options.seats)) != len(setting.seats):
        raise ValueError(
            f"seats is {options.seats!r}; it must name each of the {len(setting.seats)} seats, in order"
        )
