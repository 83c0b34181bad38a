"""The games, plays and options that every estimator takes, checked."""

from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..agents.concepts.base import Concept
from ..agents.concepts.named import as_concept
from ..envs.game import Game
from ..envs.rollouts import Rollouts
from ._inputs._outcomes import are_measured, with_shares
from ._model._members import by_member
from ._model._settings import Settings, Spline
from ._statistics._clusters import rounds_repeat

Transitions = Literal["known", "counted", "ridge"] | None
Cluster = bool | Literal["episode"] | ArrayLike | None
#: Games, their plays, and the `cluster` of `Settings`.
Prepared = tuple[tuple[Game, ...], tuple[Rollouts, ...], Any]


def _pool(game: Game | Sequence[Game], data: Any) -> tuple[tuple[Game, ...], tuple[Rollouts, ...]]:
    """Games and their plays, side by side. One game may serve several sets of plays."""
    sets = tuple(data) if isinstance(data, list | tuple) else (data,)
    games = tuple(game) if isinstance(game, list | tuple) else (game,) * len(sets)
    if len(games) != len(sets) or not games:
        raise ValueError(
            f"there are {len(games)} games and {len(sets)} sets of plays; each game needs its own"
        )
    checked = []
    for one, plays in zip(games, sets, strict=True):
        if not isinstance(one, Game):
            raise TypeError(
                f"game is a {type(one).__name__}; build one with envs.MarkovGame or envs.read_game"
            )
        if not isinstance(plays, Rollouts) and not hasattr(plays, "columns"):
            raise TypeError(
                f"data is a {type(plays).__name__}; it must be envs.Rollouts or a data frame of plays"
            )
        checked.append(plays if isinstance(plays, Rollouts) else Rollouts.from_table(plays, one))
    return games, tuple(checked)  # type: ignore[return-value]


def prepare(game: Any, data: Any, cluster: Any) -> Prepared:
    """The pooled games and plays, with cluster ids that came as an array moved into the plays."""
    games, plays = _pool(game, data)
    if cluster is None:
        return games, plays, "episode" if rounds_repeat(games, plays) else None
    if isinstance(cluster, bool | str):
        return games, plays, True if cluster == "cluster" else cluster
    if len(plays) > 1:
        raise ValueError("for a pooled fit, put the ids in each set of plays: data.replace(cluster=ids)")
    ids = {"cluster": cluster}
    if isinstance(cluster, tuple | list) and len(cluster) == plays[0].players and np.ndim(cluster[0]):
        ids = {f"cluster_{seat}": own for seat, own in enumerate(cluster)}
    return games, (plays[0].replace(**dict.fromkeys(plays[0].cluster_names) | ids),), True


def prepare_groups(game: Any, data: Any, cluster: Any, by: str | Spline | None) -> Prepared:
    """`prepare`, with the game split by the column of a data frame that `by` names, or by its players."""
    column = by.column if isinstance(by, Spline) else by
    is_frame = isinstance(game, Game) and not isinstance(data, Rollouts) and hasattr(data, "columns")
    if is_frame and column not in ("seat", "state") and column in data.columns and not game.contexts:
        from ..envs import read_tables

        game, data = read_tables(data, game, context=[column])
    games, plays, clustering = prepare(game, data, cluster)
    if by != "player" or "player" in games[0].contexts:
        return games, plays, clustering
    if len(games) > 1:
        raise ValueError("by='player' takes one game; make several games its states")
    laid_out, choices = by_member(games[0], plays[0])
    return (laid_out,), (choices,), False


def concept_for(concept: str | Concept | None, games: Sequence[Game]) -> Concept:
    """The concept that was asked for; by default that of the first general-sum game, if there is one."""
    return as_concept(concept, min(games, key=lambda game: game.zero_sum))


def with_outcomes(
    games: tuple[Game, ...], plays: tuple[Rollouts, ...], outcome: bool | None
) -> tuple[tuple[Rollouts, ...], bool]:
    """The plays, and whether the games' known rewards are their mean outcomes."""
    if outcome is None:
        measured = [
            game.zero_sum and are_measured(game, data) for game, data in zip(games, plays, strict=True)
        ]
        if any(measured) and not all(measured):
            raise ValueError(
                f"the known reward is the plays' mean outcomes in game {measured.index(True)}, but not in "
                f"game {measured.index(False)}; fit them apart, or pass outcome=False to take all as exact"
            )
        outcome = all(measured)
    for game in games * (not outcome):
        if game.outcome_formula is not None and not np.ptp(np.asarray(game.known_reward)[game.live]):
            raise ValueError(
                "the game's known reward is a placeholder for a regression of outcomes; fit it to plays that "
                "have an outcome, and leave outcome=False out"
            )
    for game in games * bool(outcome):
        game.needs_zero_sum("outcome=True")
    return tuple(map(with_shares, plays)) if outcome else plays, outcome


def require_applicable(games: tuple[Game, ...], settings: Settings) -> None:
    """Refuse an option that would change nothing, or that these games cannot have."""
    zero_sum_only = {
        "seat=": settings.seat is not None,
        "transitions='ridge'": settings.transitions == "ridge",
    }
    for game, option in product(games, filter(zero_sum_only.get, zero_sum_only)):
        game.needs_zero_sum(option)
    dynamic = any(game.dynamic for game in games)
    if settings.seat is None and not settings.opponent_entropy:
        raise ValueError("opponent_entropy=False is for a fit of one seat; give seat=0 or seat=1 too")
    if not settings.opponent_entropy and settings.concept != "regularised":
        raise ValueError(
            f"the concept {settings.concept!r} says whose entropy counts; leave out opponent_entropy"
        )
    if settings.target == "parameters" and (
        settings.per_step or settings.outcome or settings.transitions == "ridge"
    ):
        raise ValueError(
            "per_step, outcome and ridge transitions are for linear rewards; leave them out with rewards="
        )
    if settings.by is not None:
        if settings.target == "parameters":
            raise ValueError("by= is for linear rewards; in a model of your own, multiply them by parameters")
        if settings.by == "seat" and settings.seat is not None:
            raise ValueError("seat= fits one seat, and by='seat' gives every seat an eta; keep one")
        if np.ndim(settings.eta):
            raise ValueError("with by=, eta is that of the first group; give one number, or leave it out")
    if settings.ridge is not None and settings.transitions != "ridge":
        raise ValueError("ridge is the penalty of transitions='ridge'; give that too, or leave ridge out")
    if settings.transitions in ("counted", "ridge") and not dynamic:
        raise ValueError(
            f"transitions={settings.transitions!r} is for Markov games of more than one step; leave it out"
        )
    if settings.free and not (dynamic and all(game.simultaneous for game in games)):
        raise ValueError("the discount can be estimated only in Markov games of more than one step")
