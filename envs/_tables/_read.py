"""Games by name or from a file, alone or together with their plays."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._catalogue import list_games, make_game
from .._game import Game
from .._groups import distinct_rows, pooled
from .._markov import MarkovGame
from .._rollouts import Rollouts
from .._storage import load
from ._assembly import build_game
from ._game_table import Cells, read_cells, seen_cells
from ._log import Options, read_log
from ._plays import as_table, bind, read_rollouts
from ._table import unknown


def read_tables(plays: Any, game: Any = None, **options: Any) -> tuple[Game, Rollouts]:
    """A game and its plays, ready for `inverse.fit`. A long log is read once.

    Args:
        plays: Whatever `read_rollouts` takes.
        game: A game, or whatever `read_game` takes. It may be left out if there is an `outcome`.

    Keyword Args:
        columns: Your name for each standard column, as in `{"action_0": "Kicker_Side"}`; None hides one.
        horizon, discount: The game's length, which a game table cannot say.
        independent_rounds: Each row is a game of one step; episodes, steps and next states are ignored.
        outcome: A column of the plays with player 0's payoff. Its mean in each cell is the known reward.
        context: Columns of the plays that split the game, into a state for each combination.
        covariates: Numeric columns of the plays. Each multiplies every feature into a new one.
        aggregate: Whether to return counts in place of rows. By default, more than a million rows
            and Dask frames become counts.
    """
    chosen = Options(**options)
    built = whole_game(game, chosen)
    if built is not None:
        data = read_rollouts(plays, built, **options)
    else:
        if game is None and chosen.outcome is None:
            raise ValueError(
                "the plays need a game: give --game, or --outcome COLUMN if a column holds player 0's payoff "
                "(game= or outcome= in Python). --template writes a game table to fill in"
            )
        cells = None if game is None else _cells(game, chosen)
        log = read_log(as_table(plays), chosen, _horizon(chosen))
        log.table.notes += cells.notes if cells else []
        built = build_game(cells or seen_cells(log), log, chosen, _horizon(chosen))
        data = bind(log, built, chosen)
    return (built, data) if chosen.outcome is None else _with_outcome(built, data)


def read_game(source: Any = None, *, plays: Any = None, **options: Any) -> Game:
    """A game from a catalogue name, a `.nfg` or `.efg` file, an archive from `save`, or a game table.

    A game table has a row for each `state` (optional), `action_0` and `action_1`. Its `payoff` column is
    the known reward, and every other numeric column a feature. An action with no rows in a state is
    illegal there.

    Args:
        plays: The plays that go with a table. Their next states that it lacks become terminal.
        options: As in `read_tables`, which returns the plays too.

    Example:
        >>> read_game("rps").shape
        (1, 3, 3)
    """
    if plays is not None:
        return read_tables(plays, source, **options)[0]
    chosen = Options(**options)
    if source is None or chosen.outcome is not None:
        raise ValueError("read_game needs a name, a file or a table, or else both plays= and outcome=")
    return whole_game(source, chosen) or build_game(_cells(source, chosen), None, chosen, _horizon(chosen))


def _horizon(options: Options) -> int | None:
    return options.horizon if options.has_length else 1


def _cells(source: Any, options: Options) -> Cells:
    cells = read_cells(source, options)
    if not cells.names and options.outcome is None:
        raise ValueError("the game table has no numbers; fill in a payoff column, or one for each feature")
    return cells


def whole_game(source: Any, options: Options) -> Game | None:
    """The game that `source` is or names, with any new horizon and discount; None if it is a table."""
    suffix = Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else None
    if isinstance(source, Game):
        game = source
    elif isinstance(source, str) and source in list_games():
        game = make_game(source)
    elif suffix == ".npz":
        game = load(source, "game")
    elif suffix in (".nfg", ".efg"):
        from .._trees._gambit import read_gambit

        game = read_gambit(source)
    elif isinstance(source, str) and source.replace("-", "_").isidentifier() and not os.path.exists(source):
        raise ValueError(unknown("file or game called", source, list_games()))
    else:
        return None
    changes = {
        name: value for name in ("horizon", "discount") if (value := getattr(options, name)) is not None
    }
    if changes and not isinstance(game, MarkovGame):
        raise ValueError(f"{game!r} is a tree, so it takes no {min(changes)}")
    if changes and game.horizon == 1:
        changes.setdefault("horizon", None)
    return game.replace(**changes) if changes else game


def _with_outcome(game: Game, data: Rollouts) -> tuple[Game, Rollouts]:
    """`game` with each cell's mean outcome as its known reward; an unseen cell gets the overall mean."""
    if not isinstance(game, MarkovGame) or game.known_reward is not None:
        raise ValueError("an outcome stands in for a payoff, so it needs a Markov game or table without one")
    state, outcome, within = (data.columns()[name] for name in ("state", "outcome", "outcome_variance"))
    flat = np.ravel_multi_index((state, *data.actions), game.shape)
    cell, size = distinct_rows([flat], len(flat))
    seen = np.empty(size, dtype=np.intp)
    seen[cell] = flat
    mean, variance = pooled(cell, data.multiplicity, outcome, within)
    count = np.bincount(cell, data.multiplicity)
    known = np.where(game.live, np.average(mean, weights=count), 0.0)
    known.flat[seen[count > 0]] = mean[count > 0]
    notes = []
    if unseen := int(game.live.sum() - np.sum(count > 0)):
        notes.append(f"{unseen:,} cell(s) were never played, so their outcome is unknown.")
    if np.all(variance <= (1e-12 * mean) ** 2):
        notes.append(
            "The outcome never varies within a cell. If its values are means, give one row a play, "
            "or an outcome_variance column, so that intervals can allow for their error."
        )
    return game.replace(known_reward=known), replace(data, notes=(*data.notes, *notes))
