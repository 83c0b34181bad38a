"""What is read from a PettingZoo environment: its agents, what they see, and one step of play."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import turn_based_aec_to_parallel_wrapper

from .._names import are_names, standard_seats
from ..checks import Bools, Floats
from .parallel import GameEnv


@dataclass(frozen=True, slots=True)
class Step:
    """One step of play, as a feature function sees it. Where agents take turns, it is one move.

    Each dict is by agent, and holds the environment's own values.

    Attributes:
        episode, number: The episode, and the step within it. Both count from 0.
        observations, next_observations: Before and after the step, for the agents that are present.
        state, next_state: `env.state()` before and after; None if the environment has none.
        actions: Only for the agents that moved.
        rewards: For every possible agent; 0 if the environment gave it none.
        infos, terminations, truncations: As the step left them.
        terminated: The episode ended here, and not by truncation.
        truncated: The environment truncated the episode here.
    """

    episode: int
    number: int
    observations: Mapping[Any, Any]
    next_observations: Mapping[Any, Any]
    state: Any
    next_state: Any
    actions: Mapping[Any, int]
    rewards: Mapping[Any, float]
    infos: Mapping[Any, Any]
    terminations: Mapping[Any, bool]
    truncations: Mapping[Any, bool]
    terminated: bool
    truncated: bool


class View(NamedTuple):
    """The environment between two steps.

    Attributes:
        present: The agents that are in play. Once the episode is over, those that were truncated.
        movers: Those of them that choose next, each with its mask, or with None if it has none.
    """

    observations: Mapping[Any, Any]
    infos: Mapping[Any, Any]
    state: Any
    present: list[Any]
    movers: dict[Any, Bools | None]


class Seats:
    """An environment's agents and their actions, and whether they take turns.

    Attributes:
        game: The game, if the environment is one of this package's.
        turns: The AEC environment whose selected agent alone moves in a step; None if all do.
    """

    def __init__(self, env: Any, read_masks: bool) -> None:
        if not isinstance(env, ParallelEnv | AECEnv):
            raise TypeError(
                f"env is a {type(env).__name__}; it must be a PettingZoo ParallelEnv or AECEnv"
                + ". If this makes one, call it" * callable(env)
            )
        self.agents = list(getattr(env, "possible_agents", ()))
        if not self.agents:
            raise ValueError("the environment has no possible_agents; set it to every agent that may appear")
        self.actions: dict[Any, range] = {}
        for agent in self.agents:
            if not isinstance(space := env.action_space(agent), Discrete):
                raise TypeError(f"{agent!r}'s action space is {space}; it must be Discrete")
            self.actions[agent] = range(int(space.start), int(space.start + space.n))
        self.turns, self.read_masks = _turn_taker(env), read_masks
        self.game = env.unwrapped.game if isinstance(env.unwrapped, GameEnv) else None

    @property
    def names(self) -> tuple[str, ...]:
        """What results call the players: the game's names or the agents'. Plays have at least two."""
        names = tuple(map(str, self.agents)) if self.game is None else self.game.seat_names
        return names if len(names) > 1 and are_names(names) else standard_seats(max(len(names), 2))

    def require_whole_moves(self) -> None:
        """Refuse simultaneous moves that a wrapper has split into turns."""
        if self.turns is not None and _simultaneous(self.turns):
            raise ValueError(
                "the environment says that its moves are simultaneous (metadata['is_parallelizable']), so "
                "recording them as turns would leave the first move out of the state; use "
                "pettingzoo.utils.aec_to_parallel"
            )

    def movers(
        self, present: list[Any], observations: Mapping[Any, Any], infos: Mapping[Any, Any]
    ) -> dict[Any, Bools | None]:
        """Who among `present` has a choice, with its mask."""
        if self.turns is not None:
            present = [agent for agent in present if agent == self.turns.agent_selection]
        elif self.game is not None and not self.game.simultaneous:
            present = [agent for agent in present if infos.get(agent, {}).get("state", 0) >= 0]
        masks = {
            agent: self.mask(agent, observations[agent], infos.get(agent))
            for agent in present
            if agent in observations
        }
        movers = {agent: mask for agent, mask in masks.items() if mask is None or np.count_nonzero(mask)}
        return movers or dict.fromkeys(masks)  # Masks that allow nobody anything say nothing.

    def mask(self, agent: Any, observation: Any, info: Any) -> Bools | None:
        """The "action_mask" of an agent's observation, or else of its info."""
        for holder in (observation, info) if self.read_masks else ():
            if isinstance(holder, Mapping) and holder.get("action_mask") is not None:
                mask, count = np.array(holder["action_mask"], dtype=bool), len(self.actions[agent])
                if mask.shape != (count,):
                    raise ValueError(f"{agent!r} has a mask of shape {mask.shape} for {count} actions")
                return mask
        return None

    def played(self, agent: Any, action: Any, view: View) -> int:
        """The index of the action that is played when `agent` sends `action`."""
        own, mask = self.actions[agent], view.movers[agent]
        action = action.item() if hasattr(action, "item") and prod(action.shape) == 1 else action
        if not isinstance(action, int | float) or action not in own:
            raise ValueError(f"{agent!r}'s action is {action!r}; it must be from {own[0]} to {own[-1]}")
        index = int(action) - own.start
        if mask is None or mask[index]:
            return index
        if self.game is None:
            raise ValueError(
                f"{agent!r} chose {action}, which its action mask forbids; choose legal actions, or pass "
                "masks=False if the environment plays any action"
            )
        return int(self._substitutes(agent, view)[index])

    def masked(self, agent: Any, chances: Floats, view: View) -> Floats:
        """A policy's `chances` over the legal actions only.

        This package's games play a legal action in place of each illegal one, which takes its chance.
        """
        mask = view.movers[agent]
        if mask is None or not chances.dot(~mask):
            return chances
        if self.game is not None:
            return np.asarray(np.bincount(self._substitutes(agent, view), chances, len(mask)), dtype=float)
        if not (total := chances.dot(mask)):
            raise ValueError(f"{agent!r}'s policy gives no probability to any action that its mask allows")
        return np.asarray(chances * mask / total)

    def _substitutes(self, agent: Any, view: View) -> Any:
        assert self.game is not None
        played = self.game.simulator.played[self.agents.index(agent)][view.infos[agent]["state"]]
        return played.take(np.arange(len(self.actions[agent])), mode="clip")  # The space may be padded.


def _turn_taker(env: Any) -> Any:
    if isinstance(env, AECEnv):
        return None if _simultaneous(env) else env
    while env is not None and not isinstance(env, turn_based_aec_to_parallel_wrapper):
        inner = vars(env) if isinstance(env, ParallelEnv | AECEnv) else {}
        env = inner.get("env", inner.get("aec_env"))
    return None if env is None else env.aec_env


def _simultaneous(env: AECEnv[Any, Any, Any]) -> bool:
    return bool(getattr(env, "metadata", {}).get("is_parallelizable"))


def snapshot(value: Any) -> Any:
    """A copy that the environment's later steps cannot change. Its arrays are read-only."""
    if isinstance(value, np.ndarray):
        value = value.copy()
        value.flags.writeable = False
        return value
    if isinstance(value, Mapping):
        return {key: snapshot(part) for key, part in value.items()}
    return value if value is None or isinstance(value, int | float | np.generic) else deepcopy(value)


def strip_mask(observation: Any) -> Any:
    """An observation without its "action_mask"."""
    if isinstance(observation, Mapping):
        return {key: value for key, value in observation.items() if key != "action_mask"}
    return observation
