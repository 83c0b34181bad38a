"""Copies of a PettingZoo environment that are stepped together and read as arrays, for training."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..checks import SEATS, Bools, Floats, Ints
from ..games.tag import ACTIONS, FEATURES, Tag
from ..simulator import UNDISCOUNTED_STEPS
from ._features import WeightedFeatures, feature_function
from ._steps import Seats, Step, View
from ._tracking import Move, track
from .endings import Endings, TimeLimit
from .sight import Sight, Vectors

#: The most entries that a flat `env.state()` may have, to join the positions.
_LARGEST_STATE = 1024


class Outcome(NamedTuple):
    """One step of every copy. `rewards` is (agents, size), and `following` is before any restart."""

    rewards: Floats
    following: Vectors
    terminated: Bools
    truncated: Bools


class Copies(ABC):
    """Episodes that go on for ever: one that ends is restarted within the same step.

    Attributes:
        agents, actions, sights: Each agent's name, its actions, and how it reads an observation.
        positions: (size, width): all that is known of each copy. It is replaced, and never changed in place.
        own: Each agent's observation, as a slice of a position.
        time_limit: What a truncation has meant, if there is a rule for it.
        discount: The environment's own, which is 1 unless it is a game of this package.
    """

    name: str
    agents: list[Any]
    actions: list[range]
    sights: list[Sight]
    positions: Vectors
    own: list[slice]
    time_limit: TimeLimit = None
    discount = 1.0

    @abstractmethod
    def legal(self, seat: int, positions: Vectors) -> Bools:
        """(N, actions). An agent without a move has only the first."""

    @abstractmethod
    def advance(self, actions: Ints) -> Outcome:
        """Play the indices `actions`, (agents, size)."""

    @abstractmethod
    def weights(self) -> dict[str, float] | None:
        """The reward's weights by name, once steps have shown the names; None if it has no features."""


class TagCopies(Copies):
    """`tag`, through its batch."""

    def __init__(self, rules: Tag, size: int, weights: Any, rng: np.random.Generator) -> None:
        self.name, self.agents, self.actions = rules.name, list(SEATS), [range(len(ACTIONS))] * 2
        self._rules, self._rng, self._states = rules, rng, rules.start(size, rng)
        self._steps = (
            np.arange(size) % rules.horizon
        )  # The first episodes are short, to put the copies out of step.
        self._weights = rules.weights if weights is None else rules.replace(weights).weights
        self.positions = rules.observe(self._states, self._steps)
        self.sights = [
            Sight(f"{agent!r}'s observation", None, self.positions.shape[1], 1, False) for agent in SEATS
        ]
        self.own = [slice(None)] * 2

    def legal(self, seat: int, positions: Vectors) -> Bools:
        return np.ones((len(positions), len(ACTIONS)), dtype=bool)

    def advance(self, actions: Ints) -> Outcome:
        rules, size = self._rules, len(self._states)
        self._states, features = rules.move(self._states, actions.T, self._rng)
        following, ended = rules.observe(self._states, self._steps + 1), self._steps + 1 == rules.horizon
        self._states[ended] = rules.start(int(ended.sum()), self._rng)
        self._steps = (self._steps + 1) % rules.horizon
        self.positions = rules.observe(self._states, self._steps)
        rewards = np.outer([1, -1], features @ self._weights)
        return Outcome(rewards, following, ended, np.zeros(size, dtype=bool))

    def weights(self) -> dict[str, float]:
        return dict(zip(FEATURES, self._weights.tolist(), strict=True))


class _Copy:
    """One environment. As its tracker's log, it keeps the latest step."""

    reads_steps = True

    def __init__(self, env: Any, masks: bool, rng: np.random.Generator) -> None:
        self.seats = Seats(env, masks)
        self.seats.require_whole_moves()
        self.tracker = track(env, self.seats, self)
        self.tracker.reset(int(rng.integers(2**31)), None)

    def begin(self, view: View) -> None:
        pass

    def add(self, move: Move) -> bool:
        self.move = move
        return True


