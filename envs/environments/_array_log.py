"""Recorded steps as the arrays of plays that need no table of states."""

from array import array
from collections.abc import Callable
from math import log
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._columns import UNSEEN
from ..rollouts import Rollouts
from ._doubts import not_zero_sum, set_length
from ._encoding import Encoder
from ._features import RealisedFeatures, feature_function
from ._growing import GrowingArray
from ._steps import Seats, Step, View
from ._tracking import Move
from .endings import Endings, TimeLimit

Source: TypeAlias = Literal["own", "state"]
#: An array for each agent that sees anything, or under the key None the one that all share.
Seen: TypeAlias = dict[Any, NDArray[Any]]


class ArrayLog:
    """Keeps each step's observations, actions, masks, policies and features; see `record`."""

    reads_steps = True

    def __init__(
        self,
        env: Any,
        seats: Seats,
        features: Callable[[Step], Any] | None,
        time_limit: TimeLimit,
        source: Source,
    ) -> None:
        self._endings = Endings(env, seats, time_limit)
        if source not in ("own", "state"):
            raise ValueError(f"observation is {source!r}; it must be 'own' or 'state'")
        seats.require_whole_moves()
        self._seats, agents = seats, seats.agents
        if source == "own":
            self._encoders = {agent: Encoder.for_agent(env, agent) for agent in agents}
        else:
            self._encoders = {None: Encoder("env.state()", getattr(env, "state_space", None))}
        self._features = RealisedFeatures(feature_function(env, features), agents)
        self._observations = {key: GrowingArray() for key in self._encoders}
        self._legal = {agent: GrowingArray(True) for agent in agents}
        self._log_policies = {agent: GrowingArray(-log(len(seats.actions[agent]))) for agent in agents}
        self._without_policy = dict.fromkeys(agents, 0)
        self._actions = {agent: array("i") for agent in agents}
        self._rewards = {agent: array("d") for agent in agents[:2]}
        self._steps = array("i")
        #: How many episodes the environment called both terminated and truncated.
        self._both_flags = 0
        #: What was seen after the last row of each episode that has not ended, by that row.
        self._unfinished: dict[int, Seen] = {}
        self._takes_turns: bool | None = None

    def begin(self, view: View) -> None:
        if None in self._encoders and view.state is None:
            raise ValueError(
                "observation='state' needs env.state(), which this environment does not implement, or which "
                "raised an error"
            )
        if self._takes_turns is None:
            self._takes_turns = self._seats.turns is not None or len(view.movers) < len(view.present)
        self._view, self._seen = view, self._encode(view, tuple(view.movers), 0)

    def add(self, move: Move) -> bool:
        step, before, row = move.step, move.before, len(self._steps)
        ended = self._endings.ended(move, None not in self._encoders)
        features = self._features.read(move)
        seen = self._seen if before is self._view else self._encode(before, tuple(before.movers), step.number)
        following = (
            {} if ended else self._encode(move.after, self._endings.movers_after(move), step.number + 1)
        )

        self._features.set(row, features)
        for key, observation in seen.items():
            self._observations[key].set(row, observation)
        for agent, mask in before.movers.items():
            if mask is not None:
                self._legal[agent].set(row, mask)
            if agent in move.log_policies:
                self._log_policies[agent].set(row, move.log_policies[agent])
            else:
                self._without_policy[agent] += 1
        for agent, column in self._actions.items():
            column.append(move.played.get(agent, UNSEEN))
        for agent, rewards in self._rewards.items():
            rewards.append(step.rewards[agent])
        self._steps.append(step.number)
        self._both_flags += step.terminated and any(step.truncations.values())
        if step.number:
            del self._unfinished[row - 1]
        if not ended:
            self._unfinished[row] = following
        self._view, self._seen = move.after, following
        return True

    def rollouts(self, own_rewards: bool = True) -> Rollouts:
        """The plays so far. An episode that has not ended is cut off."""
        if not (rows := len(self._steps)):
            raise ValueError("no step has been recorded; play at least one first")
        agents, step = self._seats.agents, np.array(self._steps)
        truncated = np.zeros(rows, dtype=bool)
        truncated[list(self._unfinished)] = True
        terminated = np.append(step[1:] == 0, True) & ~truncated
        features, names = self._features.first(rows)
        policies = {agent: self._log_policies[agent].first(rows) for agent in agents}
        partial = [agent for agent in agents if policies[agent] is not None and self._without_policy[agent]]
        nobody = (None,) * (len(agents) == 1)  # Plays have two players at least.
        return Rollouts(
            actions=(*map(np.array, self._actions.values()), *nobody),
            episode=np.cumsum(step == 0) - 1,
            step=step,
            terminated=terminated,
            truncated=truncated,
            reward=np.array(self._rewards[agents[0]]),
            features=features,
            feature_names=names,
            seat_names=self._seats.names,
            log_policies=(*(None if agent in partial else policies[agent] for agent in agents), *nobody),
            legal=(*(own.first(rows) for own in self._legal.values()), *nobody),
            notes=tuple(self._notes(step[terminated] + 1, partial, own_rewards)),
            **self._observed(rows),
        )

    def _observed(self, rows: int) -> dict[str, Any]:
        """The `observation` of the plays, and their `next_observation` if any episode was cut off."""
        before, after = [], []
        for key, growing in self._observations.items():
            finals = {row: seen[key] for row, seen in self._unfinished.items() if key in seen}
            if (own := growing.first(rows)) is None:  # The agent has yet to see anything before a step.
                blank = next(iter(finals.values()), np.zeros(1, np.int8))
                own = np.zeros((rows, *blank.shape), blank.dtype)
            before.append(own)
            if self._unfinished:
                after.append(np.zeros(own.shape, np.result_type(own, *{e.dtype for e in finals.values()})))
                for row, final in finals.items():
                    after[-1][row] = final
        found = {"observation": before, "next_observation": after}
        return {name: each[0] if len(each) == 1 else tuple(each) for name, each in found.items() if each}

    def _encode(self, view: View, movers: tuple[Any, ...], number: int) -> Seen:
        turn = [agent in movers for agent in self._seats.agents] if self._takes_turns else []
        clock = number if self._endings.shows_step else None
        if None in self._encoders:
            return {None: self._encoders[None](view.state, turn, clock)}
        shown = [agent for agent in view.present if agent in view.observations]
        return {agent: self._encoders[agent](view.observations[agent], turn, clock) for agent in shown}

    def _notes(self, lengths: NDArray[Any], partial: list[Any], own_rewards: bool) -> list[str]:
        notes = [
            f"{agent!r}'s probabilities are missing for {self._without_policy[agent]:,} of its moves, "
            "so none are kept."
            for agent in partial
        ]
        if self._endings.time_limit == "cut_off" and 1 < self._both_flags == len(lengths):
            notes.append(
                "Every episode that ended was marked both terminated and truncated, as SuperSuit's "
                "black_death does. They are treated as terminated, which is wrong for any that a time limit "
                "truncated."
            )
        if own_rewards and not self._features.by_agent and len(self._rewards) == 2:
            notes += not_zero_sum(*map(np.array, self._rewards.values()))
        if self._endings.time_limit != "rule" and not self._endings.own_game:
            notes += set_length(
                lengths, "Unless the observations show the step, record with time_limit='rule'"
            )
        return notes
