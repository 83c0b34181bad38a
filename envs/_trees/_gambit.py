"""Gambit's files: `.nfg` for matrices and `.efg` for trees."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from reprlib import repr as brief
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._checks import SUM_TOLERANCE, Floats, Pair
from .._markov import MarkovGame, matrix_game
from ._nodes import MAX_DEPTH, MAX_NODES
from ._tree import TreeGame

T = TypeVar("T")
MAX_FILE_BYTES = 64 << 20
# Quoted text, whose closing quote may be missing; a brace; or a word. Commas count as spaces.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[{}]|[^\s,{}"]+', re.DOTALL)
_ESCAPE = re.compile(r'\\(["\\])')


def read_gambit(path: str | os.PathLike[str]) -> MarkovGame | TreeGame:
    """A two-player constant-sum game from a Gambit file, with the first player's payoffs as its reward.

    Blank labels become numbers, and repeated ones get a number added. A file may have 64 MiB, and a
    tree 2,000,000 nodes and a depth of 10,000.
    """
    path = Path(path).expanduser()
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise ValueError(f"{path} has {size / 2**20:,.1f} MiB; the limit is {MAX_FILE_BYTES >> 20} MiB")
    tokens = _Tokens(path.read_text(encoding="utf-8-sig", errors="replace"))
    try:
        kind = tokens.expect("NFG", "EFG")
        tokens.expect("1" if kind == "NFG" else "2")
        tokens.expect("R", "D")
        name = tokens.text() or path.stem
        if (players := len(tokens.braced(tokens.text))) != 2:
            raise ValueError(f"the game has {players} players; it must have two")
        return _matrix(tokens, name) if kind == "NFG" else _tree(tokens, name)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def zero_sum(payoffs: ArrayLike) -> Floats:
    """Player 0's part of (outcomes, 2) payoffs, if every outcome has the same total."""
    table = np.asarray(payoffs, dtype=float)
    totals = table.sum(axis=1)
    if np.ptp(totals) > 1e-9 * np.ptp(table, axis=0).max() + 1e-13 * np.abs(table).max():
        raise ValueError(
            f"the game is not constant-sum: the two payoffs add up to {totals.min():.12g} in one outcome "
            f"and to {totals.max():.12g} in another; one seat's gain must be the other's loss"
        )
    return table[:, 0]


def distinct(names: Sequence[str], numbers: Sequence[int] | None = None) -> list[str]:
    """`names`, where a blank one becomes its number and a repeated one becomes "name#number"."""
    counts = Counter(names)
    taken, made = {name for name in names if name and counts[name] == 1}, []
    for name, number in zip(names, range(1, len(names) + 1) if numbers is None else numbers, strict=True):
        if not name or counts[name] > 1:
            name = f"{name}#{number}" if name else str(number)
            while name in taken:
                name += f"#{number}"
            taken.add(name)
        made.append(name)
    return made


class _Tokens:
    """A file's tokens, read one at a time. `next` is the one ahead, and "" at the end."""

    def __init__(self, source: str) -> None:
        self._source, self._rest, self._count = source, iter(_TOKEN.findall(source)), 0
        self.next: str = next(self._rest, "")

    def error(self, problem: str) -> ValueError:
        token = next(islice(_TOKEN.finditer(self._source), self._count, None), None)
        line = self._source.count("\n", 0, token.start() if token else None) + 1
        return ValueError(f"line {line}: {problem}")

    def wanted(self, what: str) -> ValueError:
        return self.error(f"expected {what}, but found {brief(self.next) if self.next else 'the end'}")

    def take(self) -> str:
        token, self.next = self.next, next(self._rest, "")
        self._count += 1
        return token

    def expect(self, *allowed: str) -> str:
        if self.next not in allowed:
            raise self.wanted(" or ".join(repr(token) if token else "the end" for token in allowed))
        return self.take()

    def text(self, optional: bool = False) -> str:
        if len(self.next) > 1 and self.next[0] == self.next[-1] == '"':
            text = self.take()[1:-1]
            return _ESCAPE.sub(r"\1", text) if "\\" in text else text
        if optional:
            return ""
        raise self.wanted("text in quotes")

    def index(self) -> int:
        if not (self.next.isdecimal() and len(self.next) < 19):
            raise self.wanted("a whole number")
        return int(self.take())

    def number(self) -> float:
        top, slash, bottom = self.next.partition("/")
        try:
            value = float(top) / float(bottom) if slash else float(top)
        except (ValueError, ZeroDivisionError):
            value = math.nan
        if not abs(value) < 1e290:
            raise self.wanted("a finite number")
        self.take()
        return value

    def until(self, end: str, item: Callable[[], T]) -> list[T]:
        items = []
        while self.next != end:
            items.append(item())
        self.take()
        return items

    def braced(self, item: Callable[[], T]) -> list[T]:
        self.expect("{")
        return self.until("}", item)

    def payoffs(self) -> Pair[float]:
        pair = self.number(), self.number()
        self.expect("}")
        return pair


