"""The nodes of a `.efg` file, each taken in by one match of a pattern."""

import math
import re
from functools import cache
from operator import add
from typing import Any, cast

import numpy as np

from ..checks import SUM_TOLERANCE, listed
from ._describe import NO_MOVE, WAIT, flat_tree, scaled
from ._tokens import TEXT, WORD, Tokens, distinct, unquoted, value
from .nodes import LEAF, MAX_DEPTH, MAX_NODES
from .tree import TreeGame

_SPACE, _END = r"[\s,]*+", r'(?![^\s,{}"])'
# Any piece may be empty, so that the pattern always matches and an error can say which is missing.
_NODE = re.compile(
    rf"""
    (?P<kind>    (?P<leaf>t){_END} | (?P<decision>p){_END} | c{_END} | ) {_SPACE}
    (?P<name>    {TEXT} | ) {_SPACE}
    (?(decision) (?P<player> \d{{1,2}}{_END} | ) {_SPACE} )
    (?(leaf) |   (?P<infoset> \d{{1,18}}{_END} | ) {_SPACE}
                 (?P<label> {TEXT} | ) {_SPACE}
                 (?P<moves> \{{ (?:[^"}}]++ | {TEXT})*+ \}}? | ) {_SPACE} )
    (?P<outcome> \d{{1,18}}{_END} | ) {_SPACE} (?: {TEXT} {_SPACE} | )
    (?: \{{ {_SPACE} (?P<paid> (?: {WORD} {_SPACE} )*+ ) (?P<shut> \}}? ) {_SPACE} | )
    """,
    re.DOTALL | re.VERBOSE,
)
_NEEDED = {
    "kind": "'p' or 'c' or 't'",
    "name": "text in quotes",
    "player": "a player's number",
    "infoset": "a whole number",
    "outcome": "a whole number",
}
_CHANCE = -1


def read_tree(tokens: Tokens, players: int, **options: Any) -> TreeGame:
    """The tree whose nodes come next in `tokens`, perhaps after a comment. `options` are `TreeGame`'s."""
    tokens.text(optional=True)
    source, end, numbers = tokens.source, tokens.position, cache(_numbers)
    seats = {str(seat + 1): seat for seat in range(players)} | {None: _CHANCE}
    # For each seat and for chance, from an information set's number to its index, label and moves.
    infosets: list[dict[int, tuple[int, str, list[Any]]]] = [{} for _ in seats]
    outcomes: dict[int, tuple[float, ...]] = {}
    lists: list[dict[str, list[Any]]] = [{} for _ in seats]
    rows: list[float] = []
    payoffs: list[float] = []
    stack, count = [(-1, 0, 1.0, (0.0,) * players, 0)], 0
    while stack:
        node = cast(re.Match[str], _NODE.match(source, end))
        kind, leaf, _, named, player, infoset, label, offer, outcome, words, shut = node.groups()
        parent, action, chance, total, depth = stack.pop()
        end, count = node.end(), count + 1
        if kind and named and player not in seats:
            raise _at(node, "player").wanted(listed((f"'{seat + 1}'" for seat in range(players)), "or"))
        if not (kind and named) or infoset == "":
            raise _faulty(node)
        if depth > MAX_DEPTH or count + len(stack) > MAX_NODES:
            limit = f"{MAX_NODES:,} nodes or {MAX_DEPTH:,} moves deep"
            raise _at(node, "kind").error(f"the tree passes the limit of {limit}")

        if not leaf:
            seat, key = seats[player], int(infoset)
            known = infosets[seat]
            if offer or key not in known:
                if offer not in lists[seat]:
                    lists[seat][offer] = _moves(_at(node, "moves"), seat)
                moves = lists[seat][offer]
                if known.setdefault(key, (len(known), label, moves))[2] != moves:
                    problem = f"information set {key} had other actions or probabilities before"
                    raise _at(node, "infoset").error(problem)
            index, _, moves = known[key]

        if not outcome:
            raise _faulty(node)
        if words is not None:
            if len(paid := numbers(words)) != players or not shut:
                _refuse_payoffs(_at(node, "paid"), players)
            if (key := int(outcome)) and outcomes.setdefault(key, paid) != paid:
                raise _at(node, "outcome").error(f"outcome {key} had other payoffs before")
            total = tuple(map(add, total, paid))
        elif key := int(outcome):
            if key not in outcomes:
                raise Tokens(source, end).wanted("'{'")
            total = tuple(map(add, total, outcomes[key]))

        if leaf:
            if parent < 0:  # Every episode needs a step, even one that chance ends at once.
                index = infosets[0].setdefault(-1, (len(infosets[0]), f'"{NO_MOVE}"', [WAIT]))[0]
                rows += parent, action, chance, 0, index
                parent, chance = len(rows) // 5 - 1, 1.0
            rows += parent, action, chance, LEAF, -1
            payoffs += total
        elif seat == _CHANCE:
            for p in reversed(moves):
                stack.append((parent, action, chance * p, total, depth + 1))
        else:
            here = len(rows) // 5
            rows += parent, action, chance, seat, index
            for k in range(len(moves) - 1, -1, -1):
                stack.append((here, k, 1.0, total, depth + 1))
    Tokens(source, end).expect("")

    offers = []
    for known in infosets[:_CHANCE]:
        labels = distinct([unquoted(label) for _, label, _ in known.values()], list(known))
        offers.append({label: moves for label, (*_, moves) in zip(labels, known.values(), strict=True)})
    return TreeGame(flat_tree(rows, offers), known_reward=np.reshape(payoffs, (-1, players)).T, **options)


def _numbers(words: str) -> tuple[float, ...]:
    """An outcome's payoffs; none if any is not a number."""
    paid = tuple(map(value, words.replace(",", " ").split()))
    return () if math.isnan(sum(paid)) else paid


def _refuse_payoffs(tokens: Tokens, players: int) -> None:
    """Read a faulty outcome word by word, which raises where it goes wrong."""
    for _ in range(players):
        tokens.number()
    tokens.expect("}")


def _moves(tokens: Tokens, seat: int) -> list[Any]:
    """The names of a seat's actions, or chance's probabilities."""

    def probability() -> float:
        tokens.text()
        return tokens.number()

    given: list[Any] = tokens.braced(probability if seat == _CHANCE else tokens.text)
    if not given:
        raise tokens.error("a node that is not terminal needs at least one action")
    if seat != _CHANCE:
        return distinct(given)
    if abs((total := math.fsum(given)) - 1) <= SUM_TOLERANCE * len(given):
        given = [p / total for p in given]  # as when thirds are written with six digits
    try:
        return scaled(given)
    except ValueError as error:
        raise tokens.error(str(error)) from None


def _at(node: re.Match[str], piece: str) -> Tokens:
    return Tokens(node.string, node.start(piece))


def _faulty(node: re.Match[str]) -> ValueError:
    """The error for the first piece of a node that is missing."""
    piece = next(piece for piece in _NEEDED if node[piece] == "")
    return _at(node, piece).wanted(_NEEDED[piece])
