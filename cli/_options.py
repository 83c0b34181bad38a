"""Options that several commands share, and their way from text to the library's arguments."""

import inspect
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, is_dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperCommand

if TYPE_CHECKING:
    from ..envs import Game

GAME_HELP = "A name from 'quantal games', a game table, or a .nfg, .efg or .npz file."
ESTIMATE = "estimate"
#: Where an estimate of the discount starts, in a stationary game that has none below 1.
FIRST_DISCOUNT = 0.9


def option(text: str, *names: str, panel: str | None = None, **settings: Any) -> Any:
    """An option with the help `text`, listed under the heading `panel`."""
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


class Sectioned(TyperCommand):
    """A command whose help lists each option under its own heading."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                heading = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name}s"
                names = record[0].removeprefix(" / ").replace(" <list[str]>", "...")
                sections.setdefault(heading.capitalize(), []).append((names, record[1]))
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=26)


def _level(value: float) -> float:
    if not 0 < value < 1:
        raise typer.BadParameter(f"{value:g} is not between 0 and 1, as 0.95 is.")
    return value


def _discount(value: str | None) -> str | None:
    if value is not None and value != ESTIMATE:
        try:
            float(value)
        except ValueError:
            raise typer.BadParameter(f"{value!r} is neither a number nor {ESTIMATE!r}.") from None
    return value


GameName = Annotated[str, typer.Argument(metavar="GAME", help=GAME_HELP)]
ConceptName = Annotated[
    str | None,
    option(
        "Whose entropy enters continuation values: regularised (both players'), discrete_choice "
        "(one's own) or agent (nobody's).",
        metavar="NAME",
    ),
]
Simultaneous = Annotated[
    bool,
    option("Fit even if the two seats' actions are dependent.", "--assume-simultaneous", panel="The model"),
]
Json = Annotated[bool, option("Print the result as JSON.", "--json")]
Level = Annotated[float, option("The confidence level of intervals.", metavar="NUMBER", callback=_level)]
Policies = Annotated[Path | None, option("Save the policies, as .npz.", "--out", "-o", metavar="FILE")]
Precision = Annotated[
    str,
    option(
        "Precision, or lambda: play is uniform at 0, and Nash at infinity. 2,5 gives each seat its own.",
        metavar="ETA",
    ),
]
Seed = Annotated[
    int | None, option("The random seed. Left out, one is drawn and printed.", min=0, metavar="N")
]
Weights = Annotated[
    str | None, option("The features' weights: 1,0,-2 or goal=1,foul=-2.", panel="The game", metavar="LIST")
]


@dataclass(frozen=True)
class Rules:
    """What shapes the game that GAME names."""

    options: Annotated[
        list[str] | None,
        option(
            "A catalogue game's option, as in rows=3. Repeatable.",
            "--option",
            panel="The game",
            metavar="NAME=VALUE",
        ),
    ] = None
    horizon: Annotated[int | None, option("The number of steps.", panel="The game", metavar="N")] = None
    discount: Annotated[
        str | None,
        option(
            "The discount for each step; 1 for none. fit and fit-eta also take 'estimate'.",
            panel="The game",
            metavar="NUMBER",
            callback=_discount,
        ),
    ] = None
    feature: Annotated[
        list[str] | None,
        option(
            "A column of the game table that is a feature; by default, every numeric one. Repeatable.",
            panel="The game",
            metavar="COLUMN",
        ),
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None, option("The tables' decimal mark.", panel="The game", metavar=".|,")
    ] = None
    transition_table: Annotated[
        str | None,
        option("A table of state, actions, next_state and probability.", panel="The game", metavar="FILE"),
    ] = None
    zero_sum: Annotated[
        bool | None,
        option(
            "Whether the game table has only player 0's rewards, or each player's.",
            "--zero-sum/--general-sum",
            panel="The game",
        ),
    ] = None
    symmetric: Annotated[
        bool,
        option("The players are interchangeable, and share a strategy.", "--symmetric", panel="The game"),
    ] = False

    @property
    def reading(self) -> dict[str, Any]:
        """The options of `envs.read_game`."""
        features = None if self.feature is None else [name for name in self.feature if name]
        given = {"features": features, "decimal": self.decimal, "transitions": self.transition_table}
        return self.length | given | {"zero_sum": self.zero_sum, "symmetric": self.symmetric or None}

    @property
    def free(self) -> dict[str, Any]:
        """The estimators' `free`, if the discount is to be estimated."""
        return {"free": "discount"} if self.discount == ESTIMATE else {}

    def starting(self, name: str | None) -> "Rules":
        """These rules with the discount from which an estimate starts: the game's own, if it can be."""
        from ..envs.tables.options import Options
        from ..envs.tables.read import whole_game

        own = replace(self, discount=None)
        game = whole_game(own.source(name), Options(**own.length))
        horizon, discount = (self.horizon, 1.0) if game is None else (game.horizon, game.discount)
        if horizon == 1:
            return own
        return replace(self, discount=str(FIRST_DISCOUNT if horizon is None and discount == 1 else discount))

    def source(self, name: str | None) -> "Game | str | None":
        """The catalogue's game `name`, built with these options; any other `name` as it is."""
        from ..envs.catalogue import game_factory, list_games, make_game, require_table

        require_table(name)
        options = values("--option", self.options)
        if name is None or name not in list_games():
            if options:
                raise ValueError("--option is for the games that 'quantal games' lists, and this is not one")
            return name
        offered = inspect.signature(game_factory(name)).parameters
        length = {key: value for key, value in self.length.items() if key in offered and value is not None}
        if twice := length.keys() & options.keys():
            raise ValueError(f"--{min(twice)} and --option both give the {min(twice)}; keep one")
        return make_game(name, **options | length)

    @property
    def continuous(self) -> dict[str, Any]:
        """The options of a game that has no table of states."""
        given = {key: value for key, value in self.reading.items() if value is not None}
        return values("--option", self.options) | given

    @property
    def length(self) -> dict[str, Any]:
        if self.free:
            raise ValueError("--discount estimate is for fit and fit-eta; this command needs a number")
        return {"horizon": self.horizon, "discount": None if self.discount is None else float(self.discount)}

    def known_game(self, name: str, weights: str | None) -> "Game":
        """The game, with rewards to play for."""
        from .. import envs

        return with_weights(envs.read_game(self.source(name), **self.reading), weights)


