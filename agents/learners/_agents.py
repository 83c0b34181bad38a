"""Agents that were trained in an environment."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...envs.checks import Bools, Floats, Ints, Seed
from ...envs.environments.batch import draw
from ...envs.environments.endings import TimeLimit
from ...envs.environments.models import Trained, TrainedAgents
from ...envs.environments.sight import Sight, Vectors
from .._protocol import Agent
from ._network import ActorCritic

#: How many observations the network is shown at once.
_PIECE = 8192


class NetworkAgent(Trained, Agent):
    """One agent's trained network. It runs in NumPy, and takes the environment's own observations.

    Attributes:
        name, actions: The environment's name for the agent, and its actions.
        time_limit: As in training. If it is "rule", every call needs the `step`, counted from 0.
    """

    def __init__(
        self,
        name: Any,
        actions: range,
        sight: Sight,
        networks: ActorCritic,
        time_limit: TimeLimit,
        seed: Seed = None,
    ) -> None:
        self.name, self.actions, self.time_limit = name, actions, time_limit
        self.sight, self.networks, self.rng = sight, networks, np.random.default_rng(seed)

    def __call__(self, observation: Any, *, step: int | None = None, action_mask: Any = None) -> int:
        chances = self.probabilities(observation, step=step, action_mask=action_mask)
        if chances.size != len(self.actions):
            raise ValueError(f"an agent acts on one observation, not {len(chances)}; use its probabilities()")
        return self.actions[draw(chances.ravel(), self.rng)]

    def probabilities(self, observations: Any, *, step: Any = None, action_mask: Any = None) -> Floats:
        """The chance of each action: (actions,) for one observation, and (N, actions) for N.

        Args:
            observations: One, or an array or a list of them.
            action_mask: The legal actions, if they are not in the observation.
        """
        if not (many := self.sight.is_batch(observations)):
            observations = observations[None] if isinstance(observations, np.ndarray) else [observations]
        vectors = self.sight.vectors(observations, step)
        if action_mask is None and len(vectors) and isinstance(observations[0], Mapping):
            masks = [each.get("action_mask") for each in observations]
            action_mask = None if masks[0] is None else masks
        chances = np.exp(self._logs(vectors, action_mask))
        return chances if many else np.asarray(chances[0])

    def log_policies(self, observation: ArrayLike, legal: Bools | None = None) -> Floats:
        """(rows, actions): its log-probabilities in recorded plays, whoever played them.

        Args:
            observation, legal: Its own entries of those columns of `envs.Rollouts`.
        """
        return self._logs(self.sight.recorded(np.asarray(observation)), legal)

    def __repr__(self) -> str:
        return f"<NetworkAgent for {self.name!r}: {self.sight.width} inputs, {len(self.actions)} actions>"

    def _logs(self, vectors: Vectors, mask: Any) -> Floats:
        logs = np.empty((len(vectors), len(self.actions)))
        legal = np.ones(logs.shape[1], dtype=bool) if mask is None else np.asarray(mask, dtype=bool)
        if legal.shape not in (logs.shape, logs.shape[1:]):
            raise ValueError(f"the mask has shape {legal.shape}; {self.name!r} has {logs.shape[1]} actions")
        legal = np.broadcast_to(
            legal | ~legal.any(axis=-1, keepdims=True), logs.shape
        )  # Idle, it may do any.
        for low in range(0, len(logs), _PIECE):
            rows = slice(low, low + _PIECE)
            logs[rows] = self.networks.actor.log_policies(vectors[rows], legal[rows])
        return logs


class PlayCurve(NamedTuple):
    """Means since the checkpoint before, (checkpoints, agents), after each number of `steps`.

    Attributes:
        rewards: For each step, without entropy.
        entropies: For each decision, in nats.
    """

    steps: Ints
    rewards: Floats
    entropies: Floats


@dataclass(frozen=True, eq=False, repr=False)
class LearnedAgents(TrainedAgents, Mapping[Any, NetworkAgent]):
    """The result of `train` in an environment: a `NetworkAgent` for each agent's name.

    Attributes:
        policies: The same agents, in the order of `possible_agents`. Frozen opponents are included.
        settings: The arguments and every option of the learner, as plain values. Its "eta", "discount" and
            "concept" are those to fit the agents' play with.
    """

    policies: tuple[NetworkAgent, ...]
    curve: PlayCurve
    settings: Mapping[str, Any]

    def __getitem__(self, name: Any) -> NetworkAgent:
        return {agent.name: agent for agent in self.policies}[name]

    def __iter__(self) -> Iterator[Any]:
        return (agent.name for agent in self.policies)

    def __len__(self) -> int:
        return len(self.policies)

    def __repr__(self) -> str:
        settings = self.settings
        return (
            f"<LearnedAgents {list(self)} of {settings['game']!r}: {self.curve.steps[-1]:,} steps of "
            f"{settings['method']}, concept {settings['concept']!r}>"
        )