def _matrix(tokens: _Tokens, name: str) -> MarkovGame:
    def strategies() -> Sequence[Any]:
        return distinct(tokens.braced(tokens.text)) if tokens.next == "{" else range(1, tokens.index() + 1)

    def outcome() -> Pair[float]:
        tokens.expect("{")
        tokens.text()
        return tokens.payoffs()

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
    return matrix_game(zero_sum(payoffs.reshape(-1, 2)).reshape(n, m).T, action_labels=actions, name=name)


def _tree(tokens: _Tokens, name: str) -> TreeGame:
    # From (player, number) to an information set's name and moves; chance is player 0.
    infosets: dict[Pair[int], tuple[str, list[Any]]] = {}
    outcomes: dict[int, Pair[float]] = {}

    def chance_move() -> float:
        tokens.text()
        return tokens.number()

    def moves(key: Pair[int]) -> list[Any]:
        label = tokens.text(optional=True)
        if tokens.next == "{" or key not in infosets:
            given: list[Any] = tokens.braced(tokens.text if key[0] else chance_move)
            if not given:
                raise tokens.error("a node that is not terminal needs at least one action")
            if key[0]:
                given = distinct(given)
            elif abs((total := math.fsum(given)) - 1) <= SUM_TOLERANCE * len(given):
                given = [p / total for p in given]  # as when thirds are written with six digits
            if infosets.setdefault(key, (label, given))[1] != given:
                raise tokens.error(f"information set {key[1]} had other actions or probabilities before")
        return infosets[key][1]

    def outcome() -> Pair[float]:
        number = tokens.index()
        tokens.text(optional=True)
        if tokens.next != "{" and (number == 0 or number in outcomes):
            return outcomes.get(number, (0.0, 0.0))
        tokens.expect("{")
        paid = tokens.payoffs()
        if number and outcomes.setdefault(number, paid) != paid:
            raise tokens.error(f"outcome {number} had other payoffs before")
        return paid

    tokens.text(optional=True)
    root: dict[str, Any] = {}
    decisions: list[tuple[dict[str, Any], Pair[int]]] = []
    payoffs: list[Pair[float]] = []
    stack = [(root, 0.0, 0.0, 0)]
    while stack:
        node, own, other, depth = stack.pop()
        if depth > MAX_DEPTH or len(decisions) + len(payoffs) + len(stack) > MAX_NODES:
            raise tokens.error(
                f"the tree passes the limit of {MAX_NODES:,} nodes or {MAX_DEPTH:,} moves deep"
            )
        kind = tokens.expect("p", "c", "t")
        tokens.text()
        children: list[dict[str, Any]] = []
        if kind != "t":
            key = (int(tokens.expect("1", "2")) if kind == "p" else 0, tokens.index())
            offered = moves(key)
            children = [{} for _ in offered]
            pairs = zip(offered, children, strict=True)
            node.update({"seat": key[0] - 1, "actions": dict(pairs)} if key[0] else {"chance": list(pairs)})
            decisions.append((node, key))
        paid = outcome()
        own, other = own + paid[0], other + paid[1]
        if kind == "t":
            node["payoff"] = own
            payoffs.append((own, other))
        stack += [(child, own, other, depth + 1) for child in reversed(children)]
    tokens.expect("")
    zero_sum(payoffs)

    named: dict[Pair[int], str] = {}
    for player in (1, 2):
        keys = [key for key in infosets if key[0] == player]
        named.update(zip(keys, distinct([infosets[k][0] for k in keys], [k[1] for k in keys]), strict=True))
    for node, key in decisions:
        if key[0]:
            node["infoset"] = named[key]
    return TreeGame(root, name=name)
