"""What the user gives for each player, and the options with which it is fitted."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Eta, player_precisions
from ...envs.game import Game
from ...envs.rollouts import Rollouts
from .._fit import fit
from .._model._settings import ModelFreeSettings
from .._result import Fit
from ._comparison import QRE, RESPONSE
from ._players import Contestant
from ._rewards import ReferenceReward

STATED_EXPERT = "an expert's reward is fitted to its play; give a stated reference as weights="
#: Options of `fit` that mean something only for plays, and only for one seat.
_FOR_PLAYS, _FOR_ONE_SEAT = ("cluster", "transitions", "ridge"), ("opponent_entropy",)
#: The settings of a given fit that describe its plays, and so outlast a refit.
_KEPT = (*_FOR_PLAYS, *_FOR_ONE_SEAT, "assume_simultaneous", "branch")


@dataclass(frozen=True, eq=False)
class Entry:
    """A player as given. A fit stands for its plays, and brings its own seat and options."""

    given: Any
    seat: int | None
    options: Mapping[str, Any] = field(default_factory=dict)
    result: Fit | None = None

    @classmethod
    def of(cls, given: Any, seat: int | None) -> "Entry":
        if not isinstance(given, Fit):
            return cls(given, seat)
        if isinstance(given.settings, ModelFreeSettings):
            raise ValueError(
                "a result of fit_model_free has no plays of this game; give its .weights, or compare it "
                "with None in place of the game"
            )
        (_, plays), *others = given.inputs
        if others:
            raise ValueError(
                "it is a pooled fit, and a comparison takes one set of plays for each player; "
                "give its plays of this game, joined by Rollouts.concatenate"
            )
        options = {key: value for key, value in _changed(given).items() if key in _KEPT and value != "known"}
        return cls(plays, given.settings.seat if seat is None else seat, options, given)

    def fit(self, game: Game, player: Contestant, eta: Eta, options: Mapping[str, Any]) -> Fit:
        """The fit of `player`'s plays, with those of the comparison's `options` that apply to it."""
        wanted = {**self.options, **options, "seat": player.seat}
        wanted = {key: value for key, value in wanted.items() if _applies(key, player)}
        if type(self.result) is Fit and _was_fitted_so(self.result, game, eta, wanted):
            return self.result
        return fit(game, player.plays, eta, **wanted)


def named(players: Mapping[str, Any], expert: Any) -> tuple[dict[str, Any], str | None]:
    """The players by name, and the expert's name among them."""
    if not isinstance(players, Mapping) or not players:
        raise TypeError(
            f"players is a {type(players).__name__} with no named player; give one such as {{'ppo': learned}}"
        )
    given = {str(name): player for name, player in players.items()}
    if len(given) < len(players) or given.keys() & {QRE, RESPONSE}:
        raise ValueError(f"the players' names must differ as text, and from {QRE!r} and {RESPONSE!r}")
    if isinstance(expert, str):
        if expert not in given:
            raise ValueError(f"expert is {expert!r}, but the players are {', '.join(given)}")
    elif expert is not None:
        if "expert" in given:
            raise ValueError("a player is already named 'expert'; rename it, or pass expert='expert'")
        given, expert = {"expert": expert} | given, "expert"
    return given, expert


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the player's name before an error."""
    try:
        yield
    except (ValueError, TypeError, ConvergenceError) as error:
        kind = next(kind for kind in (ConvergenceError, TypeError, ValueError) if isinstance(error, kind))
        raise kind(f"player {name!r}: {error}") from error


def expert_note(leader: str | None, reward: ReferenceReward) -> list[str]:
    """What to say of an expert's sampling error, if it has one."""
    noise = "" if reward.error is None else f", with a relative error of about {reward.error.noise:.1%}"
    return [
        f"The reference is the best fit to {leader!r}{noise}. The intervals and 'contains the reference' "
        "account for that fit's sampling error; the other scores treat it as exact."
    ] * reward.sampled


def richest(entries: Mapping[str, Entry], leader: str | None) -> str:
    """The player whose plays supply unknown transitions: the expert, or else the one with the most."""
    sizes = {
        name: each.given.multiplicity.sum() if isinstance(each.given, Rollouts) else len(each.given)
        for name, each in entries.items()
        if hasattr(each.given, "columns")
    }
    if not sizes:
        raise ValueError("the game's transitions are unknown; give them, or give some player as Rollouts")
    return leader if leader is not None and leader in sizes else max(sizes, key=sizes.__getitem__)


def require_used(options: Mapping[str, Any], players: Iterable[Contestant]) -> None:
    """Refuse an option that was set, but applies to none of the players."""
    players = list(players)
    for key, value in options.items():
        unused = not any(_applies(key, player) for player in players)
        if unused and not np.array_equal(value, fit.__kwdefaults__[key]):  # type: ignore[index]
            whom = "given as plays" if key in _FOR_PLAYS else "judged in one seat"
            raise ValueError(f"{key}= is for players who are {whom}, and none is; leave it out")


def _applies(option: str, player: Contestant) -> bool:
    return player.sampled if option in _FOR_PLAYS else player.seat is not None or option not in _FOR_ONE_SEAT


def _changed(result: Fit) -> dict[str, Any]:
    """The settings of a fit that differ from their defaults."""
    values = ((each, getattr(result.settings, each.name)) for each in fields(result.settings))
    return {each.name: value for each, value in values if value != each.default}


def _was_fitted_so(result: Fit, game: Game, eta: Eta, options: Mapping[str, Any]) -> bool:
    settings = vars(result.settings)
    return (
        result.inputs[0][0] is game
        and settings["eta"] is not None
        and player_precisions(settings["eta"], game.players) == player_precisions(eta, game.players)
        and _changed(result).keys() <= {"eta", *options}
        and all(key in settings and np.array_equal(settings[key], value) for key, value in options.items())
    )
