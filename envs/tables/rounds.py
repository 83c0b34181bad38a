"""Repeated rounds of play, read with or without their game."""

from dataclasses import replace
from typing import Any, NamedTuple

from ..game import Game
from ..rollouts import Rollouts
from ._game_table import seen_cells
from ._labels import in_context
from ._load import players_in
from ._log import read_log
from ._roles import Setting
from .options import Options
from .read import as_table, read_tables, unarchived


class Rounds(NamedTuple):
    """Plays, what each seat is called, and their game if it was given."""

    data: Rollouts
    seat_names: tuple[str, ...]
    game: Game | None


def read_rounds(plays: Any, game: Any = None, **options: Any) -> Rounds:
    """As `read_tables`, with every row kept. Without a game, actions and states are those in the plays."""
    plays = unarchived(plays)
    options = options if isinstance(plays, Rollouts) else {"aggregate": False} | options
    chosen = Options(**options)
    if chosen.outcome_formula or chosen.covariates or chosen.formula is not None:
        raise ValueError("plays are compared within contexts, so give each column as a context, or in bins")
    if game is not None:
        game, data = read_tables(plays, game, **options)
        return Rounds(data, game.seat_names, game)
    if chosen.has_length or chosen.features is not None or chosen.transitions is not None or chosen.symmetric:
        raise ValueError(
            "a horizon, a discount, features, transitions and symmetry need a game; leave them out"
        )
    if isinstance(plays, Rollouts) and replace(chosen, players=(), independent_rounds=False) == Options():
        return Rounds(plays, chosen.seat_names(plays.players), None)
    plays = as_table(plays)
    players = len(chosen.seats) or players_in(plays, chosen)
    names = chosen.seat_names(players)
    setting = Setting(1, open_ended=True, players=players, seat_names=names, gameless=True)
    log = read_log(plays, replace(chosen, independent_rounds=True), setting)
    labels = seen_cells(log).actions
    state = in_context(None if log.state is None else log.state.merged(log.count), log.contexts)
    data = Rollouts(
        **log.plain,
        actions=tuple(column.within(own) for column, own in zip(log.actions, labels, strict=True)),
        state=None if state is None else state.codes,
        labels=((range(1) if state is None else state.labels,) * players, tuple(labels)),
        notes=tuple(dict.fromkeys(log.table.notes)),
    )
    return Rounds(data, names, None)
