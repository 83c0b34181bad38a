"""Which reward does each agent act as if it had, and how far is that from the one it was given?"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...agents.concepts.base import Concept
from ...agents.concepts.named import as_concept, is_named
from ...agents.equilibrium import Equilibrium
from ...agents.jit import readonly
from ...agents.policies import checked_game, seat_index
from ...agents.solvers.base import ConvergenceError
from ...envs.checks import Eta, precisions, whole
from ...envs.game import Game
from .._inputs._outcomes import are_measured
from .._result import Fit
from ._comparison import Comparison
from ._entries import named, require_used, richest
from ._players import KNOWN, Contestant, as_features
from ._reference import Reference

EPISODES = 10_000


def compare(
    game: Game,
    players: Mapping[str, Any],
    eta: Eta,
    *,
    concept: str | Concept | None = None,
    expert: Any = None,
    seat: int | None = None,
    episodes: int = EPISODES,
    level: float = 0.95,
    radius: float | None = None,
    **options: Any,
) -> Comparison:
    """Fit a reward to each player, and measure the players against the game's reward or an expert's.

    Args:
        players: By name: `Rollouts`, a fit, an equilibrium, a result of training, a pair of anything that
            `agents.tabulate` takes, or one seat's agent, which meets the reference QRE's other seat.
            A fit stands for its plays, which are fitted again if the game, eta or options differ.
        eta: The precision that the players were meant to have.
        concept: The one that they were meant to play by, as for `fit`. Its own parameters are estimated for
            each player; the reference has their starts, or the expert's estimates.
        expert: A name in `players`, or one more player. Its fitted reward replaces the game's. If it is
            known from plays, its error enters each scale's interval and each `holds`.
        seat: Judge this seat alone, as a soft best response to the other's play.
        episodes: A policy table is fitted to its exact expected counts in this many episodes. That sets
            the width of its feasible set, and not its implied reward.
        level, radius: Those of the feasible sets.
        options: Passed to each `fit` that they apply to, such as `cluster` or `opponent_entropy`.

    Example:
        >>> from quantal import agents, envs
        >>> game = envs.make_game("linear")
        >>> round(compare(game, {"timid": agents.solve(game, eta=1.0)}, eta=2.0).scores["timid"].scale, 3)
        0.5
    """
    pair, episodes = precisions(eta), whole("episodes", episodes)
    seat = None if seat is None else seat_index(seat)
    entries, leader = named(players, expert, seat)
    checked_game(game).needs_zero_sum("compare")
    given, game = game, as_features(game)
    if leader is None and game.weights is None:
        raise ValueError(
            "the game's weights are unknown, so there is no reward to compare with; "
            "set them with game.replace(weights=...), or name an expert"
        )
    stepwise = game.weights is not None and game.weights.ndim == 2
    concept = as_concept(concept)
    options = {"per_step": stepwise, "concept": concept.name if is_named(concept) else concept} | options
    if "rewards" in options:
        raise ValueError("a comparison is of the weights of features, so it takes no rewards=")
    notes = [f"The known reward is fitted as the feature {KNOWN!r}, whose true weight is 1."] * (
        game is not given
    )
    known, fits = dict[str, Contestant](), dict[str, Fit]()

    def study(name: str, world: Game, opponent: Equilibrium | None) -> None:
        if name not in fits:
            with _naming(name):
                entry = entries[name]
                player = known[name] = Contestant.of(world, entry.given, entry.seat, opponent, episodes)
                if options.get("outcome") is not False and are_measured(given, player.plays):
                    raise ValueError(
                        "the game's known reward is the mean of these plays' outcomes, whose error a "
                        "comparison cannot allow for; use fit_eta, or pass outcome=False to take it as exact"
                    )
                fits[name] = entry.fit(game if player.sampled else world, player, eta, options)

    world = game
    if game.lacks_transitions:
        source = richest(entries, leader)
        study(source, game, None)
        world = fits[source].game.replace(weights=game.weights)
        notes.append(
            f"Play is scored under the transitions estimated from {source!r}, as if they were exact."
        )
    if leader is None:
        reference = Reference.of_game(world, pair, options["per_step"], concept)
    else:
        study(leader, world, None)
        reference = Reference.of_expert(world, pair, fits[leader], known[leader].sampled, level)
    for name in entries:
        study(name, world, reference.equilibrium)
    require_used(options, known.values())
    if episodes != EPISODES and all(player.sampled for player in known.values()):
        raise ValueError("episodes= is for policy tables, and every player is given as plays; leave it out")

    sets = {name: fits[name].feasible_set(level, radius) for name in entries}
    scores = {name: reference.score(known[name], fits[name], sets[name], level) for name in entries}
    everyone = [
        *(known[name] for name in entries),
        Contestant.of(world, reference.equilibrium, None, None, 1.0),
    ]
    cross = [[reference.payoff(first, second) for second in everyone] for first in everyone]
    notes += [_sampling(name, known[name], reference.equilibrium) for name in entries if known[name].sampled]
    if not reference.is_regularised:
        notes.append(
            f"Players are fitted, and the reference plays, by the concept {concept.name!r}. 'regularised' "
            "and 'transfer' are left out, since they measure from the regularised QRE."
        )
    if reference.sampled:
        noise = "" if reference.error is None else f", with an error of about {reference.error.noise:.1%}"
        notes.append(
            f"The reference is the best fit to {leader!r}{noise}. The scales' intervals and 'holds' allow "
            "for its error; the other figures take it as exact."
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


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, ConvergenceError) as error:
        kind = next(kind for kind in (ConvergenceError, TypeError, ValueError) if isinstance(error, kind))
        raise kind(f"player {name!r}: {error}") from error


def _sampling(name: str, player: Contestant, equilibrium: Equilibrium) -> str:
    return (
        f"{name!r} is known from {player.counts[0].sum() + player.counts[1].sum():,.0f} decisions, whose "
        "noise adds to its TV, KL and exploitability: "
        f"the QRE itself would show a TV of {player.chance_tv(equilibrium):.2g}."
    )