def with_weights(game: "Game", text: str | None) -> "Game":
    """`game` with the weights in `text`. Any that it leaves out must be the game's own."""
    from ..envs.checks import position

    names = [str(name) for name in game.feature_names]
    if text is not None and "=" not in text:
        weights = found if isinstance(found := parsed(text), list) else [found]
        if len(weights) != len(names) and not isinstance(weights[0] if weights else None, list):
            features = f"{len(names)} feature(s){': ' * bool(names)}{', '.join(names[:12])}"
            raise ValueError(f"--weights has {len(weights)} number(s), but the game has {features}")
        return game.replace(weights=weights)
    given = values("--weights", None if text is None else text.split(","))
    for name in given:
        position("feature", name, names)
    if game.weights is not None and not given:
        return game
    own = {} if game.weights is None or game.weights.ndim > 1 else dict(zip(names, game.weights, strict=True))
    if missing := [name for name in names if name not in own | given]:
        raise ValueError(
            f"the weights of {', '.join(missing[:8])}{', ...' * (len(missing) > 8)} are unknown; "
            "give every feature's with --weights, or estimate them with 'quantal fit'"
        )
    return game.replace(weights=[(own | given)[name] for name in names])


def pairs(flag: str, items: Iterable[str] | None) -> dict[str, str]:
    """The NAME=VALUE items given to `flag`."""
    found: dict[str, str] = {}
    for item in items or ():
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals):
            raise ValueError(f"{flag} is {item!r}; it must be a name, =, and a value")
        if found.setdefault(name, value) != value:
            raise ValueError(f"{flag} gives {name} twice, as {found[name]!r} and {value!r}; keep one")
    return found


def values(flag: str, items: Iterable[str] | None) -> dict[str, Any]:
    """`pairs`, with each value `parsed`."""
    return {name: parsed(value) for name, value in pairs(flag, items).items()}


def parsed(text: str) -> Any:
    """JSON, a number, or a list of them with commas between; anything else stays text."""
    spelled = {"true": "true", "false": "false", "none": "null"}.get(text.lower(), text)
    for read in (json.loads, float):
        with suppress(ValueError):
            return read(spelled)
    return [parsed(part.strip()) for part in text.strip("[]()").split(",")] if "," in text else text


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """`command` for Typer: a parameter that is a dataclass becomes an option for each of its fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [
        p.replace(kind=p.KEYWORD_ONLY) for name in own for p in fields.get(name, {name: own[name]}).values()
    ]

    @wraps(command)
    def expanded(**given: Any) -> None:
        built = {name: groups[name](**{key: given.pop(key) for key in fields[name]}) for name in groups}
        command(**given, **built)

    expanded.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    expanded.__annotations__ = {p.name: p.annotation for p in flat}
    return expanded
