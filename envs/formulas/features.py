"""A game's features from a formula, in the contexts that were played and in new ones."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ..checks import Floats, Ints
from ..game import Game, arguments_of
from ..markov import GeneralSumGame
from ..simultaneous import SimultaneousGame
from ..tables._labels import Coded, listed
from ..tables.cells import number
from ..tables.options import Options, action_roles
from ._syntax import quoted
from .design import Design, design_matrix, matching, variables
from .record import Formula


def headings_of(options: Options, players: int) -> dict[str, str]:
    """The user's columns for the state and the actions."""
    return {
        role: names[0] for role in ("state", *action_roles(players)) if (names := options.mapped.get(role))
    }


def split_by(game: Game) -> list[str]:
    """The contexts that the labels of the states spell out."""
    return [name for name in game.contexts if f"{name}=" in str(game.point_labels[0][0])]


def with_formula(
    game: SimultaneousGame, options: Options, plays: Floats | None, base: Any, keyed: Sequence[str]
) -> tuple[SimultaneousGame, list[str]]:
    """`game` with the features that `options` ask for, and notes on them.

    Args:
        plays: How many each state has; by default one.
        base, keyed: As in `Formula`.
    """
    text, names = options.formula or "", None
    if options.covariates:
        if not (own := list(map(str, game.feature_names))):
            raise ValueError("covariates multiply features, and the game has none")
        names = own + [f"{name}*{by}" for by in options.covariates for name in own]
        products = [f"{quoted(name)}:{quoted(by)}" for by in options.covariates for name in own]
        text = " + ".join([*map(quoted, own), *products])
    if twice := [name for name in variables(text) if name in game.contexts and name in game.feature_names]:
        raise ValueError(f"{twice[0]!r} is both a feature of the game and a context; rename one")

    headings, game = headings_of(options, game.players), _by_player(game)
    cells, columns = cell_columns(game, plain_states(game), headings, variables(text))
    state = cells[1]
    weights = (1.0 if plays is None else plays[state]) / np.bincount(state)[state]
    absorbed = None if names else _without_effect(game, cells, columns, variables(text))
    matrix, design = design_matrix(text, columns, weights, intercept=False, absorbed=absorbed)
    if not design.names:
        raise ValueError(
            f"the formula {text!r} gives no feature, since no action changes any of its terms. Cross each "
            "with a column of the game, as in goal + goal:minute"
        )
    notes = [] if names else [f"The features are given by the formula {text}."]
    if design.left_out:
        notes.append(
            f"The formula's term(s) {listed(design.left_out)} have no feature: either no action changes "
            "them, or a category has one level."
        )
    formula = Formula(asdict(design), headings, tuple(keyed), base)
    return _with_features(game, cells, matrix, names or design.names, formula, options.zero_sum), notes


def featured_like(fitted: Game, game: SimultaneousGame, states: Coded | None) -> SimultaneousGame:
    """`game`, whose states have new contexts and these plain labels, with the features of `fitted`."""
    assert fitted.formula is not None
    design, game = Design(**fitted.formula.design), _by_player(game)
    cells, columns = cell_columns(game, states, fitted.formula.headings, variables(design.text))
    matrix, zero_sum = design.matrix(columns, len(cells[0])), None if fitted.zero_sum else False
    return _with_features(game, cells, matrix, fitted.feature_names, fitted.formula, zero_sum)


def _without_effect(
    game: SimultaneousGame, cells: tuple[Ints, ...], columns: Mapping[str, Any], needed: Sequence[str]
) -> list[str] | None:
    """The `needed` columns that no action changes, now or later. None if even a constant has an effect."""
    if game.dynamic:
        fixed = [*game.contexts, "seat"]
        return None if game.terminal.any() else [name for name in needed if matching(name, columns) in fixed]
    same_matrix = (np.diff(cells[0]) == 0) & (np.diff(cells[1]) == 0)
    found = {name: columns[own] for name in needed if (own := matching(name, columns))}
    values = {
        name: column.codes if isinstance(column, Coded) else np.nan_to_num(column)
        for name, column in found.items()
    }
    return [name for name, column in values.items() if not np.diff(column)[same_matrix].any()]


def _by_player(game: Any) -> Any:
    """A constant-sum game with each player's own rewards, whose functions need not have a constant sum."""
    return game if game.totals is None else game.as_general_sum()


def plain_states(game: SimultaneousGame) -> Coded | None:
    """Each state's label without its contexts; None if it is nothing else."""
    labels, contexts = list(map(str, game.state_labels)), split_by(game)
    if contexts and labels[0].startswith(f"{contexts[0]}="):
        return None
    plain = [label.partition(f", {contexts[0]}=")[0] for label in labels] if contexts else labels
    return Coded(np.arange(len(plain)), plain).tidied()


def cell_columns(
    game: SimultaneousGame, states: Coded | None, headings: Mapping[str, str], needed: Sequence[str]
) -> tuple[tuple[Ints, ...], dict[str, Any]]:
    """The (player, state, *actions) of each cell that can be played, and the `needed` columns in those cells.

    A zero-sum game has only player 0's. The other columns are listed too, as None.
    """
    features = game.features[None] if game.zero_sum else game.features
    cells = np.nonzero(np.broadcast_to(game.live, features.shape[:-1]))
    labelled: dict[str, tuple[Any, Any, Any]] = {
        role: (np.arange(len(own)), own, index)
        for role, own, index in zip(action_roles(game.players), game.action_labels, cells[2:], strict=True)
    }
    labelled |= {} if states is None else {"state": (*states, cells[1])}
    labelled |= {headings[role]: own for role, own in labelled.items() if role in headings}
    labelled |= {} if game.zero_sum else {"seat": (np.arange(game.players), game.seat_names, cells[0])}
    known = {} if game.known_reward is None else {"payoff": game.known_reward.reshape(features.shape[:-1])}
    tables = known | {str(name): features[..., j] for j, name in enumerate(game.feature_names)}

    columns: dict[str, Any] = dict.fromkeys([*tables, *game.contexts, *labelled])
    for name in filter(None, (matching(name, columns) for name in needed)):
        if name in tables:
            columns[name] = tables[name][cells]
        elif name in game.contexts:
            own = game.contexts[name]
            columns[name] = (own if own.dtype.kind == "f" else Coded.of(own.astype(object))).take(cells[1])
        else:
            codes, labels, index = labelled[name]
            columns[name] = _numbers_if_all(Coded(codes, list(map(str, labels))).take(index))
    return cells, columns


def _numbers_if_all(column: Coded) -> Floats | Coded:
    """Labels such as bids as their numbers."""
    values = [number(label) if label[-1:].isdigit() else np.nan for label in column.labels]
    numeric = np.isfinite(values).all() and len(set(values)) == len(values)
    return np.asarray(column.through(values, np.nan)) if numeric else column


def _with_features(
    game: SimultaneousGame,
    cells: tuple[Ints, ...],
    matrix: Floats,
    names: Sequence[str],
    formula: Formula,
    zero_sum: bool | None,
) -> SimultaneousGame:
    features = np.zeros((1 if game.zero_sum else game.players, *game.shape, len(names)))
    features[cells] = matrix
    changes: dict[str, Any] = {"feature_names": names, "weights": None, "formula": formula}
    if game.zero_sum:
        return game.replace(features=features[0], **changes)
    changes |= {"features": features, "zero_sum": zero_sum}
    return GeneralSumGame(**arguments_of(game, GeneralSumGame) | changes)
