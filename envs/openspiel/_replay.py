"""Plays an OpenSpiel game beside its merged states, to find its time limit and to check the merging."""

import math
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..checks import Bools
from ..trees.nodes import MAX_DEPTH
from ._graph import Move, NotMarkov, StateGraph
from ._steps import Actions, Amounts, added, child, choices

#: How many steps of random play test the merged states.
RANDOM_STEPS = 2_000


class Replay:
    """Other histories than those that `graph` listed.

    Attributes:
        horizon: The number of steps that the time limit allows, or None if play always ends within it.
        may_fit_as_tree: False if the game is sure to have more histories than the graph's limit.
        at_limit: By state, what more is paid if time runs out there. `verify` fills it.
    """

    def __init__(self, graph: StateGraph) -> None:
        self.graph = graph
        self.at_limit: dict[int, Amounts] = {}
        self._links = self._link_counts()
        self._reached = self._reached_by_step()
        self.horizon = self._last_step = self._time_limit()
        self._reached = self._reached[: self.horizon]
        self.may_fit_as_tree = self._may_fit_as_tree()
        if self.horizon is not None and self._last_step_is_void():
            self.horizon, self._reached = self.horizon - 1, self._reached[:-1]

    def verify(self) -> None:
        """Raise `NotMarkov` unless every step from `other_histories` goes as it was listed."""
        for state, number, step, actions in self.other_histories():
            for each in [actions] if actions else self.graph.moves[number]:
                for move, _, extra in self._replayed(state, number, each):
                    due = step + 1 == self._last_step and bool(self.graph.moves[move.state])
                    if due != (extra is not None):
                        raise self._differ(number, "end at different steps")
                    if extra is not None and not _close(self.at_limit.setdefault(move.state, extra), extra):
                        raise self._differ(move.state, "pay differently at the time limit")

    def other_histories(self) -> Iterator[tuple[Any, int, int, Actions | None]]:
        """Histories that were not listed, each with its state, its step and any actions drawn there.

        They are the last to reach each state, one for each just before the time limit, and random play.
        """
        for number, (state, step) in self.graph.latest.items():
            if step != self.horizon:
                yield state, number, step, None
        if self.horizon is not None:
            for state, number, step in self._before_the_limit():
                yield state, number, step, None
        rng, firsts, state, number, step = random.Random(0), list(self.graph.starts), None, 0, 0
        for _ in range(RANDOM_STEPS):
            if state is None or state.is_terminal() or step == self.horizon:
                number, step = rng.choice(firsts), 0
                state = self.graph.states[number]
            actions = rng.choice(list(self.graph.moves[number]))
            yield state, number, step, actions
            move, state, _ = rng.choice(self._replayed(state, number, actions))
            number, step = move.state, step + 1

    def _link_counts(self) -> sparse.csr_array:
        """(to, from): how many moves lead from one state to another."""
        pairs = [
            (m.state, s) for s, moves in enumerate(self.graph.moves) for cell in moves.values() for m in cell
        ]
        return sparse.csr_array(
            (np.ones(len(pairs)), np.transpose(pairs)), shape=(len(self.graph.states),) * 2
        )

    def _reached_by_step(self) -> list[Bools]:
        """For each step, the states where play could go on if there were no time limit."""
        live = np.array([bool(moves) for moves in self.graph.moves])
        here = np.isin(np.arange(len(live)), list(self.graph.starts))
        reached: list[Bools] = []
        seen: dict[bytes, Bools] = {}  # so that equal masks share their memory
        while here.any() and len(reached) <= min(self.graph.game.max_game_length(), MAX_DEPTH):
            reached.append(seen.setdefault(here.tobytes(), here))
            here = (self._links @ here > 0) & live
        return reached

    def _time_limit(self) -> int | None:
        """The step at which OpenSpiel ends the longest path of the graph early."""
        for state, _, step in self._walks([int(self._reached[-1].argmax())]):
            if state.is_terminal():
                return step
        if step == min(self.graph.game.max_game_length(), MAX_DEPTH):
            raise NotMarkov(f"play can go on for more than {step:,} steps, and needs a shorter time limit")
        return None

    def _last_step_is_void(self) -> bool:
        """Whether the last step pays nothing, even for a move that would win earlier, as in markov_soccer."""
        graph, could_win = self.graph, False
        for state, number, _ in self._before_the_limit():
            paid, listed = state.returns(), graph.states[number].returns()
            for actions, moves in graph.moves[number].items():
                for _, after in graph.settled(child(state, actions)).values():
                    if not after.is_terminal() or after.returns() != paid:
                        return False
                ends = [graph.states[move.state] for move in moves if not graph.moves[move.state]]
                could_win = could_win or any(end.returns() != listed for end in ends)
        return could_win and len(self._reached) > 1

    def _before_the_limit(self) -> Iterator[tuple[Any, int, int]]:
        """(history, state, step) for each state where the last step can be played."""
        for state, number, step in self._walks(np.flatnonzero(self._reached[-1]).tolist()):
            if step + 1 == self.horizon and not state.is_terminal():
                yield state, number, step

    def _may_fit_as_tree(self) -> bool:
        paths, total = self._reached[0].astype(float), 0.0
        cells = np.array([len(moves) for moves in self.graph.moves])
        outcomes = self._links.sum(axis=0)
        for left in range(len(self._reached), 0, -1):
            total += paths @ (outcomes if left > 1 else cells)  # the time limit may cut chance moves off
            if total > self.graph.limit:
                return False
            paths = self._links @ paths
        return True

    def _walks(self, ends: list[int]) -> Iterator[tuple[Any, int, int]]:
        """(history, state, step) along a path to each of `ends` at the last step. Paths share a start."""
        onward: list[dict[int, list[int]]] = [{end: [] for end in ends}]
        for reached in self._reached[-2::-1]:
            onward.append({})
            for number in onward[-2]:
                sources = self._links.indices[self._links.indptr[number] : self._links.indptr[number + 1]]
                onward[-1].setdefault(int(sources[reached[sources]].min()), []).append(number)
        onward.reverse()
        stack = [(self.graph.states[number], number, 0) for number in onward[0]]
        while stack:
            state, number, step = stack.pop()
            yield state, number, step
            if state.is_terminal():
                raise self._differ(number, "end at different steps")
            ways = {
                move.state: actions for actions, cell in self.graph.moves[number].items() for move in cell
            }
            for target in onward[step][number]:
                found = {move.state: after for move, after, _ in self._replayed(state, number, ways[target])}
                stack.append((found[target], target, step + 1))

    def _replayed(self, state: Any, number: int, actions: Actions) -> list[tuple[Move, Any, Amounts | None]]:
        """Each listed move, checked from another history: where it leads, and any pay at the time limit."""
        if choices(state) != self.graph.choices[number]:
            raise self._differ(number, "allow different actions")
        found = self.graph.settled(child(state, actions))
        results: list[tuple[Move, Any, Amounts | None]] = []
        unmatched = {chance: probability for chance, (probability, _) in found.items()}
        for move in self.graph.moves[number][actions]:
            chance = move.chance
            while chance and chance not in found:  # the time limit may cut chance moves off
                chance = chance[:-1]
            if chance not in found:
                raise self._differ(number, "have different chance moves")
            after = found[chance][1]
            unmatched[chance] -= move.probability
            pays, goes_on = self.graph.pays(state, actions, after), bool(self.graph.moves[move.state])
            if goes_on and after.is_terminal():
                results.append((move, after, added(pays, move.pays, -1.0)))
                continue
            if not (
                self.graph.numbers.get(self.graph.key(after)) == move.state
                if goes_on
                else after.is_terminal()
            ):
                raise self._differ(number, "lead to different states")
            if not _close(pays, move.pays):
                raise self._differ(
                    number, "pay differently" if self.graph.features is None else "differ in features"
                )
            results.append((move, after, None))
        if any(abs(left) > 1e-12 for left in unmatched.values()):
            raise self._differ(number, "have different chance moves")
        return results

    def _differ(self, number: int, how: str) -> NotMarkov:
        return NotMarkov(f"two histories that both show as {self.graph.labels()[number]!r} {how}")


def _close(first: Amounts, second: Amounts) -> bool:
    return first == second or all(
        math.isclose(first.get(name, 0.0), second.get(name, 0.0), abs_tol=1e-9) for name in first | second
    )
