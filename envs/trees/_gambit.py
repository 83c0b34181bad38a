"""Gambit's files: `.nfg` for normal forms and `.efg` for trees."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._names import are_names
from .._text import encoding_of
from ..checks import check_joint_actions, check_players
from ..game import Game
from ..normal_form import normal_form_game
from ._efg import read_tree
from ._tokens import Tokens, distinct

MAX_FILE_BYTES = 64 << 20


def read_gambit(path: str | os.PathLike[str]) -> Game:
    """A game from a Gambit file, with its payoffs as the known reward.

    Blank labels become numbers, and repeated ones get a number added. A file may have 64 MiB, and a
    tree 2,000,000 nodes and a depth of 10,000.
    """
    path = Path(path).expanduser()
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise ValueError(f"{path} has {size / 2**20:,.1f} MiB; the limit is {MAX_FILE_BYTES >> 20} MiB")
    with path.open("rb") as file:
        tokens = Tokens(path.read_text(encoding_of(file), errors="replace").removeprefix("\ufeff"))
    try:
        kind = tokens.expect("NFG", "EFG")
        tokens.expect("1" if kind == "NFG" else "2")
        tokens.expect("R", "D")
        name = tokens.text() or path.stem
        check_players(len(players := [each.strip() for each in tokens.braced(tokens.text)]))
        read = _normal_form if kind == "NFG" else read_tree
        return read(tokens, len(players), name=name, seat_names=players if are_names(players) else None)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _normal_form(tokens: Tokens, players: int, **options: Any) -> Game:
    def strategies() -> Sequence[Any]:
        return distinct(tokens.braced(tokens.text)) if tokens.next == "{" else range(1, tokens.index() + 1)

    def outcome() -> list[float]:
        tokens.expect("{")
        tokens.text()
        paid = [tokens.number() for _ in range(players)]
        tokens.expect("}")
        return paid

    actions = tokens.braced(strategies)
    if len(actions) != players or not all(actions):
        raise tokens.error(f"each of the {players} players needs at least one strategy")
    check_joint_actions(shape := [len(own) for own in actions])
    tokens.text(optional=True)
    if tokens.next == "{":
        outcomes = np.array([[0.0] * players, *tokens.braced(outcome)])
        chosen = tokens.until("", tokens.index)
        if max(chosen, default=0) >= len(outcomes):
            raise ValueError(f"a cell has outcome {max(chosen)}, but only {len(outcomes) - 1} are defined")
        payoffs = outcomes[chosen].ravel()
    else:
        payoffs = np.array(tokens.until("", tokens.number))
    if len(payoffs) != (needed := players * math.prod(shape)):
        size = " x ".join(map(str, shape))
        raise ValueError(f"a {size} game needs {needed} payoffs, but the file gives {len(payoffs)}")
    # The file's first player changes fastest.
    return normal_form_game(*payoffs.reshape(*shape[::-1], players).T, action_labels=actions, **options)