class EnvCopies(Copies):
    """Any environments, one step after another. The options are those of `record`.

    A position holds each agent's observation, then each one's mask, then `env.state()` if it is short.
    """

    def __init__(
        self,
        envs: Sequence[Any],
        features: Callable[[Step], Any] | None,
        weights: Any,
        time_limit: TimeLimit,
        masks: bool,
        rng: np.random.Generator,
    ) -> None:
        self._copies = [_Copy(env, masks, rng) for env in envs]
        env, seats, view = envs[0], self._copies[0].seats, self._copies[0].tracker.view
        self.name = str(getattr(env, "metadata", {}).get("name", type(env.unwrapped).__name__))
        self.agents, self.actions = seats.agents, list(seats.actions.values())
        self.discount = 1.0 if seats.game is None else seats.game.discount
        self._endings = Endings(env, seats, time_limit)
        self.time_limit = time_limit
        self._reward = None
        if features is not None or weights is not None:
            self._reward = WeightedFeatures(feature_function(env, features), seats.agents, weights)
        self.sights = [
            Sight.of(env, agent, view.observations.get(agent), self._endings.shows_step)
            for agent in self.agents
        ]
        state = view.state
        usable = isinstance(state, np.ndarray) and state.ndim == 1 and state.dtype.kind in "biuf"
        self._state = len(state) if usable and len(state) <= _LARGEST_STATE else 0
        widths = [*(sight.width for sight in self.sights), *map(len, self.actions), self._state]
        parts = [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]
        self.own, self._masks = parts[: len(self.agents)], parts[len(self.agents) : -1]
        self.positions = np.zeros((len(envs), sum(widths)), np.float32)
        for copy, position in zip(self._copies, self.positions, strict=True):
            self._fill(position, copy.tracker.view, copy.tracker.view.movers, 0)

    def legal(self, seat: int, positions: Vectors) -> Bools:
        legal = positions[:, self._masks[seat]] > 0
        legal[:, 0] |= ~legal.any(axis=1)
        return legal

    def advance(self, actions: Ints) -> Outcome:
        positions, following = np.zeros((2, *self.positions.shape), np.float32)
        rewards, (terminated, truncated) = np.empty(actions.shape), np.zeros((2, len(positions)), dtype=bool)
        for i, (copy, chosen) in enumerate(zip(self._copies, actions.T.tolist(), strict=True)):
            tracker = copy.tracker
            tracker.send(
                {agent: own[k] for agent, own, k in zip(self.agents, self.actions, chosen, strict=True)}
            )
            terminated[i], move = self._endings.ended(copy.move), copy.move
            rewards[:, i] = list(move.step.rewards.values()) if self._reward is None else self._reward(move)
            movers = () if terminated[i] else self._endings.movers_after(move)
            if over := not tracker.running or tracker.number >= UNDISCOUNTED_STEPS:
                truncated[i] = not terminated[i]
                if truncated[i]:
                    masks = {agent: move.after.movers.get(agent) for agent in movers}
                    self._fill(following[i], move.after, masks, tracker.number)
                tracker.reset(None, None)
            self._fill(positions[i], tracker.view, tracker.view.movers, tracker.number)
            if not over:
                following[i] = positions[i]
        self.positions = positions
        return Outcome(rewards, following, terminated, truncated)

    def weights(self) -> dict[str, float] | None:
        return None if self._reward is None else self._reward.by_name()

    def _fill(self, position: Vectors, view: View, movers: dict[Any, Bools | None], step: int) -> None:
        for agent, sight, own, mask in zip(self.agents, self.sights, self.own, self._masks, strict=True):
            if agent in view.present and agent in view.observations:
                position[own.start : own.start + sight.size] = sight.code(view.observations[agent])
                if sight.shows_step:
                    position[own.stop - 1] = step
            if agent in movers:
                position[mask] = 1 if movers[agent] is None else movers[agent]
        if self._state:
            position[-self._state :] = view.state if np.isfinite(view.state).all() else 0
