"""The readers: games by name or from a file, plays, and the two together."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._choices import check_players
from ..catalogue import CONTINUOUS, list_games, make_game
from ..formulas.features import split_by
from ..formulas.outcomes import default_formula
from ..game import Game
from ..groups import distinct_rows, pooled
from ..markov import MarkovGame
from ..origin import check_origin
from ..progress import announced
from ..rollouts import Rollouts
from ..simultaneous import SimultaneousGame
from ..storage import load
from ._assembly import build_game, first_states, split_game
from ._export import plays_frame
from ._formula import as_formula_asks, with_its_contexts, with_regressors
from ._game_table import Cells, read_cells, seen_cells
from ._labels import unknown
from ._log import read_log
from ._plays import bind
from ._roles import Setting
from .options import Options

#: The options that shape the game and not the plays, at their defaults.
_OF_THE_GAME: dict[str, Any] = dict.fromkeys(("horizon", "discount", "transitions", "zero_sum")) | {
    "symmetric": False,
    "players": (),
    "formula": None,
}


@announced("Reading")
def read_tables(plays: Any, game: Any = None, **options: Any) -> tuple[Game, Rollouts]:
    """A game and its plays, ready for `inverse.fit`. A long log is read once.

    Args:
        plays: Whatever `read_rollouts` takes.
        game: A game, or whatever `read_game` takes. It may be left out if there is an `outcome`.

    Keyword Args:
        columns: Your name for each standard column, as in `{"action_0": "Kicker_Side"}`; None hides one.
            An id (`episode`, `round`, `cluster`) may be a list of columns.
        horizon, discount: The game's length, which a game table cannot say.
        independent_rounds: Each row is a game of one step; episodes, steps and next states are ignored.
        outcome: A column of the plays with player 0's payoff. Its mean in each cell is the known reward.
        outcome_formula: Makes the known reward a regression of the outcome on these terms, such as
            `"Kicker * Keeper + log(distance)"`. The plays' columns become contexts.
        context: Columns of the plays that split the game, into a state for each combination.
        formula: The features, as terms of the game's columns and the plays', such as
            `"goal + goal:C(foot) + goal:log(minute)"`. The plays' columns become contexts.
        covariates: Numeric columns of the plays. Each multiplies every feature into a new one. With an
            `outcome`, each cell's mean becomes a regression on them.
        bins: For a numeric column of the plays, a number of bins or their edges. The bin is a context.
        where: Conditions that a row of the plays must meet, such as `"round>100"` or `"site=Bonn,Rome"`.
        aggregate: Whether to return counts in place of rows. By default, more than a million rows
            and Dask frames become counts.
        stops: What it means where an episode stops with no flag: "terminated" or "truncated".
        first_step: The number that the game's first step has in the plays.
        seats: What the `seat` column calls each seat, the maximiser first.
        players: What results call each player. By default it is the game's own name for it, or else its
            word in `seats`, or the column that its action is mapped to.
        sample_size: The number of plays that each `share` is a share of, if no column gives it.
        blanks: What a blank action is in a table of counts: "unseen", "above" (a blank label repeats the
            one above it), or "totals" (its row sums others up).
        missing: The words that mark a missing value, in place of NA, NULL and their like.
        decimal: The decimal mark, "." or ",".
        features: The columns of the game table that are features; by default every numeric one.
        transitions: A table of the game's transitions, with `state`, `next_state`, the actions that matter,
            and `probability` or `count`.
        zero_sum: Whether a game table of two players holds only player 0's rewards. False also keeps a
            game with a constant sum in its general form.
        symmetric: The players are interchangeable and share one strategy, which is checked.
    """
    chosen = Options(**options)
    built = whole_game(game, chosen)
    if game is None:
        _check_no_table_options(chosen)
        if chosen.outcome is None:
            raise ValueError(
                "the plays need a game: give --game, or --outcome COLUMN if a column holds player 0's payoff "
                "(game= or outcome= in Python). --template writes a game table to fill in"
            )
    cells = _cells(game, chosen) if built is None and game is not None else None
    base, chosen = built, with_its_contexts(with_regressors(chosen, built), built or cells)
    if cells is not None and chosen.transitions is not None:
        base, built, data = _with_transitions(cells, plays, chosen)
    elif built is None:
        log = read_log(as_table(plays), chosen, _table_setting(cells, chosen))
        log.table.notes += cells.notes if cells else []
        built = build_game(cells or seen_cells(log), log, chosen, _horizon(chosen))
        data = bind(log, built)
    elif (
        isinstance(built, SimultaneousGame)
        and chosen.contexts
        and f"{chosen.contexts[0]}=" not in str(built.state_labels[0])
    ):
        log = read_log(as_table(plays), chosen, _setting(built, chosen))
        built = split_game(built, log)
        data = bind(log, built)
    else:
        data = read_rollouts(plays, built, **options)
    if chosen.formula is not None or (chosen.covariates and (chosen.outcome is None or built.feature_names)):
        built, notes = as_formula_asks(built, chosen, base or cells, data)
        data = data.replace(notes=(*data.notes, *notes))
    built = _as_asked(built, chosen)
    return (built, data) if chosen.outcome is None else _with_outcome(built, data, chosen)


def _with_transitions(cells: Cells, plays: Any, options: Options) -> tuple[Game, Game, Rollouts]:
    """A game from a game table and a table of transitions; the same in the plays' contexts; and the plays."""
    base = build_game(cells, None, replace(options, context=(), covariates=(), bins={}), _horizon(options))
    log = read_log(as_table(plays), options, _setting(base, options))
    log.table.notes += cells.notes
    game = split_game(base, log) if options.contexts else base
    game = game.replace(initial=first_states(log, game.state_labels, game.terminal, game.horizon))
    starts = np.zeros(base.shape[0])
    starts[~base.terminal] = game.initial[~game.terminal].reshape(-1, int(np.sum(~base.terminal))).sum(axis=0)
    return base.replace(initial=starts), game, bind(log, game)


