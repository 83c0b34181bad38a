"""The distinct states of an OpenSpiel game of perfect information, and the moves between them."""

import math
import pickle
import random
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..trees._tokens import distinct
from ..trees.nodes import MAX_DEPTH
from ._steps import Actions, Amounts, Features, TooLarge, child, choices, move_at_random

#: The name of the returns among a step's amounts, where there are no features.
RETURN = "return"
#: Random play looks for states until it has taken this many steps for each one found.
PATIENCE = 8


class NotMarkov(ValueError):
    """Two histories look like one state, but have different futures."""


class Move(NamedTuple):
    """One way in which a step can go: its `chance` moves, what it `pays`, and the `state` that it reaches."""

    chance: tuple[int, ...]
    probability: float
    pays: Amounts
    state: int


class StateGraph:
    """Lists a game breadth first. Histories share a state if all that OpenSpiel shows of them is equal.

    OpenSpiel may hide some of a state, such as the time that is left, so `Replay` checks the result.

    Attributes:
        states: The first history that reached each state.
        moves: For each state, the outcomes of each joint action; none where it is terminal.
        starts: The probability of each first state.
        choices: For each state, each seat's legal actions.
        latest: By state, the last of the other histories that reached it, and its step.
        returns: The players' returns at the ends that were met.
    """

    def __init__(self, game: Any, features: Features | None, limit: int) -> None:
        self.game, self.features, self.limit = game, features, limit
        self._has_tensor = game.get_type().provides_observation_tensor
        self.states: list[Any] = []
        self.moves: list[dict[Actions, list[Move]]] = []
        self.returns: set[tuple[float, ...]] = set()
        self.numbers: dict[Any, int] = {}
        self.choices: list[tuple[list[Any], ...]] = []
        self._depths: list[int] = []
        self.latest: dict[int, tuple[Any, int]] = {}
        self._size = 0
        self.starts: dict[int, float] = {}
        self._probe()
        for probability, state in self.settled(game.new_initial_state()).values():
            if state.is_terminal() or any(state.returns()):
                raise NotMarkov("chance pays the players before their first move")
            number = self._number(state, 0)
            self.starts[number] = self.starts.get(number, 0.0) + probability
        while len(self.moves) < len(self.states):
            self.moves.append(self._listed(len(self.moves)))

    def labels(self) -> list[str]:
        """Each state's text, on one line."""
        return distinct([" / ".join(str(state).strip().splitlines()) for state in self.states])

    def actions(self, seat: int) -> dict[int, str]:
        """The names of the actions that `seat` ever has, in the order of OpenSpiel's numbers."""
        names: dict[int, str] = {}
        for state, own in zip(self.states, self.choices, strict=True):
            for action in own[seat]:
                if action is not None and action not in names:
                    names[action] = state.action_to_string(seat, action)
        order = sorted(names)
        return dict(zip(order, distinct([names[action] for action in order], order), strict=True))

    def key(self, state: Any) -> Any:
        """All that OpenSpiel shows of a state."""
        if state.is_terminal():
            return str(state)
        tensor = np.array(state.observation_tensor(0)).tobytes() if self._has_tensor else None
        attributes = getattr(state, "__dict__", None)  # the whole state of a game that is written in Python
        return str(state), int(state.current_player()), tensor, attributes and pickle.dumps(attributes)

    def _number(self, state: Any, depth: int) -> int:
        number = self.numbers.setdefault(self.key(state), len(self.states))
        if number == len(self.states):
            own: tuple[list[Any], ...] = (
                ([],) * self.game.num_players() if state.is_terminal() else choices(state)
            )
            self._spend(math.prod(map(len, own)))  # counted before they are listed, to refuse early
            self.states.append(state)
            self.choices.append(own)
            self._depths.append(depth)
        elif not state.is_terminal():
            self.latest[number] = state, depth
        return number

    def _spend(self, count: int) -> None:
        self._size += count
        if self._size > self.limit:
            raise self._too_large()

    def _too_large(self) -> TooLarge:
        return TooLarge(
            f"the game has more than max_nodes={self.limit:,} transitions, even with equal states merged; "
            "choose parameters that make it smaller"
        )

    def _probe(self) -> None:
        """Refuse a vast game by random play, which finds states far faster than listing every move."""
        rng, state, seen, size, steps = random.Random(0), self.game.new_initial_state(), set[str](), 0, 0
        while steps <= PATIENCE * (len(seen) + PATIENCE):
            if state.is_terminal():
                state, steps = self.game.new_initial_state(), steps + 1
            elif state.is_chance_node():
                move_at_random(state, rng)
            else:
                steps, text = steps + 1, str(state)
                size += move_at_random(state, rng) * (text not in seen)
                seen.add(text)
                if size > self.limit:
                    raise self._too_large()

    def settled(self, state: Any) -> dict[tuple[int, ...], tuple[float, Any]]:
        """By the chance moves that lead on from `state`: their probability, and the decision or end."""
        found: dict[tuple[int, ...], tuple[float, Any]] = {}
        stack: list[tuple[tuple[int, ...], float, Any]] = [((), 1.0, state)]
        while stack:
            chance, probability, state = stack.pop()
            if state.is_chance_node():
                if len(found) + len(stack) > self.limit or len(chance) > MAX_DEPTH:
                    raise self._too_large()
                outcomes = state.chance_outcomes()[::-1]
                stack += [((*chance, a), probability * p, state.child(a)) for a, p in outcomes if p > 0]
            else:
                found[chance] = probability, state
                if state.is_terminal():
                    self.returns.add(tuple(state.returns()))
        return found

    def pays(self, before: Any, actions: Actions, after: Any) -> Amounts:
        """One step's features, or else what it adds to each player's return."""
        if self.features is None:
            both = enumerate(zip(before.returns(), after.returns(), strict=True))
            return {(RETURN, seat): now - then for seat, (then, now) in both}
        return self.features(before, actions, after)

    def _listed(self, number: int) -> dict[Actions, list[Move]]:
        state, depth, moves = self.states[number], self._depths[number] + 1, {}
        for actions in product(*self.choices[number]):
            found = self.settled(child(state, actions))
            self._spend(len(found) - 1)
            moves[actions] = [
                Move(chance, probability, self.pays(state, actions, after), self._number(after, depth))
                for chance, (probability, after) in found.items()
            ]
        return moves
