"""`tag` as a PettingZoo parallel environment."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from ..checks import SEATS, whole
from ..games.tag import ACTIONS, FEATURES, Tag
from .batch import outside_space, own_generator
from .render import Renderer, metadata
from .spaces import PETTINGZOO_KEYS, dict_space, with_mask


class TagEnv(ParallelEnv[str, Any, int]):
    """One episode of `rules` at a time. After a step, each info has player 0's "features" by name."""

    def __init__(
        self, rules: Tag, render_mode: str | None, max_cycles: int | None, dict_observations: bool
    ) -> None:
        self.rules, self.render_mode, self.dict_observations = rules, render_mode, dict_observations
        self._renderer: Any = Renderer(rules, render_mode)  # type: ignore[arg-type]
        self.metadata = metadata(render_mode) | {"name": "tag_v0", "is_parallelizable": True}
        self.max_cycles = rules.horizon if max_cycles is None else whole("max_cycles", max_cycles)
        self.possible_agents, self.agents = list(SEATS), []
        self.state_space = Box(-1, 1, (9,), np.float32)
        self.observation_spaces: dict[str, Any] = {agent: Box(-1, 1, (9,), np.float32) for agent in SEATS}
        self.action_spaces: dict[str, Any] = {agent: Discrete(len(ACTIONS)) for agent in SEATS}
        if dict_observations:
            for agent, vectors in self.observation_spaces.items():
                self.observation_spaces[agent] = dict_space(PETTINGZOO_KEYS, vectors, len(ACTIONS))
        self._step, self._last = -1, (-1, -1)

    def observation_space(self, agent: str) -> Space[Any]:
        return self.observation_spaces[agent]  # type: ignore[no-any-return]

    def action_space(self, agent: str) -> Space[Any]:
        return self.action_spaces[agent]  # type: ignore[no-any-return]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        if seed is not None or self._step < 0:
            self.np_random = own_generator(None if seed is None else whole("seed", seed, 0))
        self._states = self.rules.start(1, self.np_random)
        self._step, self._last, self.agents = 0, (-1, -1), list(SEATS)
        return self._show(), {agent: {"step": 0} for agent in SEATS}

    def step(self, actions: dict[str, int]) -> tuple[Any, Any, Any, Any, Any]:
        if not self.agents:
            if self._step >= 0 and actions == {}:  # how SuperSuit's black_death finds that an episode is over
                return {}, {}, {}, {}, {}
            raise RuntimeError("no episode is running; call reset() before step()")
        if not isinstance(actions, Mapping):
            raise TypeError(f"actions is a {type(actions).__name__}; it must be a dict keyed by {SEATS}")
        self._last = (
            self.checked_choice(0, actions.get(SEATS[0])),
            self.checked_choice(1, actions.get(SEATS[1])),
        )
        self._states, (features,) = self.rules.move(self._states, np.array([self._last]), self.np_random)
        self._step += 1
        reward, ended = float(features @ self.rules.weights), self._step == self.rules.horizon
        cut = self._step >= self.max_cycles and not ended
        if ended or cut:
            self.agents = []
        named = dict(zip(FEATURES, features.tolist(), strict=True))
        return (
            self._show(),
            {SEATS[0]: reward, SEATS[1]: -reward},
            dict.fromkeys(SEATS, ended),
            dict.fromkeys(SEATS, cut),
            {agent: {"step": self._step, "features": dict(named)} for agent in SEATS},
        )

    def state(self) -> NDArray[np.float32]:
        """The vector that both players see."""
        return self.rules.observe(self._current("state"), self._step)

    def render(self) -> Any:
        """Text, an image (height, width, 3), a list of either, or None once mode "human" has printed."""
        return self._renderer(self._step, self._current("render"), self._last)

    def checked_choice(self, seat: int, action: Any) -> int:
        """`action` as an index of the seat's space."""
        try:
            choice = operator.index(action)
        except TypeError:
            choice = -1
        if not 0 <= choice < len(ACTIONS):
            raise outside_space(seat, action, len(ACTIONS))
        return choice

    def _current(self, call: str) -> Any:
        if self._step < 0:
            raise RuntimeError(f"no episode has begun; call reset() before {call}()")
        return self._states[0]

    def _show(self) -> dict[str, Any]:
        if self._renderer.every_step:
            self._renderer.update(self._step, self._states[0], self._last)
        if self.dict_observations:
            return {agent: with_mask(PETTINGZOO_KEYS, self.state(), np.ones(len(ACTIONS))) for agent in SEATS}
        return {agent: self.state() for agent in SEATS}


def is_tag(env: Any) -> bool:
    """Whether `env` is `tag`, inside any wrappers."""
    return isinstance(getattr(env, "unwrapped", None), TagEnv)


def batched_rules(env: Any) -> Tag | None:
    """The rules, if they alone say what `env` does, so that a batch of episodes can stand in for it."""
    plain = type(env) is TagEnv and env.max_cycles >= env.rules.horizon and not env.dict_observations
    return env.rules if plain and env.render_mode is None else None


def tag_features(step: Any) -> Any:
    """The feature function of `tag`."""
    return step.infos[SEATS[0]]["features"]
