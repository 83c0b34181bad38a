"""The nodes of a `.efg` file, each taken in by one match of a pattern."""

import math
import re
from functools import cache
from typing import Any, cast

from ..checks import SUM_TOLERANCE, Pair
from ._describe import NO_MOVE, WAIT, flat_tree, scaled
from ._tokens import TEXT, WORD, Tokens, distinct, unquoted, value, zero_sum
from .nodes import LEAF, MAX_DEPTH, MAX_NODES
from .tree import TreeGame

_SPACE, _END = r"[\s,]*+", r'(?![^\s,{}"])'
# Any piece may be empty, so that the pattern always matches and an error can say which is missing.
_NODE = re.compile(
    rf"""
    (?P<kind>    (?P<leaf>t){_END} | (?P<decision>p){_END} | c{_END} | ) {_SPACE}
    (?P<name>    {TEXT} | ) {_SPACE}
    (?(decision) (?P<player> [12]{_END} | ) {_SPACE} )
    (?(leaf) |   (?P<infoset> \d{{1,18}}{_END} | ) {_SPACE}
                 (?P<label> {TEXT} | ) {_SPACE}
                 (?P<moves> \{{ (?:[^"}}]++ | {TEXT})*+ \}}? | ) {_SPACE} )
    (?P<outcome> \d{{1,18}}{_END} | ) {_SPACE} (?: {TEXT} {_SPACE} | )
    (?: \{{ {_SPACE} (?P<first> {WORD} | ) {_SPACE} (?P<second> {WORD} | ) {_SPACE}
                 (?P<shut> \}}? ) {_SPACE} | )
    """,
    re.DOTALL | re.VERBOSE,
)
_NEEDED = {
    "kind": "'p' or 'c' or 't'",
    "name": "text in quotes",
    "player": "'1' or '2'",
    "infoset": "a whole number",
    "outcome": "a whole number",
    "first": "a finite number",
    "second": "a finite number",
    "shut": "'}'",
}
_SEATS = {"1": 0, "2": 1, None: 2}
_CHANCE = 2


def read_tree(tokens: Tokens, name: str) -> TreeGame:
    """The tree whose nodes come next in `tokens`, perhaps after a comment."""
    tokens.text(optional=True)
    source, end, number = tokens.source, tokens.position, cache(value)
    # For each seat and for chance, from an information set's number to its index, label and moves.
    infosets: list[dict[int, tuple[int, str, list[Any]]]] = [{}, {}, {}]
    outcomes: dict[int, Pair[float]] = {}
    lists: list[dict[str, list[Any]]] = [{}, {}, {}]
    rows: list[float] = []
    payoffs: list[float] = []
    stack, count = [(-1, 0, 1.0, 0.0, 0.0, 0)], 0
    while stack:
        node = cast(re.Match[str], _NODE.match(source, end))
        kind, leaf, _, named, player, infoset, label, listed, outcome, first, second, shut = node.groups()
        parent, action, chance, own, other, depth = stack.pop()
        end, count = node.end(), count + 1
        if not (kind and named) or player == "" or infoset == "":
            raise _faulty(node)
        if depth > MAX_DEPTH or count + len(stack) > MAX_NODES:
            limit = f"{MAX_NODES:,} nodes or {MAX_DEPTH:,} moves deep"
            raise _at(node, "kind").error(f"the tree passes the limit of {limit}")

        if not leaf:
            seat, key = _SEATS[player], int(infoset)
            known = infosets[seat]
            if listed or key not in known:
                if listed not in lists[seat]:
                    lists[seat][listed] = _moves(_at(node, "moves"), seat)
                moves = lists[seat][listed]
                if known.setdefault(key, (len(known), label, moves))[2] != moves:
                    problem = f"information set {key} had other actions or probabilities before"
                    raise _at(node, "infoset").error(problem)
            index, _, moves = known[key]

        if not outcome:
            raise _faulty(node)
        if first is not None:
            paid = number(first), number(second)
            if not shut or math.isnan(paid[0] + paid[1]):
                raise _faulty(node)
            if (key := int(outcome)) and outcomes.setdefault(key, paid) != paid:
                raise _at(node, "outcome").error(f"outcome {key} had other payoffs before")
            own, other = own + paid[0], other + paid[1]
        elif key := int(outcome):
            if key not in outcomes:
                raise Tokens(source, end).wanted("'{'")
            own, other = own + outcomes[key][0], other + outcomes[key][1]

        if leaf:
            if parent < 0:  # Every episode needs a step, even one that chance ends at once.
                index = infosets[0].setdefault(-1, (len(infosets[0]), f'"{NO_MOVE}"', [WAIT]))[0]
                rows += parent, action, chance, 0, index
                parent, chance = len(rows) // 5 - 1, 1.0
            rows += parent, action, chance, LEAF, -1
            payoffs += own, other
        elif seat == _CHANCE:
            for p in reversed(moves):
                stack.append((parent, action, chance * p, own, other, depth + 1))
        else:
            here = len(rows) // 5
            rows += parent, action, chance, seat, index
            for k in range(len(moves) - 1, -1, -1):
                stack.append((here, k, 1.0, own, other, depth + 1))
    Tokens(source, end).expect("")

    paid_to_first, offers = zero_sum(payoffs), []
    for known in infosets[:_CHANCE]:
        labels = distinct([unquoted(label) for _, label, _ in known.values()], list(known))
        offers.append({label: moves for label, (*_, moves) in zip(labels, known.values(), strict=True)})
    return TreeGame(flat_tree(rows, offers), known_reward=paid_to_first, name=name)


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
    """The error for the first piece of a node that is missing, or is no payoff."""
    bad = (piece for piece in ("first", "second") if node[piece] and math.isnan(value(node[piece])))
    faults = {*bad, *(piece for piece in _NEEDED if node[piece] == "")}
    piece = next(piece for piece in _NEEDED if piece in faults)
    return _at(node, piece).wanted(_NEEDED[piece])
