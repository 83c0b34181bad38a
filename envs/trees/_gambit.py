"""Gambit's files: `.nfg` for matrices and `.efg` for trees."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._text import encoding_of
from ..checks import Pair
from ..markov import MarkovGame, matrix_game
from ._efg import read_tree
from ._tokens import Tokens, distinct, zero_sum
from .tree import TreeGame

MAX_FILE_BYTES = 64 << 20


def read_gambit(path: str | os.PathLike[str]) -> MarkovGame | TreeGame:
    """A two-player constant-sum game from a Gambit file, with the first player's payoffs as its reward.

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
        if (players := len(tokens.braced(tokens.text))) != 2:
            raise ValueError(f"the game has {players} players; it must have two")
        return _matrix(tokens, name) if kind == "NFG" else read_tree(tokens, name)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _matrix(tokens: Tokens, name: str) -> MarkovGame:
    def strategies() -> Sequence[Any]:
        return distinct(tokens.braced(tokens.text)) if tokens.next == "{" else range(1, tokens.index() + 1)

    def outcome() -> Pair[float]:
        tokens.expect("{")
        tokens.text()
        paid = tokens.number(), tokens.number()
        tokens.expect("}")
        return paid

    actions = tokens.braced(strategies)
    if len(actions) != 2 or not all(actions):
        raise tokens.error("each of the two players needs at least one strategy")
    tokens.text(optional=True)
    if tokens.next == "{":
        outcomes = np.array([(0.0, 0.0), *tokens.braced(outcome)])
        chosen = tokens.until("", tokens.index)
        if max(chosen, default=0) >= len(outcomes):
            raise ValueError(f"a cell has outcome {max(chosen)}, but only {len(outcomes) - 1} are defined")
        payoffs = outcomes[chosen].ravel()
    else:
        payoffs = np.array(tokens.until("", tokens.number))
    m, n = map(len, actions)
    if len(payoffs) != 2 * m * n:
        raise ValueError(f"a {m} x {n} game needs {2 * m * n} payoffs, but the file gives {len(payoffs)}")
    return matrix_game(zero_sum(payoffs).reshape(n, m).T, action_labels=actions, name=name)