@announced("Reading")
def read_rollouts(source: Any, game: Game | str | None = None, **options: Any) -> Rollouts:
    """The plays of `game` in a table, or in an archive from `save`.

    A table has `action_0`, `action_1`... (blank where that seat was not seen), and may have `state`,
    `next_state`, `episode`, `step`, `terminated`, `truncated`, `cluster` and `count`. Or it has a row
    for each player: `round`, `seat`, `action`. In a tree, a row is one decision: `episode`, `seat`,
    `infoset`, `action`. Labels are the game's, in any letter case.

    Args:
        source: A CSV, TSV, Parquet, JSON, Stata or Excel file; a folder, glob or list of them; or a
            pandas or Dask frame.
        game: A game, or a name from the catalogue. Without one, an archive's plays are read as saved.
        options: As in `read_tables`.

    Example:
        >>> import pandas as pd
        >>> from quantal import envs
        >>> game = envs.matrix_game([[1, -1], [-1, 1]], action_labels=[["heads", "tails"]] * 2)
        >>> read_rollouts(pd.DataFrame({"action_0": ["Tails"], "action_1": ["heads"]}), game).actions
        (array([1], dtype=int32), array([0], dtype=int32))
    """
    if game is None:
        return _as_saved(source, options)
    if isinstance(game, str) and game in (*list_games(), *CONTINUOUS):
        game = make_game(game)
    if not isinstance(game, Game):
        raise TypeError(f"game is a {type(game).__name__}; pass a game from read_game, or use read_tables")
    chosen = Options(**options)
    if chosen.horizon not in (None, game.horizon) or chosen.discount not in (None, game.discount):
        raise ValueError(f"{game!r} has another horizon or discount; give them to read_game")
    source = unarchived(source)
    if isinstance(source, Rollouts):
        check_players(source.players, game)
        plain = replace(chosen, **_OF_THE_GAME, stops=None) == Options()
        if plain and source.labels in (None, (game.point_labels, game.action_labels)):
            notes = check_origin(source.origin or "", game)
            data = source.replace(notes=(*source.notes, *notes), stops=chosen.stops)
            data.counts(game)
            return data
        source = plays_frame(source, None if source.labels else game)
    elif chosen.formula is not None or chosen.outcome_formula is not None:
        chosen = replace(chosen, context=(*split_by(game), *chosen.context))
    return bind(read_log(source, chosen, _setting(game, chosen)), game)


def _as_saved(source: Any, options: dict[str, Any]) -> Rollouts:
    data = unarchived(source)
    if not isinstance(data, Rollouts):
        raise TypeError("a table of plays needs a game to give its labels; pass one, or use read_tables")
    if options:
        raise TypeError(f"without a game, an archive is read as saved, so it takes no {min(options)!r}")
    return data


def as_table(source: Any) -> Any:
    """`source` as `read_log` takes it: `Rollouts` and archives become a frame in their own labels."""
    source = unarchived(source)
    return plays_frame(source, None) if isinstance(source, Rollouts) else source


def unarchived(source: Any) -> Any:
    """The plays in `source` if it names an archive, and else `source` itself."""
    is_archive = isinstance(source, str | Path) and Path(source).suffix.lower() == ".npz"
    return load(source, "rollouts") if is_archive else source


