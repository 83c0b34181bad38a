"""Which reward does each agent act as if it had, and how far is that from the one it was given?"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...agents._jit import readonly
from ...agents._policies import checked_game, seat_index
from ...agents._solve import Equilibrium
from ...agents._solvers._engine import ConvergenceError
from ...envs._checks import Eta, precisions, whole
from ...envs._game import Game
from ...envs._markov import MarkovGame
from ...envs._rollouts import Rollouts
from .._fit import fit
from .._results import Fit
from ._comparison import QRE, Comparison
from ._players import KNOWN, Player, as_features
from ._reference import Reference


def compare(
    game: Game,
    players: Mapping[str, Any],
    eta: Eta,
    *,
    expert: Any = None,
    seat: int | None = None,
    episodes: int = 10_000,
    level: float = 0.95,
    radius: float | None = None,
    **options: Any,
) -> Comparison:
    """Fit a reward to each player, and measure the players against the game's reward or an expert's.

    Args:
        players: By name: `Rollouts`, an equilibrium, a result of training, a pair of anything that
            `agents.tabulate` takes, or one seat's agent, which meets the reference QRE's other seat.
        eta: The precision that the players were meant to have.
        expert: A name in `players`, or one more player. Its fitted reward replaces the game's.
        seat: Judge this seat alone, as a soft best response to the other's play.
        episodes: A policy table is fitted to its exact expected counts in this many episodes. That sets
            the width of its feasible set, and not its implied reward.
        level, radius: Those of the feasible sets.
        options: Passed to each `fit`, such as `cluster` or `opponent_entropy`.

    Example:
        >>> from quantal import agents, envs
        >>> game = envs.make_game("linear")
        >>> round(compare(game, {"timid": agents.solve(game, eta=1.0)}, eta=2.0).scores["timid"].scale, 3)
        0.5
    """
    pair, episodes = precisions(eta), whole("episodes", episodes)
    seat = None if seat is None else seat_index(seat)
    entries, leader = _entries(players, expert)
    given, game = game, as_features(checked_game(game))
    if leader is None and game.weights is None:
        raise ValueError(
            "the game's weights are unknown, so there is no reward to compare with; "
            "set them with game.replace(weights=...), or name an expert"
        )
    stepwise = game.weights is not None and game.weights.ndim == 2
    options = {"per_step": stepwise} | options
    notes = [f"The known reward is fitted as the feature {KNOWN!r}, whose true weight is 1."] * (
        game is not given
    )
    known, fits = dict[str, Player](), dict[str, Fit]()

    def study(name: str, world: Game, opponent: Equilibrium | None) -> None:
        if name not in fits:
            with _naming(name):
                player = known[name] = Player.of(world, entries[name], seat, opponent, episodes)
                model = game if player.sampled else world
                fits[name] = fit(model, player.plays, eta, seat=player.seat, **options)

    world = game
    if isinstance(game, MarkovGame) and game.kernel is None and game.horizon != 1:
        source = _richest(entries, leader)
        study(source, game, None)
        world = fits[source].game.replace(weights=game.weights)
        notes.append(
            f"Play is scored under the transitions estimated from {source!r}, as if they were exact."
        )
    if leader is not None:
        study(leader, world, None)
    reference = Reference.of(
        world, pair, None if leader is None else fits[leader], options["per_step"], level
    )
    for name in entries:
        study(name, world, reference.equilibrium)

    sets = {name: fits[name].feasible_set(level, radius) for name in entries}
    scores = {
        name: reference.score(known[name], fits[name], level, sets[name].contains(reference.weights))
        for name in entries
    }
    everyone = [*(known[name] for name in entries), Player.of(world, reference.equilibrium, None, None, 1.0)]
    cross = [[reference.payoff(first, second) for second in everyone] for first in everyone]
    notes += [_sampling(name, known[name], reference.equilibrium) for name in entries if known[name].sampled]
    if leader is not None:
        notes.append(
            f"The reference is the best fit to {leader!r}; that fit's own error is not in the ranges."
        )
    notes += [
        f"{name!r} is judged as player_{known[name].seat} alone. "
        "Its exploitability is that of a pair with the QRE in the other seat."
        for name in entries
        if known[name].seat is not None
    ]
    return Comparison(
        scores,
        {name: fits[name] for name in entries},
        sets,
        reference.equilibrium,
        leader,
        level,
        episodes,
        tuple(notes),
        readonly(np.array(cross)),
    )


def _entries(players: Mapping[str, Any], expert: Any) -> tuple[dict[str, Any], str | None]:
    """The players by name, and the expert's name among them."""
    if not isinstance(players, Mapping) or not players:
        raise TypeError(
            f"players is a {type(players).__name__} with no named player; give one such as {{'ppo': learned}}"
        )
    entries = {str(name): player for name, player in players.items()}
    if len(entries) < len(players) or QRE in entries:
        raise ValueError(f"the players' names must differ as text, and {QRE!r} is kept for the equilibrium")
    if expert is None or isinstance(expert, str):
        if expert is not None and expert not in entries:
            raise ValueError(f"expert is {expert!r}, but the players are {', '.join(entries)}")
        return entries, expert
    if "expert" in entries:
        raise ValueError("a player is already named 'expert'; rename it, or pass expert='expert'")
    return {"expert": expert} | entries, "expert"


def _richest(entries: Mapping[str, Any], leader: str | None) -> str:
    """The player whose plays supply unknown transitions: the expert, or else the one with the most."""
    sizes = {
        name: each.multiplicity.sum() if isinstance(each, Rollouts) else len(each)
        for name, each in entries.items()
        if hasattr(each, "columns")
    }
    if not sizes:
        raise ValueError("the game's transitions are unknown; give them, or give some player as Rollouts")
    return leader if leader is not None and leader in sizes else max(sizes, key=sizes.__getitem__)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, ConvergenceError) as error:
        kind = next(kind for kind in (ConvergenceError, TypeError, ValueError) if isinstance(error, kind))
        raise kind(f"player {name!r}: {error}") from error


def _sampling(name: str, player: Player, equilibrium: Equilibrium) -> str:
    return (
        f"{name!r} is known from {player.counts[0].sum() + player.counts[1].sum():,.0f} decisions, whose "
        "noise adds to its TV, KL and exploitability: "
        f"the QRE itself would show a TV of {player.chance_tv(equilibrium):.2g}."
    )
