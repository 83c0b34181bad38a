"""A comparison in a game with a table of states."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...agents.concepts.base import Concept
from ...agents.concepts.named import is_named
from ...agents.equilibrium import Equilibrium
from ...agents.jit import readonly
from ...envs.checks import Eta, Floats
from ...envs.game import Game
from ...envs.progress import counted
from .._inputs._outcomes import are_measured
from .._result import Fit
from ._comparison import Comparison
from ._entries import STATED_EXPERT, Entry, expert_note, naming, require_used, richest
from ._opponent import Opponent
from ._players import KNOWN, Contestant, as_features
from ._reference import Reference
from ._stated import FORMS, Stated, read

#: How many episodes' expected counts stand for a policy table.
EPISODES = 10_000


def compare_in_game(
    given: Game,
    players: Mapping[str, Any],
    leader: str | None,
    eta: Eta,
    concept: Concept,
    seat: int | None,
    opponent: Any,
    episodes: int | None,
    level: float,
    radius: float | None,
    options: dict[str, Any],
) -> Comparison:
    """`compare`, with its arguments checked. `leader` is the expert's name among the `players`."""
    game, options = as_features(given), _fit_options(given, leader, concept, options)
    entries, stated = _entries(given, players, leader, seat)
    entropy = options.get("opponent_entropy", True)
    frozen = None if opponent is None or seat is None else Opponent.of(game, opponent, seat, concept, entropy)
    notes = [f"The known reward is fitted as the feature {KNOWN!r}, whose true weight is 1."] * (
        game is not given
    )
    known, fits = dict[str, Contestant](), dict[str, Fit]()

    def study(name: str, world: Game, others: tuple[Floats, ...] | None) -> None:
        if name in fits:
            return
        with naming(name):
            entry, faced = entries[name], None if frozen is None else frozen.policy
            player = Contestant.of(world, entry.given, entry.seat, others, episodes or EPISODES, faced)
            if options.get("outcome") is not False and are_measured(given, player.plays):
                raise ValueError(
                    "the game's known reward is the mean of these plays' outcomes, whose sampling error a "
                    "comparison cannot account for; use fit_eta, or pass outcome=False to take it as exact"
                )
            known[name], fits[name] = (
                player,
                entry.fit(game if player.sampled else world, player, eta, options),
            )

    world = game
    if game.lacks_transitions:
        source = richest(entries, leader)
        study(source, game, None)
        world = fits[source].game.replace(weights=game.weights)
        notes.append(
            f"Play is scored under the transitions estimated from {source!r}, as if they were exact."
        )
    if leader is None:
        reference = Reference.of_game(world, eta, options["per_step"], concept, frozen, level)
    else:
        study(leader, world, None)
        reference = Reference.of_expert(world, eta, fits[leader], known[leader].sampled, frozen, level)
    for name in counted("Fitting the players", entries):
        study(name, world, reference.equilibrium.policies)
    for name, reward in stated.items():
        with naming(name):
            known[name] = Contestant.of(world, reference.play(reward.played(world)), seat, None, 1.0)
    require_used(options, known.values())
    if episodes is not None and all(known[name].sampled for name in entries):
        raise ValueError("episodes= is for policy tables, and no player is one; leave it out")

    sets = {name: fits[name].feasible_set(level, radius) for name in entries}
    scores = {
        name: reference.score_stated(known[name], stated[name])
        if name in stated
        else reference.score_fit(known[name], fits[name], sets[name])
        for name in counted("Scoring the players", players)
    }
    everyone = [
        *(known[name] for name in players),
        Contestant.of(world, reference.equilibrium, None, None, 1.0),
    ]
    cross = [[reference.payoff(first, second) for second in everyone] for first in everyone]
    notes += _notes(reference, {name: known[name] for name in players}, stated, leader)
    return Comparison(
        scores,
        {name: fits[name] for name in entries},
        sets,
        reference.equilibrium,
        leader,
        reference.equilibrium.eta,
        concept.name,
        level,
        episodes or EPISODES,
        tuple(notes),
        readonly(np.array(cross)),
        None if frozen is None else frozen.seat,
    )


def _fit_options(game: Game, leader: str | None, concept: Concept, options: dict[str, Any]) -> dict[str, Any]:
    if leader is None and as_features(game).weights is None:
        raise ValueError(
            "the game's weights are unknown, so there is no reward to compare with; "
            "give weights=, or name an expert"
        )
    if "rewards" in options:
        raise ValueError(
            "a comparison is of the weights of features, so it takes no rewards=; "
            "to score a reward table, give it as a player"
        )
    stepwise = game.weights is not None and game.weights.ndim == 2
    return {"per_step": stepwise, "concept": concept.name if is_named(concept) else concept} | options


def _entries(
    game: Game, players: Mapping[str, Any], leader: str | None, seat: int | None
) -> tuple[dict[str, Entry], dict[str, Stated]]:
    """The players who are to be fitted, and the rewards that are given, in the terms of `as_features`."""
    entries, stated = {}, {}
    for name, player in players.items():
        with naming(name):
            found = read(game, player, seat)
            if not isinstance(found, Stated):
                entries[name] = Entry.of(found, seat)
            elif name == leader:
                raise ValueError(STATED_EXPERT)
            elif found.weights is None:
                stated[name] = found
            else:
                stated[name] = replace(
                    found, weights=as_features(game.replace(weights=found.weights)).weights
                )
    return entries, stated


def _notes(
    reference: Reference, known: Mapping[str, Contestant], stated: Mapping[str, Stated], leader: str | None
) -> list[str]:
    play = reference.equilibrium
    notes = [
        _sampling(name, player, reference.nearest(player)) for name, player in known.items() if player.sampled
    ]
    notes += [
        f"{name!r} is read as {FORMS['rewards' if reward.weights is None else 'weights']}. Nothing is "
        "fitted, and its policies are the reference model's for that reward, at the same eta."
        for name, reward in stated.items()
    ]
    notes += [
        f"{name!r} plays near another equilibrium of the reference reward, and its TV and KL are to that one."
        for name, player in known.items()
        if reference.nearest(player) is not play
    ]
    if not reference.is_regularised:
        notes.append(
            f"The fits and the reference equilibrium use the concept {play.concept.name!r}. "
            "'regularised' and 'transfer' are left out, since that equilibrium does not have zero "
            "regularised exploitability."
        )
    notes += expert_note(leader, reference.reward)
    if reference.opponent is None:
        return notes + [
            f"{name!r} is judged as {play.game.seat_names[player.seat]} alone. "
            "For exploitability, it is paired with the reference QRE's policy in the other seat."
            for name, player in known.items()
            if player.seat is not None
        ]
    return notes + [
        f"{name!r} is fitted as a response to the opponent in its own plays. Its other scores assume that "
        "this opponent is the one given as opponent=."
        for name, player in known.items()
        if player.sampled
    ]


def _sampling(name: str, player: Contestant, equilibrium: Equilibrium) -> str:
    return (
        f"{name!r} is observed in {player.decisions:,.0f} decisions. Sampling noise inflates its TV, KL and "
        "exploitability: as many decisions of the reference policies would show a TV of "
        f"{player.chance_tv(equilibrium):.2g}."
    )