@announced("Reading")
def read_game(source: Any = None, *, plays: Any = None, **options: Any) -> Game:
    """A game from a catalogue name, a `.nfg` or `.efg` file, an archive from `save`, or a game table.

    A game table has a row for each `state` (optional), `action_0` and `action_1`. Its `payoff` column is
    the known reward, and every other numeric column a feature. An action with no rows in a state is
    illegal there. A general-sum game has `payoff_0`, `payoff_1`..., and `NAME_0`, `NAME_1`... for each
    player's values of a feature; further players are `action_2`...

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
    built = whole_game(source, chosen)
    game = built or build_game(_cells(source, chosen), None, chosen, _horizon(chosen))
    if chosen.formula is not None:
        game, _ = as_formula_asks(game, chosen, game, None)
    return _as_asked(game, chosen)


def _as_asked(game: Game, options: Options) -> Game:
    """`game` with the players' names, and the options `zero_sum` and `symmetric`."""
    if (names := options.seat_names(game.players, game.seat_names)) != game.seat_names:
        game = game.replace(seat_names=names)
    if options.zero_sum:
        game.needs_zero_sum("--zero-sum (zero_sum=True in Python)")
    elif options.zero_sum is not None:
        game = game.as_general_sum()
    if not options.symmetric:
        return game
    if not game.simultaneous:
        raise ValueError(f"{game!r} is a tree, whose players cannot share a strategy; leave symmetric out")
    checked = game.as_general_sum().replace(symmetric=True)
    return game if game.zero_sum else checked  # A zero-sum game has one QRE, so it is symmetric already.


def _horizon(options: Options) -> int | None:
    return options.horizon if options.has_length else 1


def _setting(game: Game, options: Options) -> Setting:
    if options.independent_rounds and game.horizon != 1:
        raise ValueError(f"independent rounds need a game of one step, and {game!r} is not one")
    points = game.point_labels[0]
    known = {f"action_{seat}": labels for seat, labels in enumerate(game.action_labels)}
    if not game.simultaneous:
        points = [label for own in game.point_labels for label in own]
        known["action"] = [name for own in game.action_names for name in set(own.ravel().tolist())]
    elif options.contexts:
        points = [str(label).partition(f", {options.contexts[0]}=")[0] for label in points]
    known |= {"state": points, "infoset": points}
    names = options.seat_names(game.players, game.seat_names)
    return Setting(
        game.horizon, tree=not game.simultaneous, known=known, players=game.players, seat_names=names
    )


def _table_setting(cells: Cells | None, options: Options) -> Setting:
    known = {} if cells is None else {f"action_{seat}": labels for seat, labels in enumerate(cells.actions)}
    known |= {"state": cells.plain_states} if cells and cells.plain_states else {}
    length_known = options.has_length or options.independent_rounds
    players = len(cells.actions) if cells else 2
    return Setting(
        _horizon(options),
        length_known,
        open_ended=True,
        known=known,
        players=players,
        seat_names=options.seat_names(players),
    )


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
    elif isinstance(source, str) and source in (*list_games(), *CONTINUOUS):
        game = make_game(source)
    elif suffix == ".npz":
        game = load(source, "game")
    elif suffix in (".nfg", ".efg"):
        from ..trees._gambit import read_gambit

        game = read_gambit(source)
    elif isinstance(source, str) and source.replace("-", "_").isidentifier() and not os.path.exists(source):
        raise ValueError(unknown("file or game called", source, list_games()))
    else:
        return None
    _check_no_table_options(options)
    changes = {
        name: value for name in ("horizon", "discount") if (value := getattr(options, name)) is not None
    }
    if changes and not game.simultaneous:
        raise ValueError(f"{game!r} is a tree, so it takes no {min(changes)}")
    if changes and game.horizon == 1:
        changes.setdefault("horizon", None)
    return _as_asked(game.replace(**changes) if changes else game, options)


def _check_no_table_options(options: Options) -> None:
    if options.transitions is not None:
        raise ValueError("a table of transitions goes with a game table, and the game is not given as one")
    paid = any(names for role, names in options.mapped.items() if role.startswith("payoff"))
    if options.features is not None or paid:
        raise ValueError("a payoff or a feature is mapped to a column, but the game is not given as a table")


def _with_outcome(game: Game, data: Rollouts, options: Options) -> tuple[Game, Rollouts]:
    """`game` with each cell's mean outcome as its known reward; an unseen cell gets the overall mean.

    So does every cell of a regression, which a fit then estimates.
    """
    game.needs_zero_sum("an outcome", "put each player's payoff in the game table")
    if not isinstance(game, MarkovGame) or game.known_reward is not None:
        raise ValueError(
            "the outcome's means are the payoffs, so the game must be a matrix or Markov game with no payoff"
        )
    state, outcome, within = (data.columns()[name] for name in ("state", "outcome", "outcome_variance"))
    if options.covariates or options.outcome_formula is not None:
        formula = options.outcome_formula or default_formula(game, options.covariates)
        known = np.where(game.live, np.average(outcome, weights=data.count), 0.0)
        return game.replace(known_reward=known, outcome_formula=formula), data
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
    return game.replace(known_reward=known), data.replace(notes=(*data.notes, *notes))
